"""Boils a loaded comparison down to suspects and counts, and adds up those of a table's parts."""

from collections.abc import Iterable, Iterator
from typing import Final, TypeAlias

import pyarrow as pa
from duckdb import DuckDBPyConnection
from msgspec import Struct

from reconciler.compare.engine import Comparison, Which
from reconciler.compare.pairs import out_of_scope, pair_fields, to_pair
from reconciler.compare.spool import ArrowStream
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Plan
from reconciler.sweep.balance import RowCounts, row_gaps, scope_gaps, total
from reconciler.verdict.observations import Reading, Swept

MAX_SUSPECTS_PER_LIST: Final = 5_000


class Window(Struct, frozen=True):
    """On `updated_at`. It includes `since_us`, and ends just before `until_us`."""

    since_us: int | None = None
    until_us: int | None = None

    def __bool__(self) -> bool:
        return self.since_us is not None or self.until_us is not None

    def holds(self, version: str) -> str:
        """SQL. A row with no version lies in no window."""
        if not self:
            return "true"
        bounds = ((">=", self.since_us), ("<", self.until_us))
        tests = "".join(f" AND {version} {operator} {bound}" for operator, bound in bounds if bound is not None)
        return f"coalesce({version} <> 0{tests}, false)"


class Counts(Struct):
    """Of a part of a table."""

    ended: int
    source_rows: int
    warehouse_rows: int
    paired: int
    """The source's rows whose key the warehouse holds."""
    newest_us: int
    """The warehouse's highest version, or 0."""
    has_versions: tuple[bool, bool]
    """In the source and in the warehouse: some row's `updated_at` is a time."""
    has_unreadable: tuple[bool, bool]
    """Some row's is there, and is no time."""
    rows: tuple[RowCounts, RowCounts] = (RowCounts(), RowCounts())
    """In the source and in the warehouse."""


Piece: TypeAlias = list[Reading] | pa.RecordBatch | Counts | int
"""Suspects; the source's and the warehouse's versions of the stale ones; counts; and the rows that both sides sent."""


def find_suspects(plan: Plan, window: Window, began: int, comparison: Comparison, ended: int) -> Iterator[Piece]:
    """Of a whole table, or of one of Spark's buckets."""
    table, db = plan.id, comparison.db
    comparison.join()
    wanted = f"NOT {out_of_scope(plan, began)} AND ({window.holds('old_version')} OR {window.holds('new_version')})"
    old_outside = new_outside = kept = 0
    if window or plan.scope_us is not None or plan.ignore_deletes:
        old_outside, new_outside, kept = _numbers(
            db,
            f"SELECT sum(old_rows) FILTER (NOT ({wanted})), sum(new_rows) FILTER (NOT ({wanted})),"
            f" sum(new_rows) FILTER ({wanted} AND old_rows = 0 AND {plan.ignore_deletes}) FROM joined",
        )
    if plan.ignore_deletes:
        wanted += " AND old_rows > 0"
    db.execute(
        f"CREATE TEMP TABLE suspects AS SELECT {pair_fields(plan, began)}, stale FROM joined"
        f" WHERE (old_rows <> 1 OR new_rows <> 1 OR stale OR changed) AND {wanted}"
    )
    missing, newest_us = _numbers(
        db, "SELECT (SELECT sum(old_rows) FROM suspects WHERE new_rows = 0), (SELECT max(version) FROM new_current)"
    )
    sides = _row_counts(db, "old", old_outside), _row_counts(db, "new", new_outside + kept)
    source_rows, warehouse_rows = sides[0].current - old_outside, sides[1].current - new_outside
    old, new = (comparison.spools[which].readable_versions(db) for which in ("old", "new"))
    has_versions, has_unreadable = zip(old, new, strict=True)
    yield Counts(
        ended, source_rows, warehouse_rows, source_rows - missing, newest_us, has_versions, has_unreadable, sides
    )

    db.execute("SELECT * EXCLUDE (stale) FROM suspects")
    while rows := db.fetchmany(MAX_SUSPECTS_PER_LIST):
        pairs = ((row[0], to_pair(plan, row)) for row in rows)
        yield [
            Reading(began, table, key, ended, pair.warehouse, pair.source, pair.differing, scanned=True)
            for key, pair in pairs
        ]
    yield from db.sql("SELECT old_version, new_version FROM suspects WHERE stale").to_arrow_reader(100_000)


def _row_counts(db: DuckDBPyConnection, which: Which, set_aside: int) -> RowCounts:
    loaded, current, suspects = _numbers(
        db,
        f"SELECT (SELECT count(*) FROM {which}_spool), (SELECT sum(held) FROM {which}_current),"
        f" (SELECT sum({which}_rows) FROM suspects)",
    )
    return RowCounts(loaded, current, set_aside, suspects)


def _numbers(db: DuckDBPyConnection, query: str) -> list[int]:
    return [number or 0 for number in db.execute(query).fetchall()[0]]


def add_up(
    plan: Plan, began: int, pieces: Iterable[Piece], db: DuckDBPyConnection, window: Window
) -> Iterator[list[Reading] | Swept]:
    """All counts come first. Stale keys are explained together, so a pattern does not depend on a table's parts."""
    db.execute("CREATE TEMP TABLE stale_versions (source BIGINT, warehouse BIGINT)")
    parts: list[Counts] = []
    suspects = stale = 0
    read = None
    for piece in pieces:
        if isinstance(piece, Counts):
            parts.append(piece)
        elif isinstance(piece, int):
            read = piece
        elif isinstance(piece, list):
            _refuse_unreadable_versions(plan, parts)
            suspects += len(piece)
            yield piece
        else:
            stale += piece.num_rows
            db.register("incoming", ArrowStream(pa.Table.from_batches([piece])))
            db.execute("INSERT INTO stale_versions FROM incoming")
    _refuse_unreadable_versions(plan, parts)
    source_rows, warehouse_rows = sum(part.source_rows for part in parts), sum(part.warehouse_rows for part in parts)
    swept = Swept(began, plan.id, max(part.ended for part in parts), source_rows, warehouse_rows, suspects)
    source, warehouse = (total(part.rows[index] for part in parts) for index in (0, 1))
    swept.gaps = row_gaps(plan, source, warehouse, read)
    if not window:
        swept.gaps += scope_gaps(plan, source.current + warehouse.current, source_rows + warehouse_rows)
    if stale:
        from reconciler.compare.explanations import explain_stale  # Slow to import, and most sweeps are clean.

        paired, newest_us = sum(part.paired for part in parts), max(part.newest_us for part in parts)
        swept.explanations = explain_stale(
            db, "FROM stale_versions", unit_us=plan.unit_us, paired=paired, newest_us=newest_us
        )
    yield swept


def _refuse_unreadable_versions(plan: Plan, parts: list[Counts]) -> None:
    """An odd value counts as NULL, but a column of nothing else would make every stale row look synced."""
    for index, (side, name) in enumerate(((plan.source, "source"), (plan.warehouse, "warehouse"))):
        unreadable = any(part.has_unreadable[index] for part in parts)
        if side and side.updated_at and unreadable and not any(part.has_versions[index] for part in parts):
            raise ConfigError(
                f"{side.updated_at.name} of {plan.name} holds neither ISO-8601 times nor numbers in the {name}; "
                f"set tables.{plan.table}.updated_at to another column, or to false"
            )
