"""Whether a column's type can hold every value that the source's type can.

Equal rows do not show this. Times are compared at the coarser precision, and a later row may be longer.
"""

from typing import Final

from reconciler.core.catalogue import Column, Kind

_AMPLE_LENGTH: Final = 2**24 - 1
"""MySQL's MEDIUMTEXT, and one short of Snowflake's VARCHAR. It will do for a text that declares no limit."""
_EXACT_DIGITS: Final = {32: 6, 64: 15}
"""Of a float, by its bits."""
_UNLIMITED: Final = 1000
_NUMBERS: Final = (Kind.INT, Kind.DECIMAL, Kind.FLOAT)


def shortfall(source: Column, copy: Column, precision_us: int = 1) -> str | None:
    """What the copy's type loses. None also where the types declare too little to tell."""
    if source.kind in _NUMBERS and copy.kind in _NUMBERS:
        return _of_numbers(source, copy)
    if source.kind is copy.kind and source.kind in (Kind.TEXT, Kind.BINARY):
        # An enum or an address is read as text, and is short though it declares no length.
        is_open = source.kind is Kind.BINARY or any(word in source.declared for word in ("char", "text", "string"))
        longest = min(source.length or _AMPLE_LENGTH * is_open, _AMPLE_LENGTH)
        return "long values" if copy.length and copy.length < longest else None
    if source.kind is Kind.TIMESTAMP and copy.kind is Kind.DATE:
        return "the time of day"
    if source.kind is copy.kind and source.kind in (Kind.TIMESTAMP, Kind.TIME):
        return "fractions of a second" if _unit_us(copy) > max(_unit_us(source), precision_us) else None
    return None


def _unit_us(column: Column) -> int:
    return int(10 ** max(6 - (6 if column.scale is None else column.scale), 0))


def _of_numbers(source: Column, copy: Column) -> str | None:
    if source.kind is Kind.FLOAT:
        narrower = copy.kind is Kind.FLOAT and (copy.bits or 64) < (source.bits or 64)
        return "some digits" if narrower or (copy.kind is not Kind.FLOAT and _places(copy) < _UNLIMITED) else None
    if copy.kind is Kind.FLOAT:
        return (
            "some digits"
            if _highest(source) * 10 ** _places(source) >= 10 ** _EXACT_DIGITS.get(copy.bits or 64, 15)
            else None
        )
    if copy.unsigned and not source.unsigned:
        return "negative numbers"
    if _highest(copy) < _highest(source):
        return "large numbers"
    return "some decimal places" if _places(copy) < _places(source) else None


def _highest(column: Column) -> int:
    if column.kind is Kind.INT:
        return int(2 ** ((column.bits or 64) - (not column.unsigned)) - 1)
    return int(10 ** max(column.length - (column.scale or 0), 0) - 1 if column.length else 10**_UNLIMITED)


def _places(column: Column) -> int:
    if column.kind is Kind.INT:
        return 0
    return _UNLIMITED if column.scale is None else max(column.scale, 0)
