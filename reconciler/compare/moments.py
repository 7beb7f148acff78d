"""Versions and times in SQL, exactly as `core.versions` gives them. DuckDB's own calendar and zones are not used."""

import re
from collections.abc import Callable
from datetime import tzinfo
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, Final
from zoneinfo import ZoneInfo

import pyarrow as pa

from reconciler.compare import documents
from reconciler.compare.terms import Term
from reconciler.core import versions
from reconciler.core.catalogue import Column, Kind
from reconciler.core.versions import MAX_US, MIN_US, SECOND

DAY_US: Final = 86_400 * SECOND
_HOUR_US: Final = 3_600 * SECOND
_HUGE_EXPONENT: Final = re.compile(r"[eE][+_]*[\d_]{4}")


def same(a: str, b: str, unit_us: int) -> str:
    """`versions.same`, for two BIGINT expressions that are neither ABSENT nor UNKNOWN. NULL if either is."""
    if unit_us == 1:
        return f"({a} = {b})"
    earlier, later = _Sql(f"least({a}, {b})"), _Sql(f"greatest({a}, {b})")
    return f"(CASE WHEN {a} = {b} THEN true WHEN {a} <> {b} THEN {versions.within_unit(earlier, later, unit_us)} END)"


class _Sql:
    """An expression whose operators write SQL that means what they mean in Python."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __mod__(self, unit: int) -> "_Sql":
        # SQL's remainder of a negative number is negative.
        return _Sql(f"(({self} % {unit} + {unit}) % {unit})")

    def __sub__(self, other: object) -> "_Sql":
        return _Sql(f"({self} - {other})")

    def __ge__(self, other: object) -> "_Sql":
        return _Sql(f"{self} >= {other}")

    def __le__(self, other: object) -> "_Sql":
        return _Sql(f"{self} <= {other}")

    def __and__(self, other: object) -> "_Sql":
        return _Sql(f"({self} AND {other})")

    def __or__(self, other: object) -> "_Sql":
        return _Sql(f"({self} OR {other})")


def version_term(column: Column, timezone: str | None) -> Term:
    """The column as a version. SQL's NULL stands for a value that is no time at all."""
    zone = zone_of(timezone)
    if column.kind is Kind.TIMESTAMP:
        if zone is None or column.zoned:
            return Term(column, f"CASE WHEN @ BETWEEN {MIN_US} AND {MAX_US} THEN @ ELSE 0 END")
        shift = wall_clock(zone)
        return Term(column, convert=lambda micros: micros and versions.from_micros(shift(micros)), into=pa.int64())
    if column.kind is Kind.DATE:
        days = f"{MIN_US // DAY_US} AND {MAX_US // DAY_US}"
        return Term(column, f"CASE WHEN @ BETWEEN {days} THEN @::BIGINT * {DAY_US} ELSE 0 END")
    if column.kind is Kind.INT:
        return Term(column, _FROM_NUMBER)
    return Term(column, convert=partial(_version, kind=column.kind, zone=zone), into=pa.int64())


def zone_of(timezone: str | None) -> tzinfo | None:
    return None if timezone in (None, "UTC") else ZoneInfo(str(timezone))


def wall_clock(zone: tzinfo) -> Callable[[int], int]:
    """From what clocks in `zone` showed to the instant. Zero dates and infinities stay as they are."""

    def offset(micros: int) -> int:
        ahead = zone.utcoffset(versions.to_datetime(micros).replace(tzinfo=None))
        return int(ahead.total_seconds()) * SECOND if ahead else 0

    @lru_cache(1 << 17)
    def steady_offset(hour: int) -> int | None:
        first = offset(hour * _HOUR_US)
        return first if first == offset((hour + 1) * _HOUR_US - 1) else None

    def shift(micros: int) -> int:
        if not MIN_US <= micros <= MAX_US:
            return micros
        ahead = steady_offset(micros // _HOUR_US)
        return micros - (offset(micros) if ahead is None else ahead)

    return shift


def from_text(text: str, zone: tzinfo | None) -> int:
    """`versions.from_text`, but for a number like `1e999999999`, which takes hours to write out."""
    if _HUGE_EXPONENT.search(text):
        raise ValueError(text)
    return versions.from_text(text, zone)


def _version(value: Any, kind: Kind, zone: tzinfo | None) -> int | None:
    if kind in (Kind.DOCUMENT, Kind.JSON):
        value = documents.scalar(value)
    if isinstance(value, documents.Instant):
        return versions.from_micros(value.micros)
    try:
        if kind is Kind.DECIMAL:
            return versions.from_number(Decimal(value))
        return from_text(str(value), zone)
    except (ValueError, ArithmeticError):
        return None


def _floor(number: str, unit: int) -> str:
    """DuckDB's `//` cuts towards zero, and Python's downwards."""
    return f"({number} // {unit} - ({number} % {unit} < 0)::INTEGER)"


_FROM_NUMBER: Final = f"""CASE
    WHEN @ BETWEEN {MIN_US // SECOND} AND {10**11 - 1} THEN @::BIGINT * {SECOND}
    WHEN @ BETWEEN {1 - 10**11} AND 0 THEN 0
    WHEN @ BETWEEN {MIN_US // 1000} AND {10**14 - 1} THEN @::BIGINT * 1000
    WHEN @ BETWEEN {1 - 10**14} AND 0 THEN 0
    WHEN @ BETWEEN {MIN_US} AND {10**17 - 1} THEN @::BIGINT
    WHEN @ BETWEEN {1 - 10**17} AND 0 THEN 0
    WHEN @ BETWEEN {1 - 9 * 10**18} AND {9 * 10**18 - 1} THEN {_floor("@::BIGINT", 1000)}
    ELSE 0 END"""
