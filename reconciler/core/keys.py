"""Keys: one shown form and one encoding for events, acknowledgements and both databases.

A key part is typed by the source's column, here called `typed`. The column that a value was read from is `held_in`;
the two differ on the warehouse's side. A value that does not fit its type keeps its own text, and so matches nothing.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import product
from typing import Any, Final, TypeAlias
from uuid import UUID

from reconciler.core import versions
from reconciler.core.catalogue import ZERO_DATE_DAYS, ZERO_DATE_US, Column, Kind

Key: TypeAlias = bytes
Parts: TypeAlias = Sequence[str | None]

MAX_KEY_BYTES: Final = 8192
"""MySQL's longest index, 3,072 bytes, fits even as hex."""

_NULL: Final = "\x01\x03"
_EPOCH: Final = date(1970, 1, 1)
_DAY_US: Final = 86_400 * versions.SECOND
_NUMBER: Final = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?\s*", re.ASCII)


def encode(parts: Parts) -> Key:
    """Parts are UTF-8, joined by zero bytes. So a lone part with no byte below 2 is its own encoding."""
    escaped = (_NULL if p is None else p.replace("\x01", "\x01\x02").replace("\x00", "\x01\x01") for p in parts)
    return "\x00".join(escaped).encode(errors="surrogatepass")


def decode(key: Key) -> list[str | None]:
    parts = key.decode(errors="surrogatepass").split("\x00")
    return [None if p == _NULL else p.replace("\x01\x01", "\x00").replace("\x01\x02", "\x01") for p in parts]


def has_null(key: Key) -> bool:
    return b"\x01\x03" in key and None in decode(key)


def show(value: Any, typed: Column, held_in: Column | None = None) -> str | None:
    """The shown form of a key part. A DATE may come as days and a TIMESTAMP as microseconds since the epoch."""
    if value is None:
        return None
    held_in = held_in or typed
    if type(value) is int and held_in.kind in (Kind.DATE, Kind.TIMESTAMP):
        value = _show_moment(value, held_in.kind)
    elif isinstance(value, str) and held_in.padded:
        value = value.rstrip(" ")
    elif held_in.kind is Kind.DECIMAL and typed.kind is Kind.ANY:
        return _show_number(value, typed)
    try:
        return _SHOW.get(typed.kind, _show_text)(value, typed)
    except (ValueError, TypeError, ArithmeticError):
        return _show_text(value, typed)


def stored_forms(part: str | None, typed: Column, held_in: Column) -> list[Any]:
    """The Python values by which a column may hold this part; none if it cannot hold it."""
    if part is None:
        return [None]
    try:
        return _stored_forms(part, typed, held_in)
    except (ValueError, ArithmeticError):
        return []


def stored_keys(wanted: Iterable[Key], typed: Sequence[Column], held_in: Sequence[Column]) -> list[tuple[Any, ...]]:
    """Each way in which a table may hold each of these keys, as `Database.fetch` takes them."""
    return [value for key in wanted for value in product(*map(stored_forms, decode(key), typed, held_in))]


def _stored_forms(part: str, typed: Column, held_in: Column) -> list[Any]:
    match held_in.kind:
        case Kind.INT:
            if len(part) < 19 and part.isdecimal():
                return [int(part)]
            number = {"true": 1, "false": 0}[part] if part in ("true", "false") else Decimal(part)
            low, high = (0, 2**64) if held_in.unsigned else (-(2**63), 2**63)
            return [int(number)] if low <= number < high and number == int(number) else []
        case Kind.DECIMAL | Kind.FLOAT:
            return [(Decimal if held_in.kind is Kind.DECIMAL else float)(part)] if _NUMBER.fullmatch(part) else []
        case Kind.BOOL:
            return [part in ("true", "1")] if part in ("true", "false", "1", "0") else []
        case Kind.BINARY:
            return [part.encode() if typed.kind is Kind.TEXT else bytes.fromhex(part.replace("-", ""))]
        case Kind.UUID:
            return [UUID(part)]
        case Kind.DATE:
            return [date.fromisoformat(part[:10])]
        case Kind.TIMESTAMP:
            return [versions.to_datetime(versions.from_text(part)).replace(tzinfo=None)]
        case Kind.TIME:
            return [timedelta(microseconds=int(part))]
    return list(dict.fromkeys(_spellings(part, typed)))


