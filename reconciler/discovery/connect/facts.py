"""Follows each table from a source connector, through the transforms, to a sink's table."""

from msgspec.structs import replace

from reconciler.core.catalogue import Table
from reconciler.core.errors import ConfigError
from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.discovery.connect import sink, source
from reconciler.discovery.connect.connectors import Connector, Connectors
from reconciler.discovery.connect.transforms import Records, apply_transforms
from reconciler.discovery.facts import TableFacts


class ConnectFacts:
    def __init__(self, connectors: Connectors, servers: int = 1) -> None:
        """With several servers, each has the source connector at its own place in the list."""
        self._connectors, self._servers = connectors, servers
        self.names_root = all(c.get("publish.via.partition.root").lower() == "true" for c in connectors.sources)

    def about(self, table: Table, server: int = 0) -> TableFacts:
        sources = self._connectors.sources
        if self._servers > 1:
            sources = sources[server : server + 1]
        try:
            reasons = [source.why_left_out(connector, table) for connector in sources]
            if all(reasons):
                # `tables` may name it all the same, and it then needs a topic and a warehouse table.
                left_out = f"{reasons[0]} of the connector {sources[0].name} leaves it out"
                return replace(self._follow(sources[0], table), left_out=left_out)
            return self._follow(sources[reasons.index(None)], table)
        except ConfigError as error:
            return TableFacts(error=f"its connector cannot be followed: {error}; override that setting under debezium")

    def annotated(self, plan: Plan) -> Plan:
        """With the gap `connector_down` for each connector on the table's way that does not run, and for no other."""
        sources, sinks = _carrying(self._connectors.sources, plan), _carrying(self._connectors.sinks, plan)
        down = (
            Gap("connector_down", f"the {role} connector {connector.name} {connector.down}")
            for role, connectors in (("source", sources), ("sink", sinks))
            for connector in connectors
            if connector.down
        )
        gaps = (*(gap for gap in plan.gaps if gap.kind != "connector_down"), *down)
        prefix = sources[0].get("topic.prefix", "database.server.name") if len(sources) == 1 else ""
        return replace(plan, gaps=gaps, topic_prefix=prefix if prefix and "${" not in prefix else None)

    def _follow(self, connector: Connector, table: Table) -> TableFacts:
        records = source.captured(connector, table)
        apply_transforms(connector.settings, records)
        message_key = source.message_key(connector, table)
        facts = TableFacts(topic=records.topic, key=() if table.key else message_key)
        if records.dropped:
            return replace(facts, left_out=f"a Filter of the connector {connector.name} drops it")
        key = [column for column in table.key or message_key if column in records.fields]
        if renamed := [column for column in key if column not in (records.key_fields[column], records.fields[column])]:
            facts = replace(facts, error=f"the connector {connector.name} renames its key {renamed[0]} in the events")
        loader = next((each for each in self._connectors.sinks if sink.reads(each, records.topic)), None)
        if loader:
            apply_transforms(loader.settings, records)
            sink.filter_fields(loader, records)
            if records.dropped:
                return replace(facts, left_out=f"a Filter of the connector {loader.name} drops it")
            database = connector.get("database.dbname", "database.names") or table.schema
            facts = replace(facts, warehouse_table=sink.table_name(loader, records.topic, table, database))
            if sink.writes_message_key(loader):
                facts = replace(facts, key=message_key, origin=_written_origin(loader, records))
                for column in message_key or key:
                    # Debezium masks the value only, and this sink takes the column from the key.
                    records.fields[column] = records.key_fields[column]
                    records.altered.pop(column, None)
        elif self._connectors.sinks:
            facts = replace(facts, blind_spots=(f"no sink that connect names reads its topic {records.topic}",))
        return replace(
            facts,
            altered_columns={column: f"is {reason}" for column, reason in records.altered.items()},
            columns={column: name for column, name in records.fields.items() if name != column},
        )


def _written_origin(loader: Connector, records: Records) -> tuple[str, str] | None:
    kept = sink.key_fields(loader)
    return records.origin if records.origin and (not kept or records.origin[0] in kept) else None


def _carrying(connectors: tuple[Connector, ...], plan: Plan) -> list[Connector]:
    return [connector for connector in connectors if len(connectors) == 1 or _carries(connector, plan)]


def _carries(connector: Connector, plan: Plan) -> bool:
    try:
        if sink.is_sink(connector):
            return any(sink.reads(connector, topic) for topic in plan.topics)
        return any(not source.why_left_out(connector, Table(m.schema, m.table)) for m in plan.members)
    except ConfigError:
        return True
