"""Every differing row, with both sides' values and its explanations, as CSV or as JSON Lines."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, TextIO

import msgspec
from msgspec import Struct

from reconciler.compare.explanations import UNEXPLAINED
from reconciler.core.catalogue import Kind
from reconciler.diff.differences import SIDES, Differences, matches_of
from reconciler.diff.explaining import MISSING_ROW, value_of
from reconciler.diff.model import Report
from reconciler.diff.redaction import Redaction
from reconciler.diff.selection import Selection

_ROWS_AT_ONCE: Final = 2048
_FORMULA: Final = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n']")
_NEGATIVE: Final = re.compile(r"-\d+(\.\d+)?")


class DifferingRow(Struct):
    key: list[str | None]
    state: str
    columns: list[str]
    """Those that differ."""
    explanations: list[str]
    """The kind for each of those columns. A row in any state but `changed` has one, for the whole row."""
    old: dict[str, str | None] | None
    """Every compared column, whole. None if the side has no such row. Of conflicting rows, the latest."""
    new: dict[str, str | None] | None


def differing_rows(selection: Selection, differences: Differences, redaction: Redaction) -> Iterator[DifferingRow]:
    """After `explain`. The rows with anything unexplained come first, and then they go by key."""
    if not differences.counts:
        return
    pairs, names = matches_of(selection), [column.name for column in selection.old.compared]
    values = ", ".join(f"[{', '.join(value_of(w, i, pair) for i, pair in enumerate(pairs))}]" for w in SIDES)
    # Shorter digits are a smaller number.
    order = "octet_length(key), key" if [column.kind for column in selection.old.key] == [Kind.INT] else "key"
    # Lists cannot be built within a memory limit, so each key's explanations come as rows that follow each other.
    differences.db.execute(f"""
        SELECT key, state, position, kind, {values}
        FROM differences LEFT JOIN row_explanations USING (key)
        LEFT JOIN (SELECT key, bool_and(has_cause) AS explained FROM row_explanations GROUP BY key) USING (key)
        ORDER BY coalesce(explained, false), {order}, position""")
    row, row_key = None, None
    while fetched := differences.db.fetchmany(_ROWS_AT_ONCE):
        for key, state, position, kind, *sides in fetched:
            if row is None or key != row_key:
                if row:
                    yield row
                old, new = (dict(zip(names, map(redaction.value, side), strict=True)) for side in sides)
                shown = redaction.key(key) if selection.old.key else []
                row = DifferingRow(
                    shown, state, [], [], None if state == "extra" else old, None if state == "missing" else new
                )
                row_key = key
            row.columns += [] if position in (None, MISSING_ROW) else [names[position]]
            row.explanations.append(kind or UNEXPLAINED)
    if row:
        yield row


def write_csv(file: TextIO, report: Report, rows: Iterable[DifferingRow]) -> None:
    """The columns that differ come first."""
    names = list(dict.fromkeys([*(column.name for column in report.columns), *report.compared]))
    key = ["key"] if report.redacted and report.key else report.key
    file.write("\ufeff")  # Without it, Excel reads the file in the machine's legacy encoding.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    pairs = [f"{side}_{name}" for name in names for side in SIDES]
    writer.writerow(_cells([*key, "diff_state", "diff_columns", "diff_explanations", *pairs]))
    for row in rows:
        values = ["" if side is None else side[name] for name in names for side in (row.old, row.new)]
        writer.writerow(_cells([*row.key, row.state, ", ".join(row.columns), ", ".join(row.explanations), *values]))


def _cells(values: Sequence[str | None]) -> list[str]:
    """An apostrophe keeps a spreadsheet from running a value as a formula."""
    texts = (r"\N" if value is None else value for value in values)
    return [f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text for text in texts]


def write_json_lines(file: TextIO, report: Report, rows: Iterable[DifferingRow]) -> None:
    file.writelines(msgspec.json.encode(row).decode() + "\n" for row in rows)
