"""Which tables can be compared by checksum, and by what formula.

A checksum only has to be sound in one direction: rows with equal hashes must be rows that a pull would find equal.
Rows that are equal and hash differently, such as a time that the loader rounded up, only cost a pull of their bucket.
"""

import math
from collections.abc import Callable, Iterable
from random import Random
from typing import Final, NamedTuple

from msgspec.structs import replace

from reconciler.core.catalogue import Column, Kind
from reconciler.core.plan import Plan, Side
from reconciler.core.ranges import Formula, Hashed

_WHOLE: Final = frozenset({Kind.INT, Kind.BOOL})
_TIMES: Final = frozenset({Kind.DATE, Kind.TIMESTAMP})
_KEY_KINDS: Final = frozenset({Kind.INT, Kind.DECIMAL, Kind.TEXT, Kind.BINARY, Kind.UUID, *_TIMES})
_SAME_TEXT: Final = (
    *({kind} for kind in (Kind.FLOAT, Kind.BINARY, Kind.TIME, Kind.JSON)),
    {Kind.TEXT, Kind.UUID},
    {Kind.INT, Kind.DECIMAL},
)
"""Two values of the kinds in one of these sets are equal if their texts are."""


class Formulas(NamedTuple):
    """One side's."""

    row: Formula
    key: Formula


class _Pair(NamedTuple):
    columns: tuple[Column, Column]
    """The source's and the warehouse's."""
    unit_us: int = 1
    is_version: bool = False

    @property
    def kinds(self) -> set[Kind]:
        return {column.kind for column in self.columns}

    @property
    def is_number(self) -> bool:
        return self.kinds <= _WHOLE or (self.kinds <= _TIMES and len(self.kinds) == 1)


def obstacle(plan: Plan, can_hash: Iterable[Callable[[Column], bool]]) -> str | None:
    """Why the table must be pulled; None if it need not be. `can_hash` is the source's, then the warehouse's."""
    source, warehouse = sides = _sides(plan)
    if not plan.key:
        return "it has no key"
    if plan.sweep_engine == "spark":
        return "Spark reads every row"
    if plan.scope_us is not None:
        return "it has a scope"
    if source.deleted_when or warehouse.deleted_when:
        return "rows are marked as deleted"
    if not any(map(is_unique, sides)):
        return "the key is unique on neither side, so a key that repeats in both would go unseen"
    if source.table.origin:
        return "the key begins with an origin"
    for typed, *held in zip(plan.key, source.key, warehouse.key, strict=True):
        if not all(_shows_as_held(typed, column) for column in held):
            return f"the key's column {typed.name} has another type in the warehouse"
    pairs = _pairs(plan)
    for pair in pairs:
        if not _shares_form(pair, source, warehouse):
            return f"the two sides do not hold {pair.columns[0].name} in the same form"
    for index, (name, hashes) in enumerate(zip(("source", "warehouse"), can_hash, strict=True)):
        if column := next((pair.columns[index] for pair in pairs if not hashes(pair.columns[index])), None):
            return f"the {name} cannot hash {column.name}"
    return None


def formulas(plan: Plan, random: Random) -> tuple[Formulas, Formulas]:
    """The source's and the warehouse's. Each sweep draws its own, so a collision does not come twice."""
    pairs, prime = _pairs(plan), _draw_prime(random)
    rows = _draw(pairs, prime, random, for_buckets=False)
    keys = _draw(pairs[: len(plan.key)], prime, random, for_buckets=True)
    return Formulas(rows[0], keys[0]), Formulas(rows[1], keys[1])


def compares_as_read(plan: Plan) -> bool:
    """Whether the key is one whole number, and two rows whose `Side.columns` are alike in order are equal."""
    source, warehouse = _sides(plan)
    if any(side.deleted_when or side.scope or [c.kind for c in side.key] != [Kind.INT] for side in (source, warehouse)):
        return False
    pairs = _pairs(plan)
    in_order = {pair.columns for pair in pairs} == set(zip(source.columns, warehouse.columns, strict=False))
    alike = all(len(pair.kinds) == 1 and _shares_form(pair, source, warehouse) for pair in pairs)
    return in_order and alike and len(source.columns) == len(warehouse.columns)


