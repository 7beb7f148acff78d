"""Which of a source's tables are watched, which partitions each has, and where the changes of each go."""

import re
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from reconciler.compare.union import Connections
from reconciler.config import Pipeline
from reconciler.config.settings import TableSettings, is_glob, matches
from reconciler.core.catalogue import Table
from reconciler.core.errors import DatabaseError
from reconciler.core.protocols import Database
from reconciler.core.routes import Descendant, Inheriting
from reconciler.discovery.facts import Facts, TableFacts


class SourceTable(Struct, kw_only=True):
    name: str
    """Within the pipeline: `orders`, or `eu.orders` where there may be several schemas."""
    schema: str
    table: str
    server: str = ""
    """Empty if the pipeline has one source."""
    source_name: str = ""
    """What `{source}` stands for."""
    described: Table | None = None
    """None if the pipeline has no source."""
    settings: TableSettings
    facts: TableFacts = TableFacts()
    holds_rows: bool = True
    """False for a partitioned table."""
    descendants: list["SourceTable"] = []
    """The partitions and the inheriting tables that are compared as part of this one."""
    separated: list[Descendant] = []
    """Those that are not, as they have a route of their own or are excluded."""

    @property
    def names(self) -> tuple[str, ...]:
        return _names(self.server, self.schema, self.table)

    @property
    def place(self) -> tuple[str, str, str]:
        return self.server, self.schema, self.table

    def fill(self, template: str) -> str:
        values = {"schema": self.schema, "table": self.table, "source": self.source_name}
        return re.sub(r"\{(schema|table|source)\}", lambda field: values[field[1]], template)

    def topic(self, pipeline: Pipeline) -> str | None:
        """Debezium puts `_` for each character that a topic's name cannot hold."""
        template = self.settings.topic or pipeline.changes
        return re.sub(r"[^A-Za-z0-9._-]", "_", self.fill(template)) if template else self.facts.topic

    def target(self, pipeline: Pipeline) -> tuple[str, str]:
        """The warehouse's table. Its schema is empty for the default."""
        if self.facts.warehouse_table and not self.has_configured_target(pipeline):
            return self.facts.warehouse_table
        # The template is split before it is filled, since a table's own name may hold a dot.
        schema, _, name = self.settings.warehouse_table.rpartition(".")
        return self.fill(schema), self.fill(name)

    def has_configured_target(self, pipeline: Pipeline) -> bool:
        sections = (pipeline, *(pipeline.tables[entry] for entry in pipeline.entries_of(*self.names)))
        return any("warehouse_table" in section.model_fields_set for section in sections)


class Unwatched(Struct):
    name: str
    reason: str
    target: tuple[str, str] = ("", "")
    """Where its copy would lie."""
    by_pipeline: bool = False
    """The config chose it, but the pipeline does not carry it."""


class Listing(Struct):
    watched: list[SourceTable] = []
    unwatched: list[tuple[SourceTable, str]] = []
    """Each with the reason."""

    def everything(self) -> list[SourceTable]:
        """Each table once, with the descendants."""
        roots = (*self.watched, *(table for table, _ in self.unwatched))
        return list({table.place: table for root in roots for table in (root, *root.descendants)}.values())

    def mentions(self, pipeline: Pipeline) -> list[Unwatched]:
        """The tables whose rows no route reads."""
        read = {table.place for root in self.watched for table in root.descendants}
        return [
            Unwatched(
                f"{table.server}/{table.name}" if table.server else table.name,
                reason,
                table.target(pipeline),
                reason in {one.facts.left_out for one in (table, *table.descendants)},
            )
            for table, reason in self.unwatched
            if table.place not in read
        ]


def named_tables(pipeline: Pipeline) -> list[str]:
    return [name for name in pipeline.tables if not is_glob(name) and not matches(pipeline.exclude, name)]


def list_named(pipeline: Pipeline, facts: Facts) -> Listing:
    """For a pipeline that has no source."""
    listing = Listing()
    for name in named_tables(pipeline):
        schema, _, table = name.rpartition(".")
        schema = schema or next(iter(pipeline.schemas), "")
        settings, known = pipeline.settings_of(*_names("", schema, table)), facts.about(Table(schema, table), 0)
        listing.watched.append(SourceTable(name=name, schema=schema, table=table, settings=settings, facts=known))
    return listing


def list_sources(pipeline: Pipeline, connections: Connections, facts: Facts) -> Listing:
    """Raises DatabaseError if any source does not answer."""
    assert pipeline.source is not None
    listing = Listing()
    for index in range(len(pipeline.source.servers)):
        _Lister(pipeline, index, connections, facts).add_to(listing)
    return listing


def watched_schemas(pipeline: Pipeline, database: Database) -> list[str]:
    patterns = pipeline.schemas or (database.default_schema,)
    existing = database.schemas() if any(map(is_glob, patterns)) else []
    found = ([s for s in existing if matches((p,), s)] if is_glob(p) else [p] for p in patterns)
    return list(dict.fromkeys(schema for schemas in found for schema in schemas))


