"""Which of a table's unique indexes is its key."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from reconciler.core.catalogue import Column


class UniqueIndex(NamedTuple):
    """One that covers every row. A partial index is none."""

    name: str
    primary: bool
    replica_identity: bool
    columns: list[str | None]
    """None stands for an expression."""


def unique_indexes(rows: Iterable[Sequence[Any]]) -> defaultdict[str, list[UniqueIndex]]:
    """By table. A row has the table and an index's fields, with one column. An index's rows come together, in order."""
    found = defaultdict(list)
    for (table, name, primary, identity), parts in groupby(rows, lambda row: tuple(row[:4])):
        found[table].append(UniqueIndex(name, primary, identity, [part[4] for part in parts]))
    return found


def key_of(indexes: Iterable[UniqueIndex], columns: Iterable[Column]) -> tuple[str, ...]:
    """The primary key, or else the replica identity, or else the narrowest index whose columns cannot be NULL.

    Any number of rows may hold NULL in a unique column, so such an index does not tell rows apart.
    """
    required = {column.name for column in columns if not column.nullable}
    usable = [index for index in indexes if index.primary or required.issuperset(index.columns)]
    best = min(usable, key=lambda i: (not i.primary, not i.replica_identity, len(i.columns), i.name), default=None)
    return tuple(map(str, best.columns)) if best else ()
