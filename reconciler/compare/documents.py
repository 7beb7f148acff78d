"""JSON and MongoDB's Extended JSON in one canonical text. Numbers keep every digit: DuckDB's JSON would round them."""

import base64
import re
from decimal import Decimal
from typing import Any, Final, NamedTuple
from uuid import UUID

import msgspec

from reconciler.core import versions

_ISO_TIME: Final = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d(:?\d\d)?)", re.ASCII)
_NUMBERS: Final = ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")
_UNREADABLE: Final = (msgspec.DecodeError, RecursionError, ArithmeticError)
_PLAIN_DIGITS: Final = 1_000
"""Past this many zeros a number keeps its exponent, so that `1e999999999` costs nothing."""


class Instant(NamedTuple):
    """A BSON date."""

    micros: int


def digits(number: Decimal | int) -> str:
    """One spelling for each number."""
    if isinstance(number, int) or not number.is_finite():
        return str(number)
    if not number:
        return "0"
    if abs(number.adjusted()) > _PLAIN_DIGITS:
        mantissa, _, exponent = format(number, "e").partition("e")
        return f"{_trimmed(mantissa)}e{exponent}"
    return _trimmed(format(number, "f"))


def _trimmed(text: str) -> str:
    return text.rstrip("0").rstrip(".") if "." in text else text


_decode: Final = msgspec.json.Decoder(float_hook=Decimal).decode
_decode_canonical: Final = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(digits(Decimal(text)))).decode
_encode: Final = msgspec.json.Encoder(order="sorted").encode


def canonical(text: str) -> str:
    """Sorted names, no spaces, and one spelling for each number and string. What is not JSON becomes a string."""
    try:
        return _encode(_decode_canonical(text)).decode()
    except _UNREADABLE:
        return _encode(text).decode()


def canonical_plain(text: str) -> str:
    """The same, with BSON's types as loaders write them: ObjectIds, UUIDs, dates and binary values as strings."""
    try:
        return _encode(_plain(_decode(text))).decode()
    except _UNREADABLE:
        return _encode(_plain(text)).decode()


def scalar(text: str) -> Any:
    """A JSON value as a bool, int, Decimal, str, bytes, UUID or Instant. Anything else is given as its JSON text."""
    try:
        value = _unwrapped(_decode(text))
    except _UNREADABLE:
        return text
    match value:
        case {"$timestamp": {"t": int(seconds)}}:
            return Instant(seconds * versions.SECOND)
    return text if value is None or isinstance(value, dict | list) else value


def _plain(value: Any) -> Any:
    match value := _unwrapped(value):
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case Decimal():
            return msgspec.Raw(digits(value)) if value.is_finite() else str(value)
        case Instant(micros):
            return versions.iso(micros) if versions.MIN_US <= micros <= versions.MAX_US else {"$date": micros // 1000}
        case str() if _ISO_TIME.fullmatch(value):
            try:
                micros = versions.from_text(value)
            except ValueError:
                return value
            return versions.iso(micros) if micros or value.startswith(("1970", "1969")) else value
    return value


def _unwrapped(value: Any) -> Any:
    """Reads the canonical, the relaxed and the legacy form, which Debezium writes."""
    if type(value) is not dict or not 0 < len(value) <= 2:
        return value
    try:
        match value:
            case {"$binary": {"base64": str(data), "subType": str(subtype)}} | {
                "$binary": str(data),
                "$type": str(subtype),
            }:
                content = base64.b64decode(data)
                return UUID(bytes=content) if int(subtype, 16) == 4 else content
            case _ if len(value) > 1:
                return value
            case {"$oid": str(text)} | {"$code": str(text)} | {"$symbol": str(text)}:
                return text
            case {"$uuid": str(text)}:
                return UUID(text)
            case {"$date": str(text)} if _ISO_TIME.fullmatch(text):
                return Instant(versions.from_text(text))
            case {"$date": int(millis) | {"$numberLong": str(millis)}}:
                return Instant(int(millis) * 1000)
        ((name, text),) = value.items()
        return Decimal(text) if name in _NUMBERS and isinstance(text, str) else value
    except (ValueError, ArithmeticError):
        return value
