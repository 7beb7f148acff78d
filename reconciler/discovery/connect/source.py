"""What a Debezium connector makes of one table, before its transforms."""

import re
from fnmatch import fnmatchcase

from reconciler.core.catalogue import Kind, Table
from reconciler.core.errors import ConfigError
from reconciler.discovery.connect import java
from reconciler.discovery.connect.connectors import HASHED_COLUMNS, Connector
from reconciler.discovery.connect.transforms import Records, split

_MASKS = ("column.mask.with.", "column.truncate.to.", HASHED_COLUMNS)
# Masks leave these alone, whatever their patterns match.
_NEVER_MASKED = (Kind.INT, Kind.DECIMAL, Kind.FLOAT, Kind.BOOL, Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.UUID)
_USUAL_STRATEGIES = ("", "DefaultTopicNamingStrategy", "SchemaTopicNamingStrategy")


def is_debezium_source(connector: Connector) -> bool:
    return connector.get("connector.class").startswith("io.debezium.") and "Sink" not in connector.kind


def why_left_out(connector: Connector, table: Table) -> str | None:
    """The setting that keeps the connector from capturing this table."""
    name = f"{table.schema}.{table.name}"
    if name in split(connector.get("signal.data.collection")):
        return "signal.data.collection"
    # MySQL and MongoDB call a schema a database. The others' databases hold schemas.
    level = "schema" if connector.get("database.dbname", "database.names") else "database"
    return _filtered(connector, level, table.schema) or _filtered(connector, _tables_word(connector), name)


def captured(connector: Connector, table: Table) -> Records:
    """Raises ConfigError."""
    names = {column.name: column.name for column in table.columns}
    records = Records(_topic(connector, table), names, dict(names))
    if _tables_word(connector) == "collection":
        _filter_fields(connector, table, records)
    else:
        _filter_columns(connector, table, records)
    return records


def message_key(connector: Connector, table: Table) -> tuple[str, ...]:
    """The columns that `message.key.columns` gives this table; empty if it gives none."""
    key: list[str] = []
    for entry in connector.get("message.key.columns").split(";"):
        tables, _, columns = entry.strip().partition(":")
        for pattern in split(columns):
            key += [c.name for c in table.columns if java.listed(f"{tables}.{pattern}", _full_name(table, c.name))]
    return tuple(dict.fromkeys(key))


def _tables_word(connector: Connector) -> str:
    return "collection" if "mongodb" in connector.kind.lower() else "table"


def _full_name(table: Table, column: str) -> str:
    return f"{table.schema}.{table.name}.{column}"


def _filtered(connector: Connector, level: str, name: str) -> str | None:
    def listed(patterns: str) -> bool:
        literal = connector.get("filters.match.mode").lower() == "literal"
        return name in split(patterns) if literal else java.listed(patterns, name)

    if included := _readable(connector, f"{level}.include.list", f"{level}.whitelist"):
        return None if listed(included) else f"{level}.include.list"
    excluded = _readable(connector, f"{level}.exclude.list", f"{level}.blacklist")
    return f"{level}.exclude.list" if listed(excluded) else None


def _readable(connector: Connector, *names: str) -> str:
    value = connector.get(*names)
    if placeholder := re.search(r"\$\{\w+:[^}]*\}", value):
        raise ConfigError(f"{names[0]} holds {placeholder[0]}, which only Connect's workers can fill in")
    return value


def _topic(connector: Connector, table: Table) -> str:
    strategy = connector.get("topic.naming.strategy")
    if strategy.removeprefix("io.debezium.schema.") not in _USUAL_STRATEGIES:
        raise ConfigError(f"topic.naming.strategy is {strategy}, whose topics are not known")
    databases = split(connector.get("database.names"))
    if len(databases) > 1:
        raise ConfigError("database.names lists several databases, and which of them is the source is not known")
    parts = [_readable(connector, "topic.prefix", "database.server.name"), *databases, table.schema, table.name]
    return re.sub(r"[^A-Za-z0-9._-]", "_", (connector.get("topic.delimiter") or ".").join(parts))


def _filter_columns(connector: Connector, table: Table, records: Records) -> None:
    masks = [(name, value) for name, value in connector.settings.items() if name.startswith(_MASKS)]
    for column in table.columns:
        name = _full_name(table, column.name)
        if setting := _filtered(connector, "column", name):
            records.altered[column.name] = f"left out by {setting}"
        elif column.kind not in _NEVER_MASKED:
            for setting, patterns in masks:
                if java.listed(patterns, name):
                    records.altered[column.name] = f"changed by {setting}"


def _filter_fields(connector: Connector, table: Table, records: Records) -> None:
    """MongoDB's lists are `database.collection.path`, with `*` as the only wildcard."""
    for setting in ("field.exclude.list", "field.renames"):
        for entry in split(connector.get(setting)):
            database, collection, path = [*entry.partition(":")[0].split(".", 2), "", ""][:3]
            if fnmatchcase(table.schema, database) and fnmatchcase(table.name, collection):
                # A document that holds the field changes with it.
                for column in records.fields:
                    if f"{column}.".startswith(f"{path}.") or path.startswith(f"{column}."):
                        records.altered[column] = f"changed by {setting}"
