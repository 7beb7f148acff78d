"""Groups source tables into routes by their warehouse table, and refuses the routes that are ambiguous. No I/O."""

from collections import Counter, defaultdict

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.config.settings import TableSettings
from reconciler.core.catalogue import Table
from reconciler.core.plan import Plan
from reconciler.core.routes import Member
from reconciler.discovery.columns import twin
from reconciler.discovery.sources import Listing, SourceTable

# Members may differ in these. The others say how the one warehouse table is compared.
_MEMBER_SETTINGS = ("warehouse_table", "topic", "where", "origin")


class Route(Struct, kw_only=True):
    name: str
    """Within the pipeline."""
    tables: list[SourceTable] = []
    """Empty for a name in `tables` that the source does not have."""
    target: tuple[str, str] = ("", "")
    settings: TableSettings
    members: list[Member] = []
    """`tables` and their descendants."""
    last_member_number: int = 0
    source: Table | None = None
    warehouse: Table | None = None
    """Each side as one table."""
    previous: Plan | None = None
    error: str | None = None

    def fail(self, reason: str) -> None:
        self.error = self.error or reason

    @property
    def origin_column(self) -> str | None:
        origin = origin_of(self.tables[0]) if self.tables else None
        return origin[0] if origin else None


def origin_of(table: SourceTable) -> tuple[str, str] | None:
    """The warehouse's column, and the table's value in it."""
    origin = table.settings.origin
    return (origin.column, table.fill(origin.value)) if origin else table.facts.origin


def group(pipeline: Pipeline, listing: Listing, default_schema: str) -> list[Route]:
    """`default_schema` is the warehouse's."""
    everything = listing.everything()
    places = Counter((table.schema, table.table) for table in everything)
    names = Counter(table.name for table in everything)

    def shown(table: SourceTable) -> str:
        """The shortest name that no other table has."""
        if places[table.schema, table.table] > 1 and table.server:
            return f"{table.server}/{table.name}"
        return table.name if names[table.name] == 1 else f"{table.schema}.{table.table}"

    routes = []
    for (schema, name, _), tables in _by_target(pipeline, listing, default_schema).items():
        first = tables[0]
        merged = len(tables) > 1 or first.settings.origin is not None
        if not merged:
            first.facts = replace(first.facts, origin=None)
        settings = pipeline.settings_of(*first.names, name) if merged else first.settings
        route = Route(name=name if merged else shown(first), tables=tables, target=(schema, name), settings=settings)
        # A partitioned table is a member too, as the connector may send its partitions' changes under its name.
        roots = {one.place: (one, table) for table in tables for one in (table, *table.descendants)}
        route.members = [_member(pipeline, shown(one), one, root) for one, root in roots.values()]
        _refuse_unlike_members(route)
        routes.append(route)
    taken = Counter(route.name for route in routes)
    for route in routes:
        if taken[route.name] > 1 and route.name != route.members[0].name:
            route.name = ".".join(route.target)
    return routes


def _by_target(pipeline: Pipeline, listing: Listing, default_schema: str) -> dict[tuple[str, ...], list[SourceTable]]:
    """By the warehouse's schema and table, and then by a mark that keeps a table apart from the others."""
    source, warehouse = pipeline.source, pipeline.warehouse
    one_database = source and warehouse and source.address.place == warehouse.address.place
    groups: defaultdict[tuple[str, ...], list[SourceTable]] = defaultdict(list)
    for table in listing.watched:
        schema, name = table.target(pipeline)
        target = schema or default_schema, name
        if warehouse:
            # The warehouse's own table is no source of its rows.
            apart = bool(one_database) and target == (table.schema, table.table)
        else:
            apart = not table.has_configured_target(pipeline)
        groups[*target, table.name if apart else ""].append(table)
    return groups


def drop_unstored_origin(route: Route) -> None:
    """A router adds its origin to every key, and the loader may well leave it out. A configured one must be there."""
    column = route.origin_column
    if column and not route.tables[0].settings.origin and not (route.warehouse and twin(column, route.warehouse)):
        for table in route.tables:
            table.facts = replace(table.facts, origin=None)
        route.members = [replace(member, origin=None) for member in route.members]


def _member(pipeline: Pipeline, name: str, table: SourceTable, root: SourceTable) -> Member:
    origin = origin_of(root)
    topic = table.topic(pipeline)
    return Member(name, table.schema, table.table, topic, origin=origin[1] if origin else None, server=table.server)


def _refuse_unlike_members(route: Route) -> None:
    first = route.tables[0]
    for table in route.tables:
        if table.facts.error:
            route.fail(table.facts.error)
        differing = [
            name
            for name in TableSettings.model_fields
            if name not in _MEMBER_SETTINGS and getattr(table.settings, name) != getattr(first.settings, name)
        ]
        if (origin_of(table) or ("",))[0] != (origin_of(first) or ("",))[0]:
            differing.append("the origin's column")
        if differing:
            route.fail(
                f"{first.name} and {table.name} share the warehouse table {route.target[1]}, but differ in "
                f"{', '.join(differing)}; give them one entry in tables, or each its own warehouse_table"
            )
