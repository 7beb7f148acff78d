"""Tries everything that the daemon will need, and changes nothing."""

import os
from contextlib import ExitStack, closing

from reconciler.check import merges, unmentioned
from reconciler.check.connect import check_connect
from reconciler.check.costs import awake_notes, cost_notes, price
from reconciler.check.results import Checkup, ConnectionCheck, TableCheck
from reconciler.check.suggestions import suggest_warehouse_table
from reconciler.check.topics import check_topics
from reconciler.compare.union import Connections
from reconciler.config import Config, Pipeline
from reconciler.core.errors import DatabaseError, ReconcilerError
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import Billed
from reconciler.discovery.sources import Unwatched
from reconciler.discovery.tables import Discovery, discover
from reconciler.durations import show_duration
from reconciler.status.gaps import gaps_and_blind_spots
from reconciler.stream.kafka import check_settings

_DATABASE_FIX = "check the URL's host, port, database and login, and that the user may SELECT"


def check_up(config: Config) -> Checkup:
    if any(pipeline.streams for pipeline in config.pipelines.values()):
        check_settings(config.kafka)
    checkup = Checkup(connections=[_state_dir(config)])
    checked = [pair for name in config.pipelines for pair in _check_pipeline(name, config, checkup)]
    tables = {plan.name: table for plan, table in checked}
    for plan, error in merges.shared_targets(config, [plan for plan, _ in checked]):
        tables[plan.name].error = tables[plan.name].error or error
    checkup.tables = list(tables.values())
    checkup.ok = not any(item.error for item in checkup.connections) and not any(t.error for t in checkup.tables)
    return checkup


def _check_pipeline(name: str, config: Config, checkup: Checkup) -> list[tuple[Plan, TableCheck]]:
    pipeline = config.pipelines[name]
    if pipeline.connect is None:
        found = discover(name, pipeline)
    elif reading := check_connect(name, pipeline, checkup):
        pipeline, found = reading.settings, reading.discover(name)
    else:
        return []
    checkup.connections += _databases(name, pipeline, found)
    checkup.unwatched_tables += [Unwatched(f"{name}.{table.name}", table.reason) for table in found.unwatched]
    tables = [(plan, _describe(plan)) for plan in found.plans]
    if not found.errors:
        with ExitStack() as stack:
            source, warehouse = (
                stack.enter_context(closing(Connections(connection.address))) if connection else None
                for connection in (pipeline.source, pipeline.warehouse)
            )
            daily_bytes = sum(_read_and_price(plan, table, source, warehouse) for plan, table in tables)
            notes = cost_notes(pipeline.lookups, any(plan.lookups for plan in found.plans), daily_bytes)
            notes += awake_notes(pipeline, found.plans)
            try:
                others = unmentioned.unwatched_schemas(pipeline, source) if source else []
                checkup.unwatched_schemas += [Unwatched(f"{name}.{schema.name}", schema.reason) for schema in others]
                notes += suggest_warehouse_table(found.plans, warehouse.first) if warehouse else []
            except DatabaseError as error:
                notes.append(f"the other schemas could not be listed: {error}.")
            checkup.notes += [f"{name}: {note}" for note in notes]
    if pipeline.streams:
        check_topics(name, config, pipeline, tables, checkup)
    return tables


def _databases(name: str, pipeline: Pipeline, found: Discovery) -> list[ConnectionCheck]:
    """An error of several sources names the one that it is about."""
    checks = []
    for side, connection in (("source", pipeline.source), ("warehouse", pipeline.warehouse)):
        if connection:
            error, fix = found.errors.get(side), _DATABASE_FIX
            if side == "source" and not error and not found.plans:
                error, fix = "it shows no table", "check schema, include and exclude, and grant SELECT"
            where = ", ".join(map(str, (connection.address, *connection.address.others)))
            checks.append(ConnectionCheck(f"{name} {side}", where, error, error and fix))
    return checks


def _state_dir(config: Config) -> ConnectionCheck:
    path = config.state_dir.absolute()
    nearest = next(directory for directory in (path, *path.parents) if directory.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return ConnectionCheck("state_dir", str(config.state_dir))
    return ConnectionCheck("state_dir", str(config.state_dir), f"{nearest} cannot be written", "set another state_dir")


def _describe(plan: Plan) -> TableCheck:
    held = plan.warehouse.table if plan.warehouse else None
    precision = show_duration(plan.unit_us) if plan.unit_us >= 1000 else f"{plan.unit_us}us"
    gaps, blind_spots = gaps_and_blind_spots(plan)
    return TableCheck(
        table=plan.name,
        key=[column.name for column in plan.key],
        updated_at=plan.updated_at.name if plan.updated_at else None,
        precision=precision if plan.updated_at else None,
        topic=plan.topic,
        warehouse_table=f"{held.schema}.{held.name}" if held else None,
        compared_columns=[column.name for column in plan.source.compared] if plan.source else [],
        estimated_rows=plan.source.table.estimated_rows if plan.source else None,
        error=plan.error,
        blind_spots=blind_spots + unmentioned.unsampled_fields(plan),
        gaps=gaps,
        warnings=list(plan.unindexed),
        members=[member.name for member in plan.members] if len(plan.members) > 1 else [],
        uncompared_columns=unmentioned.uncompared_columns(plan),
    )


def _read_and_price(plan: Plan, table: TableCheck, source: Connections | None, warehouse: Connections | None) -> int:
    """Returns the bytes that the table is billed a day."""
    if plan.error:
        return 0
    try:
        _try_reading(source, plan.source)
        _try_reading(warehouse, plan.warehouse)
        table.error = merges.colliding_keys(plan, source) if source else None
        return price(plan, table, warehouse.first if warehouse else None)
    except ReconcilerError as error:
        tables = [side.table for side in (plan.source, plan.warehouse) if side]
        filtered = any(own.where or any(part.where for part in own.parts) for own in tables)
        fix = f"check tables.{plan.table}.where" if filtered else "grant SELECT on it"
        table.error = f"{error}; {fix}, or add it to exclude"
        return 0


def _try_reading(connections: Connections | None, side: Side | None) -> None:
    """A catalogue can show a table that the user may not read. A dry run tells the same for free."""
    if connections and side and side.key and not isinstance(connections.first, Billed):
        # A key that begins with an origin would be looked for in no member.
        key = [column for column in side.key if column.name != side.table.origin]
        list(connections.of(side).fetch(side.table, side.columns, key, [[None] * len(key)]))
