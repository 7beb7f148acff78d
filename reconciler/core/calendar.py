"""Dates and times as text, those that Python's calendar lacks included. No two of them share a number or a text.

PostgreSQL has years before 1 and after 9999, and two infinities. MySQL has dates that no calendar has, such as
`1987-06-00` and `2023-02-31`. Those are numbered in a range of their own, long before PostgreSQL's first day.
"""

import re
from datetime import date, timedelta
from typing import Final
from zoneinfo import ZoneInfo

from reconciler.core import versions
from reconciler.core.catalogue import INFINITY_DAYS, INFINITY_US, ZERO_DATE_DAYS, ZERO_DATE_US

DAY_US: Final = 86_400 * versions.SECOND

_DATE: Final = re.compile(r"([+-]?\d{4,7})-(\d\d)-(\d\d)(.*?)( BC)?", re.ASCII | re.IGNORECASE)
_EPOCH: Final = date(1970, 1, 1)
_DAYS_IN_400_YEARS: Final = 146_097
INVALID_DAYS: Final = range(-20_000_000, -20_000_000 + 10_000 * 13 * 32)
"""Counted as if each year had the months 0 to 12, and each month the days 0 to 31."""


def read_days(text: str) -> int | None:
    """Days since the epoch; None if the text does not start with a date. Raises ValueError for month 13 or day 32."""
    if text.lstrip("+-") == "infinity":
        return -INFINITY_DAYS if text[0] == "-" else INFINITY_DAYS
    if not (found := _DATE.fullmatch(text)):
        return None
    days = _days(found)
    return ZERO_DATE_DAYS if days == INVALID_DAYS.start else days


def read_micros(text: str) -> int | None:
    """Microseconds since the epoch, in UTC if the text has an offset. Otherwise as `read_days`."""
    if text.lstrip("+-") == "infinity":
        return -INFINITY_US if text[0] == "-" else INFINITY_US
    if not (found := _DATE.fullmatch(text)):
        return None
    micros = _days(found) * DAY_US + versions.from_text("1970-01-01" + found[4].upper().removesuffix("Z"))
    return ZERO_DATE_US if micros == INVALID_DAYS.start * DAY_US else max(-INFINITY_US, min(micros, INFINITY_US))


def show_days(days: int) -> str:
    """ISO-8601, in which 1 BC is the year 0, and a year outside 0 to 9999 has a sign."""
    if abs(days) >= INFINITY_DAYS:
        return "infinity" if days > 0 else "-infinity"
    if days == ZERO_DATE_DAYS:
        return "0000-00-00"
    if days in INVALID_DAYS:
        months, day = divmod(days - INVALID_DAYS.start, 32)
        return f"{months // 13:04}-{months % 13:02}-{day:02}"
    cycles, rest = divmod(days, _DAYS_IN_400_YEARS)
    alike = _EPOCH + timedelta(days=rest)
    year = alike.year + 400 * cycles
    return (f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}") + f"-{alike.month:02}-{alike.day:02}"


def show_micros(micros: int) -> str:
    if versions.MIN_US <= micros <= versions.MAX_US:
        return versions.iso(micros)
    if abs(micros) >= INFINITY_US:
        return "infinity" if micros > 0 else "-infinity"
    days, clock = divmod(micros, DAY_US)
    if days == ZERO_DATE_DAYS:
        return "0000-01-01" + versions.iso(clock)[10:] if clock else "0000-00-00"
    return show_days(days) + versions.iso(clock)[10:]


def as_literals(shown: str) -> list[str]:
    """How databases spell a shown date or time that Python's calendar lacks."""
    if not (found := _DATE.fullmatch(shown)):
        return [shown]
    year, rest = int(found[1]), shown[found.end(1) :].replace("T", " ").removesuffix("Z")
    return [f"{year:04}{rest}"] * (year >= 0) + [f"{1 - year:04}{rest} BC"] * (year <= 0 and "-00" not in rest)


def in_zone(micros: int, zone: str, other: str) -> list[int]:
    """What clocks in `other` showed when those in `zone` showed this. An hour that was repeated has two answers."""
    if not versions.MIN_US + DAY_US < micros < versions.MAX_US - DAY_US:
        return [micros]
    moments = (versions.to_datetime(micros).replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1))
    shown = (moment.astimezone(ZoneInfo(other)).replace(tzinfo=None) for moment in moments)
    return list(dict.fromkeys(map(versions.from_datetime, shown)))


def _days(found: re.Match[str]) -> int:
    """Python's years end at 1 and 9999, and the calendar repeats after 400."""
    year, month, day = 1 - int(found[1]) if found[5] else int(found[1]), int(found[2]), int(found[3])
    cycles, rest = divmod(year, 400)
    try:
        return (date(2000 + rest, month, day) - _EPOCH).days + (cycles - 5) * _DAYS_IN_400_YEARS
    except ValueError:
        if not (0 <= year <= 9999 and month <= 12 and day <= 31):
            raise
        return INVALID_DAYS[(year * 13 + month) * 32 + day]
