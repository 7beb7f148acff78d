"""A look-up that is matched here: the ranges of values by which files are skipped, and the test of each row."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any, TypeAlias
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from connectors.sql.arrow import arrow_type
from connectors.sql.database import is_storable
from reconciler.core.catalogue import Column, Kind
from reconciler.core.stored import SpecialValue

Ranges: TypeAlias = Mapping[str, Sequence[tuple[Any, Any]]]
"""By column, the lowest and highest value of each range. Every wanted row lies in a range of each column."""

_MOST_RANGES = 32
# Writers cut, round or misorder the statistics of timestamps, decimals, floats and UUIDs, which could hide a row.
_WITH_SOUND_STATISTICS = (Kind.INT, Kind.TEXT, Kind.DATE)


class WantedKeys:
    def __init__(self, key: Sequence[Column], values: Sequence[Sequence[Any]]) -> None:
        self._key = key
        self.values = {tuple(map(_as_read, value, key)) for value in values if all(map(_fits, value, key))}
        self._by_column = [{value[place] for value in self.values} for place in range(len(key))]
        self._arrays = [pa.array(parts, arrow_type(column)) for parts, column in zip(self._by_column, key, strict=True)]

    def ranges(self) -> Ranges:
        return {
            column.name: _covering(sorted(parts))
            for column, parts in zip(self._key, self._by_column, strict=True)
            if column.kind in _WITH_SOUND_STATISTICS and None not in parts
        }

    def among(
        self, read: Callable[[Sequence[Column]], Iterable[pa.RecordBatch]], columns: Sequence[Column]
    ) -> Iterator[pa.RecordBatch]:
        """These columns of the wanted rows. `read` gives the columns that it is asked for, of those rows and more."""
        if self.values:
            for batch in read([*columns, *(column for column in self._key if column not in columns)]):
                if (found := self._wanted_rows(batch)).num_rows:
                    yield found.select(range(len(columns)))

    def _wanted_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for column, parts in zip(self._key, self._arrays, strict=True):
            batch = batch.filter(pc.is_in(batch.column(column.name), parts))
        if len(self._key) == 1:
            return batch
        held = zip(*(batch.column(column.name).to_pylist() for column in self._key), strict=True)
        return batch.filter(pa.array([value in self.values for value in held], pa.bool_()))


def _fits(value: Any, column: Column) -> bool:
    if isinstance(value, SpecialValue):
        return False
    if isinstance(value, Decimal):
        return Decimal(_as_read(value, column)) == value
    if column.kind is Kind.INT and value is not None and column.bits and not column.unsigned:
        return bool(-(1 << column.bits - 1) <= value < 1 << column.bits - 1)
    return is_storable(value)


def _as_read(value: Any, column: Column) -> Any:
    match value:
        case Decimal():
            return format(value, f"z.{column.scale or 0}f")
        case str() if column.padded:
            return value.rstrip(" ")
        case UUID():
            return str(value)
        case timedelta():
            return value // timedelta(microseconds=1)
    return value


def _covering(values: list[Any]) -> list[tuple[Any, Any]]:
    """Few ranges that hold the sorted values. Numbers and dates are cut at their widest gaps, and text evenly."""
    cuts: Sequence[int] = range(1, len(values))
    if isinstance(values[0], str):
        step = -(-len(values) // _MOST_RANGES)
        cuts = range(step, len(values), step)
    else:
        cuts = sorted(sorted(cuts, key=lambda place: values[place - 1] - values[place])[: _MOST_RANGES - 1])
    return [(values[start], values[end - 1]) for start, end in pairwise([0, *cuts, len(values)])]
