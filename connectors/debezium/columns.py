"""Readers of one column's values: a key part as its shown form, and `updated_at` as a version."""

import json
import re
import struct
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

from connectors.debezium import values
from connectors.debezium.messages import Field
from connectors.debezium.settings import Settings
from reconciler.core import keys, versions
from reconciler.core.catalogue import Column, Form, Kind
from reconciler.core.plan import Plan
from reconciler.core.versions import NULL, SECOND, UNKNOWN, Version

PartReader: TypeAlias = Callable[[Any], str | None]
VersionReader: TypeAlias = Callable[[Any], Version]

_UNAVAILABLE: Final = "__debezium_unavailable_value"
# With neither a source nor a schema, these warehouse types say how to read a value that would otherwise match nothing.
_TELLING: Final = (Kind.DATE, Kind.TIMESTAMP, Kind.BINARY, Kind.UUID)


class Types(NamedTuple):
    """All that readers need of a plan. Tables that agree in it share them, which keeps them in the CPU's cache."""

    key: tuple[Column, ...]
    source_key: tuple[Column, ...]
    warehouse_key: tuple[Column, ...]
    updated_at: Column | None
    warehouse_updated_at: Column | None
    source_scheme: str | None
    source_timezone: str | None

    @classmethod
    def of(cls, plan: Plan) -> "Types":
        source, warehouse = plan.source, plan.warehouse
        return cls(
            plan.key,
            source.key if source else (),
            warehouse.key if warehouse else (),
            plan.updated_at,
            warehouse.updated_at if warehouse else None,
            plan.source_scheme,
            source.timezone if source else None,
        )


@lru_cache(maxsize=1024)
def part_reader(types: Types, settings: Settings, index: int, field: Field | None, ack: bool) -> PartReader:
    typed = types.key[index]
    declared = types.source_key[index] if types.source_key else typed
    if declared.kind is Kind.ANY:
        declared = _without_source(typed, field, types.warehouse_key[index : index + 1])
        if typed.kind is Kind.ANY and declared.kind is not Kind.DECIMAL:
            typed = declared
    plain = _plain(declared, field, settings, types.source_scheme if types.source_key else None, ack)
    as_it_is = typed.kind in (Kind.TEXT, Kind.ANY) and declared.kind is typed.kind and not declared.padded
    is_text = as_it_is and plain is _unchanged and not typed.form

    def read(value: Any) -> str | None:
        if value is None or (is_text and type(value) is str):
            return value
        value = plain(value)
        if isinstance(value, dict | list):
            raise ValueError("a key part cannot be an object or an array")
        return keys.show(value, typed, declared)

    return read


def _without_source(typed: Column, field: Field | None, in_warehouse: tuple[Column, ...]) -> Column:
    column = values.column_of(typed.name, field) if field else typed
    for held in in_warehouse:
        if column.kind is Kind.ANY and (held.kind in _TELLING or held.padded or held.unsigned):
            return held
        if field is None and held.kind is Kind.DECIMAL and held.scale:
            return held
    return column


def _plain(
    column: Column, field: Field | None, settings: Settings, scheme: str | None, ack: bool
) -> Callable[[Any], Any]:
    """Turns what an event holds into what the column held, as `keys.show` takes it."""
    if column.declared.startswith(("bit", "varbit")) and column.kind in (Kind.TEXT, Kind.BINARY):
        return lambda value: _bits(value, column)
    match column.kind:
        case Kind.TEXT:
            return _text_reader(column, field, settings)
        case Kind.ARRAY:
            return lambda value: values.array(value, column)
        case Kind.INT:
            return lambda value: values.integer(value, column)
        case Kind.DECIMAL:
            scale = field.scale if field and field.scale is not None else column.scale
            scale = settings.money_digits if scale is None and column.declared == "money" else scale
            mode = ("string" if field.type == "string" else "precise") if field else settings.decimal_mode
            return lambda value: values.decimal(value, scale, mode, mode is not None and not ack)
        case Kind.FLOAT if column.bits == 32:
            return lambda value: struct.unpack("f", struct.pack("f", float(value)))[0]
        case Kind.BINARY:
            return _bytes_reader(column, "bytes" if field and field.type == "bytes" else settings.binary_mode, ack)
        case Kind.UUID:
            return lambda value: values.from_base64(value) if str(value).endswith("==") else value
        case Kind.DATE:
            return values.days
        case Kind.TIME:
            tick = values.tick_ns(column, field, settings.time_mode, scheme) or 1_000
            return lambda value: time_of_day(values.whole_number(value), tick)
        case Kind.TIMESTAMP:
            count = _count_reader(column, field, settings, scheme, ack)
            return lambda value: (
                values.or_infinite(count(number)) if type(number := values.whole_number(value)) is int else value
            )
        case Kind.ANY:
            return lambda value: values.decimal(value, None, None, False) if type(value) is dict else value
    return _unchanged


