"""Compares two tables that have no key, as bags: each row of one side pairs with at most one equal row of the other.

    comparison = Comparison(db, old_side, new_side)     # sides with `compared` columns and no key
    ...load both sides...
    comparison.join()
    only_old, only_new = compare_bags(comparison)

A changed row is one row too many on each side, as nothing says that the two belong together.

Rows are paired by grouping, which needs one spelling for each value. Some columns have several: a time may have been
cut or rounded, and bytes may be held as hex or base64. So the rows that one pass leaves are grouped again, in others.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

from duckdb import DuckDBPyConnection
from msgspec import Struct

from reconciler.compare.engine import Comparison, Which
from reconciler.compare.values import Domain, Match, text_spellings
from reconciler.core import keys
from reconciler.core.catalogue import Column, Kind

SHOWN_CHARACTERS: Final = 200
"""Of each value of a listed row."""
_SIDES: Final[tuple[Which, Which]] = ("old", "new")


class UnpairedRow(Struct, frozen=True):
    digest: int
    """Of the row's values. It is the same at each read of one side, and is never compared across sides."""
    copies: int
    """How many such rows the side holds."""
    unpaired: int
    """How many of those the other side lacks."""
    values: tuple[str | None, ...]
    """Of the compared columns, shown as key parts are."""


class Surplus(Struct, frozen=True):
    """The rows that only one side holds."""

    rows: int
    listed: list[UnpairedRow]
    """Those with the lowest digests, so that two reads of a table list the same ones."""


class _Spelling(NamedTuple):
    """SQL for a column's value on each side. Two values that are spelt alike are equal by `Match.equal`."""

    old: str
    new: str


def compare_bags(comparison: Comparison, wanted: str = "true", listed: int = 10) -> tuple[Surplus, Surplus]:
    """The old side's surplus, and the new side's. `wanted` is a condition on `version` and `scope`.

    It leaves the tables `old_unpaired` and `new_unpaired`, with `raw_N`, `copies` and `unpaired`.
    """
    db = comparison.db
    choices = [_spellings(index, pair) for index, pair in enumerate(comparison.matches)]
    for which in _SIDES:
        values = "".join(
            f"raw_{n}, {_normal(which, n, pair)} AS normal_{n}, " for n, pair in enumerate(comparison.matches)
        )
        db.execute(
            f"CREATE TEMP VIEW {which}_rows AS SELECT {values}1 AS copies, 1 AS unpaired"
            f" FROM {which}_current WHERE {wanted}"
        )
    left = _cancel(db, [spellings[0] for spellings in choices], "rows")
    most = max(map(len, choices), default=1)
    if left and most > 1:
        # A loader treats each column in one way, but not all columns in the same way.
        left = _cancel(db, [_likeliest(db, spellings) for spellings in choices], "unpaired")
    for nth in range(1, most):
        left = left and _cancel(db, [spellings[min(nth, len(spellings) - 1)] for spellings in choices], "unpaired")
    return _surplus(db, "old", comparison.old.compared, listed), _surplus(db, "new", comparison.new.compared, listed)


def _normal(which: Which, index: int, pair: Match) -> str:
    term = getattr(pair, which)
    return f"normal_{index}" if term.convert else str(term.on(f"raw_{index}"))


