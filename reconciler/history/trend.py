"""Each table's count of findings over the last seven days, in a SQLite file of bounded size.

The file holds four spans, each cut into SLOTS slots. A slot keeps the sample with the most findings, so a short spike
shows in every span. Older slots are deleted, which leaves at most 4 * (SLOTS + 1) rows for a table.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

from msgspec import Struct, convert

from reconciler.core.errors import DatabaseError
from reconciler.core.versions import SECOND, iso
from reconciler.durations import show_duration
from reconciler.logs import printable
from reconciler.status import verdicts
from reconciler.status.types import TableStatus

FORMAT_VERSION: Final = 1
SLOTS: Final = 120
SPANS_US: Final = {"20m": 1200 * SECOND, "2h": 7200 * SECOND, "24h": 86_400 * SECOND, "7d": 7 * 86_400 * SECOND}
"""Shortest first."""
RECENT_US: Final = 600 * SECOND
"""Whether findings are growing is judged over this time."""

# The table's name comes last in the key, so that one round of samples is written to a few neighbouring pages.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS samples (
    step INTEGER, slot INTEGER, name BLOB, at INTEGER, diff_count INTEGER, in_flight INTEGER,
    PRIMARY KEY (step, slot, name)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
"""
# Rows go in and come out as one JSON text. sqlite3 gives up the GIL for each row of a statement, and beside a busy
# stream it then waits milliseconds to get it back.
_KEEP_THE_PEAK = """
INSERT INTO samples
SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), CAST(json_extract(value, '$[2]') AS BLOB),
    json_extract(value, '$[3]'), json_extract(value, '$[4]'), json_extract(value, '$[5]')
FROM json_each(?) WHERE true
ON CONFLICT (step, slot, name) DO UPDATE
SET at = excluded.at, diff_count = excluded.diff_count, in_flight = excluded.in_flight
WHERE excluded.diff_count >= diff_count
"""
_ROWS_WHERE = """
SELECT json_group_array(json_array(step, slot, CAST(name AS TEXT), at, diff_count, in_flight)) FROM samples WHERE
"""
_SLOTS_PER_PIECE = 10
_STEPS_US = [span // SLOTS for span in SPANS_US.values()]

Row: TypeAlias = tuple[int, int, str, int, int, int]
"""The step, the slot, the table, and a Sample."""


class Sample(NamedTuple):
    at: int
    diff_count: int
    in_flight: int


class Slots(NamedTuple):
    step_us: int
    first: int
    last: int


class TrendPoint(Struct):
    at: str
    diff_count: int
    in_flight: int


class Trend(Struct):
    points: list[TrendPoint]
    """Oldest first. There is none for a time in which the daemon was down, or the table could not be checked."""


class TrendStore:
    """One thread records, and any may read. Each call raises DatabaseError. Reading makes no file."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "trend.db"
        self._recorded: dict[str, tuple[int, int]] = {}
        """By table: the shortest span's slot, and the count, of the last sample."""

    def record(self, statuses: Sequence[TableStatus], now: int) -> None:
        counted = [status for status in statuses if verdicts.is_counted(status)]
        latest = {status.table: (now // _STEPS_US[0], status.diff_count) for status in counted}
        rows = [
            (step, now // step, printable(status.table), now, status.diff_count, status.in_flight)
            for status in counted
            if self._recorded.get(status.table) != latest[status.table]
            for step in _STEPS_US
        ]
        if rows:
            with self._connected(writing=True) as db:
                db.execute(_KEEP_THE_PEAK, [json.dumps(rows)])
                expired = [(step, now // step - SLOTS) for step in _STEPS_US]
                db.executemany("DELETE FROM samples WHERE step = ? AND slot < ?", expired)
        self._recorded = latest

    def slots_since_last_sample(self, now: int) -> list[Slots]:
        """What another store may have and this one lacks, in pieces that are small enough for one message."""
        pieces = []
        with self._connected() as db:
            for step in _STEPS_US:
                (last,) = db.execute("SELECT max(slot) FROM samples WHERE step = ?", (step,)).fetchone()
                firsts = range(max(last or 0, now // step - SLOTS), now // step + 2, _SLOTS_PER_PIECE)
                pieces += [Slots(step, first, first + _SLOTS_PER_PIECE - 1) for first in firsts]
        return pieces

    def rows(self, slots: Slots) -> list[Row]:
        return self._rows_where("step = ? AND slot BETWEEN ? AND ?", slots)

    def add(self, rows: Sequence[Row]) -> None:
        """Those of another store."""
        with self._connected(writing=True) as db:
            db.execute(_KEEP_THE_PEAK, [json.dumps(rows)])

    def samples(self, tables: Sequence[str], span: str, now: int) -> dict[str, list[Sample]]:
        """Each table's, oldest first. For up to some hundred tables."""
        found: dict[str, list[Sample]] = {printable(table): [] for table in tables}
        for _, _, name, at, diff_count, in_flight in self._rows_of(list(found), [SPANS_US[span] // SLOTS], now):
            found[name].append(Sample(at, diff_count, in_flight))
        return {table: found[printable(table)] for table in tables}

    def shortest_span(self, now: int) -> str:
        """The shortest that shows all that was recorded, so that a young daemon's charts are not nearly empty."""
        steps = _STEPS_US[1:]
        query = "SELECT " + ", ".join(["(SELECT min(slot) FROM samples WHERE step = ?)"] * len(steps))
        with self._connected() as db:
            firsts = db.execute(query, steps).fetchone()
        # Each span is held against the first slot of the next longer one.
        for span, step, first in zip(SPANS_US, steps, firsts, strict=False):
            if first is None or (first + 1) * step > now - SPANS_US[span]:
                return span
        return "7d"

    def trend(self, status: TableStatus, since: int, now: int) -> Trend:
        """Finer towards the present. The last point is the status itself."""
        return Trend([TrendPoint(iso(s.at), s.diff_count, s.in_flight) for s in self._merged(status, since, now)])

    def sentence(self, status: TableStatus, now: int) -> str:
        """When the findings began, and whether they grow."""
        samples = self._merged(status, now - SPANS_US["7d"], now)
        if not status.diff_count:
            last = next((sample for sample in reversed(samples) if sample.diff_count), None)
            if not verdicts.is_counted(status):
                return "Findings cannot be counted now."
            return (
                f"The last finding was counted at {verdicts.show_moment(iso(last.at))}."
                if last
                else "No finding is on record."
            )
        began = f"The findings began at {verdicts.show_moment(status.oldest_divergence_at)}"
        before = next((sample for sample in reversed(samples) if sample.at <= now - RECENT_US), samples[0])
        if now - before.at < SECOND:
            return f"{began}. It is too early to say whether they grow."
        lately = f"the last {show_duration((now - before.at) // SECOND * SECOND)}"
        peak = max(sample.diff_count for sample in samples if sample.at >= before.at)
        if status.diff_count < peak:
            return f"{began}, and are shrinking: from {peak:,} to {status.diff_count:,} in {lately}."
        if status.diff_count > before.diff_count:
            return f"{began}, and are growing: from {before.diff_count:,} to {status.diff_count:,} in {lately}."
        return f"{began}, and are steady: {status.diff_count:,} now, as at the start of {lately}."

    def _merged(self, status: TableStatus, since: int, now: int) -> list[Sample]:
        merged = [Sample(now, status.diff_count, status.in_flight)] if verdicts.is_counted(status) else []
        rows = self._rows_of([printable(status.table)], _STEPS_US, now)
        for step in _STEPS_US:
            until = merged[0].at if merged else now
            merged[:0] = [Sample(*row[3:]) for row in rows if row[0] == step and since <= row[3] < until]
        return merged

    def _rows_of(self, names: list[str], steps: list[int], now: int) -> list[Row]:
        # With a list of slots, each row is one seek. A range of slots would read the rows of every table.
        slots = {step: list(range(now // step - SLOTS, now // step + 1)) for step in steps}
        one_step = (
            "step = ? AND slot IN (SELECT value FROM json_each(?)) "
            "AND name IN (SELECT CAST(value AS BLOB) FROM json_each(?))"
        )
        values = [value for step in steps for value in (step, json.dumps(slots[step]), json.dumps(names))]
        return self._rows_where(" OR ".join([f"({one_step})"] * len(steps)), values)

    def _rows_where(self, condition: str, values: Sequence[Any]) -> list[Row]:
        """In the order of step and slot."""
        with self._connected() as db:
            (text,) = db.execute(_ROWS_WHERE + condition, values).fetchone()
        return sorted(convert(json.loads(text), list[Row]))

    @contextmanager
    def _connected(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if writing:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path if writing or self._path.exists() else ":memory:")) as db, db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise DatabaseError(f"the trend in {self._path} has format {version}; upgrade cdc-reconciler")
                if not version:
                    db.executescript(_SCHEMA)
                yield db
        except (sqlite3.Error, OSError) as error:
            fix = "if it is damaged, delete it, which loses only the charts"
            raise DatabaseError(f"the trend in {self._path} cannot be used: {error}; {fix}") from None
