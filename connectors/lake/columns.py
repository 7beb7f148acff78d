"""A lake's columns are Arrow's: the kind of each type, and its values in the form that the kind asks for."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types

from connectors.lake.scratch import Scratch
from connectors.sql.arrow import arrow_type, conform
from reconciler.core.catalogue import Column, Kind

_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 6}


def to_column(field: pa.Field, declared: str | None = None) -> Column:
    type_ = field.type.value_type if types.is_dictionary(field.type) else field.type
    kind, facts = _kind(type_)
    return Column(field.name, kind, (declared or str(type_)).lower(), nullable=field.nullable, **facts)


def converted(batch: pa.RecordBatch, columns: Sequence[Column], scratch: Scratch) -> pa.RecordBatch:
    """The named columns of a batch. Raises ValueError for a value that is not of its column's kind."""
    arrays = [_castable(batch.column(column.name), column, scratch) for column in columns]
    return conform(pa.RecordBatch.from_arrays(arrays, [column.name for column in columns]), columns)


def _kind(type_: pa.DataType) -> tuple[Kind, dict[str, Any]]:
    if types.is_integer(type_):
        return Kind.INT, {"bits": type_.bit_width, "unsigned": types.is_unsigned_integer(type_)}
    if types.is_floating(type_):
        return Kind.FLOAT, {"bits": type_.bit_width}
    if types.is_decimal(type_):
        return Kind.DECIMAL, {"length": type_.precision, "scale": type_.scale}
    if types.is_timestamp(type_):
        return Kind.TIMESTAMP, {"scale": _SCALES[type_.unit], "zoned": type_.tz is not None}
    if types.is_time(type_):
        return Kind.TIME, {"scale": _SCALES[type_.unit]}
    if types.is_fixed_size_binary(type_):
        return Kind.BINARY, {"length": type_.byte_width, "padded": True}
    if types.is_nested(type_):
        return Kind.JSON if types.is_struct(type_) or types.is_map(type_) else Kind.ARRAY, {}
    plain = {
        pa.bool_(): Kind.BOOL,
        pa.date32(): Kind.DATE,
        pa.uuid(): Kind.UUID,
        **dict.fromkeys([pa.binary(), pa.large_binary(), pa.binary_view()], Kind.BINARY),
    }
    return next((kind for known, kind in plain.items() if known == type_), Kind.TEXT), {}


def _castable(array: pa.Array, column: Column, scratch: Scratch) -> pa.Array:
    """Does what Arrow's own safe cast would refuse."""
    if column.kind in (Kind.JSON, Kind.ARRAY):
        return scratch.evaluate("to_json(value)::VARCHAR", array)
    if column.kind is Kind.UUID:
        return scratch.evaluate("value::VARCHAR", array)
    if column.kind is Kind.TIMESTAMP:
        return array.cast(arrow_type(column), safe=False)  # Nanoseconds are dropped.
    return array
