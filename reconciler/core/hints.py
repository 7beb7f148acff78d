"""Optional abilities of a connector that keep the daemon's own reads cheap."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from reconciler.core.catalogue import Column, Table

if TYPE_CHECKING:
    import pyarrow as pa


@runtime_checkable
class HintsAtChanges(Protocol):
    """A source that can tell cheaply which tables may have been written to."""

    def change_hints(self, tables: Collection[tuple[str, str]]) -> Mapping[tuple[str, str], str]:
        """For each schema and name, a text that changes when the table does. It may change at other times too.

        It takes a few statements however many tables there are, and reads no rows. A table with no hint is left out.
        """

    def highest(self, table: Table, column: Column, limit: int) -> Iterator["pa.RecordBatch"]:
        """The column's highest values that are not NULL, as batches of that one column."""


@runtime_checkable
class Indexed(Protocol):
    """A database that reads a whole table to find a key, unless the table has an index on it."""

    def indexed_columns(self, schema: str) -> Mapping[str, Collection[str]]:
        """For each table that can have indexes, the first column of each index that finds any of its rows."""

    def index_statement(self, table: Table, columns: Sequence[Column]) -> str:
        """The statement with which a user adds such an index."""
