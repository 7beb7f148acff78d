"""Boils a loaded comparison down to suspects and counts."""

from collections.abc import Iterator
from typing import Final

from duckdb import DuckDBPyConnection

from reconciler.compare.engine import Comparison, Which
from reconciler.compare.pairs import out_of_scope, pair_fields, to_pair
from reconciler.core.plan import Plan
from reconciler.sweep.balance import RowCounts
from reconciler.sweep.totals import Counts, Piece
from reconciler.sweep.windows import Window
from reconciler.verdict.observations import Reading

MAX_SUSPECTS_PER_LIST: Final = 5_000


def find_suspects(plan: Plan, window: Window, began: int, comparison: Comparison, ended: int) -> Iterator[Piece]:
    """Of a whole table, of a range, or of one of Spark's buckets."""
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
