"""Reads an interval of a column, for `reconciler.core.ranges.Ranged`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from connectors.sql.database import SqlDatabase
from reconciler.core import keys
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.ranges import Interval, Pace

if TYPE_CHECKING:
    import pyarrow as pa


VALUE_ORDERED = frozenset({Kind.INT, Kind.DECIMAL, Kind.DATE, Kind.TIMESTAMP})
"""Kinds that any database which has them orders by value."""


class RangedDatabase(SqlDatabase):
    _ranged_kinds: ClassVar[frozenset[Kind]] = frozenset()
    """Those that the database orders by value, and for which `_literals` gives exactly one spelling."""
    _key_is_indexed: ClassVar[bool] = False
    """A primary key is an index, and not only a declaration."""
    _nth_row: ClassVar[str] = "LIMIT 1 OFFSET {}"

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._indexed: dict[tuple[str, str], frozenset[str]] = {}

    def can_range(self, column: Column) -> bool:
        return column.kind in self._ranged_kinds

    def is_indexed(self, table: Table, column: Column) -> bool:
        if table.view or table.query:
            return False
        if table.key[:1] == (column.name,) and self._key_is_indexed:
            return True
        if (name := (table.schema, table.name)) not in self._indexed:
            self._indexed[name] = frozenset(self._leading_columns(table))
        return column.name in self._indexed[name]

    def extent(self, table: Table, column: Column) -> tuple[int, int] | None:
        name, relation = self._quote(column.name), self._relation(table)
        # SQLite uses an index for min or for max, but not for both in one SELECT.
        sql = f"SELECT (SELECT min({name}) FROM {relation}), (SELECT max({name}) FROM {relation})"
        ((lowest, highest),) = self._rows(sql, table)
        whole = all(str(value).removeprefix("-").isdecimal() for value in (lowest, highest))
        return (int(lowest), int(highest)) if whole else None

    def value_after(self, table: Table, column: Column, low: Any, rows: int) -> str | None:
        name = self._quote(column.name)
        above = f"{name} IS NOT NULL" if low is None else f"{name} > {self._limit(low, column)}"
        sql = f"SELECT {name} FROM {self._relation(table)} WHERE {above} ORDER BY {name} "
        found = self._rows(sql + self._nth_row.format(rows - 1), table)
        return keys.show(found[0][0], column) if found else None

    def scan_interval(
        self,
        table: Table,
        columns: Sequence[Column],
        interval: Interval | None,
        pace: Pace,
        among: Sequence[Interval] = (),
    ) -> Iterator["pa.RecordBatch"]:
        return self._scan_interval(table, columns, interval, pace, " OR ".join(map(self._within, among)))

    def _scan_interval(
        self, table: Table, columns: Sequence[Column], interval: Interval | None, pace: Pace, only: str
    ) -> Iterator["pa.RecordBatch"]:
        """`only` is a further condition, or empty."""
        return paced(self._select(table, columns, both(self._within(interval), only)), pace)

    def _narrowed(self, table: Table, condition: str) -> Table:
        """As `filtered`, for a condition of our own, which needs no check."""
        return replace(table, where=f"({table.where}\n) AND ({condition})" if table.where else condition)

    def _leading_columns(self, table: Table) -> Iterable[str]:
        """The first column of each index that keeps all rows in order."""
        return ()

    def _pages_of(self, table: Table, interval: Interval | None, rows: int) -> Iterable[str]:
        """Conditions that together hold each row of the interval once, and each about so many rows if that can be."""
        return [self._within(interval)]

    def _within(self, interval: Interval | None) -> str:
        if interval is None:
            return "1 = 1"
        column, operand = interval.column, self._operand(interval.column)
        bounds = ((">=", interval.low), ("<", interval.high))
        tests = [f"{operand} {sign} {self._limit(bound, column)}" for sign, bound in bounds if bound is not None]
        inside = " AND ".join(tests) or f"{operand} IS NOT NULL"
        return f"({inside} OR {operand} IS NULL)" if interval.nulls and column.nullable else inside

    def _limit(self, bound: Any, column: Column) -> str:
        return str(bound) if isinstance(bound, int) else self._literals(bound, column)[0]


def both(*conditions: str) -> str:
    return " AND ".join(f"({condition})" for condition in conditions if condition) or "1 = 1"


def paced(batches: Iterable["pa.RecordBatch"], pace: Pace) -> Iterator["pa.RecordBatch"]:
    for batch in batches:
        pace.spend(batch.num_rows)
        yield batch
