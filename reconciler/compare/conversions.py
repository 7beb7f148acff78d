"""Reads a value that is held in one type as another: a time kept as text, say, or a field of a document.

Each function raises ValueError or ArithmeticError for a value that does not fit.
"""

import re
import struct
from datetime import tzinfo
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

from reconciler.compare.documents import Instant, digits, scalar
from reconciler.compare.moments import DAY_US, from_text
from reconciler.core import calendar, forms, versions
from reconciler.core.catalogue import INFINITY_US, Column, Form, Kind

# Leading zeros are refused: a postcode `007` that became 7 has lost something.
_NUMBER: Final = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d{1,9})?|[+-]?inf(inity)?|nan", re.ASCII)
_TRUTHS: Final = {"true": 1, "t": 1, "false": 0, "f": 0}
_NOT_IN_PYTHON: Final = re.compile(r"infinity| bc$|^([+-]\d{4}|0000|\d{5,7})-|^\d{4}-(00|\d\d-00)", re.ASCII)


def to_number(value: Any) -> str:
    """A float counts as the shortest digits that name it, which is how it is printed and loaded."""
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, Decimal):
        return digits(value)
    text = str(value).strip().lower()
    if not _NUMBER.fullmatch(text):
        raise ValueError(text)
    return digits(Decimal(text))


def to_truth(value: Any) -> str:
    return to_number(_TRUTHS.get(value.strip().lower(), value) if isinstance(value, str) else value)


def whole_float(value: float) -> str:
    """Against an integer a float counts at its exact value, which above 2**53 is not what it prints."""
    return str(int(value)) if value.is_integer() else to_number(value)


def single_float(value: float) -> str:
    """The shortest digits that name a 32-bit float."""
    for precision in range(1, 10):
        text = f"{value:.{precision}g}"
        try:
            if struct.unpack("f", struct.pack("f", float(text)))[0] == value:
                return to_number(text)
        except OverflowError:
            continue
    return to_number(value)


def to_float(value: Any) -> float:
    """Only a number that a float holds without loss."""
    text = to_number(value)
    number = float(text)
    if text not in (to_number(number), whole_float(number)) and text != to_number(f"{number:.17g}"):
        raise ValueError(text)
    return number


def to_instant(value: Any, zone: tzinfo | None) -> int:
    if isinstance(value, Instant):
        return max(-INFINITY_US, min(value.micros, INFINITY_US))
    text = str(value).strip().lower()
    if _NOT_IN_PYTHON.search(text) and (micros := calendar.read_micros(text)) is not None:
        return micros
    micros = from_text(text, zone)
    if not micros and not text.startswith(("1970", "1969")) and Decimal(text):
        raise ValueError(text)
    return micros


def to_midnight(value: Any) -> int:
    """Against a DATE, a small integer counts days, as in Debezium's events."""
    if type(value) is int and abs(value) <= versions.MAX_US // DAY_US:
        return value * DAY_US
    return to_instant(value, None)


def to_clock(value: Any) -> int:
    if type(value) is int and abs(value) <= INFINITY_US:
        return value
    if ":" not in str(value):
        raise ValueError(value)
    return forms.duration_us(str(value))


def to_form(value: Any, column: Column, form: Form) -> str:
    """Debezium sends a type that it does not know as the bytes of its text. Other bytes are a shape's."""
    if column.kind is Kind.DOCUMENT:
        value = scalar(value)
    if form is Form.BITS:
        return str(int(value or "0", 2)) if column.form else to_number(value)
    if isinstance(value, bytes):
        value = value.hex() if value[:1] in (b"\0", b"\1") else value.decode(errors="backslashreplace")
    return forms.canonical(form, str(value).rstrip(" ") if column.padded else str(value))


def to_uuid(value: Any) -> str:
    return str(UUID(bytes=value) if isinstance(value, bytes) else UUID(str(value).strip()))


def to_bytes(value: Any) -> bytes:
    if isinstance(value, UUID):
        return value.bytes
    return value if isinstance(value, bytes) else str(value).encode()
