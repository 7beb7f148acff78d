"""A window on `updated_at`, and the intervals by which a database can find the rows of a window or of a scope."""

from datetime import timedelta
from typing import Any, Final
from zoneinfo import ZoneInfo

from msgspec import Struct

from reconciler.core import versions
from reconciler.core.catalogue import Column, Kind
from reconciler.core.ranges import Interval
from reconciler.core.versions import SECOND

_DAY_US: Final = 86_400 * SECOND
_EARLIEST_US: Final = 2 * _DAY_US
_LATEST_US: Final = versions.MAX_US - 2 * _DAY_US
_NUMBER_UNITS: Final = ((SECOND * 1000, 10**11), (SECOND, 10**14), (1000, 10**17), (1, 9 * 10**18))
"""As `versions.from_number` reads a number: the nanoseconds in its unit, and where the next unit takes over."""


class Window(Struct, frozen=True):
    """On `updated_at`. It includes `since_us`, and ends just before `until_us`."""

    since_us: int | None = None
    until_us: int | None = None

    def __bool__(self) -> bool:
        return self.since_us is not None or self.until_us is not None

    def holds(self, version: str) -> str:
        """SQL. A row with no version lies in no window."""
        from reconciler.compare.rules import in_window

        return in_window(version, self.since_us, self.until_us)


def window_intervals(window: Window, column: Column, timezone: str | None) -> list[Interval]:
    """They hold every row of the window, and perhaps a few more. Empty if the column's kind has no such intervals."""
    since = window.since_us if window.since_us is not None and window.since_us > _EARLIEST_US else None
    until = window.until_us if window.until_us is not None and window.until_us < _LATEST_US else None
    since, until = since and min(since, _LATEST_US), None if until is None else max(until, _EARLIEST_US)
    if column.kind is Kind.INT:
        return _number_intervals(column, since, until)
    if column.kind not in (Kind.DATE, Kind.TIMESTAMP) or (since is None and until is None):
        return []
    zone = None if column.zoned or column.kind is Kind.DATE else timezone
    low = None if since is None else _stored(since + min(_offsets(zone, since)), column)
    step = _DAY_US if column.kind is Kind.DATE else SECOND
    high = None if until is None else _stored(until + max(_offsets(zone, until)) + step - 1, column)
    return [Interval(column, low, high)]


def scope_intervals(since_us: int, column: Column, timezone: str | None) -> list[Interval]:
    """A row is also in scope if it has no age: its column is NULL, the epoch, or a date that no calendar has."""
    young = window_intervals(Window(since_us), column, timezone)
    if not young:
        return []
    ageless = Interval(column, None, 1 if column.kind is Kind.INT else _stored(_EARLIEST_US, column), nulls=True)
    return [*young, ageless, *([Interval(column, _NUMBER_UNITS[-1][1])] if column.kind is Kind.INT else [])]


def _number_intervals(column: Column, since: int | None, until: int | None) -> list[Interval]:
    intervals, start = [], None
    for nanoseconds, end in _NUMBER_UNITS:
        low = start if since is None else max(start or 0, since * 1000 // nanoseconds)
        high = end if until is None else min(end, until * 1000 // nanoseconds + 1)
        if low is None or low < high:
            intervals.append(Interval(column, low, high))
        start = end
    return intervals


def _offsets(timezone: str | None, micros: int) -> list[int]:
    """Of the wall clock, on each side of any change of the clocks near that time."""
    if timezone is None:
        return [0]
    moments = (versions.to_datetime(micros + days * _DAY_US).astimezone(ZoneInfo(timezone)) for days in (-1, 0, 1))
    return [(moment.utcoffset() or timedelta()) // timedelta(microseconds=1) for moment in moments]


def _stored(micros: int, column: Column) -> Any:
    """Cut to a whole second or a day, which a column of any precision can hold."""
    moment = versions.to_datetime(micros).replace(tzinfo=None, microsecond=0)
    return moment.date() if column.kind is Kind.DATE else moment
