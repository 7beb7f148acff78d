"""Tries everything that the daemon will need, and changes nothing."""

import os
from contextlib import ExitStack, closing

from msgspec import Struct

from reconciler.compare.union import Connections
from reconciler.config import Config, Pipeline
from reconciler.core.errors import ReconcilerError, UnavailableError, UndecodableError
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import Billed, Database
from reconciler.core.versions import SECOND
from reconciler.discovery.tables import discover
from reconciler.durations import show_duration
from reconciler.plugins import open_format
from reconciler.stream.feeds import Target, topics_of
from reconciler.stream.kafka import check_settings, last_records
from reconciler.stream.survey import Survey, TopicWatcher

_DAY_US = 86_400 * SECOND
_DATABASE_FIX = "check the URL's host, port, database and login, and that the user may SELECT"


class ConnectionCheck(Struct):
    name: str
    where: str
    error: str | None = None
    fix: str | None = None


class TableCheck(Struct, kw_only=True):
    table: str
    key: list[str]
    updated_at: str | None
    precision: str | None
    topic: str | None
    warehouse_table: str | None
    compared_columns: list[str]
    estimated_rows: int | None
    error: str | None
    blind_spots: list[str]
    lookup_cost: str = "off"
    sweep_cost: str = "off"
    billed_bytes_per_lookup: int | None = None
    billed_bytes_per_sweep: int | None = None


class Checkup(Struct):
    ok: bool = True
    connections: list[ConnectionCheck] = []
    tables: list[TableCheck] = []
    notes: list[str] = []


def check_up(config: Config) -> Checkup:
    if any(pipeline.changes for pipeline in config.pipelines.values()):
        check_settings(config.kafka)
    checkup = Checkup(connections=[_state_dir(config)])
    for name, pipeline in config.pipelines.items():
        found = discover(name, pipeline)
        for side, connection in (("source", pipeline.source), ("warehouse", pipeline.warehouse)):
            if connection:
                error, fix = found.errors.get(side), _DATABASE_FIX
                if side == "source" and not error and not found.plans:
                    error, fix = "it shows no table", "check schema, include and exclude, and grant SELECT"
                checkup.connections.append(
                    ConnectionCheck(f"{name} {side}", str(connection.address), error, error and fix)
                )
        tables = [(plan, _describe(plan)) for plan in found.plans]
        if not found.errors:
            _read_and_price(name, pipeline, tables, checkup)
        if pipeline.changes:
            _check_topics(name, config, tables, checkup)
        checkup.tables += [table for _, table in tables]
    checkup.ok = not any(item.error for item in checkup.connections) and not any(t.error for t in checkup.tables)
    return checkup


def _state_dir(config: Config) -> ConnectionCheck:
    path = config.state_dir.absolute()
    nearest = next(directory for directory in (path, *path.parents) if directory.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return ConnectionCheck("state_dir", str(config.state_dir))
    return ConnectionCheck("state_dir", str(config.state_dir), f"{nearest} cannot be written", "set another state_dir")


def _describe(plan: Plan) -> TableCheck:
    held = plan.warehouse.table if plan.warehouse else None
    precision = show_duration(plan.unit_us) if plan.unit_us >= 1000 else f"{plan.unit_us}us"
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
        blind_spots=list(plan.blind_spots),
    )


def _read_and_price(name: str, pipeline: Pipeline, tables: list[tuple[Plan, TableCheck]], checkup: Checkup) -> None:
    daily_bytes = 0
    with ExitStack() as stack:
        source, warehouse = (
            stack.enter_context(closing(Connections(connection.address))) if connection else None
            for connection in (pipeline.source, pipeline.warehouse)
        )
        for plan, table in tables:
            try:
                if not plan.error:
                    _try_reading(source, plan.source)
                    _try_reading(warehouse, plan.warehouse)
                    daily_bytes += _price(plan, table, warehouse.first if warehouse else None)
            except ReconcilerError as error:
                table.error = f"{error}; grant SELECT on it, or add it to exclude"
    limits = pipeline.lookups
    if any(plan.lookups for plan, _ in tables):
        checkup.notes.append(f"{name}: look-ups read at most {limits.max_keys_per_minute:,} keys a minute in all.")
    if daily_bytes:
        advice = ", where they stop; raise it or lookups.every" if daily_bytes > limits.max_bytes_per_day else ""
        checkup.notes.append(
            f"{name}: if every table is always changing, reads bill about {_size(daily_bytes)} a day. "
            f"max_bytes_per_day is {_size(limits.max_bytes_per_day)}{advice}."
        )


