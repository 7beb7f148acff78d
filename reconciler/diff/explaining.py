"""Puts each column's differences, and the missing rows, to the explanations."""

from typing import Final, NamedTuple

from reconciler.compare.explanations import (
    LATE_OR_STOPPED,
    NOT_REFRESHED_YET,
    UNEXPLAINED,
    Explained,
    Subject,
    classify,
    tally,
)
from reconciler.compare.values import Match
from reconciler.core import versions
from reconciler.core.catalogue import Column, Kind
from reconciler.diff import wording
from reconciler.diff.differences import Differences, is_timed, matches_of, version_unit_us
from reconciler.diff.redaction import Redaction
from reconciler.diff.selection import Selection
from reconciler.diff.shown import shown

MISSING_ROW: Final = -1
"""The `position` of an explanation that is about a whole row."""


class Explanations(NamedTuple):
    columns: dict[int, list[Explained]]
    """By the position of each compared column that differs."""
    missing: list[Explained]


def value_of(which: str, index: int, pair: Match) -> str:
    """SQL for a value in `differences`, as it is shown. Times are in UTC."""
    column = (pair.old if which == "old" else pair.new).column
    return shown(f"{which}_{index}" if column.kind is Kind.TIMESTAMP else f"{which}_raw_{index}", column)


def explain(selection: Selection, differences: Differences, redaction: Redaction) -> Explanations:
    """If any key differs, it leaves the table `row_explanations`: `key`, `position`, `kind` and `has_cause`."""
    if not differences.counts:
        return Explanations({}, [])
    db, totals, pairs = differences.db, differences.totals, matches_of(selection)
    newest_us = totals.newest_us if selection.old.updated_at else None
    db.execute("CREATE TEMP TABLE row_explanations (key BLOB, kind VARCHAR, has_cause BOOLEAN, position INTEGER)")
    _find_rows_behind(selection, differences, newest_us)
    [differing] = db.execute(
        f"SELECT {', '.join(f'bool_or(differs_{i})' for i in range(len(pairs))) or 'count(*) < 0'} FROM differences"
    ).fetchall()
    columns = {}
    for index, pair in enumerate(pairs):
        if not differing[index]:
            continue
        dates_rows = selection.old.updated_at and pair.old.column.name == selection.old.updated_at.name
        micros = [f"{which}_{index}" if is_timed(pair) else "NULL::BIGINT" for which in ("old", "new")]
        # Kept as a table, because several tests pass over it and making the text is the dearest part.
        db.execute(f"""
            CREATE OR REPLACE TEMP TABLE subject AS
            SELECT key, {value_of("old", index, pair)} AS old, {value_of("new", index, pair)} AS new,
                {micros[0]} AS old_us, {micros[1]} AS new_us,
                {"false" if dates_rows and is_timed(pair) else "key IN (FROM rows_behind)"} AS behind
            FROM differences WHERE differs_{index}""")
        subject = Subject(
            pair.old.column,
            pair.new.column,
            pair.unit_us,
            totals.paired,
            newest_us if dates_rows else None,
            redaction.on,
        )
        classified = classify(db, "FROM subject", subject)
        columns[index] = tally(db, classified)
        db.execute(f"INSERT INTO row_explanations SELECT *, {index} FROM ({classified.kinds()})")
    return Explanations(columns, _missing(differences, newest_us, redaction))


def _find_rows_behind(selection: Selection, differences: Differences, newest_us: int | None) -> None:
    """A row is behind if its time says so, and nothing else explains that time, such as a shift."""
    db = differences.db
    behind = "SELECT key FROM differences WHERE false"
    late = f"SELECT 1 FROM differences WHERE state = 'changed' AND stale AND old_version > {newest_us} LIMIT 1"
    if newest_us and db.execute(late).fetchall():
        rows = """
            SELECT key, old_version::VARCHAR AS old, new_version::VARCHAR AS new,
                old_version AS old_us, new_version AS new_us, false AS behind
            FROM differences WHERE state = 'changed' AND stale AND old_version <> 0 AND new_version <> 0"""
        time = Column("", Kind.TIMESTAMP)
        subject = Subject(time, time, version_unit_us(selection), differences.totals.paired, newest_us)
        behind = classify(db, rows, subject).keys_of(NOT_REFRESHED_YET)
    db.execute(f"CREATE OR REPLACE TEMP TABLE rows_behind AS {behind}")


def _missing(differences: Differences, newest_us: int | None, redaction: Redaction) -> list[Explained]:
    """Empty unless some of them have an explanation."""
    if not newest_us:
        return []
    # Where new's times are shifted back, it holds later changes than its own times say.
    [(reached_us,)] = differences.db.execute(f"""
        SELECT greatest({newest_us}, max(old_version)) FROM differences
        WHERE state = 'changed' AND key NOT IN (FROM rows_behind)""").fetchall()
    groups = differences.db.execute(f"""
        SELECT old_version > {reached_us}, count(*), min(key, 20) FROM differences
        WHERE state = 'missing' GROUP BY 1 ORDER BY 1 DESC""").fetchall()
    if not any(later for later, _, _ in groups):
        return []
    differences.db.execute(f"""
        INSERT INTO row_explanations SELECT key, '{NOT_REFRESHED_YET}', true, {MISSING_ROW}
        FROM differences WHERE state = 'missing' AND old_version > {reached_us}""")
    reached = redaction.value(wording.moment(versions.iso(reached_us)[:19]))
    late = f"The row was written in old after {reached}, the last change that new holds. {LATE_OR_STOPPED}"
    lost = "New already holds changes that are as late as these rows, or later."
    return [
        Explained(NOT_REFRESHED_YET, rows, late, [], keys, "harmful")
        if later
        else Explained(UNEXPLAINED, rows, lost, [], keys)
        for later, rows, keys in groups
    ]
