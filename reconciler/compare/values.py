"""How any two columns are compared: both are brought into one domain, in which equality is plain."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Any, Final, NamedTuple

import pyarrow as pa

from reconciler.compare import conversions, documents, moments
from reconciler.compare.terms import PLAIN_DECIMAL, Term
from reconciler.core.catalogue import INFINITY_US, Column, Form, Kind


class Domain(StrEnum):
    """Each comment gives the SQL type of the normalised values."""

    INTEGER = "integer"  # HUGEINT; a boolean is 0 or 1
    DECIMAL = "decimal"  # VARCHAR: digits with no needless zero, or NaN, Infinity or -Infinity
    FLOAT = "float"  # DOUBLE
    TEXT = "text"  # VARCHAR, without trailing spaces if either column is padded
    BINARY = "binary"  # BLOB, without trailing zero bytes if either column is padded
    UUID = "uuid"  # VARCHAR, canonical
    INSTANT = "instant"  # BIGINT: microseconds in UTC. A date is its midnight. See ZERO_DATE_US and INFINITY_US.
    TIME = "time"  # BIGINT: microseconds after midnight
    JSON = "json"  # VARCHAR: canonical JSON
    FORM = "form"  # VARCHAR: as `forms.canonical` gives it; of BITS, the number


class Match(NamedTuple):
    """A pair of compared columns. A value that does not fit the domain is normalised to NULL, and equals nothing."""

    old: Term
    new: Term
    domain: Domain
    unit_us: int = 1
    """Of an INSTANT or a TIME: the precision at which it is compared."""

    def equal(self, old: str, new: str, old_raw: str, new_raw: str) -> str:
        """SQL that is never NULL, given the SQL of both normalised and both raw values.

        `diff --sql` prints it for other databases, so for two columns of one domain it keeps to portable SQL.
        """
        before, after = self.old.column, self.new.column
        test = f"{old} = {new}"
        if self.domain in (Domain.INSTANT, Domain.TIME):
            test = moments.same(old, new, self.unit_us)
        elif self.domain is Domain.FLOAT and before.kind is Kind.FLOAT and before.bits == 32:
            test += f" OR {old} = TRY_CAST({new} AS FLOAT)"
        elif self.domain is Domain.FLOAT and after.kind is Kind.FLOAT and after.bits == 32:
            test += f" OR {old} = TRY_CAST({new} AS FLOAT)::VARCHAR::DOUBLE"
        elif before.kind is after.kind is Kind.DECIMAL:
            # Most pairs are spelt alike, and so skip the normalising.
            test = f"CASE WHEN {old_raw} = {new_raw} THEN true ELSE {test} END"
        elif after.kind in _TEXTS:
            test += _or_spelt(before, old, after, new_raw)
        elif before.kind in _TEXTS:
            test += _or_spelt(after, new, before, old_raw)
        if self.domain is Domain.FLOAT:
            # NaN equals itself in DuckDB, but not in every database.
            test += f" OR ({old} <> {old} AND {new} <> {new})"
        return f"coalesce({test}, {old_raw} IS NULL AND {new_raw} IS NULL)"


_TEXTS: Final = frozenset({Kind.TEXT, Kind.ANY})
_JSONS: Final = frozenset({Kind.JSON, Kind.ARRAY, Kind.DOCUMENT})
_WHOLE: Final = frozenset({Kind.INT, Kind.BOOL})


def match(
    old: Column, new: Column, old_zone: str | None = None, new_zone: str | None = None, precision_us: int = 1
) -> Match:
    domain = _domain(old, new)
    timed = [column for column in (old, new) if column.kind in (Kind.TIMESTAMP, Kind.TIME)]
    unit_us = max([precision_us, *(10 ** max(6 - column.scale, 0) for column in timed if column.scale is not None)])
    return Match(_term(old, new, domain, old_zone), _term(new, old, domain, new_zone), domain, unit_us)


def _or_spelt(column: Column, value: str, held_in: Column, text: str) -> str:
    return "".join(f" OR {spelt} = {held}" for spelt, held in text_spellings(column, value, held_in, text))


def text_spellings(column: Column, value: str, held_in: Column, text: str) -> list[tuple[str, str]]:
    """The other ways in which loaders write a normalised value into a text column, as pairs that are then equal."""
    if held_in.form:
        return []  # The value is then in that form already.
    text = f"rtrim({text}, ' ')" if held_in.padded else text
    if column.kind is Kind.BINARY:
        digits = rf"regexp_replace(lower({text}), '^(\\x|0x)', '')"
        digits = f"CASE WHEN {text} LIKE '________-____-____-____-%' THEN replace({digits}, '-', '') ELSE {digits} END"
        return [(f"lower(hex({value}))", digits), (f"base64({value})", text)]
    if column.kind is Kind.DOCUMENT:
        # The string "12" is rightly stored as 12, which as JSON is a number.
        return [(f"""CASE WHEN starts_with({value}, '"') THEN try({value} ->> '$') END""", text)]
    return []


def _form(old: Column, new: Column) -> Form | None:
    """None where comparing the printed values is right, as that is many times faster."""
    form = old.form or new.form
    if form is Form.BITS:
        return form if {old.kind, new.kind} & {Kind.DECIMAL, *_WHOLE} else None
    spelt_alike = old.declared == new.declared and form not in (Form.INTERVAL, Form.ZONED_TIME, Form.GEOMETRY)
    return None if spelt_alike else form


def _domain(old: Column, new: Column) -> Domain:
    kinds = {old.kind, new.kind}
    if _form(old, new):
        return Domain.FORM
    if kinds <= _TEXTS:
        return Domain.TEXT
    if kinds <= _JSONS | _TEXTS:
        return Domain.JSON
    if kinds <= _WHOLE:
        return Domain.INTEGER
    if kinds & {Kind.TIMESTAMP, Kind.DATE}:
        return Domain.INSTANT
    for kind, domain in ((Kind.TIME, Domain.TIME), (Kind.UUID, Domain.UUID), (Kind.BINARY, Domain.BINARY)):
        if kind in kinds:
            return domain
    if Kind.FLOAT in kinds and not kinds & {Kind.DECIMAL, *_WHOLE}:
        return Domain.FLOAT
    if old.kind is Kind.FLOAT and old.bits == 32 and new.kind is Kind.DECIMAL:
        return Domain.FLOAT
    return Domain.DECIMAL


def _term(column: Column, other: Column, domain: Domain, timezone: str | None) -> Term:
    if domain is Domain.FORM and (form := column.form or other.form):
        return Term(column, convert=partial(conversions.to_form, column=column, form=form))
    padded = column.padded or other.padded
    match domain, column.kind:
        case Domain.TEXT, _:
            return Term(column, "rtrim(@, ' ')" if padded else "@")
        case Domain.INTEGER, _:
            return Term(column, "@::HUGEINT")
        case Domain.JSON, _:
            plain = (column.kind is Kind.DOCUMENT) != (other.kind is Kind.DOCUMENT)
            return Term(column, convert=documents.canonical_plain if plain else documents.canonical)
        case Domain.INSTANT, _:
            return _instant(column, other, timezone)
        case Domain.DECIMAL, _:
            return _decimal(column, other)
        case Domain.BINARY, Kind.BINARY if padded and other.kind is Kind.BINARY:
            return Term(column, "unhex(regexp_replace(hex(@), '(00)+$', ''))")
        case (Domain.BINARY, Kind.BINARY) | (Domain.FLOAT, Kind.FLOAT) | (Domain.UUID, Kind.UUID):
            return Term(column)
        case Domain.TIME, Kind.TIME:
            return Term(column)
        case Domain.BINARY, _:
            return _converted(column, conversions.to_bytes, pa.binary())
        case Domain.FLOAT, _:
            return _converted(column, conversions.to_float, pa.float64())
        case Domain.UUID, _:
            return _converted(column, conversions.to_uuid)
    return _converted(column, conversions.to_clock, pa.int64())


def _decimal(column: Column, other: Column) -> Term:
    if column.kind is Kind.DECIMAL:
        return Term(column, PLAIN_DECIMAL)
    if column.kind in _WHOLE:
        return Term(column, "@::HUGEINT::VARCHAR")
    if column.kind is Kind.FLOAT and other.kind in _WHOLE:
        return _converted(column, conversions.whole_float)
    if column.kind is Kind.FLOAT and column.bits == 32:
        return _converted(column, conversions.single_float)
    return _converted(column, conversions.to_truth if other.kind in _WHOLE else conversions.to_number)


def _instant(column: Column, other: Column, timezone: str | None) -> Term:
    # A date has no zone, so it is compared with the other side's wall clock.
    zone = None if other.kind is Kind.DATE else moments.zone_of(timezone)
    if column.kind is Kind.TIMESTAMP:
        if zone is None or column.zoned:
            return Term(column)
        return Term(column, convert=moments.wall_clock(zone), into=pa.int64())
    if column.kind is Kind.DATE:
        most = INFINITY_US // moments.DAY_US
        beyond = f"WHEN @ > {most} THEN {INFINITY_US} WHEN @ < -{most} THEN -{INFINITY_US}"
        return Term(column, f"CASE {beyond} ELSE @::BIGINT * {moments.DAY_US} END")
    read = conversions.to_midnight if other.kind is Kind.DATE else partial(conversions.to_instant, zone=zone)
    return _converted(column, read, pa.int64())


def _converted(column: Column, read: Callable[[Any], Any], into: pa.DataType | None = None) -> Term:
    is_json = column.kind in _JSONS

    def convert(value: Any) -> Any:
        try:
            return read(documents.scalar(value) if is_json else value)
        except (ValueError, ArithmeticError):
            return None

    return Term(column, convert=convert, into=into or pa.string())
