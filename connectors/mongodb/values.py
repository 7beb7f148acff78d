"""BSON values as key parts, versions and text. Change events and reads both come through here, so they agree."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

import bson
from bson import Binary, DatetimeMS, Decimal128, Int64, ObjectId, Regex, Timestamp, json_util
from bson.codec_options import CodecOptions, DatetimeConversion
from bson.errors import BSONError

from reconciler.core import keys, versions
from reconciler.core.catalogue import Column, Kind
from reconciler.core.versions import Version

# Dates stay milliseconds, since Python's calendar is shorter than BSON's.
CODEC: Final[CodecOptions[dict[str, Any]]] = CodecOptions(
    datetime_conversion=DatetimeConversion.DATETIME_MS, unicode_decode_error_handler="replace"
)
MISSING: Final = object()
NUMBERS: Final = frozenset(("int", "long", "double", "decimal"))

_JSON: Final = json_util.RELAXED_JSON_OPTIONS.with_options(datetime_conversion=DatetimeConversion.DATETIME_MS)
_ANY: Final = Column("_id", Kind.ANY)
_HEX_SUBTYPES: Final = (0, 1, 2, 3, 5, 128)
_UUID_SUBTYPE: Final = 4
_TYPE_NAMES: Final[dict[type, str]] = {
    str: "string",
    int: "int",
    Int64: "long",
    float: "double",
    Decimal128: "decimal",
    ObjectId: "objectid",
    bytes: "bindata",
    Binary: "bindata",
    DatetimeMS: "date",
    dict: "object",
    list: "array",
    type(None): "null",
}
_REFUSED: Final = (BSONError, ValueError, TypeError, LookupError, ArithmeticError, AttributeError, AssertionError)


def type_name(value: Any) -> str:
    """MongoDB's name for the value's type in lower case, or `uuid`."""
    if type(value) is Binary and value.subtype == _UUID_SUBTYPE and len(value) == 16:
        return "uuid"
    return _TYPE_NAMES.get(type(value)) or type(value).__name__.lower()


def value_at(document: Any, path: Sequence[str]) -> Any:
    """MISSING if the path is absent, or leads through anything but objects."""
    for name in path:
        if type(document) is not dict or name not in document:
            return MISSING
        document = document[name]
    return document


def value_of(document: Any, column: Column) -> Any:
    """`fee.net` can name a field of that name in one document, and a nested field in another."""
    value = value_at(document, column.path) if column.path else MISSING
    return value_at(document, column.name.split(".")) if value is MISSING else value


def to_json(value: Any) -> str:
    return json_util.dumps(value, json_options=_JSON, ensure_ascii=False, separators=(",", ":"))


def from_json(text: str) -> Any:
    """Reads any dialect of Extended JSON, and raises ValueError."""
    try:
        return json.loads(text, object_hook=_typed)
    except _REFUSED as error:
        raise ValueError(f"not Extended JSON: {error}") from None


def _typed(fields: dict[str, Any]) -> Any:
    if "$date" in fields and len(fields) == 1:
        date = fields["$date"]
        return DatetimeMS(versions.from_text(date) // 1_000 if type(date) is str else int(date))
    return json_util.object_hook(fields, _JSON)


def show(value: Any) -> str | None:
    """The shown form of a key part. Values of several types can share one: 7, 7.0 and "7"."""
    if type(value) is str or value is None:
        return value
    if type(value) in (ObjectId, int):
        return str(value)
    if value is MISSING:
        return None
    if isinstance(value, int | float | Decimal128):
        return keys.show(value.to_decimal() if type(value) is Decimal128 else value, _ANY)
    if type_name(value) == "uuid":
        return str(UUID(bytes=bytes(value)))
    if type(value) is bytes or (type(value) is Binary and value.subtype in _HEX_SUBTYPES):
        return value.hex()
    if type(value) is DatetimeMS and versions.MIN_US <= int(value) * 1_000 <= versions.MAX_US:
        return versions.iso(int(value) * 1_000)
    return to_json(value)


def showing_as(part: str | None) -> list[Any]:
    """Every value that is shown as `part`, and that a query takes literally."""
    found: list[Any] = []
    for read in _readings(part):
        with suppress(*_REFUSED, RecursionError):
            value = read(part)
            bson.encode({"value": value})
            operator = type(value) is Regex or (type(value) is dict and any(name[:1] == "$" for name in value))
            if show(value) == part and not operator and type(value) is not list:
                found.append(value)
    return found


def _readings(part: str | None) -> Iterator[Callable[[Any], Any]]:
    yield lambda text: text
    if part is None:
        return
    if re.fullmatch("([0-9a-f]{2})*", part):
        yield ObjectId
        for subtype in _HEX_SUBTYPES:
            yield lambda text, subtype=subtype: Binary(bytes.fromhex(text), subtype)  # type: ignore[misc]
    if re.fullmatch(r"-?[0-9]{1,15}", part):
        yield int  # The server takes it as equal to the same double or decimal.
    elif re.fullmatch(r"-?([0-9.]+(E[+-][0-9]+)?|nan|NaN|inf|Infinity)", part):
        yield from (int, float, Decimal128)
    elif part.startswith("{") or part in ("true", "false"):
        yield from_json
    elif len(part) == 36:
        yield lambda text: Binary(UUID(text).bytes, _UUID_SUBTYPE)
    elif part.endswith("Z"):
        yield lambda text: DatetimeMS(versions.from_text(text) // 1_000)


def version_of(value: Any) -> Version | None:
    """None for a value that is no time. A BSON timestamp counts in whole seconds, as it does once unwrapped."""
    if type(value) is DatetimeMS:
        return versions.from_micros(int(value) * 1_000)
    if type(value) is Timestamp:
        return value.time * versions.SECOND
    if type(value) in (int, Int64):
        return versions.from_number(value)
    if isinstance(value, str | float | Decimal | Decimal128):
        with suppress(ValueError):
            return versions.from_text(str(value))
    return None
