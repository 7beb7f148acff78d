"""Keys in SQL, exactly as `keys.encode` and `keys.show` give them."""

from functools import lru_cache, partial
from typing import Final

from reconciler.compare.terms import PLAIN_DECIMAL, Term, is_wide
from reconciler.core import keys
from reconciler.core.catalogue import Column, Kind

_NULL: Final = "chr(1) || chr(3)"
_STRINGS: Final = (Kind.TEXT, Kind.ANY)


def is_integer(typed: tuple[Column, ...], held_in: tuple[Column, ...]) -> bool:
    """Whether the key is one BIGINT, which joins twice as fast as its text."""
    return len(typed) == 1 and held_in[0].kind is Kind.INT and not is_wide(held_in[0]) and _shows_digits(typed[0])


def encoded(parts: list[str]) -> str:
    """The key as a VARCHAR, given the SQL of each part's term."""
    return " || chr(0) || ".join(f"coalesce({part}, {_NULL})" for part in parts)


def part_term(typed: Column, held_in: Column) -> Term:
    """One part's shown form, escaped."""
    show = partial(keys.show, typed=typed, held_in=held_in)
    if typed.form:
        return Term(held_in, _escaped("@"), show)
    if held_in.kind is Kind.INT and _shows_digits(typed):
        return Term(held_in, "@::VARCHAR")
    if held_in.kind is Kind.DECIMAL and typed.kind in (Kind.INT, Kind.DECIMAL) and not typed.scale:
        return Term(held_in, PLAIN_DECIMAL)
    if held_in.kind in (*_STRINGS, Kind.UUID) and typed.kind in _STRINGS:
        return Term(held_in, _escaped("rtrim(@, ' ')" if typed.padded or held_in.padded else "@"))
    if held_in.kind is Kind.UUID and typed.kind is Kind.UUID:
        return Term(held_in, _escaped("@"))
    if held_in.kind is Kind.BINARY and typed.kind is Kind.BINARY:
        length = (typed.length or 0) if typed.padded else 0
        return Term(held_in, f"lower(hex(@)) || repeat('00', {length} - octet_length(@))")
    return Term(held_in, _escaped("@"), lru_cache(4096)(show) if held_in.kind is Kind.DATE else show)


def _shows_digits(typed: Column) -> bool:
    return (typed.kind in _STRINGS and not typed.form) or (typed.kind in (Kind.INT, Kind.DECIMAL) and not typed.scale)


def _escaped(text: str) -> str:
    return f"replace(replace({text}, chr(1), chr(1) || chr(2)), chr(0), chr(1) || chr(1))"
