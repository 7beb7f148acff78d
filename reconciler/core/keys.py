"""Keys: one shown form and one encoding for events, acknowledgements and both databases.

A key part is typed by the source's column, here called `typed`. The column that a value was read from is `held_in`;
the two differ on the warehouse's side. A value that does not fit its type keeps its own text, and so matches nothing.
"""

import base64
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import product
from typing import Any, Final, TypeAlias
from uuid import UUID

from reconciler.core import calendar, forms, versions
from reconciler.core.catalogue import Column, Form, Kind
from reconciler.core.stored import NUMBER, stored_values

Key: TypeAlias = bytes
Parts: TypeAlias = Sequence[str | None]

MAX_KEY_BYTES: Final = 8192
"""MySQL's longest index, 3,072 bytes, fits even as hex."""

_NULL: Final = "\x01\x03"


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
    if held_in.kind is Kind.DECIMAL and typed.kind is Kind.ANY:
        return _show_number(value, typed)
    value = _as_typed(value, typed, held_in)
    try:
        shown = _SHOW.get(typed.kind, _show_text)(value, typed)
    except (ValueError, TypeError, ArithmeticError):
        return _show_text(value, typed)
    return forms.canonical(typed.form, shown) if typed.form else shown


def stored_forms(part: str | None, typed: Column, held_in: Column) -> list[Any]:
    """The Python values by which a column may hold this part; none if it cannot hold it."""
    if part is None:
        return [None]
    try:
        return stored_values(part, typed, held_in)
    except (ValueError, ArithmeticError):
        return []


def stored_keys(wanted: Iterable[Key], typed: Sequence[Column], held_in: Sequence[Column]) -> list[tuple[Any, ...]]:
    """Each way in which a table may hold each of these keys, as `Database.fetch` takes them."""
    return [value for key in wanted for value in product(*map(stored_forms, decode(key), typed, held_in))]


def _as_typed(value: Any, typed: Column, held_in: Column) -> Any:
    """Undoes what the column that holds a value has done to it."""
    if type(value) is int:
        if held_in.kind is Kind.TIMESTAMP:
            if held_in.key_zones:
                value = calendar.in_zone(value, *reversed(held_in.key_zones))[0]
            return calendar.show_micros(value)
        return calendar.show_days(value) if Kind.DATE in (held_in.kind, typed.kind) else value
    if isinstance(value, str) and held_in.form is Form.BITS and typed.kind is Kind.INT:
        return int(value or "0", 2)
    return value.rstrip(" ") if isinstance(value, str) and held_in.padded else value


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
    if not NUMBER.fullmatch(text):
        return text
    whole, _, fraction = format(Decimal(text), "f").partition(".")
    fraction = fraction.rstrip("0").ljust(max(typed.scale or 0, 0), "0")
    if whole == "-0" and not fraction.strip("0"):
        whole = "0"
    return f"{whole}.{fraction}" if fraction else whole


def _show_float(value: Any, typed: Column) -> str:
    """A wider column holds a 32-bit value either exactly or as it is printed."""
    number = float(value)
    return _show_number(struct.unpack("f", struct.pack("f", number))[0] if typed.bits == 32 else number, typed)


def _show_time(value: Any, typed: Column) -> str:
    return str(forms.duration_us(value)) if isinstance(value, str) else _show_text(value, typed)


def _show_bool(value: Any, typed: Column) -> str:
    text = str(value).lower()
    return {"1": "true", "t": "true", "0": "false", "f": "false"}.get(text, text)


def _show_binary(value: Any, typed: Column) -> str:
    if not isinstance(value, bytes):
        value = _bytes_in(str(value), typed.length if typed.padded else None)
    # MySQL's binlog drops the trailing zero bytes of a BINARY(n).
    return str(value.ljust(typed.length or 0, b"\0").hex() if typed.padded else value.hex())


def _bytes_in(text: str, length: int | None) -> bytes:
    """Hex or base64. Text that could be either is hex, unless only base64 gives the column's length."""
    digits = re.sub(r"^(\\x|0x)", "", text.replace("-", "") if len(text) == 36 else text)
    if re.fullmatch("([0-9a-fA-F]{2})*", digits) and (length is None or len(text) * 3 != length * 4):
        return bytes.fromhex(digits)
    return base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)


def _show_uuid(value: Any, typed: Column) -> str:
    return str(UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value).strip()))


def _show_date(value: Any, typed: Column) -> str:
    text = str(value)
    return found[1] if (found := re.fullmatch(r"([+-]?\d{4,}-\d\d-\d\d)([T ]00:00:00(\.0+)?)?Z?", text)) else text


def _show_timestamp(value: Any, typed: Column) -> str:
    text = str(value)
    if (micros := calendar.read_micros(text.strip().upper().removesuffix(" UTC"))) is not None:
        return calendar.show_micros(micros)
    return versions.iso(micros) if (micros := versions.from_text(text)) else text


_SHOW: Final[dict[Kind, Callable[[Any, Column], str]]] = {
    Kind.INT: _show_number,
    Kind.DECIMAL: _show_number,
    Kind.FLOAT: _show_float,
    Kind.TIME: _show_time,
    Kind.BOOL: _show_bool,
    Kind.BINARY: _show_binary,
    Kind.UUID: _show_uuid,
    Kind.DATE: _show_date,
    Kind.TIMESTAMP: _show_timestamp,
}
