"""What Iceberg and Delta have in common: a table is a stream of Arrow batches from one snapshot, with no server."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, Protocol

import duckdb
import pyarrow as pa
import sqlglot
from sqlglot import exp

from connectors.lake.columns import converted, to_column
from connectors.lake.scratch import Scratch
from connectors.sql.arrow import resized
from connectors.sql.connection import Connector, each_within, with_fix, within
from connectors.sql.database import is_named, one_statement, query_table, quoted, with_filter
from connectors.sql.url import Url
from connectors.sql.wanted import Ranges, WantedKeys
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.protocols import Range

_FIXES = {
    "expired": "renew the token",
    "access denied|access_denied|accessdenied|forbidden|unauthorized|signature|invalidaccesskey|permission denied": (
        "check the credentials, and that they may list and read the table's files"
    ),
}


class UnreadableTableError(DatabaseError):
    """The table uses a feature that cannot be read. Other tables can be."""


class Snapshot(Protocol):
    """A table as it was when it was opened."""

    @property
    def table(self) -> Table: ...

    @property
    def arrow_schema(self) -> pa.Schema: ...

    def read(self, names: Sequence[str], ranges: Ranges, scratch: Scratch) -> Iterator[pa.RecordBatch]:
        """These columns of the rows that are not deleted. Rows outside `ranges` may be left out."""


class Lake(Connector):
    dialect = "duckdb"
    """Of filters and queries, which run here."""
    default_schema: str

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = Url(address, passes_on=True)

    @abstractmethod
    def _schemas(self, connection: Any) -> list[str]: ...

    @abstractmethod
    def _tables(self, connection: Any, schema: str) -> list[str]:
        """Empty for an unknown schema."""

    @abstractmethod
    def _open(self, connection: Any, schema: str, name: str) -> Snapshot:
        """The table's latest snapshot. Raises MissingTableError or UnreadableTableError."""

    def schemas(self) -> list[str]:
        with self._session() as connection:
            return within(self._url.read_timeout_s, lambda: sorted(self._schemas(connection)))

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        tables = []
        with self._session() as connection:
            for name in within(self._url.read_timeout_s, lambda: sorted(self._tables(connection, schema))):
                try:
                    if is_named(name, names):
                        tables.append(self._latest(connection, schema, name).table)
                except MissingTableError:
                    continue  # It was dropped a moment ago, or is a folder that holds no table.
                except UnreadableTableError as error:
                    tables.append(Table(schema, name, error=self._address.scrub(str(error))))
        return tables

    def describe_query(self, query: str) -> Table:
        query = one_statement(query, self.dialect)
        with self._session(Table("", "query", query=query)) as connection, closing(Scratch()) as scratch:
            self._load_tables(connection, query, scratch, with_rows=False)
            fields = scratch.db.sql(f"SELECT * FROM (\n{query}\n) LIMIT 0").to_arrow_table().schema
        return query_table(query, map(to_column, fields))

    def filtered(self, table: Table, predicate: str) -> Table:
        return with_filter(table, predicate, self.dialect)

    def split(self, table: Table, parts: int) -> list[Range]:
        """One range, so that a sweep reads one snapshot. The format's library reads with several threads."""
        return [None]

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator[pa.RecordBatch]:
        return self._read(table, columns, {})

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[pa.RecordBatch]:
        wanted = WantedKeys(key, values)
        return wanted.among(lambda read: self._read(table, read, wanted.ranges()), columns)

    def count(self, table: Table) -> int:
        return sum(batch.num_rows for batch in self._read(table, table.columns[:1], {}))

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        """The formats' libraries, and the clients of storage below them, raise errors of every type."""
        cause = str(error) or type(error).__name__
        if isinstance(error, duckdb.Error):
            cause = cause.partition("\n")[0]
            return MissingTableError if "Referenced column" in cause else DatabaseError, cause
        return DatabaseError, with_fix(self._address.scrub(cause), _FIXES)

    def _latest(self, connection: Any, schema: str, name: str) -> Snapshot:
        return within(self._url.read_timeout_s, lambda: self._open(connection, schema or self.default_schema, name))

    def _read(self, table: Table, columns: Sequence[Column], ranges: Ranges) -> Iterator[pa.RecordBatch]:
        with self._session(table) as connection, closing(Scratch()) as scratch:
            if table.query:
                self._load_tables(connection, table.query, scratch, with_rows=True)
                batches = scratch.stream(f"SELECT * FROM (\n{table.query}\n) WHERE ({table.where or 'true'}\n)")
                batches = each_within(self._url.read_timeout_s, batches)
            else:
                batches = self._stored_rows(connection, table, [column.name for column in columns], ranges, scratch)
            yield from resized(converted(batch, columns, scratch) for batch in batches)

    def _stored_rows(
        self, connection: Any, table: Table, names: list[str], ranges: Ranges, scratch: Scratch
    ) -> Iterator[pa.RecordBatch]:
        snapshot = self._latest(connection, table.schema, table.name)
        held = snapshot.arrow_schema.names
        if missing := [name for name in names if name not in held]:
            raise MissingTableError(f"it has no column {missing[0]}")
        if table.where:
            names = names + _mentioned(sqlglot.parse_one(table.where, self.dialect), held)
        batches = snapshot.read(list(dict.fromkeys(names)), ranges, scratch)
        for batch in each_within(self._url.read_timeout_s, batches):
            yield batch.filter(scratch.matching(batch, table.where)) if table.where else batch

    def _load_tables(self, connection: Any, query: str, scratch: Scratch, with_rows: bool) -> None:
        """Copies what a query reads into DuckDB, which may then read a table twice."""
        tree = sqlglot.parse_one(query, self.dialect)
        scratch.db.execute(f"CREATE SCHEMA IF NOT EXISTS memory.{_name(self.default_schema)}")
        for schema, asked in {(found.db or self.default_schema, found.name) for found in tree.find_all(exp.Table)}:
            listed = within(self._url.read_timeout_s, partial(self._tables, connection, schema))
            for name in (name for name in listed if is_named(name, [asked])):
                snapshot = self._latest(connection, schema, name)
                held = snapshot.arrow_schema.names
                names = held if tree.find(exp.Star) else _mentioned(tree, held) or held[:1]
                copy = f"memory.{_name(schema)}.{_name(name)}"
                empty = pa.RecordBatch.from_pylist([], snapshot.arrow_schema).select(names)
                scratch.db.execute(f"CREATE SCHEMA IF NOT EXISTS memory.{_name(schema)}")
                scratch.run(f"CREATE OR REPLACE TABLE {copy} AS FROM _batch", empty)
                if schema == self.default_schema != "main":
                    scratch.db.execute(f"CREATE OR REPLACE VIEW main.{_name(name)} AS FROM {copy}")
                if with_rows:
                    for batch in each_within(self._url.read_timeout_s, snapshot.read(names, {}, scratch)):
                        scratch.run(f"INSERT INTO {copy} FROM _batch", batch)


def _mentioned(tree: Any, names: Sequence[str]) -> list[str]:
    identifiers = [identifier.name for identifier in tree.find_all(exp.Identifier)]
    return [name for name in names if is_named(name, identifiers)]


def _name(name: str) -> str:
    return quoted(name, '"')