def is_unique(side: Side) -> bool:
    """Whether the database itself keeps the key from repeating."""
    table = side.table
    declared = bool(table.key) and {column.name for column in side.key} >= set(table.key)
    return declared and not table.parts and not any(column.nullable for column in side.key)


def _sides(plan: Plan) -> tuple[Side, Side]:
    assert plan.source and plan.warehouse
    return plan.source, plan.warehouse


def _pairs(plan: Plan) -> list[_Pair]:
    """The key comes first."""
    source, warehouse = _sides(plan)
    pairs = [_Pair(columns) for columns in zip(source.key, warehouse.key, strict=True)]
    if source.updated_at and warehouse.updated_at:
        pairs.append(_Pair((source.updated_at, warehouse.updated_at), plan.unit_us, is_version=True))
    for columns in zip(source.compared, warehouse.compared, strict=True):
        scales = [column.scale for column in columns if column.kind is Kind.TIMESTAMP and column.scale is not None]
        pairs.append(_Pair(columns, max(plan.precision_us, 10 ** (6 - min([6, *scales])))))
    return pairs


def _shows_as_held(typed: Column, held: Column) -> bool:
    """Otherwise one key could have two spellings on a side, which would lie in different buckets."""
    kinds = {typed.kind, held.kind}
    return kinds <= _KEY_KINDS and (len(kinds) == 1 or kinds in _SAME_TEXT)


def _shares_form(pair: _Pair, source: Side, warehouse: Side) -> bool:
    if any(column.form or column.key_zones for column in pair.columns):
        return False
    if pair.kinds == {Kind.TIMESTAMP}:
        return _zone(source, pair.columns[0]) == _zone(warehouse, pair.columns[1])
    if pair.is_version:
        return pair.kinds in ({Kind.INT}, {Kind.DATE})
    return pair.is_number or any(pair.kinds <= kinds for kinds in _SAME_TEXT)


def _zone(side: Side, column: Column) -> str:
    return "UTC" if column.zoned else side.timezone or "UTC"


def _draw(pairs: list[_Pair], prime: int, random: Random, for_buckets: bool) -> list[Formula]:
    numbers: tuple[list[Hashed], list[Hashed]] = [], []
    for pair in (pair for pair in pairs if pair.is_number):
        factor, null, *odds = (random.randrange(1, prime) for _ in range(4))
        for held, column, odd in zip(numbers, pair.columns, odds, strict=True):
            # A version that is no time counts as NULL. Any other odd time makes its bucket differ, and is pulled.
            held.append(Hashed(column, factor, null, null if pair.is_version or for_buckets else odd, pair.unit_us))
    texts = [pair.columns for pair in pairs if not pair.is_number]
    dividend, text_factor, salt = random.randrange(2**62, 2**63), random.randrange(1, prime), random.getrandbits(32)
    uuids = [pair.columns for pair in pairs if for_buckets and Kind.UUID in pair.kinds]
    formula = Formula(prime, dividend, text_factor=text_factor, salt=salt, trims=for_buckets)
    return [
        replace(formula, numbers=tuple(held), texts=_of_side(texts, index), uuids=_of_side(uuids, index))
        for index, held in enumerate(numbers)
    ]


def _of_side(pairs: list[tuple[Column, Column]], index: int) -> tuple[Column, ...]:
    return tuple(pair[index] for pair in pairs)


def _draw_prime(random: Random) -> int:
    """With a fixed prime, an error that is a multiple of it would never show."""
    while True:
        number = random.randrange(2**30 + 1, 2**31, 2)
        if all(number % divisor for divisor in range(3, math.isqrt(number) + 1, 2)):
            return number
