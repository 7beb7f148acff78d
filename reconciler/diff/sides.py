"""Finds the two sides that the arguments or the config name."""

import re
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.core.address import Address
from reconciler.core.catalogue import Table
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import Database
from reconciler.diff.reading import Resources
from reconciler.diff.selection import Request, Selection, Start, select
from reconciler.discovery import discover
from reconciler.discovery.loaders import fitted
from reconciler.discovery.planning import Pairing
from reconciler.durations import now_us
from reconciler.plugins import open_database
from reconciler.spelling import nearest

_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|values|table|from)[\s(*])", re.IGNORECASE)
_QUOTES = str.maketrans("", "", '"`')


def from_urls(arguments: Sequence[str], request: Request) -> Selection:
    starts = []
    for name, url, text in (("old", *arguments[:2]), ("new", *arguments[2:])):
        try:
            address = Address.parse(url)
        except ConfigError as error:
            raise ConfigError(f"{name.upper()}_URL {error}") from None
        with closing(open_database(address)) as database:
            starts.append(Start(address, Side(_find_table(database, text, name))))
    return select(starts[0], starts[1], request)


def from_config(config: Config, name: str, request: Request) -> tuple[Selection, Resources]:
    """The source is old and the warehouse new. Flags win over the table's settings."""
    plan, pairing = _find_plan(config, name)
    has_window = request.since_us is not None or request.until_us is not None
    if plan.scope_us and plan.source and plan.source.scope and not has_window and not request.both.window_column:
        both = replace(request.both, window_column=plan.source.scope.name)
        request = replace(request, since_us=now_us() - plan.scope_us, both=both)
    return from_plan(config, plan, pairing, request)


def from_plan(config: Config, plan: Plan, pairing: Pairing, request: Request) -> tuple[Selection, Resources]:
    """Every column and every row, whatever the plan's `compare_columns` and `scope`."""
    pipeline = config.pipelines[plan.pipeline]
    if plan.error or not (plan.source and plan.warehouse and pipeline.source and pipeline.warehouse):
        raise ConfigError(f"{plan.name}: {plan.error or 'diff reads both sides; set source and warehouse'}")
    settings = pairing.settings
    selection = select(
        Start(
            pipeline.source.address,
            plan.source,
            ignore=settings.ignore_columns,
            renamed=pairing.renamed,
            altered=pairing.altered,
        ),
        Start(
            pipeline.warehouse.address,
            plan.warehouse,
            fitted(settings.loader, plan.warehouse.table, plan.source.table).ignore,
        ),
        replace(request, precision=request.precision or settings.precision),
        keyless=True,
    )
    sweep = settings.sweep
    resources = Resources(sweep.engine, sweep.connections, sweep.memory_limit, config.spark)
    return replace(selection, deletes_ignored=plan.ignore_deletes), resources


def _find_plan(config: Config, name: str) -> tuple[Plan, Pairing]:
    """The pipeline's name may be left out if that leaves one table."""
    named = name.partition(".")[0]
    plans, pairings = [], {}
    for own in [named] if "." in name and named in config.pipelines else config.pipelines:
        found = discover(own, config.pipelines[own])
        for side, error in found.errors.items():
            raise DatabaseError(f"the {side} of {own} cannot be read: {error}")
        plans += found.plans
        pairings[own] = found.pairings
    meant = [plan for plan in plans if plan.name == name] or [plan for plan in plans if plan.table == name]
    meant = meant or [plan for plan in plans if plan.has_member(name)]
    if len(meant) > 1:
        raise ConfigError(f"several pipelines have a table {name}; write {' or '.join(plan.name for plan in meant)}")
    if not meant:
        raise ConfigError(f"no pipeline has a table {name!r}; {nearest(name, [plan.name for plan in plans])}")
    return meant[0], pairings[meant[0].pipeline][meant[0].table]


def _find_table(database: Database, text: str, side: str) -> Table:
    """`text` is a query, or a table's name with or without its schema."""
    if _QUERY.match(text):
        try:
            return database.describe_query(text.strip().rstrip(";").rstrip())
        except DatabaseError as error:
            raise DatabaseError(f"the {side} query cannot be read: {error}") from None
    bare = text.strip().translate(_QUOTES)
    schema, _, name = bare.rpartition(".")
    # A table's own name may hold a dot.
    for in_schema, wanted in ((schema, name), (database.default_schema, bare)):
        if found := database.describe(in_schema, [wanted]) if in_schema else []:
            table = next((table for table in found if table.name == wanted or len(found) == 1), None)
            if table and table.error:
                raise DatabaseError(f"the {side} table {text} cannot be read: {table.error}")
            if table:
                return table
    if not (schema := schema or database.default_schema):
        raise ConfigError(f"the {side} URL names no database; add one, or write the table as schema.{name}")
    names = [table.name for table in database.describe(schema)]
    if not names and schema not in (schemas := database.schemas()):
        raise ConfigError(f"the {side} database has no schema {schema!r}; {nearest(schema, schemas)}")
    raise ConfigError(f"the {side} database has no table {text!r}; {nearest(name, names)}")