def _try_reading(connections: Connections | None, side: Side | None) -> None:
    """A catalogue can show a table that the user may not read. A dry run tells the same for free."""
    if connections and side and side.key and not isinstance(connections.first, Billed):
        list(connections.of(side).fetch(side.table, side.columns, side.key, [[None] * len(side.key)]))


def _price(plan: Plan, table: TableCheck, warehouse: Database | None) -> int:
    """Returns the bytes that the table is billed a day."""
    if plan.lookups and plan.key:
        which = "overdue and deleted keys" if plan.acks else "changed keys"
        table.lookup_cost = f"{which}, every {show_duration(plan.lookup_every_us)}"
    if plan.sweep_every_us and plan.source:
        read = f"{len(plan.source.columns)} columns a side" if plan.key else "a row count"
        table.sweep_cost = f"{read}, every {show_duration(plan.sweep_every_us)}"
    if not isinstance(warehouse, Billed) or plan.warehouse is None:
        return 0
    daily = 0
    if plan.lookups and plan.key:
        table.billed_bytes_per_lookup = warehouse.estimate_bytes(plan.warehouse.table, plan.warehouse.columns, 1000)
        table.lookup_cost += f", {_size(table.billed_bytes_per_lookup)} each"
        daily += table.billed_bytes_per_lookup * (_DAY_US // plan.lookup_every_us)
    if plan.sweep_every_us:
        table.billed_bytes_per_sweep = warehouse.estimate_bytes(plan.warehouse.table, plan.warehouse.columns)
        table.sweep_cost += f", {_size(table.billed_bytes_per_sweep)} each"
        daily += table.billed_bytes_per_sweep * _DAY_US // plan.sweep_every_us
    return daily


def _check_topics(name: str, config: Config, tables: list[tuple[Plan, TableCheck]], checkup: Checkup) -> None:
    pipeline = config.pipelines[name]
    events = open_format(pipeline.format, pipeline.debezium, pipeline.schema_registry)
    tailed = {plan.topic: (plan, table) for plan, table in tables if plan.topic and plan.key}
    others = {
        "acks.topic": pipeline.acks.topic if pipeline.acks else None,
        "heartbeat.interval.ms": events.heartbeat_topic(pipeline.changes or "") if pipeline.max_silence else None,
    }
    watcher = TopicWatcher(config.kafka, pipeline.sink_group)
    watcher.topics = frozenset(filter(None, (*tailed, *others.values()))) or frozenset({name})
    watcher.try_survey()
    survey, kafka = watcher.latest, ConnectionCheck(f"{name} kafka", config.kafka.get("bootstrap.servers", ""))
    checkup.connections.append(kafka)
    if survey is None:
        kafka.error, kafka.fix = (
            watcher.error,
            "check bootstrap.servers, security.protocol and the SASL or TLS settings",
        )
        return
    if survey.refused:
        kafka.error, kafka.fix = f"{', '.join(survey.refused)} may not be read", "grant Describe and Read on the topics"
    elif not survey.ids.keys() & tailed.keys() and any(table.estimated_rows for _, table in tailed.values()):
        kafka.error = f"no table's topic exists, such as {next(iter(tailed))}"
        kafka.fix = "start the connector, or make changes match its topic.prefix"
    absent = ((setting, topic) for setting, topic in others.items() if topic and topic not in survey.ids)
    checkup.notes += [f"{name}: the topic {topic} does not exist yet; check {setting}." for setting, topic in absent]
    checkup.notes += [f"{name}: {survey.sink_error}."] if survey.sink_error else []
    for topic, (_, table) in tailed.items():
        table.blind_spots += [] if topic in survey.ids else [f"its topic {topic} does not exist yet"]
    _try_decoding(config, pipeline, survey, tailed)


def _try_decoding(
    config: Config, pipeline: Pipeline, survey: Survey, tailed: dict[str, tuple[Plan, TableCheck]]
) -> None:
    events = open_format(pipeline.format, pipeline.debezium, pipeline.schema_registry)
    lasts = {
        topic: (n, end - 1) for (topic, n), (first, end) in survey.spans.items() if topic in tailed and end > first
    }
    for topic, message in last_records(config.kafka, lasts).items():
        plan, table = tailed[topic]
        try:
            list(topics_of([Target(plan, events)], lambda name: None)[topic].decode([message])[0])
        except (UndecodableError, UnavailableError) as error:
            fix = "check format and schema_registry, and paste the connector's config under debezium"
            table.error = table.error or f"the last event of {topic} cannot be read ({error}); {fix}"


def _size(count: int) -> str:
    return f"{count / 10**9:,.1f} GB" if count >= 10**9 else f"{count / 10**6:,.0f} MB"
