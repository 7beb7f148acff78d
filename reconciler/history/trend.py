"""Each table's count of findings over the last seven days, in a SQLite file of bounded size.

The file holds four spans, each cut into SLOTS slots. A slot keeps the sample with the most findings, so a short spike
shows in every span. Older slots are deleted, which leaves at most 4 * (SLOTS + 1) rows for a table.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

from msgspec import Struct

from reconciler.core.errors import DatabaseError
from reconciler.core.versions import SECOND, iso
from reconciler.durations import show_duration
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
_KEEP_THE_PEAK = """
INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (step, slot, name) DO UPDATE
SET at = excluded.at, diff_count = excluded.diff_count, in_flight = excluded.in_flight
WHERE excluded.diff_count >= diff_count
"""
_SLOTS_PER_PIECE = 10
_STEPS_US = [span // SLOTS for span in SPANS_US.values()]

Row: TypeAlias = tuple[int, int, bytes, int, int, int]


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
            (step, now // step, _encoded(status.table), now, status.diff_count, status.in_flight)
            for status in counted
            if self._recorded.get(status.table) != latest[status.table]
            for step in _STEPS_US
        ]
        if rows:
            with self._connected(writing=True) as db:
                db.executemany(_KEEP_THE_PEAK, rows)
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
        with self._connected() as db:
            return db.execute("SELECT * FROM samples WHERE step = ? AND slot BETWEEN ? AND ?", slots).fetchall()

    def add(self, rows: Sequence[Row]) -> None:
        """Those of another store."""
        with self._connected(writing=True) as db:
            db.executemany(_KEEP_THE_PEAK, rows)

    def samples(self, tables: Sequence[str], span: str, now: int) -> dict[str, list[Sample]]:
        """Each table's, oldest first. For up to some hundred tables."""
        step, names = SPANS_US[span] // SLOTS, {_encoded(table): table for table in tables}
        slots = range(now // step - SLOTS, now // step + 1)
        found: dict[str, list[Sample]] = {table: [] for table in tables}
        # A list of slots makes each row one seek. A range would read the rows of every table.
        query = (
            "SELECT name, at, diff_count, in_flight FROM samples "
            f"WHERE step = ? AND slot IN ({_marks(len(slots))}) AND name IN ({_marks(len(names))}) ORDER BY slot"
        )
        with self._connected() as db:
            for name, at, diff_count, in_flight in db.execute(query, (step, *slots, *names)).fetchall():
                found[names[name]].append(Sample(at, diff_count, in_flight))
        return found

    def shortest_span(self, now: int) -> str:
        """The shortest that shows all that was recorded, so that a young daemon's charts are not nearly empty."""
        with self._connected() as db:
            for span, longer in pairwise(SPANS_US):
                step = SPANS_US[longer] // SLOTS
                (first,) = db.execute("SELECT min(slot) FROM samples WHERE step = ?", (step,)).fetchone()
                if first is None or (first + 1) * step > now - SPANS_US[span]:
                    return span
        return longer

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
        for span in SPANS_US:
            until = merged[0].at if merged else now
            merged[:0] = [s for s in self.samples([status.table], span, now)[status.table] if since <= s.at < until]
        return merged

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


def _encoded(table: str) -> bytes:
    return table.encode(errors="surrogatepass")


def _marks(count: int) -> str:
    return ", ".join("?" * count)
