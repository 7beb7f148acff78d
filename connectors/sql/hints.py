"""What the row stores share of `HintsAtChanges` and `Indexed`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from connectors.sql.database import SqlDatabase
from reconciler.core.catalogue import Column, Table

if TYPE_CHECKING:
    import pyarrow as pa


class RowStore(SqlDatabase):
    def highest(self, table: Table, column: Column, limit: int) -> Iterator["pa.RecordBatch"]:
        name, relation = self._quote(column.name), self._relation(table)
        query = f"SELECT {name} FROM {relation} WHERE {name} IS NOT NULL ORDER BY {name} DESC LIMIT {limit}"
        return self._select(Table(table.schema, table.name, (column,), query=query), [column], "1 = 1")

    def _index_name(self, table: Table, columns: Sequence[Column]) -> str:
        return self._quote("_".join((table.name, *(column.name for column in columns)))[:60] + "_idx")


def by_table(rows: Iterable[Sequence[Any]]) -> dict[str, set[str]]:
    """From rows of a table's name and a column's, which is NULL for a table with no index."""
    columns: defaultdict[str, set[str]] = defaultdict(set)
    for table, column in rows:
        columns[table].update([column] if column else ())
    return dict(columns)