def _spellings(part: str, typed: Column) -> list[str]:
    """What a text column may hold for a part of another type."""
    if typed.kind is Kind.UUID or (typed.kind is Kind.BINARY and len(part) == 32):
        forms = [str(UUID(part)), UUID(part).hex] if re.fullmatch("[0-9a-f-]{32,36}", part) else [part]
        return forms + [form.upper() for form in forms]
    if typed.kind is Kind.BINARY:
        return [part, part.upper(), "\\x" + part]
    if typed.kind is Kind.DECIMAL and "." in part:
        return [part, part.rstrip("0").rstrip(".")]
    if typed.kind is Kind.TIMESTAMP and part.endswith("Z"):
        times = {part[:-1], part[:-1].removesuffix("000"), part[:-1].removesuffix(".000000")}
        return sorted(form for time in times for form in (time, time + "Z", time.replace("T", " ")))
    if typed.padded and typed.length:
        return [part, part.ljust(typed.length)]
    return [part]


def _show_moment(number: int, kind: Kind) -> str:
    if number == (ZERO_DATE_DAYS if kind is Kind.DATE else ZERO_DATE_US):
        return "0000-00-00"
    micros = number * _DAY_US if kind is Kind.DATE else number
    if not versions.MIN_US <= micros <= versions.MAX_US:
        return "infinity" if micros > 0 else "-infinity"
    return (_EPOCH + timedelta(days=number)).isoformat() if kind is Kind.DATE else versions.iso(micros)


def _show_text(value: Any, typed: Column) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace") if typed.kind is Kind.TEXT else value.hex()
    if isinstance(value, Decimal | float):
        return _show_number(value, typed)
    return str(value).rstrip(" ") if typed.padded else str(value)


def _show_number(value: Any, typed: Column) -> str:
    text = str(int(value) if isinstance(value, bool) else value)
    if not _NUMBER.fullmatch(text):
        return text
    whole, _, fraction = format(Decimal(text), "f").partition(".")
    fraction = fraction.rstrip("0").ljust(max(typed.scale or 0, 0), "0")
    if whole == "-0" and not fraction.strip("0"):
        whole = "0"
    return f"{whole}.{fraction}" if fraction else whole


def _show_bool(value: Any, typed: Column) -> str:
    text = str(value).lower()
    return {"1": "true", "t": "true", "0": "false", "f": "false"}.get(text, text)


def _show_binary(value: Any, typed: Column) -> str:
    if not isinstance(value, bytes):
        value = bytes.fromhex(str(value).removeprefix("\\x").removeprefix("0x").replace("-", ""))
    # MySQL's binlog drops the trailing zero bytes of a BINARY(n).
    return str(value.ljust(typed.length or 0, b"\0").hex() if typed.padded else value.hex())


def _show_uuid(value: Any, typed: Column) -> str:
    return str(UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value).strip()))


def _show_date(value: Any, typed: Column) -> str:
    text = str(value)
    return text[:10] if re.fullmatch(r"\d{4}-\d\d-\d\d([T ]00:00:00(\.0+)?)?Z?", text) else text


def _show_timestamp(value: Any, typed: Column) -> str:
    text = str(value)
    micros = versions.from_text(text)
    return versions.iso(micros) if micros or text.startswith(("1970", "1969")) else text


_SHOW: Final[dict[Kind, Callable[[Any, Column], str]]] = {
    Kind.INT: _show_number,
    Kind.DECIMAL: _show_number,
    Kind.FLOAT: _show_number,
    Kind.BOOL: _show_bool,
    Kind.BINARY: _show_binary,
    Kind.UUID: _show_uuid,
    Kind.DATE: _show_date,
    Kind.TIMESTAMP: _show_timestamp,
}
