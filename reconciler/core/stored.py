"""From a key part's shown form back to the values by which a column may hold it. It is the inverse of `keys.show`."""

import base64
import re
import struct
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

from reconciler.core import calendar, forms, versions
from reconciler.core.calendar import DAY_US
from reconciler.core.catalogue import Column, Form, Kind

NUMBER: Final = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?\s*", re.ASCII)
_SPECIAL_NUMBERS: Final = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_TRUTHS: Final = {"true": True, "1": True, "false": False, "0": False}


class SpecialValue(str):
    """The text of a value that Python's own type cannot hold or SQL cannot write plainly: `infinity`, `0000-00-00`."""

    __slots__ = ()


def stored_values(part: str, typed: Column, held_in: Column) -> list[Any]:
    """Raises ValueError or ArithmeticError for a part that the column cannot hold."""
    match held_in.kind:
        case Kind.INT:
            return _integers(part, typed, held_in)
        case Kind.DECIMAL | Kind.FLOAT:
            return _numbers(part, typed, held_in)
        case Kind.BOOL:
            return [_TRUTHS[part]] if part in _TRUTHS else []
        case Kind.BINARY:
            return [part.encode() if typed.kind is Kind.TEXT else bytes.fromhex(part.replace("-", ""))]
        case Kind.UUID:
            return [UUID(part)]
        case Kind.DATE | Kind.TIMESTAMP:
            return _moments(part, held_in)
        case Kind.TIME:
            return [timedelta(microseconds=forms.duration_us(part))]
    if typed.form:
        return forms.spellings(typed.form, part, native=held_in.form is typed.form)
    if held_in.form is Form.BITS and typed.kind is Kind.INT:
        width = re.search(r"\d+", held_in.declared)
        return [f"{int(part):0{width[0] if width else typed.bits or 1}b}"]
    try:
        return list(dict.fromkeys(_texts(part, typed, held_in)))
    except (ValueError, ArithmeticError):
        return [part]


def _integers(part: str, typed: Column, held_in: Column) -> list[int]:
    if typed.kind in (Kind.DATE, Kind.TIMESTAMP) and (micros := calendar.read_micros(part)) is not None:
        units = (DAY_US,) if typed.kind is Kind.DATE else tuple(versions.UNITS.values())
        return [micros // unit for unit in units if not micros % unit]
    if typed.form is Form.INTERVAL:
        return [forms.duration_us(part)]
    if len(part) < 19 and part.isdecimal():
        return [int(part)]
    number = int(_TRUTHS[part]) if part in _TRUTHS else Decimal(part)
    low, high = (0, 2**64) if held_in.unsigned else (-(2**63), 2**63)
    return [int(number)] if low <= number < high and number == int(number) else []


def _numbers(part: str, typed: Column, held_in: Column) -> list[Any]:
    if special := _SPECIAL_NUMBERS.get(part.lower().removesuffix("inity")):
        return [SpecialValue(special)]
    if not NUMBER.fullmatch(part):
        return []
    texts = [part] if held_in.bits == 32 else _float_texts(part, typed)
    return list(dict.fromkeys(map(Decimal if held_in.kind is Kind.DECIMAL else float, texts)))


def _float_texts(part: str, typed: Column) -> list[str]:
    """A 32-bit value exactly, and with the fewest digits that name it."""
    if typed.kind is not Kind.FLOAT or typed.bits != 32:
        return [part]
    printed = (f"{float(part):.{digits}g}" for digits in range(1, 10))
    fitting = (text for text in printed if abs(float(text)) < 3.40282356e38)
    return [part, next((t for t in fitting if struct.pack("f", float(t)) == struct.pack("f", float(part))), part)]


def _moments(part: str, held_in: Column) -> list[Any]:
    micros = calendar.read_micros(part)
    if micros is None:
        micros = versions.from_text(part)
    if not versions.MIN_US <= micros <= versions.MAX_US:
        return list(map(SpecialValue, calendar.as_literals(part)))
    if held_in.kind is Kind.DATE:
        return [versions.to_datetime(micros).date()]
    shown = calendar.in_zone(micros, *held_in.key_zones) if held_in.key_zones else [micros]
    return [versions.to_datetime(each).replace(tzinfo=None) for each in shown]


def _texts(part: str, typed: Column, held_in: Column) -> Iterator[str]:
    """What a text column may hold for a part of another type."""
    if typed.kind is Kind.TIME:
        yield from forms.clock_spellings(int(part))[: 1 if held_in.form else None]
        return
    yield part
    if typed.kind is Kind.UUID or (typed.kind is Kind.BINARY and len(part) == 32):
        for text in (str(UUID(part)), UUID(part).hex):
            yield from (text, text.upper())
    match typed.kind:
        case Kind.BINARY:
            data = bytes.fromhex(part)
            yield from (prefix + digits for prefix in ("", "\\x", "0x") for digits in (part, part.upper()))
            yield from (encode(data).decode() for encode in (base64.b64encode, base64.urlsafe_b64encode))
        case Kind.DECIMAL:
            whole, _, fraction = part.partition(".")
            yield from (f"{whole}.{fraction.rstrip('0').ljust(digits, '0')}".rstrip(".") for digits in range(7))
        case Kind.FLOAT:
            for text in _float_texts(part, typed):
                yield from (text, repr(float(text)))
        case Kind.BOOL:
            yield from (part[:1], part.upper(), part.title(), str(int(part == "true")))
        case Kind.DATE:
            yield from (part + time for time in ("Z", " 00:00:00", "T00:00:00", "T00:00:00Z"))
        case Kind.TIMESTAMP if part.endswith("Z"):
            exact = part[:-1]
            times = {exact, exact.removesuffix("000"), exact.removesuffix(".000000"), exact.rstrip("0").rstrip(".")}
            for time in sorted(times):
                yield from (time.replace("T", gap) + zone for gap in "T " for zone in ("", "Z", "+00", "+00:00"))
        case _ if typed.padded and typed.length:
            yield part.ljust(typed.length)
