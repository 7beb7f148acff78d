"""One canonical text for each type that has no Kind of its own and more than one spelling.

A connector names a column's `Form`. Scans, look-ups, decoders and the comparison all come here, so they agree.
Text that a form cannot read stays as it is, and so equals only itself.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Final

from reconciler.core import calendar, geometry
from reconciler.core.calendar import DAY_US
from reconciler.core.catalogue import Form
from reconciler.core.versions import SECOND

_MONTH_US: Final = 30 * DAY_US + 10 * 3600 * SECOND + 1800 * SECOND
"""A twelfth of 365.25 days, as Debezium counts it."""
_UNITS_US: Final = (12 * _MONTH_US, _MONTH_US, DAY_US, 3600 * SECOND, 60 * SECOND, SECOND)
_N: Final = r"([+-]?\d{1,12}(?:\.\d{1,9})?)"
_CLOCK: Final = r"([+-]?)(\d{1,12}):(\d\d)(?::(\d\d(?:\.\d{1,9})?))?"
_ISO_INTERVAL: Final = re.compile(
    rf"P(?=.)(?:{_N}Y)?(?:{_N}M)?(?:{_N}D)?(?:T(?:{_N}H)?(?:{_N}M)?(?:{_N}S)?)?", re.ASCII
)
_INTERVAL: Final = re.compile(
    rf"(?=.)(?:{_N} years? ?)?(?:{_N} mon(?:th)?s? ?)?(?:{_N} days?,? ?)?(?:{_CLOCK})?", re.ASCII
)
_ZONED_TIME: Final = re.compile(r"([\d:.]+)(?:Z|([+-])(\d\d)(?::?(\d\d))?(?::(\d\d))?)", re.ASCII)
_ZONED_MOMENT: Final = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?[+-]\d\d(:\d\d){0,2}", re.ASCII)
_QUOTED: Final = r'"((?:[^"\\]|\\.)*+)"'
_HSTORE_PAIR: Final = re.compile(rf"{_QUOTED} ?=> ?(?:{_QUOTED}|NULL)(?:, ?|\Z)", re.DOTALL)
_OFFSETS_US: Final = range(-12 * 3600 * SECOND, 14 * 3600 * SECOND + 1, 900 * SECOND)


def canonical(form: Form, text: str) -> str:
    try:
        return _CANONICAL[form](text)
    except (ValueError, ArithmeticError, RecursionError):
        return text


def spellings(form: Form, shown: str, native: bool) -> list[str]:
    """What to look up for a canonical text: in a column of the type itself, or else in one that holds it as text."""
    try:
        return list(dict.fromkeys(_SPELLINGS[form](shown, native))) if form in _SPELLINGS else [shown]
    except (ValueError, ArithmeticError, AttributeError):
        return [shown]


def duration_us(text: str) -> int:
    """Reads a time of day, or an interval as SQL or ISO-8601 writes it, or microseconds. Raises ValueError."""
    text = text.strip()
    if re.fullmatch(r"-?[0-9]{1,19}", text):
        return int(text)
    if found := _ISO_INTERVAL.fullmatch(text):
        amounts = found.groups("0")
    elif found := _INTERVAL.fullmatch(text):
        sign = found[4] or ""
        amounts = (*found.groups("0")[:3], *(sign + part for part in found.groups("0")[4:]))
    else:
        raise ValueError(f"{text[:60]!r} is no time and no interval")
    return int(sum(Decimal(amount) * unit for amount, unit in zip(amounts, _UNITS_US, strict=True)))


def clock(micros: int) -> str:
    """Such as `26:00:00` or `-00:00:01.5`."""
    seconds, fraction = divmod(abs(micros), SECOND)
    text = f"{'-' * (micros < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
    return text.rstrip("0").rstrip(".")


def clock_spellings(micros: int) -> list[str]:
    """How loaders write a time into a text column."""
    whole, _, fraction = clock(micros).partition(".")
    padded = [f"{whole}.{fraction.ljust(digits, '0')}" for digits in (3, 6, 9) if len(fraction) <= digits]
    short = [whole.removesuffix(":00")] if not fraction else []
    return list(dict.fromkeys([clock(micros), *padded, *short, re.sub(r"^0(?=\d)", "", clock(micros)), str(micros)]))


def _interval_spellings(shown: str, native: bool) -> list[str]:
    """PostgreSQL compares a month as 30 days, so an interval that has months is found only by its months."""
    micros = duration_us(shown)
    sign = -1 if micros < 0 else 1
    months, rest = divmod(abs(micros), _MONTH_US)
    if native:
        return [shown, f"{sign * months} mons {clock(sign * rest)}"]
    days, rest = divmod(rest, DAY_US)
    counts = [sign * count for count in (*divmod(months, 12), days)]
    time = [sign * count for count in (rest // _UNITS_US[3], rest // _UNITS_US[4] % 60)]
    seconds = format((sign * Decimal(rest % _UNITS_US[4]) / SECOND).normalize() + 0, "f")
    words = [f"{n} {unit}{'s' * (n != 1)}" for n, unit in zip(counts, ("year", "mon", "day"), strict=True) if n]
    printed = " ".join(words + [clock(sign * rest)] * bool(rest or not words))
    return [*clock_spellings(micros), printed, "P{}Y{}M{}DT{}H{}M{}S".format(*counts, *time, seconds)]


def _zoned_time(text: str) -> str:
    if not (found := _ZONED_TIME.fullmatch(text)):
        raise ValueError(text)
    time, sign, *offset = found.groups("00")
    ahead = duration_us(("-" if sign == "-" else "") + ":".join(offset))
    return clock((duration_us(time) - ahead) % DAY_US) + "Z"


def _zoned_time_spellings(shown: str, native: bool) -> list[str]:
    """PostgreSQL takes two such times as equal only if their offsets are, so each offset in use is tried."""
    micros = duration_us(shown.removesuffix("Z"))
    if not native:
        return [time + zone for time in clock_spellings(micros) for zone in ("Z", "+00", "+00:00")]
    return [clock((micros + ahead) % DAY_US) + "+" * (ahead >= 0) + clock(ahead) for ahead in _OFFSETS_US]


def _zoned_range(text: str) -> str:
    """Debezium prints the bounds in the zone of its own JVM."""

    def in_utc(found: re.Match[str]) -> str:
        day, _, time = calendar.show_micros(calendar.read_micros(found[0]) or 0).removesuffix("Z").partition("T")
        return f"{day} {clock(duration_us(time))}+00"

    return _ZONED_MOMENT.sub(in_utc, text)


def _address(text: str) -> str:
    """A mask that covers the whole address says nothing, and only some types and casts print it."""
    return text.lower().removesuffix("/128" if ":" in text else "/32")


def _hstore(text: str) -> str:
    if text.startswith("{"):
        pairs = json.loads(text)
    else:
        pairs, at = {}, 0
        while at < len(text):
            if not (found := _HSTORE_PAIR.match(text, at)):
                raise ValueError(text)
            name, value = (part and re.sub(r"\\(.)", r"\1", part, flags=re.DOTALL) for part in found.groups())
            pairs[name], at = value, found.end()
    return json.dumps(pairs, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def _hstore_spellings(shown: str, native: bool) -> list[str]:
    def quoted(text: str | None) -> str:
        return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    # Both hstore and jsonb keep names in order of length.
    pairs = dict(sorted(json.loads(shown).items(), key=lambda pair: (len(pair[0].encode()), pair[0].encode())))
    printed = ", ".join(f"{quoted(name)}=>{quoted(value)}" for name, value in pairs.items())
    as_json = [json.dumps(pairs, ensure_ascii=False, separators=marks) for marks in ((",", ":"), (", ", ": "))]
    return [printed] if native else [shown, *as_json, printed]


_CANONICAL: Final[dict[Form, Callable[[str], str]]] = {
    Form.ADDRESS: _address,
    Form.BITS: str,
    Form.COORDINATES: geometry.plain_numbers,
    Form.GEOMETRY: geometry.canonical,
    Form.HSTORE: _hstore,
    Form.INTERVAL: lambda text: clock(duration_us(text)),
    Form.ZONED_RANGE: _zoned_range,
    Form.ZONED_TIME: _zoned_time,
}
_SPELLINGS: Final[dict[Form, Callable[[str, bool], list[str]]]] = {
    Form.ADDRESS: lambda shown, _: [shown, shown if "/" in shown else shown + ("/128" if ":" in shown else "/32")],
    Form.HSTORE: _hstore_spellings,
    Form.INTERVAL: _interval_spellings,
    Form.ZONED_TIME: _zoned_time_spellings,
}