class _Lister:
    """Of one server."""

    def __init__(self, pipeline: Pipeline, index: int, connections: Connections, facts: Facts) -> None:
        assert pipeline.source is not None
        source = pipeline.source.servers[index]
        server = source.label if pipeline.source.others else ""
        database = connections.to(server)
        if not pipeline.schemas and not database.default_schema:
            raise DatabaseError(f"{source.address} names no database; add one to the URL, or set schema")
        self._pipeline, self._database, self._facts = pipeline, database, facts
        self._index, self._server, self._source_name = index, server, source.name or ""
        self._named = set(named_tables(pipeline))
        self._qualified = len(pipeline.schemas) > 1 or any(map(is_glob, pipeline.schemas))
        self._children: defaultdict[tuple[str, str], list[Descendant]] = defaultdict(list)
        self._chosen: set[tuple[str, str]] = set()

    def add_to(self, listing: Listing) -> None:
        database = self._database
        tables = [self._entry(t) for s in watched_schemas(self._pipeline, database) for t in database.describe(s)]
        for child in database.descendants() if isinstance(database, Inheriting) else ():
            self._children[child.parent_schema, child.parent_name].append(child)
        self._chosen = {(t.schema, t.table) for t in tables if not self._left_out_by_config(t)}
        while tables:
            own_routes: defaultdict[str, list[str]] = defaultdict(list)
            for table in tables:
                self._adopt_descendants(table, table, self._is_sent_as_root(table))
                if reason := self._left_out_by_config(table) or self._left_out_by_pipeline(table):
                    listing.unwatched.append((table, reason))
                elif table.holds_rows or any(d.holds_rows for d in table.descendants) or not table.separated:
                    listing.watched.append(table)
                else:
                    listing.unwatched.append((table, "each of its partitions is compared by itself"))
                for child in table.separated:
                    if child.is_partition:
                        own_routes[child.schema].append(child.name)
            tables = [self._entry(t) for s, names in own_routes.items() for t in database.describe(s, names)]
            tables = [table for table in tables if table.table in own_routes[table.schema]]

    def _entry(self, table: Table) -> SourceTable:
        return SourceTable(
            name=f"{table.schema}.{table.name}" if self._qualified else table.name,
            schema=table.schema,
            table=table.name,
            server=self._server,
            source_name=self._source_name,
            described=table,
            settings=self._pipeline.settings_of(*_names(self._server, table.schema, table.name)),
            facts=self._facts.about(table, self._index),
        )

    def _is_sent_as_root(self, root: SourceTable) -> bool:
        """Whether the pipeline sends its partitions' changes under the root's name.

        A connector that lists a root and none of its partitions relies on a publication that does so.
        """

        def none_carried(schema: str, name: str) -> bool:
            assert root.described is not None
            return all(
                self._facts.about(replace(root.described, schema=child.schema, name=child.name), self._index).left_out
                and none_carried(child.schema, child.name)
                for child in self._children.get((schema, name), ())
            )

        return self._facts.names_root or (not root.facts.left_out and none_carried(root.schema, root.table))

    def _adopt_descendants(self, root: SourceTable, parent: SourceTable, sent_as_root: bool) -> None:
        assert root.described is not None
        children = self._children.get((parent.schema, parent.table), ())
        parent.holds_rows &= not any(child.is_partition for child in children)
        for child in children:
            entry = self._entry(replace(root.described, schema=child.schema, name=child.name))
            entry.holds_rows = child.holds_rows
            if child.is_partition and sent_as_root:
                entry.facts = TableFacts()
            if self._is_separate(child, entry, root):
                root.separated.append(child)
                continue
            if not self._sets(entry, root, "topic"):
                entry.settings = root.settings
            root.descendants.append(entry)
            self._adopt_descendants(root, entry, sent_as_root)

    def _is_separate(self, child: Descendant, entry: SourceTable, root: SourceTable) -> bool:
        pipeline = self._pipeline
        if not child.is_partition:
            return (child.schema, child.name) in self._chosen or matches(pipeline.exclude, *entry.names)
        if self._sets(entry, root, "warehouse_table"):
            return entry.target(pipeline) != root.target(pipeline)
        if entry.holds_rows and entry.facts.left_out and not root.facts.left_out:
            return True
        if not entry.holds_rows or not entry.facts.warehouse_table:
            return False
        return not root.has_configured_target(pipeline) and entry.facts.warehouse_table != root.target(pipeline)

    def _sets(self, entry: SourceTable, root: SourceTable, setting: str) -> bool:
        """Whether an entry of `tables` gives a descendant this setting, and is not just the root's entry too."""
        own = set(self._pipeline.entries_of(*entry.names)) - set(self._pipeline.entries_of(*root.names))
        return any(setting in self._pipeline.tables[pattern].model_fields_set for pattern in own)

    def _left_out_by_config(self, table: SourceTable) -> str | None:
        if matches(self._pipeline.exclude, *table.names):
            return "it matches exclude"
        if self._named.intersection(table.names):
            return None
        if table.described and table.described.view:
            return "it is a view; name it in tables"
        return None if matches(self._pipeline.include, *table.names) else "it does not match include"

    def _left_out_by_pipeline(self, table: SourceTable) -> str | None:
        if self._named.intersection(table.names):
            return None
        senders = [table] if self._facts.names_root else [t for t in (table, *table.descendants) if t.holds_rows]
        return senders[0].facts.left_out if senders and all(t.facts.left_out for t in senders) else None


def _names(server: str, schema: str, table: str) -> tuple[str, ...]:
    """By which the config may mean a table."""
    names = (table, f"{schema}.{table}")
    return (*names, *(f"{server}/{name}" for name in names)) if server else names
