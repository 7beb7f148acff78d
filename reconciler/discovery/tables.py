"""From the config and both catalogues to a plan for each route."""

from collections.abc import Collection
from contextlib import ExitStack, closing

from msgspec import Struct

from reconciler.compare.union import Connections
from reconciler.config import Pipeline
from reconciler.core.errors import ConfigError, DatabaseError, UnavailableError
from reconciler.core.plan import Plan
from reconciler.core.protocols import Database
from reconciler.core.routes import NamingTables
from reconciler.discovery import identity, sources, unions
from reconciler.discovery.facts import Facts, NoFacts
from reconciler.discovery.indexes import with_index_advice
from reconciler.discovery.planning import Pairing, pairing_of, plan_route
from reconciler.discovery.routes import Route, drop_unstored_origin, group
from reconciler.discovery.sources import Listing, Unwatched
from reconciler.discovery.topics import share_topics
from reconciler.discovery.warehouse import find_tables, recall_tables
from reconciler.plugins import open_database, open_format
from reconciler.spelling import nearest

MAX_TABLES = 10_000
CONNECTORS = "connectors"
"""In `Discovery.errors`, for Kafka Connect."""


class Discovery(Struct):
    plans: list[Plan]
    errors: dict[str, str] = {}
    """Why the `source`, the `warehouse` or the `connectors` could not be read."""
    unwatched: list[Unwatched] = []
    """The other tables of the watched schemas."""
    pairings: dict[str, Pairing] = {}
    """By `Plan.table`."""


def discover(name: str, pipeline: Pipeline, previous: Collection[Plan] = (), facts: Facts | None = None) -> Discovery:
    """Blocks. For a database that does not answer, the `previous` plans stand in."""
    if pipeline.connect and facts is None:
        return _discover_with_connect(name, pipeline, previous)
    facts = facts or NoFacts()
    with ExitStack() as stack:
        source = stack.enter_context(closing(Connections(pipeline.source.address))) if pipeline.source else None
        held = pipeline.warehouse
        warehouse = stack.enter_context(closing(open_database(held.address))) if held else None
        try:
            listing = sources.list_sources(pipeline, source, facts) if source else sources.list_named(pipeline, facts)
            if len(listing.watched) > MAX_TABLES:
                schemas = ", ".join(dict.fromkeys(table.schema for table in listing.watched))[:200]
                raise DatabaseError(f"{schemas} has over {MAX_TABLES} tables; split them among pipelines with include")
        except DatabaseError as error:
            return Discovery(list(previous), {"source": str(error)} | _errors_of(warehouse))
        return _plan(name, pipeline, listing, previous, source.first if source else None, warehouse)


def _discover_with_connect(name: str, pipeline: Pipeline, previous: Collection[Plan]) -> Discovery:
    # Imported here, as that module calls `discover` with what it has read.
    from reconciler.discovery.connect.reading import read_connect

    try:
        return read_connect(pipeline).discover(name, previous)
    except (ConfigError, UnavailableError) as error:
        return Discovery(list(previous), {CONNECTORS: str(error)})


def _plan(
    name: str,
    pipeline: Pipeline,
    listing: Listing,
    previous: Collection[Plan],
    source: Database | None,
    warehouse: Database | None,
) -> Discovery:
    events = open_format(pipeline.format, pipeline.debezium, pipeline.schema_registry) if pipeline.streams else None
    routes = group(pipeline, listing, warehouse.default_schema if warehouse else "")
    errors = {}
    try:
        if warehouse:
            find_tables(warehouse, routes)
    except DatabaseError as error:
        errors["warehouse"] = str(error)
    routes += _absent(pipeline, listing, routes)
    identity.find_previous(routes, previous, listing)
    if errors:
        recall_tables(routes)
    for route in routes:
        drop_unstored_origin(route)
    share_topics(pipeline, listing, routes, isinstance(events, NamingTables))
    plans, taken = [], {plan.id for plan in previous}
    for route in sorted(routes, key=lambda route: route.name):
        identity.number_members(route)
        route.source = unions.source_table(route, source) if source else None
        route.warehouse = unions.warehouse_table(route, warehouse) if warehouse else None
        plan, fresh_id = plan_route(name, pipeline, route, events)
        plans.append(identity.identified(plan, route.previous, fresh_id, taken))
    return Discovery(
        with_index_advice(pipeline, plans),
        errors,
        listing.mentions(pipeline),
        {route.name: pairing_of(pipeline, route) for route in routes},
    )


def _absent(pipeline: Pipeline, listing: Listing, routes: list[Route]) -> list[Route]:
    """A misspelt name in `tables` is an error, and not silence."""
    known = {name for table in listing.everything() for name in table.names} | {route.name for route in routes}
    return [
        Route(
            name=name,
            settings=pipeline.settings_of(name),
            error="is named in tables, but the source shows no such table; "
            + nearest(name, (table.name for table in listing.everything())),
        )
        for name in sources.named_tables(pipeline)
        if name not in known
    ]


def _errors_of(warehouse: Database | None) -> dict[str, str]:
    try:
        if warehouse:
            warehouse.schemas()
    except DatabaseError as error:
        return {"warehouse": str(error)}
    return {}