def _unchanged(value: Any) -> Any:
    return value


def _text_reader(column: Column, field: Field | None, settings: Settings) -> Callable[[Any], Any]:
    if column.declared.startswith("enum(") and "," in column.declared:
        # The binlog's events have a backslash before each comma of a label, and a snapshot's have none.
        return lambda value: str(value).replace("\\,", ",")
    if (field and field.type == "bytes") or (not field and values.SENT_AS_BYTES.fullmatch(column.declared)):
        return lambda value: values.text_in_bytes(value, settings.binary_mode)
    if column.form is Form.HSTORE:
        return lambda value: json.dumps(value) if type(value) is dict else value
    return _unchanged


def _bytes_reader(column: Column, mode: str | None, ack: bool) -> Callable[[Any], bytes]:
    # MySQL's binlog drops the trailing zero bytes of a BINARY(n).
    width = (column.length or 0) if column.padded else 0
    return lambda value: values.binary(value, column, mode, mode is not None and not ack).ljust(width, b"\0")


def _bits(value: Any, column: Column) -> Any:
    number = int(value) if type(value) is bool else int.from_bytes(values.from_base64(value), "little")
    width = int(found[0]) if (found := re.search(r"\d+", column.declared)) else 1
    return f"{number:0{width}b}" if column.kind is Kind.TEXT else number.to_bytes((width + 7) // 8)


def time_of_day(value: Any, tick_ns: int) -> Any:
    if type(value) is int:
        return value * tick_ns // 1_000
    return value.removesuffix("Z")


def _count_reader(
    column: Column, field: Field | None, settings: Settings, scheme: str | None, ack: bool
) -> Callable[[int], int]:
    tick = values.tick_ns(column, field, settings.time_mode, scheme)
    if tick is None:
        return versions.from_number
    exact = not ack and (field is not None or settings.time_mode is not None)
    return lambda count: values.micros(count, tick, exact)


@lru_cache(maxsize=1024)
def version_reader(types: Types, settings: Settings, field: Field | None, ack: bool, iso_events: bool) -> VersionReader:
    """`iso_events` says that events spell out a zoneless column, with a `Z` that means nothing."""
    column = types.updated_at
    if column is None:
        return lambda value: NULL
    scheme = types.source_scheme or ("" if column.kind is not Kind.ANY else None)
    if column.kind is Kind.ANY:
        held = types.warehouse_updated_at
        dated = held if held and held.kind is Kind.DATE else column
        column = values.column_of(column.name, field) if field else dated
    if column.kind is not Kind.TIMESTAMP:
        plain = _plain(column, field, settings, scheme, ack)
        tick = 86_400 * SECOND if column.kind is Kind.DATE else None

        def by_content(value: Any) -> Version:
            return NULL if value is None else _by_content(plain(value), tick)

        return _quick_in_our_time(by_content, None) if column.kind in (Kind.INT, Kind.ANY) else by_content
    count = _count_reader(column, field, settings, scheme, ack)
    zone = ZoneInfo(types.source_timezone) if types.source_timezone and not column.zoned else None

    def read(value: Any) -> Version:
        if type(value) is not int:
            if type(value) is str and value[4:5] == "-":
                return versions.from_text(value.removesuffix("Z") if zone and iso_events else value, zone)
            value = values.whole_number(value)
            if type(value) is not int:
                return _by_content(value, None)
        return versions.from_wall_clock(count(value), zone) if zone else versions.from_micros(count(value))

    return read if zone else _quick_in_our_time(read, values.tick_ns(column, field, settings.time_mode, scheme))


def _quick_in_our_time(read: VersionReader, tick_ns: int | None) -> VersionReader:
    """The hot path: a count of the column's unit, or of microseconds if it has none, that lies in our own time."""
    tick_us = (tick_ns or 1_000) // 1_000
    if not tick_us:
        return read
    low, high = (bound // 1_000 // tick_us for bound in (values.OUR_TIME_NS.start, values.OUR_TIME_NS.stop))
    return lambda value: value * tick_us if type(value) is int and low <= value < high else read(value)


def _by_content(value: Any, tick_us: int | None) -> Version:
    if type(value) is int:
        return versions.from_micros(value * tick_us) if tick_us else versions.from_number(value)
    if value is None:
        return NULL
    if type(value) is str:
        if value == _UNAVAILABLE:
            return UNKNOWN
        # An ISO date ends in `Z`, and a year outside 1 to 9999 has a sign.
        return NULL if re.match(r"[+-]\d{4,}-", value) else versions.from_text(re.sub(r"(?<=^.{10})Z$", "", value))
    if isinstance(value, Decimal | float):
        return versions.from_text(str(value))
    raise ValueError("neither a time nor a number")
