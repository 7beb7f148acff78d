"""Turns the text that a database prints into the Arrow type of each column's kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from connectors.sql.database import BATCH_BYTES, BATCH_ROWS
from reconciler.core import calendar, versions
from reconciler.core.catalogue import Column, Kind

_TYPES = {
    Kind.INT: pa.int64(),
    Kind.FLOAT: pa.float64(),
    Kind.BOOL: pa.bool_(),
    Kind.BINARY: pa.binary(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.int64(),
    Kind.TIMESTAMP: pa.timestamp("us"),
}
# NULL is nothing at all, and the empty text is a pair of quotes.
_PARSE = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
_NULLS = {"null_values": [""], "strings_can_be_null": True, "quoted_strings_can_be_null": False}


def arrow_type(column: Column) -> pa.DataType:
    if column.kind is Kind.INT and column.unsigned and column.bits == 64:
        return pa.uint64()
    return _TYPES.get(column.kind, pa.string())


def from_csv(lines: bytes, columns: Sequence[Column]) -> pa.RecordBatch:
    """Binary values are in hex. Raises ValueError for a value that is not of its column's kind."""
    names = [str(place) for place in range(len(columns))]
    # After a header, a value that starts with a byte order mark keeps it.
    text = ",".join(names).encode() + b"\n" + lines
    read = csv.ReadOptions(use_threads=False, block_size=len(text) + 1)
    convert = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), **_NULLS)
    (batch,) = csv.read_csv(pa.BufferReader(text), read, _PARSE, convert).combine_chunks().to_batches()
    arrays = [from_text(texts, column) for texts, column in zip(batch.columns, columns, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])


def conform(batch: pa.RecordBatch, columns: Sequence[Column]) -> pa.RecordBatch:
    """Casts Arrow types, and parses text. Raises ValueError for a value that is not of its column's kind."""
    arrays = []
    for array, column in zip(batch.columns, columns, strict=True):
        if array.type == pa.string():
            arrays.append(from_text(array, column))
            continue
        try:
            array = array.cast(arrow_type(column))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(
                f"column {column.name} cannot be read as {column.kind} ({error}); "
                "read it through a view that converts it"
            ) from None
        arrays.append(from_text(array, column) if column.kind is Kind.DECIMAL else array)
    return pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])


def text_batch(rows: Sequence[Sequence[str | bytes | None]]) -> pa.RecordBatch:
    """A driver's rows of printed values, ready for `conform`. There must be a row."""
    arrays = [pa.array(values, pa.string()) for values in zip(*rows, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, [str(place) for place in range(len(arrays))])


def resized(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins small batches, since each costs its reader a fixed time, and cuts large ones."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in chain(batches, [None]):
        if batch is not None:
            held.append(batch)
            rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows and (batch is None or rows >= BATCH_ROWS or 2 * size >= BATCH_BYTES):
            yield from pa.Table.from_batches(held).combine_chunks().to_batches(max(1, rows * BATCH_BYTES // (size + 1)))
            held, rows, size = [], 0, 0


def from_text(texts: pa.Array, column: Column) -> pa.Array:
    """Arrow converts the usual spellings. Python sees only the others, each distinct one once."""
    if column.kind is Kind.BINARY:
        return _from_hex(texts)
    if column.kind not in _SPELLINGS:
        return texts
    wanted = arrow_type(column)
    if wanted != pa.string():
        try:
            return texts.cast(wanted)
        except pa.ArrowInvalid:
            pass
    usual = pc.match_substring_regex(texts, f"^({_SPELLINGS[column.kind][0]})$")
    if not usual.false_count and wanted == pa.string():
        return texts
    nothing = pa.nulls(len(texts), pa.string())
    try:
        plain = pc.if_else(usual, texts, nothing)
        plain = (pc.utf8_rtrim(plain, "Z") if column.kind is Kind.TIMESTAMP else plain).cast(wanted)
    except pa.ArrowInvalid:
        return _one_by_one(texts, column)
    return pc.if_else(usual, plain, _one_by_one(pc.if_else(usual, nothing, texts), column))


def _one_by_one(texts: pa.Array, column: Column) -> pa.Array:
    distinct = texts.dictionary_encode()
    values = []
    for text in distinct.dictionary.to_pylist():
        try:
            values.append(_SPELLINGS[column.kind][1](text.strip()))
        except (ValueError, ArithmeticError, KeyError):
            raise ValueError(
                f"column {column.name} is declared {column.declared} and holds {text[:60]!r}; "
                "correct the value, or leave the column out"
            ) from None
    try:
        return pa.array(values, arrow_type(column)).take(distinct.indices)
    except OverflowError:
        raise ValueError(f"column {column.name} holds a value outside the range of {column.declared}") from None


def _from_hex(texts: pa.Array) -> pa.Array:
    if texts.offset:  # The buffers of a slice are those of the whole array.
        texts = pa.concat_arrays([texts])
    validity, offsets, digits = texts.buffers()
    ends = pa.Array.from_buffers(pa.int32(), len(texts) + 1, [None, offsets])
    one = pa.Array.from_buffers(pa.uint8(), 1, [None, pa.py_buffer(b"\x01")]).cast(pa.int32())[0]
    data = bytes.fromhex(digits[: ends[-1].as_py()].to_pybytes().decode()) if digits else b""
    halved = pc.shift_right(ends, one).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), len(texts), [validity, halved, pa.py_buffer(data)])


def _timestamp(text: str) -> int | None:
    if (micros := calendar.read_micros(text)) is not None:
        return micros
    return versions.from_number(Decimal(text)) if text else None


def _date(text: str) -> int | None:
    if (days := calendar.read_days(text)) is not None:
        return days
    return versions.from_number(Decimal(text)) // calendar.DAY_US if text else None


def _time(text: str) -> int:
    hours, minutes, seconds = [*text.removeprefix("-").split(":"), "0"][:3]
    micros = int((int(hours) * 3600 + int(minutes) * 60 + Decimal(seconds)) * versions.SECOND)
    return -micros if text[0] == "-" else micros


def _whole(text: str) -> int:
    number = Decimal(text)
    if abs(number) >= 2**64 or number != int(number):
        raise ValueError(text)
    return int(number)


def _decimal(text: str) -> str:
    number = Decimal(text)
    return format(number, "f") if abs(number.adjusted()) < 1000 else text


_TRUTHS = dict.fromkeys(("t", "true", "y", "yes"), True) | dict.fromkeys(("f", "false", "n", "no"), False)
_USUAL_DATE = r"\d{4}-(0[1-9]|1[012])-(0[1-9]|[12]\d|3[01])"
_SPELLINGS: dict[Kind, tuple[str, Callable[[str], Any]]] = {
    Kind.INT: (r"-?\d{1,18}", _whole),
    Kind.DECIMAL: (r"-?(0|[1-9]\d*)(\.\d+)?", _decimal),
    Kind.FLOAT: (r"-?\d+(\.\d+)?", float),
    Kind.BOOL: ("0|1", lambda text: _TRUTHS[text.lower()] if text.isalpha() else bool(Decimal(text))),
    Kind.UUID: ("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", lambda text: str(UUID(text))),
    Kind.DATE: (_USUAL_DATE, _date),
    Kind.TIME: (r"-?\d+", _time),
    Kind.TIMESTAMP: (_USUAL_DATE + r"[ T]\d\d:\d\d:\d\d(\.\d{1,6})?Z?", _timestamp),
}
