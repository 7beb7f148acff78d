"""Reads PostgreSQL through libpq: narrow pages joined into one value by the server, and the rest by COPY."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import psycopg
from msgspec.structs import replace
from psycopg.conninfo import conninfo_to_dict

from connectors.postgresql import catalogue, hints
from connectors.postgresql.checksums import PostgreSQLHashing
from connectors.postgresql.columns import array_literal, printed, short_field, to_column
from connectors.postgresql.cutover import RowVersionWatch, sequences_of
from connectors.postgresql.session import Session, rows_of
from connectors.postgresql.signals import PostgreSQLSignals
from connectors.postgresql.spellings import SPELLINGS
from connectors.sql.checksums import ChecksummedDatabase
from connectors.sql.database import UnfitValueError, is_named, tuples
from connectors.sql.hints import RowStore, by_table
from connectors.sql.indexes import key_of, unique_indexes
from connectors.sql.paged import PagedDatabase, pieces
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.cutover import KeySequence, WriteWatch
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.routes import Descendant

if TYPE_CHECKING:
    import pyarrow as pa

_NAMES = """
SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE c.oid = ANY ('{{{}}}'::oid[])
"""
_TABLE_OID = Column("tableoid", Kind.INT, "oid", bits=64)
_MISSING = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn, psycopg.errors.InvalidSchemaName)
_FIXES = {
    "password": "check the user and the password",
    "Connection refused": "check the host and the port, and that the server is up",
    "permission denied": "grant the user USAGE on the schema and SELECT on the table",
    "row-level security": "give the user BYPASSRLS, or accept its policies with row_security=true in the URL",
    "no answer|statement timeout": "if the server is only slow, raise read_timeout in the URL",
}


class PostgreSQL(PagedDatabase, ChecksummedDatabase, RowStore):
    dialect = "postgres"
    signal_dialect = PostgreSQLSignals("postgres")
    spellings = SPELLINGS
    default_schema = "public"
    _keys_per_statement = 5000
    _takes_special_values = True
    _ranged_kinds = VALUE_ORDERED | {Kind.BINARY, Kind.UUID}
    _hashing = PostgreSQLHashing()

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        libpq = [option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()]
        self._url = url = Url(address, [*libpq, "row_security"])
        self._row_security = url.flag("row_security")
        try:
            given = conninfo_to_dict("postgresql://" + address.url.partition("?")[0].partition("://")[2])
        except psycopg.Error as error:
            raise url.error(f"is not a PostgreSQL URL: {address.scrub(str(error)).strip()}") from None
        if not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            raise url.error("has a wrong port; write it like postgresql://reader@dwh:5432/analytics")
        own = {"connect_timeout": url.connect_timeout_s, "client_encoding": "UTF8"}
        self._needs_text: Table | None = None
        """The last table to have a page that the binary form could not hold."""
        self._parameters = {"application_name": "cdc-reconciler", **given, **url.options, **own}

    def schemas(self) -> list[str]:
        sql = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname != 'information_schema' ORDER BY 1"
        return [name for (name,) in self._rows(sql)]

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        # A partition's rows are its parent's, so it is described only when it is asked for by name.
        listed = self._rows(catalogue.TABLES.format(_text(schema)))
        tables = [row for row in listed if (row[3] == "f" if names is None else is_named(row[1], names))]
        oids = ",".join(row[0] for row in tables)
        columns, unlogged = defaultdict(list), defaultdict(list)
        for oid, name, declared, required, default, toasted in self._rows(catalogue.COLUMNS.format(oids)):
            columns[oid].append(to_column(name, declared, required == "f", default))
            if toasted == "t":
                unlogged[oid].append(name)
        indexes = unique_indexes(
            (oid, name, primary == "t", identity == "t", column)
            for oid, name, primary, identity, column in self._rows(catalogue.UNIQUE_INDEXES.format(oids))
        )
        return [
            Table(
                schema,
                name,
                tuple(columns[oid]),
                key_of(indexes[oid], columns[oid]),
                int(rows) if int(rows) >= 0 and kind != "v" else None,
                view=kind in "vm",
                error=self._problem(*(flag == "t" for flag in flags)),
                replica_identity=tuple(str(c) for i in indexes[oid] if i.replica_identity for c in i.columns),
                unlogged=tuple(unlogged[oid]),
            )
            for oid, name, kind, _, rows, *flags in tables
        ]

    def change_hints(self, tables: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        schemas = ", ".join(map(_text, {schema for schema, _ in tables}))
        return {(schema, name): hint for schema, name, hint in self._rows(hints.CHANGE_HINTS.format(schemas)) if hint}

    def indexed_columns(self, schema: str) -> dict[str, set[str]]:
        return by_table(self._rows(hints.INDEXED_COLUMNS.format(_text(schema))))

    def index_statement(self, table: Table, columns: Sequence[Column]) -> str:
        return f"CREATE INDEX ON {self._quote(table.schema)}.{self._quote(table.name)} ({self._names(columns)})"

    def descendants(self) -> list[Descendant]:
        return [
            Descendant(schema, name, parent_schema, parent, partition == "t", holds_rows == "t")
            for schema, name, parent_schema, parent, partition, holds_rows in self._rows(catalogue.DESCENDANTS)
        ]

    def fetch_by_holder(
        self, table: Table, key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[tuple[tuple[str, str], "pa.RecordBatch"]]:
        # A filter's subquery would hide the system column.
        for batch in self.fetch(replace(table, where=None), [*key, _TABLE_OID], key, values):
            oids = batch.column(len(key)).to_pylist()
            for oid, schema, name in self._rows(_NAMES.format(",".join(map(str, set(oids))))):
                yield (schema, name), batch.filter([own == int(oid) for own in oids]).select(range(len(key)))

    def _stored(self, table: Table) -> str:
        return "ONLY " * table.only + super()._stored(table)

    def watch_writes(self, tables: Sequence[Table]) -> WriteWatch:
        return RowVersionWatch(self._rows, tables, self._stored)

    def sequences(self, tables: Sequence[Table]) -> list[KeySequence]:
        return sequences_of(self._rows, tables)

    def _problem(self, readable: bool, filtered: bool, populated: bool) -> str | None:
        if not readable:
            return f"the user may not read it; {_FIXES['permission denied']}"
        if filtered and not self._row_security:
            return f"row-level security may hide some of its rows; {_FIXES['row-level security']}"
        return None if populated else "the materialized view has never been filled; refresh it"

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as session:
            result = session.query(f"SELECT * FROM {self._relation(query)} LIMIT 0")
        places = range(result.nfields)
        (types,) = self._rows(
            "SELECT " + ", ".join(f"format_type({result.ftype(place)}, {result.fmod(place)})" for place in places)
        )
        return [to_column(result.fname(place).decode(), types[place]) for place in places]

    def _connect(self) -> Session:
        parameters = self._parameters | {"password": self._address.password}
        settings = {
            "TimeZone": "UTC",
            "DateStyle": "ISO",
            "IntervalStyle": "postgres",
            "extra_float_digits": 3,
            "lock_timeout": f"{self._url.read_timeout_s}s",
            "row_security": self._row_security,
            "jit": False,
        }
        return Session(parameters, self._url.read_timeout_s, "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY", settings)

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if not isinstance(error, psycopg.Error | OSError):
            return None
        cause = (isinstance(error, psycopg.Error) and error.diag.message_primary) or str(error)
        if isinstance(error, _MISSING):
            return MissingTableError, cause
        if isinstance(error, psycopg.DataError):
            return UnfitValueError, cause
        return DatabaseError, "; ".join([cause, *(fix for sign, fix in _FIXES.items() if re.search(sign, cause))])

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as session:
            return rows_of(session.query(sql))

    def _lines(self, table: Table, columns: Sequence[Column], where: str) -> Iterator[bytes]:
        def lines() -> Iterator[bytes]:
            fields = ", ".join(printed(self._quote(column.name), column) for column in columns)
            with self._session(table) as session:
                yield from session.copy(f"SELECT {fields} FROM {self._relation(table)} WHERE {where}")

        return pieces(lines())

    def _page(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        from connectors.postgresql import binary  # Arrow is slow to import, and a URL is checked without it.

        fields = binary.fields([self._quote(column.name) for column in columns], columns)
        if fields and table != self._needs_text:
            sql = f"SELECT count(*), string_agg({fields}, '') FROM {self._relation(table)} WHERE {where}"
            with self._session(table) as session:
                result = session.query(sql, binary=True)
            if not (rows := int.from_bytes(result.get_value(0, 0))):
                return
            if (batch := binary.to_batch(result.get_value(0, 1) or b"", rows, columns)) is not None:
                yield batch
                return
            self._needs_text = table
        yield from super()._page(table, columns, where)

    def _packed(self, table: Table, columns: Sequence[Column], where: str) -> tuple[int, bytes] | None:
        fields = [short_field(self._quote(column.name), column, column.name in table.key) for column in columns]
        if None in fields or len(fields) > 50:  # A function takes 100 arguments.
            return None
        line = ", ',', ".join(filter(None, fields))
        sql = rf"SELECT count(*), string_agg(concat({line}), E'\n') FROM {self._relation(table)} WHERE {where}"
        with self._session(table) as session:
            result = session.query(sql)
        return int(result.get_value(0, 0)), (result.get_value(0, 1) or b"") + b"\n"

    def _leading_columns(self, table: Table) -> Iterable[str]:
        name = f"{self._quote(table.schema or self.default_schema)}.{self._quote(table.name)}"
        return [column for (column,) in self._rows(catalogue.LEADING_COLUMNS.format(_text(name)), table)]

    def _among(self, table: Table, key: Sequence[Column], rows: list[list[str]]) -> str:
        """A join, which is quick with an index and without. The first row only lends the others its types."""
        types = [f"(SELECT {self._quote(column.name)} FROM {self._relation(table)} LIMIT 0)" for column in key]
        return f"({self._names(key)}) IN (VALUES {tuples([types, *rows])})"

    def _bound(self, value: Any, column: Column) -> str:
        return str(value) if column.kind is Kind.INT else _text(value)

    def _literals(self, value: Any, column: Column) -> list[str]:
        """Text with no type, which PostgreSQL reads as the column's own."""
        match value:
            case bool():
                return [_text(str(int(value)))]
            case int():
                return [str(value)]
            case bytes():
                return [_text("\\x" + value.hex())]
            case str() if column.kind is Kind.ARRAY:
                return [_text(literal) for literal in array_literal(value)]
            case timedelta(days=0):
                return [_text(str(value))]
            case timedelta():
                return ["'24:00:00'"] if value == timedelta(days=1) else []
        return [] if "\0" in str(value) else [_text(str(value))]


def _text(text: str) -> str:
    """An escape string means the same whatever standard_conforming_strings says."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
