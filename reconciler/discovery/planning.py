"""From a route as both databases declare it, and its settings, to its plan. No I/O."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.config.routes import Where
from reconciler.config.settings import TableSettings, is_glob
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import EventFormat
from reconciler.core.versions import SECOND, UNITS
from reconciler.discovery import columns, loaders
from reconciler.discovery.routes import Route
from reconciler.discovery.sources import SourceTable
from reconciler.discovery.unions import unshared_columns
from reconciler.durations import show_duration
from reconciler.plugins import least_billed_s
from reconciler.spelling import nearest
from reconciler.verdict.members import may_be_out_of_order


class Pairing(Struct, frozen=True):
    """How all of a route's columns pair up. A plan has only those that the daemon compares."""

    target: tuple[str, str]
    """The warehouse's schema and table, whether or not they exist."""
    settings: TableSettings
    renamed: dict[str, str]
    """The warehouse's names, by the source's in lower case."""
    altered: dict[str, str]
    """The columns that cannot be compared, each with the reason."""


def pairing_of(pipeline: Pipeline, route: Route) -> Pairing:
    planner = _Planner(pipeline, route)
    unshared = unshared_columns(route, route.source) if route.source and route.source.parts else []
    altered = planner.altered | dict.fromkeys(unshared, "is not the same in all the merged tables")
    return Pairing(route.target, route.settings, planner.renamed, altered)


