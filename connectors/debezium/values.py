"""Undoes Debezium's encodings of numbers, bytes and times.

A schema decides where there is one, then the connector's settings, then the declared type. `exact` says that the
encoding is known for sure. It is not when no settings were pasted, or when a loader wrote the value.
"""

import re
from base64 import b64decode
from decimal import Decimal
from typing import Any, Final

import msgspec

from connectors.debezium.messages import Field
from reconciler.core.catalogue import INFINITY_DAYS, INFINITY_US, Column, Kind
from reconciler.core.geometry import plain_numbers

_BASE64: Final = re.compile(r"(?:[\w+/-]{4})*(?:[\w+/-]{2}==|[\w+/-]{3}=)?", re.ASCII)
_HEX: Final = re.compile(r"(?:[0-9a-f]{2})*|(?:[0-9A-F]{2})*")
_UUID: Final = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_INTEGER: Final = re.compile(r"-?[0-9]+")

_ENCODER: Final = msgspec.json.Encoder(decimal_format="number")

_MS: Final = 1_000_000
_US: Final = 1_000
_TICK_NS: Final = {
    "Timestamp": _MS,
    "Time": _MS,
    "MicroTimestamp": _US,
    "MicroTime": _US,
    "NanoTimestamp": 1,
    "NanoTime": 1,
    "connect": _MS,
    "microseconds": _US,
    "nanoseconds": 1,
}
_KINDS: Final = {
    "Date": Kind.DATE,
    "IsoDate": Kind.DATE,
    "Timestamp": Kind.TIMESTAMP,
    "MicroTimestamp": Kind.TIMESTAMP,
    "NanoTimestamp": Kind.TIMESTAMP,
    "IsoTimestamp": Kind.TIMESTAMP,
    "ZonedTimestamp": Kind.TIMESTAMP,
    "Time": Kind.TIME,
    "MicroTime": Kind.TIME,
    "NanoTime": Kind.TIME,
    "IsoTime": Kind.TIME,
    "Decimal": Kind.DECIMAL,
    "VariableScaleDecimal": Kind.DECIMAL,
    "Uuid": Kind.UUID,
}
# The years 1990 to 2100. Counted in ms, µs and ns, they are three ranges that do not overlap.
OUR_TIME_NS: Final = range(631_152_000 * 10**9, 4_102_444_800 * 10**9)
_INFINITY: Final = 9 * 10**18
# What is left of the JDBC driver's infinite dates once they are counted in days: when streamed, and in a snapshot.
_INFINITE_DAYS: Final = {
    **dict.fromkeys((-2_147_472_692, -622_191_234), INFINITY_DAYS),
    **dict.fromkeys((-2_147_472_691, -625_821_272), -INFINITY_DAYS),
}
SENT_AS_BYTES: Final = re.compile(r"(int[48]|num|date|ts|tstz)multirange|tsquery|pg_lsn|xid8|tid|reg(class|type|role)")
"""PostgreSQL's types that can be keys and that Debezium does not know. See `include.unknown.datatypes`."""


def column_of(name: str, field: Field) -> Column:
    """The type of a column that only a schema describes."""
    kind = _KINDS.get(field.logical, Kind.BINARY if field.type == "bytes" else Kind.ANY)
    return Column(name, kind, scale=field.scale, zoned=field.logical == "ZonedTimestamp")


def is_base64(text: str) -> bool:
    return _BASE64.fullmatch(text) is not None


def from_base64(text: str) -> bytes:
    return b64decode(text, altchars=b"-_" if "-" in text or "_" in text else None, validate=True)


def whole_number(value: Any) -> Any:
    """7 for a loader's "7"; anything else as it is."""
    return int(value) if type(value) is str and _INTEGER.fullmatch(value) else value


def days(value: Any) -> Any:
    value = whole_number(value)
    return _INFINITE_DAYS.get(value, value) if type(value) is int else value


def or_infinite(micros: int) -> int:
    return micros if abs(micros) < _INFINITY else INFINITY_US if micros > 0 else -INFINITY_US


def array(value: Any, column: Column) -> Any:
    """As PostgreSQL's `to_json` prints it."""
    if type(value) is not list:
        return value
    text = _ENCODER.encode(value).decode()
    return plain_numbers(text) if column.declared in ("double precision[]", "real[]") else text


def text_in_bytes(value: str, mode: str | None) -> str:
    """An acknowledgement may hold the text itself."""
    try:
        return (bytes.fromhex(value) if mode == "hex" else from_base64(value)).decode()
    except ValueError:
        return value


def integer(value: Any, column: Column) -> Any:
    if column.declared.startswith("bit") and type(value) is str and is_base64(value):
        return int.from_bytes(from_base64(value), "little")
    value = whole_number(value)
    if column.unsigned and type(value) is str and is_base64(value):
        return _unscaled(value, 0)
    if column.unsigned and type(value) is int and -(2**63) <= value < 0:
        return value + 2**64
    return value


def decimal(value: Any, scale: int | None, mode: str | None, exact: bool) -> Any:
    if type(value) is dict:
        return _unscaled(value["value"], value["scale"])
    if type(value) is not str or mode == "string" or not is_base64(value) or value.startswith("-"):
        return value
    # Base64 that starts with a digit is a negative number, which is far rarer than a number written out.
    if value == "Infinity" or (value.isdigit() and not scale and not exact):
        return value
    return _unscaled(value, scale or 0)


def _unscaled(text: str, scale: int) -> Decimal:
    if type(scale) is not int or abs(scale) > 16_383 or not 0 < len(text) < 2_000:
        raise ValueError("not a decimal")
    return Decimal(f"{int.from_bytes(from_base64(text), signed=True)}e{-scale}")


def binary(text: str, column: Column, mode: str | None, exact: bool) -> bytes:
    if exact:
        return bytes.fromhex(text) if mode == "hex" else from_base64(text)
    if _UUID.fullmatch(text) or text.startswith("\\x"):
        return bytes.fromhex(text.removeprefix("\\x").replace("-", ""))
    if _HEX.fullmatch(text):
        # Sixteen characters of base64 are all hex digits once in two billion times.
        too_long = column.length is not None and len(text) // 4 * 3 > column.length
        if mode == "hex" or len(text) % 4 or len(text) >= 16 or too_long:
            return bytes.fromhex(text)
    return from_base64(text)


def tick_ns(column: Column, field: Field | None, mode: str | None, scheme: str | None) -> int | None:
    """The unit in which events count a TIME or a TIMESTAMP; None if they do not count it, or nothing says."""
    if field and field.logical in _TICK_NS:
        return _TICK_NS[field.logical]
    if column.zoned or scheme is None:
        return None
    if mode in _TICK_NS:
        return _TICK_NS[mode]
    mysql = scheme in ("mysql", "mariadb")
    if column.kind is Kind.TIME and (mysql or mode == "adaptive_time_microseconds"):
        return _US
    digits = column.scale if column.scale is not None else 0 if mysql else 6
    return _MS if digits <= 3 else _US if digits <= 6 else 1


def micros(count: int, tick: int, exact: bool) -> int:
    """A counted TIMESTAMP as microseconds since the epoch. PostgreSQL's infinities stay out of every range."""
    if abs(count) >= _INFINITY:
        return count
    if not exact and count * tick not in OUR_TIME_NS:
        tick = next((other for other in (_MS, _US, 1) if count * other in OUR_TIME_NS), tick)
    return count * tick // 1_000
