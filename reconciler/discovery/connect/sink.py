"""Where a sink connector puts one table's records."""

import re

from reconciler.core.catalogue import Table
from reconciler.discovery.connect import java
from reconciler.discovery.connect.connectors import Connector
from reconciler.discovery.connect.transforms import Records, split

_DEBEZIUM_JDBC = "io.debezium.connector.jdbc.JdbcSinkConnector"
_OTHER_JDBC = ("io.confluent.connect.jdbc.JdbcSinkConnector", "io.aiven.connect.jdbc.JdbcSinkConnector")
_TOPIC_MAPS = ("topic2TableMap", "snowflake.topic2table.map")
"""Of ClickHouse's, BigQuery's and Snowflake's sinks."""


def is_sink(connector: Connector) -> bool:
    return bool(connector.get("topics", "topics.regex"))


def consumer_group(connector: Connector) -> str:
    return connector.get("consumer.override.group.id") or f"connect-{connector.name}"


def reads(connector: Connector, topic: str) -> bool:
    pattern = connector.get("topics.regex")
    return java.matches(pattern, topic) if pattern else topic in split(connector.get("topics"))


def writes_message_key(connector: Connector) -> bool:
    """Whether the warehouse's table is keyed by the fields of the message's key."""
    return connector.get("primary.key.mode", "pk.mode").lower() == "record_key"


def key_fields(connector: Connector) -> list[str]:
    """Those that the sink keeps of the message's key; empty for all."""
    return split(connector.get("primary.key.fields", "pk.fields"))


def names_tables(connector: Connector) -> bool:
    """Whether we know how this sink names its tables."""
    if connector.get("connector.class") == _DEBEZIUM_JDBC:
        return _strategy(connector).startswith(("Default", "Passthrough"))
    return connector.get("connector.class") in _OTHER_JDBC or bool(connector.get(*_TOPIC_MAPS))


def table_name(connector: Connector, topic: str, table: Table, database: str) -> tuple[str, str] | None:
    """The schema, which may be empty, and the table; None if that is not known. `database` is the source's."""
    if not names_tables(connector):
        return None
    if mapping := connector.get(*_TOPIC_MAPS):
        pairs = (re.split(r"\s*[:=]\s*", pair, maxsplit=1) for pair in split(mapping))
        return next((("", pair[-1]) for pair in pairs if pair[0] == topic), None)
    values = {"topic": topic}
    if connector.get("connector.class") == _DEBEZIUM_JDBC and _strategy(connector).startswith("Default"):
        values = {
            "topic": topic.replace(".", "_"),
            "source.db": database,
            "source.schema": table.schema,
            "source.table": table.name,
        }
    template = connector.get("collection.name.format", "table.name.format") or "${topic}"
    try:
        name = re.sub(r"\$\{([^}]*)\}", lambda field: values[field[1]], template)
    except KeyError:
        return None
    schema, own = ["", *name.split(".")][-2:]
    return schema, own


def filter_fields(connector: Connector, records: Records) -> None:
    def names(*settings: str) -> list[str]:
        """An entry is `field`, or `topic:field`."""
        entries = (entry.rpartition(":") for entry in split(connector.get(*settings)))
        return [field.strip() for topic, _, field in entries if topic.strip() in ("", records.topic)]

    if connector.get("field.exclude.list"):
        records.alter(names("field.exclude.list").__contains__, "left out by the sink's field.exclude.list")
    elif connector.get("field.include.list", "fields.whitelist"):
        kept = names("field.include.list", "fields.whitelist")
        records.alter(lambda name: name not in kept, "not among the sink's fields")


def _strategy(connector: Connector) -> str:
    return connector.get("collection.naming.strategy", "table.naming.strategy").rpartition(".")[2] or "Default"