def plan_route(name: str, pipeline: Pipeline, route: Route, events: EventFormat | None) -> tuple[Plan, str]:
    """The plan, and the id that the source's side alone gives it."""
    settings, planner = route.settings, _Planner(pipeline, route)
    key, updated_at = planner.key(), planner.updated_at(route.previous)
    topic = next((member.topic for member in route.members if member.topic), None)
    fresh_id = Plan(pipeline=name, table=route.name, key=key, updated_at=updated_at, topic=topic).id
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
    versioned = all(side and side.updated_at for side in (source, warehouse))
    scheme = pipeline.source.address.scheme if pipeline.source else None
    wakes = pipeline.warehouse is not None and least_billed_s(pipeline.warehouse.address) > 0
    usual_every = settings.grace if wakes else min(settings.grace // 4, 30 * SECOND)
    staleness = warehouse.table.staleness_us if warehouse else 0
    confirm = settings.grace if settings.sweep.confirm_after is None else settings.sweep.confirm_after
    plan = Plan(
        pipeline=name,
        table=route.name,
        key=key,
        updated_at=updated_at,
        topic=topic,
        source=source,
        warehouse=warehouse,
        source_scheme={"postgres": "postgresql"}.get(scheme or "", scheme),
        unit_us=unit,
        precision_us=precision if key else max(precision, _cut_us(source, events)),
        loses_precision=unit > own_unit,
        scope_us=settings.scope.newer_than if settings.scope and source and source.scope else None,
        ignore_deletes=settings.deletes == "ignore",
        acks=pipeline.acks is not None,
        lookups=pipeline.lookups.enabled and warehouse is not None and topic is not None,
        grace_us=settings.grace + staleness,
        confirm_us=confirm + staleness,
        lookup_every_us=pipeline.lookups.every or max(SECOND, usual_every),
        lookups_together=wakes,
        lag_us=max(server.lag for server in pipeline.source.servers) if pipeline.source else 0,
        sweep_every_us=settings.sweep.every if settings.sweep.enabled and can_sweep else None,
        sweep_recent_us=settings.sweep.recent if settings.sweep.enabled and key and versioned else None,
        sweep_engine=settings.sweep.engine,
        error=planner.error,
        accept_gaps=settings.accept_gaps,
        show_values=settings.show_values,
        gaps=tuple(planner.gaps),
        last_member_number=route.last_member_number,
        needs_source=_needs_source(route),
    )
    spots = (
        *planner.blind_spots,
        *_blind_spots(plan, pipeline, "*" in settings.compare_columns),
        *_route_blind_spots(route),
    )
    if settings.sweep.recent and plan.sweep_every_us and not (plan.sweep_recent_us or plan.error):
        spots += ("sweep.recent needs a key and updated_at on both sides, so this table has only full sweeps",)
    members = tuple(route.members)
    return replace(plan, blind_spots=spots, route=members if members != plan.members else ()), fresh_id


def _needs_source(route: Route) -> bool:
    filtered = any(table.settings.where != Where() or _has_heirs(table) for table in route.tables)
    return filtered or may_be_out_of_order(route.members)


def _cut_us(source: Side | None, events: EventFormat | None) -> int:
    """The precision to which events cut any of the compared times."""
    times = [column for column in source.compared if column.kind is Kind.TIMESTAMP] if source else []
    return max((unit for c in times if events and (unit := events.unit_us(c)) > columns.unit_us(c)), default=1)


def _has_heirs(table: SourceTable) -> bool:
    """Debezium's snapshot of a parent also sends the rows of the tables that inherit from it."""
    return table.holds_rows and bool(table.descendants or table.separated)


def _typed(own: Column, held_in: Column) -> Column:
    """Text that the warehouse holds as a UUID has lost its case and its dashes on the way.

    A key whose values each have their own type takes that of its sample, where the warehouse spells it otherwise.
    """
    if own.kind is Kind.ANY and (own.declared, held_in.kind) in (("uuid", Kind.BINARY), ("decimal", Kind.TEXT)):
        return Column(own.name, Kind(own.declared))
    return Column(own.name, Kind.UUID) if own.kind is Kind.TEXT and held_in.kind is Kind.UUID else own


def _blind_spots(plan: Plan, pipeline: Pipeline, compares_all: bool) -> list[str]:
    """With `compares_all`, a column is left out only by ignore_columns or because the warehouse lacks it."""
    if not plan.key:
        return []
    spots = []
    if plan.updated_at and plan.unit_us >= SECOND and not plan.compares_columns:
        spots.append(
            f"{plan.updated_at.name} is compared to {show_duration(plan.unit_us)}, so of two updates that close the "
            f"second can be lost unseen; {'' if compares_all else 'set compare_columns, or '}acknowledge by offset"
        )
    if plan.topic and not plan.acks and not (pipeline.warehouse and pipeline.lookups.enabled):
        spots.append("has neither acks nor look-ups, so its changes stay unverified until a sweep")
    elif plan.topic and plan.needs_source and not plan.lookups:
        spots.append("has no look-ups, and its events alone prove no loss, so a lost row is unverified until a sweep")
    if plan.sweep_every_us is None:
        spots.append("is not swept, so changes that emit no event and rows that vanish after loading are not seen")
    if plan.warehouse and plan.warehouse.latest_by and plan.warehouse.table.where:
        spots.append("where is applied before latest_by, so filter only on columns that never change")
    if plan.ignore_deletes:
        spots.append("deletes are not checked")
    if plan.source and (unlogged := _uncompared(plan.source, plan.source.table.unlogged)):
        spots.append(
            f"the warehouse may hold Debezium's placeholder for a large (TOAST) value in {', '.join(unlogged)}; "
            f"set {'' if compares_all else 'compare_columns to see it, or '}REPLICA IDENTITY FULL to prevent it"
        )
    return spots


def _uncompared(side: Side, names: tuple[str, ...]) -> list[str]:
    read = {column.name for column in side.columns}
    return [name for name in names if name not in read]


def _route_blind_spots(route: Route) -> list[str]:
    spots = [spot for table in route.tables for spot in table.facts.blind_spots]
    spots += [f"only rows where {where} are compared" for t in route.tables if (where := t.settings.where.source)][:3]
    if route.source and route.source.parts and (unshared := unshared_columns(route, route.source)):
        spots.append(f"its members differ in the columns {', '.join(unshared)}, which are not compared")
    return list(dict.fromkeys(spots))


class _Planner:
    """Keeps the first reason why the table cannot be judged. A pipeline's setting need not fit each table."""

    def __init__(self, pipeline: Pipeline, route: Route) -> None:
        self._pipeline, self._settings, self._route = pipeline, route.settings, route
        self._source, self._warehouse = route.source, route.warehouse
        self._loader = loaders.fitted(route.settings.loader, route.warehouse, route.source)
        if route.warehouse and pipeline.warehouse:
            self._warehouse = loaders.without_history(self._loader, route.warehouse, pipeline.warehouse.address)
        self.error = route.error or next((t.error for t in (route.source, route.warehouse) if t and t.error), None)
        self.blind_spots: list[str] = []
        self.gaps: list[Gap] = []
        facts = [table.facts for table in route.tables]
        self._key_names = route.settings.key or (facts[0].key if facts else ())
        self.altered = {name: why for known in facts for name, why in known.altered_columns.items()}
        self.renamed = self._column_map(facts[0].columns if facts else {})

    def key(self) -> tuple[Column, ...]:
        key, origin = self._own_key(), self._route.origin_column
        if not key or origin is None:
            return key
        return Column(origin, Kind.TEXT, nullable=False), *(column for column in key if column.name != origin)

    def _own_key(self) -> tuple[Column, ...]:
        if self._source is None:
            return () if self._pipeline.source else tuple(Column(name, Kind.ANY) for name in self._key_names)
        key = [self._require(name, self._source, "source", "key") for name in self._key_names or self._source.key]
        if not key:
            self.blind_spots.append(
                "has no key, so it is compared by row count and as a bag of rows, by sweeps alone; "
                f"set {self._setting('key')}"
            )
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
        source, warehouse, pipeline, loader = self._source, self._warehouse, self._pipeline, self._loader
        held_updated_at = self._updated_at_in(warehouse, updated_at) if warehouse and updated_at else None
        if warehouse is not None and held_updated_at is None:
            updated_at = None
        if not key:
            self.blind_spots = self.blind_spots[:1]
        compared = self._compared(source, warehouse, key, updated_at) if source and warehouse else []
        if source and warehouse:
            self._note_missing_columns(source, warehouse)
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
                self._time_in(warehouse, self._held_name(scope.name)) if scope else None,
                pipeline.warehouse.timezone,
                self._loader_column(warehouse, loader.latest_by),
                self._loader_column(warehouse, loader.deleted_when),
            )
        return own, held

    def _key_in(self, warehouse: Table, column: Column) -> Column | None:
        setting = "origin" if column.name == self._route.origin_column else "key"
        found = self._require(self._held_name(column.name), warehouse, "warehouse", setting)
        if found and column.kind is found.kind is Kind.TIMESTAMP:
            return replace(found, key_zones=self._key_zones(column, found))
        return Column(found.name, Kind.ANY) if found and found.kind is Kind.DOCUMENT else found

    def _key_zones(self, own: Column, held: Column) -> tuple[str, str] | None:
        """A key with no zone on either side is taken to be copied as it is, unless the config gives both a zone."""
        sides = (own, self._pipeline.source), (held, self._pipeline.warehouse)
        first, second = ("UTC" if column.zoned else side and side.timezone for column, side in sides)
        if own.zoned or held.zoned:
            first, second = first or "UTC", second or "UTC"
        return (first, second) if first and second and first != second else None

    def _updated_at_in(self, warehouse: Table, updated_at: Column) -> Column | None:
        held = self._time_in(warehouse, self._held_name(updated_at.name))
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

    def _compared(
        self, source: Table, warehouse: Table, key: tuple[Column, ...], updated_at: Column | None
    ) -> list[tuple[Column, Column]]:
        """Only its values tell one row of a table with no key from another, so by default it compares them all."""
        settings = self._settings
        ignored = (*settings.ignore_columns, *self._loader.ignore)
        taken = {column.name for column in (*key, updated_at) if column and key}
        globs = settings.compare_columns or (() if key else ("*",))
        named = [Column(n, Kind.DOCUMENT) for n in settings.compare_columns if not is_glob(n) and not source.column(n)]
        if named and not source.schemaless and self._is_own("compare_columns"):
            self._require(named[0].name, source, "source", "compare_columns")
        candidates = (*source.columns, *(named if source.schemaless else ()))
        wanted = [c for c in columns.chosen(candidates, globs, ignored) if c.name not in taken]
        self.blind_spots += [
            f"{column.name} {self.altered[column.name]}, so it is not compared"
            for column in wanted
            if column.name in self.altered
        ]
        pairs = [(column, self._twin(column, warehouse)) for column in wanted if column.name not in self.altered]
        return [(column, twin) for column, twin in pairs if twin is not None]

    def _note_missing_columns(self, source: Table, warehouse: Table) -> None:
        """A sample of documents is no schema, so there only the fields that are to be compared count."""
        settings = self._settings
        wanted = settings.compare_columns if source.schemaless else ("*",)
        named = (Column(name, Kind.DOCUMENT) for name in wanted if not is_glob(name) and not source.column(name))
        held = {column.name for column in source.columns if self._twin(column, warehouse)}
        lacking = [
            column.name
            for column in columns.chosen(
                (*source.columns, *named), wanted, settings.ignore_columns + self._loader.ignore
            )
            if column.name not in self.altered and not self._twin(column, warehouse)
            if not (source.schemaless and columns.is_held_nested(column.name, held))
        ]
        if lacking:
            what, it = ("column", "it") if len(lacking) == 1 else ("columns", "them")
            detail = f"{warehouse.schema}.{warehouse.name} has no {what} {', '.join(lacking)}"
            self.gaps.append(Gap("missing_column", f"{detail}; add {it}, or list {it} in ignore_columns"))

    def _column_map(self, known: dict[str, str]) -> dict[str, str]:
        """By the source's name in lower case. A pipeline's map is used in the tables that it fits."""
        renamed, strict = {}, self._is_own("columns")
        for own, held in (known | self._settings.columns).items():
            fits = True
            for side, table, name in (("source", self._source, own), ("warehouse", self._warehouse, held)):
                if table and strict and own in self._settings.columns:
                    self._require(name, table, side, "columns")
                fits &= table is None or columns.twin(name, table) is not None
            if fits:
                renamed[own.casefold()] = held
        for held, count in Counter(name.casefold() for name in renamed.values()).items():
            if count > 1:
                self._fail(f"several columns are mapped to {held}; mend {self._setting('columns')}")
        return renamed

    def _held_name(self, name: str) -> str:
        return self.renamed.get(name.casefold(), name)

    def _twin(self, column: Column, warehouse: Table) -> Column | None:
        """None too if the warehouse's column of that name holds another of the source's."""
        found = columns.twin(self._held_name(column.name), warehouse)
        if found and column.name.casefold() not in self.renamed:
            return None if any(columns.twin(held, warehouse) == found for held in self.renamed.values()) else found
        return found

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
        if self._loader.preset:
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
        return f"tables.{self._route.name}.{name}"

    def _fail(self, reason: str) -> None:
        self.error = self.error or reason
