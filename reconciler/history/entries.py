"""What the history holds: one entry for each sweep, and one a day for each table."""

import hashlib
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from reconciler.config import Config
from reconciler.core.versions import from_datetime, from_text, iso, to_datetime
from reconciler.logs import printable, scrub
from reconciler.status import verdicts
from reconciler.status.types import VERDICTS, TableStatus

ONE_DAY = timedelta(days=1)
_MAX_PROBLEM_CHARACTERS = 1000
_SAMPLE_KEYS = 3

Kind = Literal["sweep", "daily"]


class Entry(Struct, kw_only=True, frozen=True):
    """A table at one moment. Times are ISO-8601 in UTC. What is not known is None, never 0."""

    id: str
    """The same whichever worker records it, and however often."""
    table: str
    kind: Kind
    day: date
    recorded_at: str
    new: bool
    verdict: str
    diff_count: int | None
    diff_percent: float | None
    tracked_keys: int | None
    missing: int | None
    stale: int | None
    extra: int | None
    differs: int | None
    duplicate: int | None
    unverified: int
    muted: int
    by_cause: dict[str, int]
    sample_keys: list[list[str | None]]
    source_rows: int | None
    warehouse_rows: int | None
    swept_at: str | None
    problem: str | None
    """Why the counts may not be the whole truth."""

    @property
    def pipeline(self) -> str:
        return self.table.partition(".")[0]


class Calendar:
    """Days are those of the mail's time zone, or of UTC without a mail."""

    def __init__(self, config: Config) -> None:
        self.zone = ZoneInfo(config.mail.timezone if config.mail else "UTC")
        self._at = time.fromisoformat(config.mail.at if config.mail else "00:00")

    def day(self, now_us: int) -> date:
        return to_datetime(now_us).astimezone(self.zone).date()

    def due_day(self, now_us: int) -> date:
        """The latest day whose time for the daily entries and the mail has come."""
        today = self.day(now_us)
        return today if now_us >= from_datetime(datetime.combine(today, self._at), self.zone) else today - ONE_DAY

    def show(self, moment: str) -> str:
        return f"{to_datetime(from_text(moment)).astimezone(self.zone):%Y-%m-%d %H:%M %Z}"


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def entry_of(status: TableStatus, kind: Kind, day: date, now_us: int) -> Entry:
    counted = status.diff_percent is not None or status.diff_count > 0

    def known(count: int) -> int | None:
        return count if counted else None

    return Entry(
        id=digest(printable(status.table), kind, str(status.swept_at if kind == "sweep" else day)),
        table=printable(status.table),
        kind=kind,
        day=day,
        recorded_at=iso(now_us),
        new=status.new,
        verdict=status.verdict,
        diff_count=known(status.diff_count),
        diff_percent=status.diff_percent,
        tracked_keys=status.tracked_keys,
        missing=known(status.missing),
        stale=known(status.stale),
        extra=known(status.extra),
        differs=known(status.differs),
        duplicate=known(status.duplicate),
        unverified=status.unverified,
        muted=status.muted,
        by_cause=status.by_cause,
        sample_keys=status.sample_keys[:_SAMPLE_KEYS],
        source_rows=status.source_rows,
        warehouse_rows=status.warehouse_rows,
        swept_at=status.swept_at,
        problem=printable(scrub("; ".join(_problems(status))))[:_MAX_PROBLEM_CHARACTERS] or None,
    )


def _problems(status: TableStatus) -> list[str]:
    problems = verdicts.doubts(status)
    if (not status.judging or status.diff_percent is None) and not (status.error or status.not_judging_because):
        problems.append("not judging yet")
    if status.unverified:
        problems.append(f"{status.unverified:,} overdue with no evidence either way")
    if status.suspects:
        problems.append(f"{status.suspects:,} different in a sweep, and not yet confirmed")
    return problems


def worst_first(entries: Iterable[Entry]) -> list[Entry]:
    def rank(entry: Entry) -> tuple[int, float, int, str]:
        place = VERDICTS.index(entry.verdict)
        return place, -(entry.diff_percent or 0), -(entry.diff_count or 0), entry.table

    return sorted(entries, key=rank)


def latest(entries: Iterable[Entry]) -> list[Entry]:
    """Each table's last entry of some that come oldest first. Worst first."""
    return worst_first({entry.table: entry for entry in entries}.values())