def _spellings(index: int, pair: Match) -> list[_Spelling]:
    """The normalised value first, and then one for each tolerance of `Match.equal`."""
    value, raw = f"normal_{index}", f"raw_{index}"
    old, new = pair.old.column, pair.new.column
    found = [(value, value)]
    if pair.domain in (Domain.INSTANT, Domain.TIME) and pair.unit_us > 1:
        # Dividing cuts towards zero, so the times are first moved above it by a whole number of units.
        moved = f"{value}::HUGEINT + {pair.unit_us * 2**63}"
        found += [(f"({moved} + {half}) // {pair.unit_us}",) * 2 for half in (0, pair.unit_us // 2)]
    elif pair.domain is Domain.FLOAT:
        single = f"TRY_CAST({value} AS FLOAT)"
        if old.kind is Kind.FLOAT and old.bits == 32:
            found.append((value, f"{single}::DOUBLE"))
        elif new.kind is Kind.FLOAT and new.bits == 32:
            found.append((value, f"{single}::VARCHAR::DOUBLE"))
        # Zero and NaN each have two signs.
        found = [(_unsigned(before), _unsigned(after)) for before, after in found]
    elif new.kind in (Kind.TEXT, Kind.ANY):
        found += text_spellings(old, value, new, raw)
    elif old.kind in (Kind.TEXT, Kind.ANY):
        found += [(text, other) for other, text in text_spellings(new, value, old, raw)]
    return [_Spelling(_or_unfit("old", raw, before), _or_unfit("new", raw, after)) for before, after in found]


def _unsigned(number: str) -> str:
    return f"CASE WHEN {number} = 0 THEN '0' WHEN isnan({number}) THEN 'nan' ELSE ({number})::VARCHAR END"


def _or_unfit(which: Which, raw: str, value: str) -> str:
    """NULL is a value here, and one that does not fit its domain pairs with nothing."""
    return f"CASE WHEN {raw} IS NULL THEN '' ELSE coalesce('=' || ({value})::VARCHAR, '{which}') END"


def _digest(texts: Sequence[str]) -> str:
    """128 bits, so that no two rows of any table share one. Each text comes with its length, to keep them apart."""
    parts = "".join(f", strlen({text}), ':', {text}" for text in texts)
    return f"md5_number(concat(''{parts}))"


def _cancel(db: DuckDBPyConnection, spellings: Sequence[_Spelling], rows: str) -> bool:
    """Takes away the rows that pair up when spelt like this. Returns whether both sides still have some."""
    forms = {which: _digest([getattr(spelling, which) for spelling in spellings]) for which in _SIDES}
    db.execute(
        f"""CREATE OR REPLACE TEMP TABLE excess AS SELECT form, sum(unpaired) AS old_excess FROM (
            SELECT {forms["old"]} AS form, unpaired FROM old_{rows}
            UNION ALL SELECT {forms["new"]}, -unpaired FROM new_{rows}
        ) GROUP BY form HAVING sum(unpaired) <> 0"""
    )
    values = "".join(f"raw_{index}, normal_{index}, " for index in range(len(spellings)))
    counts = []
    for which, excess in zip(_SIDES, ("old_excess", "-old_excess"), strict=True):
        # Rows that differ in their raw values can share a form. Its excess is dealt out among them, in order.
        dealt = f"sum(held) OVER (PARTITION BY form ORDER BY {values}form ROWS UNBOUNDED PRECEDING) - held"
        ((count,),) = db.execute(
            f"""CREATE OR REPLACE TEMP TABLE {which}_unpaired AS FROM (
                SELECT {values}copies, least(held, excess - ({dealt}))::BIGINT AS unpaired FROM (
                    SELECT {values}form, {excess} AS excess, sum(copies)::BIGINT AS copies, sum(unpaired) AS held
                    FROM {which}_{rows} JOIN excess ON form = {forms[which]} WHERE {excess} > 0 GROUP BY ALL
                )
            ) WHERE unpaired > 0"""
        ).fetchall()
        counts.append(count)
    return all(counts)


def _likeliest(db: DuckDBPyConnection, spellings: Sequence[_Spelling]) -> _Spelling:
    return max(spellings, key=lambda spelling: _pairs(db, spelling)) if spellings[1:] else spellings[0]


def _pairs(db: DuckDBPyConnection, spelling: _Spelling) -> int:
    """How many of the unpaired rows could pair up, if this column were the only one."""
    old, new = (
        f"SELECT {getattr(spelling, which)} AS value, sum(unpaired) AS held FROM {which}_unpaired GROUP BY ALL"
        for which in _SIDES
    )
    query = f"SELECT coalesce(sum(least(o.held, n.held)), 0) FROM ({old}) o JOIN ({new}) n USING (value)"
    return int(db.execute(query).fetchall()[0][0])


def _surplus(db: DuckDBPyConnection, which: Which, columns: Sequence[Column], listed: int) -> Surplus:
    raws = [f"raw_{index}" for index in range(len(columns))]
    digest = _digest([_or_unfit(which, raw, raw) for raw in raws])
    ((rows,),) = db.execute(f"SELECT coalesce(sum(unpaired), 0) FROM {which}_unpaired").fetchall()
    shown = "".join(f", {_shortened(raw, column)}" for raw, column in zip(raws, columns, strict=True))
    found = db.execute(
        f"SELECT ({digest} >> 65)::BIGINT AS digest, copies, unpaired{shown} FROM {which}_unpaired"
        f" ORDER BY digest LIMIT {listed}"
    ).fetchall()
    return Surplus(rows, [UnpairedRow(row[0], row[1], row[2], tuple(map(_show, row[3:], columns))) for row in found])


def _shortened(raw: str, column: Column) -> str:
    if column.kind is Kind.BINARY:
        return f"{raw}[:{SHOWN_CHARACTERS}]"
    return (
        f"left({raw}, {SHOWN_CHARACTERS + 1})"
        if column.kind in (Kind.TEXT, Kind.JSON, Kind.ARRAY, Kind.DOCUMENT)
        else raw
    )


def _show(value: object, column: Column) -> str | None:
    text = keys.show(value, column)
    return text if text is None or len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "…"
