"""Versions and times, both as microseconds since the epoch in UTC.

A version is a row's `updated_at`. It names a state of the row and orders nothing.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal, InvalidOperation
from typing import Any, Final, TypeAlias

Version: TypeAlias = int

SECOND: Final = 1_000_000
UNITS: Final = {"s": SECOND, "ms": 1_000, "us": 1}

NULL: Final[Version] = 0
"""The row has no usable `updated_at`. Pipelines turn NULL, zero dates and the epoch into each other."""
ABSENT: Final[Version] = -(2**62)
"""There is no row."""
UNKNOWN: Final[Version] = ABSENT + 1
"""There is a row, and the message does not say at which version."""

MIN_US: Final = -62_135_596_800_000_000
MAX_US: Final = 253_402_300_799_999_999
"""Years 1 to 9999. What lies outside, zero dates and infinities included, is NULL as a version."""

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND: Final = timedelta(microseconds=1)


def same(a: Version, b: Version, unit_us: int) -> bool:
    """Whether two versions can be one, after a cut or a rounding to `unit_us`."""
    if a == b:
        return True
    if a <= UNKNOWN or b <= UNKNOWN:
        return a != ABSENT and b != ABSENT
    return bool(within_unit(a, b, unit_us) if a < b else within_unit(b, a, unit_us))


def within_unit(earlier: Any, later: Any, unit_us: int) -> Any:
    """The one tolerance for times: both lie in one unit, or the earlier rounds up to the later.

    It uses operators only, so that it also runs on the SQL expressions of `compare.moments`.
    """
    past_unit = later % unit_us
    return (earlier >= later - past_unit) | ((past_unit <= 0) & (earlier >= later - unit_us // 2))


def from_micros(micros: int) -> Version:
    return micros if MIN_US <= micros <= MAX_US else NULL


def from_number(number: int | Decimal) -> Version:
    """A number that nothing gives a unit takes it from its size: s, ms, µs or ns, each up to the year 5138."""
    if isinstance(number, Decimal) and number.adjusted() > 18:
        return NULL  # Writing out 1e999999999 would take hours.
    size = abs(int(number))
    if size < 10**11:
        return from_micros(int(number * SECOND))
    if size < 10**14:
        return from_micros(int(number * 1_000))
    if size < 10**17:
        return int(number) if number >= MIN_US else NULL
    return int(number // 1_000) if size < 9 * 10**18 else NULL


def from_datetime(moment: datetime, zone: tzinfo | None = None) -> Version:
    """`zone` applies to a moment that has none, and is UTC by default."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone or UTC)
    return from_micros((moment - _EPOCH) // _MICROSECOND)


def from_text(text: str, zone: tzinfo | None = None) -> Version:
    """Reads an ISO-8601 time or a number. Raises ValueError for anything else."""
    text = text.strip()
    if text.lstrip("+-") in ("", "infinity") or text.startswith("0000-00-00"):
        return NULL
    try:
        if text[4:5] == "-":
            return from_datetime(datetime.fromisoformat(text.upper().removesuffix(" UTC")), zone)
        return from_number(Decimal(text))
    except (ValueError, InvalidOperation, ArithmeticError):
        raise ValueError(f"{text[:60]!r} is neither an ISO-8601 time nor a number") from None


def from_wall_clock(micros: int, zone: tzinfo) -> Version:
    """The instant at which clocks in `zone` showed this. In a repeated hour it is the first."""
    if micros == NULL or not MIN_US <= micros <= MAX_US:
        return NULL
    return from_datetime(to_datetime(micros).replace(tzinfo=zone))


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def iso(micros: int) -> str:
    return to_datetime(micros).isoformat(timespec="microseconds").replace("+00:00", "Z")


def show(version: Version | None) -> str | None:
    """ISO-8601, or None for a version or a time that is not known."""
    return None if not version or version <= UNKNOWN else iso(version)
