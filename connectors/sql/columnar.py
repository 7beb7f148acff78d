"""Reads a column store. Each statement reads whole columns, so there are few statements, and they return Arrow."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from connectors.sql.database import tuples
from connectors.sql.ranged import RangedDatabase
from reconciler.core.catalogue import Column, Table

if TYPE_CHECKING:
    import pyarrow as pa


class ColumnarDatabase(RangedDatabase):
    _keys_per_statement = 50_000

    @abstractmethod
    def _field(self, name: str, column: Column) -> str:
        """An expression whose result Arrow can cast to the column's kind."""

    @abstractmethod
    def _batches(self, sql: str, table: Table) -> Iterator["pa.RecordBatch"]:
        """A statement's result, in the database's own Arrow types."""

    def _select(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        from connectors.sql.arrow import conform, resized

        for batch in resized(self._batches(self._selection(table, columns, where), table)):
            try:
                conformed = conform(batch, columns)
            except ValueError as error:
                raise self._error(table, str(error)) from None
            yield conformed

    def _selection(self, table: Table, columns: Sequence[Column], where: str) -> str:
        fields = (self._field(self._quote(column.name), column) for column in columns)
        listed = ", ".join(f"{field} AS _reconciler_{place}" for place, field in enumerate(fields))
        return f"SELECT {listed} FROM {self._relation(table)} WHERE {where}"

    def _among(self, table: Table, key: Sequence[Column], rows: list[list[str]]) -> str:
        return f"({', '.join(map(self._operand, key))}) IN ({tuples(rows)})"


def digits(value: Decimal, column: Column) -> list[str]:
    """The number in plain digits, unless the column would refuse or round it."""
    whole, _, fraction = format(value, "f").partition(".")
    fraction, scale = fraction.rstrip("0"), column.scale or 0
    fits = len(fraction) <= scale and len(whole.lstrip("-0")) <= (column.length or 0) - scale
    return [f"{whole}.{fraction}" if fraction else whole] if fits else []


def escaped(text: Any, mark: str = "'") -> str:
    """A string or a name, for a database that escapes with backslashes."""
    escapes = {"\\": "\\\\", mark: "\\" + mark, "\n": "\\n", "\r": "\\r", "\0": "\\x00"}
    return mark + str(text).translate(str.maketrans(escapes)) + mark
