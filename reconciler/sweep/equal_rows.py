"""Sets aside the pulled rows that are the same on both sides, so that the join is left with those that may differ.

Like a checksum, it is a short cut for values that both sides hold in one form. The join alone gives the same findings,
for about twice our CPU, and `method: pull` is that reference.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from reconciler.core.plan import Side


class Remainder(NamedTuple):
    source: list[pa.RecordBatch]
    warehouse: list[pa.RecordBatch]
    equal_rows: int
    highest_version: int
    """In the warehouse, as its column holds it: a whole number, or microseconds since the epoch."""


def without_equal_rows(
    source: Sequence[pa.RecordBatch], warehouse: Sequence[pa.RecordBatch], held_in: Side
) -> Remainder | None:
    """The first column is the whole key, and the columns pair up in order. None if the rows must all be joined."""
    old, new = _in_order(source), _in_order(warehouse)
    if old is None or new is None or old.schema.types != new.schema.types:
        return None
    in_step = old[0].equals(new[0])
    partners = new if in_step else new.take(pc.index_in(old[0], new[0]))
    equal = reduce(pc.and_, map(_equal, old.columns, partners.columns))
    differs = pc.invert(equal)
    rest = new.filter(differs if in_step else pc.invert(pc.is_in(new[0], old[0].filter(equal))))
    return Remainder([old.filter(differs)], [rest], equal.true_count, _highest(new, held_in))


def _in_order(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch | None:
    """None if a key is NULL or repeats. Rows come nearly in order, so sorting them is faster than hashing."""
    rows = pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
    if not _ascends(rows[0]):
        rows = rows.take(pc.array_sort_indices(rows[0]))
    return rows if _ascends(rows[0]) else None


def _ascends(keys: pa.Array) -> bool:
    return not keys.null_count and not pc.less(keys[:-1], keys[1:]).false_count


def _equal(old: pa.Array, new: pa.Array) -> pa.Array:
    equal = pc.equal(old, new)
    return pc.coalesce(equal, pc.and_(old.is_null(), new.is_null())) if equal.null_count else equal


def _highest(rows: pa.RecordBatch, side: Side) -> int:
    if side.updated_at is None:
        return 0
    values = rows[side.columns.index(side.updated_at)]
    if not pa.types.is_integer(values.type):
        values = values.cast(pa.timestamp("us"), safe=False).view(pa.int64())
    return int(pc.max(values).as_py() or 0)
