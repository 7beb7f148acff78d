"""From a table as both databases declare it, and its settings, to its plan. No I/O."""

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.config.settings import TableSettings, is_glob
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import EventFormat
from reconciler.core.versions import SECOND, UNITS
from reconciler.discovery import columns
from reconciler.durations import show_duration
from reconciler.spelling import nearest


class Found(Struct):
    name: str
    """Within the pipeline."""
    schema: str
    table: str
    source: Table | None = None
    warehouse: Table | None = None
    error: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """By which the config may mean it."""
        return self.name, self.table, f"{self.schema}.{self.table}"


def plan_table(
    name: str, pipeline: Pipeline, found: Found, topic: str | None, events: EventFormat | None, previous: Plan | None
) -> Plan:
    settings = pipeline.settings_of(*found.names)
    planner = _Planner(pipeline, settings, found)
    key, updated_at = planner.key(), planner.updated_at(previous)
    source, warehouse = planner.sides(key, updated_at)
    if warehouse is not None and warehouse.updated_at is None:
        updated_at = None
    if warehouse is not None and len(warehouse.key) == len(key):
        key = tuple(_typed(own, held_in) for own, held_in in zip(key, warehouse.key, strict=True))

    own_unit = columns.unit_us(updated_at) if updated_at else 1
    precision = UNITS[settings.precision or "us"]
    path = [own_unit, precision, events.unit_us(updated_at) if events and updated_at else 1]
    unit = max(*path, columns.unit_us(warehouse.updated_at) if warehouse and warehouse.updated_at else 1)
    can_sweep = pipeline.source is not None and pipeline.warehouse is not None
    scheme = pipeline.source.address.scheme if pipeline.source else None
    plan = Plan(
        pipeline=name,
        table=found.name,
        key=key,
        updated_at=updated_at,
        topic=topic,
        source=source,
        warehouse=warehouse,
        source_scheme={"postgres": "postgresql"}.get(scheme or "", scheme),
        unit_us=unit,
        precision_us=precision,
        loses_precision=unit > own_unit,
        scope_us=settings.scope.newer_than if settings.scope and source and source.scope else None,
        ignore_deletes=settings.deletes == "ignore",
        acks=pipeline.acks is not None,
        lookups=pipeline.lookups.enabled and warehouse is not None and topic is not None,
        grace_us=settings.grace,
        confirm_us=settings.grace if settings.sweep.confirm_after is None else settings.sweep.confirm_after,
        lookup_every_us=pipeline.lookups.every or min(max(settings.grace // 4, SECOND), 30 * SECOND),
        lag_us=pipeline.source.lag if pipeline.source else 0,
        sweep_every_us=settings.sweep.every if settings.sweep.enabled and can_sweep else None,
        sweep_engine=settings.sweep.engine,
        error=planner.error,
        accept_gaps=settings.accept_gaps,
    )
    return replace(plan, blind_spots=(*planner.blind_spots, *_blind_spots(plan, pipeline)))


def _typed(own: Column, held_in: Column) -> Column:
    """Text that the warehouse holds as a UUID has lost its case and its dashes on the way."""
    return Column(own.name, Kind.UUID) if own.kind is Kind.TEXT and held_in.kind is Kind.UUID else own


def _blind_spots(plan: Plan, pipeline: Pipeline) -> list[str]:
    if not plan.key:
        return []
    spots = []
    if plan.updated_at and plan.unit_us >= SECOND and not plan.compares_columns:
        spots.append(
            f"{plan.updated_at.name} is compared to {show_duration(plan.unit_us)}, so of two updates that close the "
            "second can be lost unseen; set compare_columns, or acknowledge by offset"
        )
    if plan.topic and not plan.acks and not (pipeline.warehouse and pipeline.lookups.enabled):
        spots.append("has neither acks nor look-ups, so its changes stay unverified until a sweep")
    if plan.sweep_every_us is None:
        spots.append("is not swept, so changes that emit no event and rows that vanish after loading are not seen")
    if plan.ignore_deletes:
        spots.append("deletes are not checked")
    return spots


class _Planner:
    """Keeps the first reason why the table cannot be judged. A pipeline's setting need not fit each table."""

    def __init__(self, pipeline: Pipeline, settings: TableSettings, found: Found) -> None:
        self._pipeline, self._settings, self._found = pipeline, settings, found
        self._source, self._warehouse = found.source, found.warehouse
        self.error = found.error or next((t.error for t in (found.source, found.warehouse) if t and t.error), None)
        self.blind_spots: list[str] = []

    def key(self) -> tuple[Column, ...]:
        if self._source is None:
            return () if self._pipeline.source else tuple(Column(name, Kind.ANY) for name in self._settings.key)
        key = [self._require(name, self._source, "source", "key") for name in self._settings.key or self._source.key]
        if not key:
            self.blind_spots.append(f"has no key, so it is compared by row count; set {self._setting('key')}")
        if None in key:
            return ()
        return tuple(Column(c.name, Kind.ANY) if c.kind is Kind.DOCUMENT else c for c in key if c)

    def updated_at(self, previous: Plan | None) -> Column | None:
        names, source = self._settings.updated_at, self._source
        if source is None:
            column = Column(names[0], Kind.ANY) if names else None
        elif names is None:
            column = columns.usual_updated_at(source)
            if source.schemaless:
                # A sample of documents can miss a field, and an empty collection shows none.
                column = (previous.updated_at if previous else None) or column
        else:
            column = next(filter(None, map(source.column, names)), None)
            column = column or (Column(names[0], Kind.DOCUMENT) if names and source.schemaless else None)
            if column is None and names and self._is_own("updated_at"):
                self._fail(f"has no updated_at column (tried {', '.join(names)}); mend {self._setting('updated_at')}")
        if column is not None and source is not None and not columns.holds_time(column):
            self._fail(f"{column.name} is {column.declared}, which holds no time; set {self._setting('updated_at')}")
            return None
        if column is None:
            fix = "compare_columns" if names == () else f"{self._setting('updated_at')}, or compare_columns"
            if self._settings.compare_columns:
                self.blind_spots.append("has no updated_at, so it is compared by presence and by columns")
            else:
                self.blind_spots.append(f"has no updated_at, so it is compared by presence alone; set {fix}")
        return columns.as_time(column.name) if column and source and source.schemaless else column

    def sides(self, key: tuple[Column, ...], updated_at: Column | None) -> tuple[Side | None, Side | None]:
        source, warehouse, pipeline, loader = self._source, self._warehouse, self._pipeline, self._settings.loader
        held_updated_at = self._updated_at_in(warehouse, updated_at) if warehouse and updated_at else None
        if warehouse is not None and held_updated_at is None:
            updated_at = None
        compared = self._compared(source, warehouse, [*key, updated_at]) if source and warehouse and key else []
        if not key:
            self.blind_spots = self.blind_spots[:1]
        scope = self._scope(source)
        own = held = None
        if source and pipeline.source:
            own = Side(source, key, updated_at, tuple(c for c, _ in compared), scope, pipeline.source.timezone)
        if warehouse and pipeline.warehouse:
            held = Side(
                warehouse,
                tuple(filter(None, (self._key_in(warehouse, column) for column in key))),
                held_updated_at,
                tuple(column for _, column in compared),
                self._time_in(warehouse, scope.name) if scope else None,
                pipeline.warehouse.timezone,
                self._loader_column(warehouse, loader.latest_by),
                self._loader_column(warehouse, loader.deleted_when),
            )
        return own, held

    def _key_in(self, warehouse: Table, column: Column) -> Column | None:
        found = self._require(column.name, warehouse, "warehouse", "key")
        return Column(found.name, Kind.ANY) if found and found.kind is Kind.DOCUMENT else found

    def _updated_at_in(self, warehouse: Table, updated_at: Column) -> Column | None:
        held = self._time_in(warehouse, updated_at.name)
        if held is None and self._is_own("updated_at"):
            self._fail(f"the warehouse has no time column {updated_at.name}; mend {self._setting('updated_at')}")
        elif held is None:
            self.blind_spots.append(f"the warehouse has no {updated_at.name}, so it is compared by presence")
        return held

    def _time_in(self, table: Table, name: str) -> Column | None:
        column = columns.twin(name, table) or columns.twin(name.rpartition(".")[2], table)
        if column is None or not columns.holds_time(column):
            return None
        return columns.as_time(column.name) if table.schemaless else column

    def _compared(self, source: Table, warehouse: Table, used: list[Column | None]) -> list[tuple[Column, Column]]:
        settings = self._settings
        ignored = (*settings.ignore_columns, *settings.loader.ignore)
        taken = {column.name for column in used if column}
        named = [Column(n, Kind.DOCUMENT) for n in settings.compare_columns if not is_glob(n) and not source.column(n)]
        if named and not source.schemaless and self._is_own("compare_columns"):
            self._require(named[0].name, source, "source", "compare_columns")
        candidates = (*source.columns, *(named if source.schemaless else ()))
        wanted = [c for c in columns.chosen(candidates, settings.compare_columns, ignored) if c.name not in taken]
        pairs = [(column, columns.twin(column.name, warehouse)) for column in wanted]
        if lacking := [column.name for column, twin in pairs if twin is None and "." not in column.name]:
            self.blind_spots.append(f"the warehouse has no column {', '.join(lacking)} to compare")
        return [(column, twin) for column, twin in pairs if twin is not None]

    def _scope(self, source: Table | None) -> Column | None:
        scope = self._settings.scope
        if scope is None or source is None:
            return None
        column = self._time_in(source, scope.column)
        if column is None and self._is_own("scope"):
            self._fail(f"the source has no time column {scope.column}; mend {self._setting('scope')}")
        return column

    def _loader_column(self, warehouse: Table, name: str | None) -> Column | None:
        if name is None:
            return None
        if self._settings.loader.preset:
            return warehouse.column(name)
        return self._require(name, warehouse, "warehouse", "loader")

    def _require(self, name: str, table: Table, side: str, setting: str) -> Column | None:
        column = columns.twin(name, table)
        if column is None:
            hint = nearest(name, (known.name for known in table.columns))
            self._fail(f"the {side} has no column {name} ({hint}); see {self._setting(setting)}")
        return column

    def _is_own(self, setting: str) -> bool:
        return getattr(self._settings, setting) is not getattr(self._pipeline, setting)

    def _setting(self, name: str) -> str:
        return f"tables.{self._found.name}.{name}"

    def _fail(self, reason: str) -> None:
        self.error = self.error or reason
