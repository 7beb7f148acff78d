"""Opens a side, so that it reads like one table in one database however many tables and servers hold its rows."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Part, Table
from reconciler.core.errors import MissingTableError
from reconciler.core.plan import Side
from reconciler.core.protocols import Database, Range
from reconciler.core.routes import Filtering
from reconciler.plugins import open_database

if TYPE_CHECKING:
    import pyarrow as pa


def open_side(address: Address, side: Side) -> Database:
    """The database in which `side.table` is read. For a plain table that is the connector itself. Does not connect."""
    return Connections(address).of(side)


class Connections:
    """One thread's connections to a source or a warehouse, for reading the sides of many plans."""

    def __init__(self, address: Address) -> None:
        self.first = open_database(address)
        self._addresses = {shard.name: shard for shard in address.others}
        self._open = {"": self.first, address.name: self.first}

    def of(self, side: Side) -> Database:
        return UnionDatabase(self) if side.table.parts else self.first

    def to(self, server: str) -> Database:
        if server not in self._open:
            if server not in self._addresses:
                raise MissingTableError(f"the source {server} is no longer in the config")
            self._open[server] = open_database(self._addresses[server])
        return self._open[server]

    def close(self) -> None:
        for database in self._open.values():
            database.close()


class UnionDatabase:
    """Reads a table that has `parts`. A range is a list of parts, each by its index and with a range of its own."""

    def __init__(self, connections: Connections) -> None:
        self._connections, self._first = connections, connections.first

    @property
    def dialect(self) -> str | None:
        return self._first.dialect

    @property
    def default_schema(self) -> str:
        return self._first.default_schema

    def schemas(self) -> list[str]:
        return self._first.schemas()

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        return self._first.describe(schema, names)

    def describe_query(self, query: str) -> Table:
        return self._first.describe_query(query)

    def filtered(self, table: Table, predicate: str) -> Table:
        """Parts that the connector cannot filter are read whole."""
        if not isinstance(self._first, Filtering):
            return table
        narrow = self._first.filtered
        return replace(
            table, parts=tuple(replace(p, where=narrow(table.part(p), predicate).where) for p in table.parts)
        )

    def split(self, table: Table, parts: int) -> list[Range]:
        each = -(-parts // len(table.parts))
        pieces = [
            (index, piece)
            for index, part in enumerate(table.parts)
            for piece in (self._connections.to(part.server).split(table.part(part), each) if each > 1 else [None])
        ]
        return [pieces[start::parts] for start in range(min(parts, len(pieces)))]

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator["pa.RecordBatch"]:
        for index, piece in part or [(index, None) for index in range(len(table.parts))]:
            one = table.parts[index]
            batches = self._connections.to(one.server).scan(table.part(one), _stored(table, one, columns), piece)
            yield from (with_origin(table, one, columns, batch) for batch in batches)

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator["pa.RecordBatch"]:
        return (batch for _, batch in self.fetch_by_part(table, columns, key, values))

    def fetch_by_part(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[tuple[Part, "pa.RecordBatch"]]:
        """A key that begins with an origin is looked for in that origin's parts, and any other in all."""
        by_origin: dict[str | None, list[Sequence[Any]]] = {}
        has_origin = key[0].name == table.origin
        for value in values if has_origin else ():
            by_origin.setdefault(value[0], []).append(value[1:])
        for part in table.parts:
            if wanted := by_origin.get(part.origin) if has_origin else values:
                database, own_key = self._connections.to(part.server), _stored(table, part, key)
                for batch in database.fetch(table.part(part), _stored(table, part, columns), own_key, wanted):
                    yield part, with_origin(table, part, columns, batch)

    def count(self, table: Table) -> int:
        return sum(self._connections.to(part.server).count(table.part(part)) for part in table.parts)

    def close(self) -> None:
        self._connections.close()


def _stored(table: Table, part: Part, columns: Sequence[Column]) -> list[Column]:
    """The union's columns as this part declares them, without the origin, which no part holds."""
    own = {column.name: column for column in part.columns}
    return [own.get(column.name, column) for column in columns if column.name != table.origin]


def with_origin(table: Table, part: Part, columns: Sequence[Column], batch: "pa.RecordBatch") -> "pa.RecordBatch":
    import pyarrow as pa  # It is slow to import, and a sweep whose checksums agree reads no rows.

    for place, column in enumerate(columns):
        if column.name == table.origin:
            batch = batch.add_column(place, column.name, pa.repeat(pa.scalar(part.origin, pa.string()), batch.num_rows))
    return batch
