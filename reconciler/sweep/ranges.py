"""Cuts a table into ranges of one column of its key, each sized by how long the last ones took.

The column is one that both databases order by value, so a key lies in the same range on both sides. Text never is:
two databases, or two collations, sort it differently.
"""

from datetime import date, datetime
from typing import Any, Final, NamedTuple
from uuid import UUID

from reconciler.core import keys
from reconciler.core.catalogue import Column, Kind
from reconciler.core.plan import Plan
from reconciler.core.ranges import Interval
from reconciler.sweep.sides import SideReader

FIRST_ROWS: Final = 16_384
"""The first range is small, because it is also the sample by which `auto` chooses a method."""

_TARGET_S: Final = 1.5
_MIN_ROWS: Final = 1_000
_MAX_ROWS: Final = 500_000
_MAX_GROWTH: Final = 8
_UNINDEXED_RANGES: Final = 4
_UNINDEXED_PACED_RANGES: Final = 16
_MAX_GAPS: Final = 4
"""Whole numbers are cut by arithmetic where there are at most so many for each row."""


class KeyRange(NamedTuple):
    low: str | None = None
    high: str | None = None
    """As `keys.show` gives them. It holds `low` and ends just before `high`. The first range also holds NULL."""
    rows: int = 0
    """About how many the source has in it."""
    span: int | None = None
    """How many whole numbers lie between the source's rows at its two ends, if that is known."""


def range_position(plan: Plan, source: SideReader, warehouse: SideReader) -> int | None:
    """Which part of the key to cut by. None if the table must be read as one range."""
    for reader in (source, warehouse):
        table = reader.side.table
        # Each further statement would run the view's query again, or be billed in full.
        if table.view or table.query or reader.is_billed:
            return None
    shared = [
        position
        for position, (typed, old, new) in enumerate(zip(plan.key, source.side.key, warehouse.side.key, strict=True))
        if _ordered_alike(typed, old, new) and source.can_range(old) and warehouse.can_range(new)
    ]
    indexed = (position for position in shared if source.is_indexed(source.side.key[position]))
    counted = (position for position in shared if plan.key[position].kind is Kind.INT)
    return next(indexed, next(counted, None))


def _ordered_alike(typed: Column, old: Column, new: Column) -> bool:
    if typed.kind is not old.kind or old.key_zones or new.key_zones:
        return False
    if old.kind is Kind.BINARY and new.kind is Kind.UUID:
        return old.padded and old.length == 16
    return old.kind is new.kind or (old.kind is Kind.INT and new.kind is Kind.DECIMAL)


class RangeQueue:
    """Hands out a table's ranges in order, from `low` on, which lies after that share of it."""

    def __init__(self, position: int, source: SideReader, warehouse: SideReader, low: str | None, share: float) -> None:
        self._source, self._position, self._share = source, position, share
        self._column = column = source.side.key[position]
        self._held_alike = warehouse.side.key[position].kind is column.kind
        self._walks = source.is_indexed(column)
        self._extent = source.extent(column) if column.kind is Kind.INT else None
        numbers = self._extent[1] - self._extent[0] + 1 if self._extent else 0
        self._estimate = source.side.table.estimated_rows or 0
        self._even = bool(self._extent) and (not self._walks or numbers <= _MAX_GAPS * self._estimate)
        self._numbers_per_row = numbers / self._estimate if self._even and self._estimate else 1.0
        self._low, self._ended = low, False
        self._most = min(_MAX_ROWS, source.pace.page_rows, warehouse.pace.page_rows)
        self._rows, self._least = min(FIRST_ROWS, self._most), min(_MIN_ROWS, self._most)
        self._sampled = low is not None
        if not (self._walks and warehouse.is_indexed(warehouse.side.key[position])):
            # Without an index each range costs a read of the whole table, so there are only a few.
            ranges = _UNINDEXED_PACED_RANGES if source.paced else _UNINDEXED_RANGES
            self._least = self._most = max(self._most, (self._estimate or numbers) // ranges + 1)

    def take(self) -> KeyRange | None:
        """None after the last, which has no upper limit and so holds the rows that are written meanwhile."""
        if self._ended:
            return None
        low = self._low
        rows = max(self._rows, self._least) if self._sampled else self._rows
        high = self._counted(low, rows) if self._even else self._walked(low, rows)
        self._low, self._ended, self._sampled = high, high is None, True
        span = None
        if self._extent:
            span = max(1, (self._extent[1] + 1 if high is None else int(high)) - self._start(low))
            rows = min(rows, round(span / self._numbers_per_row) + 1)
        return KeyRange(low, high, rows, span)

    def took(self, done: KeyRange, seconds: float) -> None:
        wanted = done.rows * min(_TARGET_S / max(seconds, 1e-3), _MAX_GROWTH)
        self._rows = max(self._least, min(round(wanted), self._most))

    def share(self, done: KeyRange) -> float:
        """Of the table, once this range is read. Ask it of each range in turn."""
        if done.high is None:
            return 1.0
        if self._extent and (self._even or not self._estimate):
            return min((int(done.high) - self._extent[0]) / (self._extent[1] + 1 - self._extent[0]), 0.99)
        self._share = min(self._share + done.rows / max(self._estimate, 1), 0.99) if self._estimate else 0.0
        return self._share

    def interval(self, part: KeyRange, reader: SideReader) -> Interval | None:
        if part.low is None and part.high is None:
            return None
        column = reader.side.key[self._position]
        return Interval(column, self._stored(part.low, column), self._stored(part.high, column), part.low is None)

    def _start(self, low: str | None) -> int:
        assert self._extent
        return self._extent[0] if low is None else int(low)

    def _counted(self, low: str | None, rows: int) -> str | None:
        assert self._extent
        high = self._start(low) + max(1, round(rows * self._numbers_per_row))
        return str(high) if high <= self._extent[1] else None

    def _walked(self, low: str | None, rows: int) -> str | None:
        if not self._walks:
            return None
        above = self._stored(low, self._column)
        found = [self._bound(value) for value in self._source.values_after(self._column, above, rows)]
        bounds = {self._stored(bound, self._column): bound for bound in found if bound is not None}
        higher = [value for value in bounds if above is None or value > above]
        return bounds[min(higher)] if higher else None

    def _bound(self, value: str) -> str | None:
        """None for a value that is no use as a bound, such as a zero date."""
        column = self._column
        if column.kind is Kind.BINARY and self._held_alike:
            # A side that does not pad holds the same key without its trailing zero bytes, which sorts earlier.
            return bytes.fromhex(value).rstrip(b"\0").hex()
        if column.kind in (Kind.DATE, Kind.TIMESTAMP) and not "0001" <= value[:4] <= "9999":
            return None
        forms = keys.stored_forms(value, column, column)
        return value if len(forms) == 1 and isinstance(forms[0], int | bytes | UUID | date) else None

    def _stored(self, bound: str | None, held_in: Column) -> Any:
        if bound is None or self._column.kind is Kind.INT:
            return bound and int(bound)
        (value,) = keys.stored_forms(bound, self._column, held_in)
        # A side of less precision may have cut the key, which must not carry it into another range.
        return value.replace(microsecond=0) if isinstance(value, datetime) else value
