"""Any database that SQLAlchemy has a dialect for, through the user's own driver. SQLAlchemy writes every statement."""

import contextlib
import json
import math
import os
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

import pyarrow as pa
import sqlalchemy as sa

from connectors.sql.arrow import conform, resized, text_batch
from connectors.sql.connection import Connector, with_fix, within
from connectors.sql.database import fetch_in_chunks, is_named, is_storable, one_statement, query_table, with_filter
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.protocols import Range
from reconciler.core.stored import SpecialValue

_T = TypeVar("_T")
# The first that fits decides: a Float is also a Numeric, a bool an int, and a datetime a date.
_KINDS: list[tuple[Kind, Any, Any]] = [
    (Kind.BOOL, sa.Boolean, bool),
    (Kind.INT, sa.Integer, int),
    (Kind.FLOAT, sa.Float, float),
    (Kind.DECIMAL, sa.Numeric, Decimal),
    (Kind.TIMESTAMP, sa.DateTime, datetime),
    (Kind.DATE, sa.Date, date),
    (Kind.TIME, sa.Time, time | timedelta),
    (Kind.UUID, sa.Uuid, UUID),
    (Kind.BINARY, sa.LargeBinary | sa.BINARY | sa.VARBINARY, bytes | bytearray | memoryview),
    (Kind.JSON, sa.JSON, dict),
    (Kind.ARRAY, sa.ARRAY, list),
]
_SQLGLOT_NAMES = {
    **{name: name for name in ("databricks", "duckdb", "hive", "mysql", "oracle", "sqlite", "teradata")},
    "awsathena": "athena",
    "mariadb": "mysql",
    "mssql": "tsql",
    "postgresql": "postgres",
}
_CHARACTERS = re.compile("char|text|string")
_PARAMETERS_PER_STATEMENT = 900
"""Oracle takes 1,000 values in a list, and SQL Server 2,100 in a statement."""
_ROWS_PER_FETCH = 5_000
_FIXES = {
    "expired": "renew the password or the token",
    "password|login failed|logon denied": "check the user and the password",
    "permission|privilege|denied": "grant the user SELECT on the table",
}


class SqlAlchemy(Connector):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._options = options = Url(address, passes_on=True)
        try:
            url = sa.make_url(address.url.partition("+")[2])
            self._url = url.difference_update_query(url.query.keys() - options.options.keys())  # Less our timeouts.
            self._url.get_dialect().import_dbapi()  # type: ignore[attr-defined, unused-ignore]
        except ImportError as error:
            raise options.error(f"needs the driver {error.name}; install it with pip, beside cdc-reconciler") from None
        except sa.exc.NoSuchModuleError:
            raise options.error("names a dialect that SQLAlchemy lacks; install the package that has it") from None
        except (sa.exc.ArgumentError, ValueError):
            raise options.error("is no SQLAlchemy URL; write it like sqlalchemy+mssql+pyodbc://me@db/shop") from None
        self.dialect = _SQLGLOT_NAMES.get(self._url.get_backend_name())
        self._default_schema: str | None = None

    @property
    def default_schema(self) -> str:
        """Only the server knows it."""
        if self._default_schema is None:
            self._default_schema = self._inspect(lambda inspector: inspector.default_schema_name or "")
        return self._default_schema

    def schemas(self) -> list[str]:
        names = self._inspect(lambda inspector: inspector.get_schema_names())
        return sorted(name for name in names if name.lower() != "information_schema")

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        if schema != self.default_schema and not is_named(schema, self.schemas()):
            return []
        tables = self._inspect(lambda inspector: inspector.get_table_names(schema or None))
        views = self._inspect(lambda inspector: inspector.get_view_names(schema or None))
        wanted = sorted(name for name in {*tables, *views} if is_named(name, names))
        found = (self._inspect(partial(self._described, schema, name, name in views)) for name in wanted)
        return [table for table in found if table]

    def describe_query(self, query: str) -> Table:
        """Drivers share no way to name a result's types, so each kind is that of the first value that is not NULL."""
        table = Table("", "query", query=one_statement(query, self.dialect))
        with self._result(table, sa.select(sa.text("*")).select_from(self._relation(table))) as result:
            names, rows = list(result.keys()), self._waiting(partial(result.fetchmany, _ROWS_PER_FETCH))
        firsts = (next((row[place] for row in rows if row[place] is not None), None) for place in range(len(names)))
        return query_table(str(table.query), map(_column_like, names, firsts))

    def filtered(self, table: Table, predicate: str) -> Table:
        return with_filter(table, predicate, self.dialect)

    def split(self, table: Table, parts: int) -> list[Range]:
        return [None]

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator[pa.RecordBatch]:
        return resized(self._select(table, columns))

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[pa.RecordBatch]:
        wanted = list(dict.fromkeys(tuple(value) for value in values if all(map(_can_be_sent, value))))
        size = _PARAMETERS_PER_STATEMENT // len(key)
        chunks = [wanted[start : start + size] for start in range(0, len(wanted), size)]
        return fetch_in_chunks(
            lambda read, by, chunk: self._select(table, read, _matching(by, chunk)), columns, key, chunks
        )

    def count(self, table: Table) -> int:
        with self._result(table, sa.select(sa.func.count()).select_from(self._relation(table))) as result:
            return int(self._waiting(result.scalar_one))

    def _connect(self) -> "_Link":
        url = self._url if self._address.password is None else self._url.set(password=self._address.password)
        if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):  # SQLite would create it.
            raise DatabaseError("there is no such file; check the path")
        engine = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
        link = _Link(within(self._options.connect_timeout_s, engine.connect))
        if url.get_backend_name() == "postgresql":
            link.connection.execution_options(postgresql_readonly=True)
        return link

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        """A driver that nobody here has seen may raise anything."""
        return DatabaseError, with_fix(self._address.scrub(str(getattr(error, "orig", None) or error)), _FIXES)

    def _waiting(self, call: Callable[[], _T]) -> _T:
        return within(self._options.read_timeout_s, call)

    def _inspect(self, ask: Callable[[Any], _T]) -> _T:
        with self._session() as link:
            answer = self._waiting(lambda: ask(sa.inspect(link.connection)))
            self._waiting(link.connection.rollback)
            return answer

    def _described(self, schema: str, name: str, view: bool, inspector: Any) -> Table | None:
        try:
            columns = tuple(map(partial(_column, inspector.dialect), inspector.get_columns(name, schema or None)))
            key = () if view else inspector.get_pk_constraint(name, schema or None)["constrained_columns"]
        except sa.exc.NoSuchTableError:
            return None
        except sa.exc.UnreflectableTableError as error:
            return Table(schema, name, view=view, error=self._address.scrub(str(error)))
        return Table(schema, str(name), columns, tuple(map(str, key)), view=view)

    def _relation(self, table: Table) -> Any:
        if table.query:
            return _verbatim(f"\n{table.query}\n").columns().subquery("q")
        return sa.table(table.name, schema=table.schema or None)

    @contextlib.contextmanager
    def _result(self, table: Table, statement: Any, columns: Sequence[Column] = ()) -> Iterator[Any]:
        if table.where:
            statement = statement.where(_verbatim(f"({table.where}\n)"))
        try:
            with self._session(table) as link:
                streamed = statement.execution_options(stream_results=True)
                result = self._waiting(partial(link.connection.execute, streamed))
                yield result
                self._waiting(result.close)
                self._waiting(link.connection.rollback)
        except DatabaseError:
            self._raise_if_missing(table, columns)
            raise

    def _raise_if_missing(self, table: Table, columns: Sequence[Column]) -> None:
        """Each driver has its own error for this, so the catalogue is asked."""
        if table.query:
            return
        found = [now for now in self.describe(table.schema, [table.name]) if not now.error]
        if not found:
            raise self._error(table, "there is no such table, or the user has no grant on it", MissingTableError)
        if gone := [column.name for column in columns if not found[0].column(column.name)]:
            raise self._error(table, f"it has no column {gone[0]}", MissingTableError)

    def _select(self, table: Table, columns: Sequence[Column], *conditions: Any) -> Iterator[pa.RecordBatch]:
        fields = (_field(column).label(f"c{place}") for place, column in enumerate(columns))
        statement = sa.select(*fields).select_from(self._relation(table)).where(*conditions)
        with self._result(table, statement, columns) as result:
            while rows := self._waiting(partial(result.fetchmany, _ROWS_PER_FETCH)):
                yield conform(text_batch([list(map(_printed, row, columns)) for row in rows]), columns)


class _Link:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    def close(self) -> None:
        """A driver that is still waiting for its server would block whoever closes it."""

        def close() -> None:
            with contextlib.suppress(Exception):
                self.connection.invalidate()

        threading.Thread(target=close, daemon=True).start()


def _column(dialect: sa.Dialect, reflected: dict[str, Any]) -> Column:
    type_ = reflected["type"]
    kind = next((kind for kind, declared_as, _ in _KINDS if isinstance(type_, declared_as)), Kind.TEXT)
    unknown = isinstance(type_, sa.types.NullType)
    declared = "unknown" if unknown else "enum" if isinstance(type_, sa.Enum) else type_.compile(dialect).lower()
    facts: dict[str, Any] = {}
    if kind is Kind.INT:
        facts = {"bits": 64, "unsigned": getattr(type_, "unsigned", False)}
    elif kind is Kind.FLOAT:
        single = isinstance(type_, sa.REAL) and dialect.name in ("postgresql", "mssql")
        facts = {"bits": 32 if single or (declared == "float" and dialect.name in ("mysql", "mariadb")) else 64}
    elif kind is Kind.DECIMAL:
        facts = {"length": type_.precision, "scale": type_.scale}
    elif kind in (Kind.TIME, Kind.TIMESTAMP):
        facts = {"scale": _second_digits(dialect.name, declared), "zoned": kind is Kind.TIMESTAMP and type_.timezone}
        facts["zoned"] = bool(facts["zoned"]) or declared.startswith("datetimeoffset")
    elif isinstance(type_, sa.CHAR | sa.NCHAR | sa.BINARY):
        facts = {"length": type_.length, "padded": True}
    return Column(str(reflected["name"]), kind, declared, nullable=reflected.get("nullable", True), **facts)


def _second_digits(dialect: str, declared: str) -> int:
    if spelt_out := re.search(r"\((\d)\)", declared):
        return min(int(spelt_out[1]), 6)
    if dialect in ("mysql", "mariadb") or declared in ("date", "smalldatetime"):  # Oracle's DATE has seconds.
        return 0
    return 2 if (dialect, declared) == ("mssql", "datetime") else 6  # That one counts 300ths of a second.


def _column_like(name: str, value: Any) -> Column:
    kind = next((kind for kind, _, python_type in _KINDS if isinstance(value, python_type)), Kind.TEXT)
    zoned = isinstance(value, datetime) and value.tzinfo is not None
    bits = 64 if kind in (Kind.INT, Kind.FLOAT) else None
    return Column(name, kind, kind.value, bits=bits, zoned=zoned)


def _field(column: Column) -> Any:
    """It has no type, so that the driver's own values come back."""
    field: Any = sa.column(column.name)
    if column.kind is Kind.FLOAT and column.bits == 32:  # A driver would parse its shorter, printed form.
        field = sa.cast(field, sa.Double)
    elif column.kind is Kind.JSON and column.declared in ("json", "jsonb"):  # A driver would round its numbers.
        field = sa.cast(field, sa.Text)
    return sa.type_coerce(field, sa.types.NullType)


def _printed(value: Any, column: Column) -> str | None:
    match value:
        case None | str():
            return value
        case bytes() | bytearray() | memoryview():
            return str(int.from_bytes(value)) if column.kind in (Kind.INT, Kind.BOOL) else value.hex()
        case datetime():
            return str(value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value)
        case timedelta() if column.kind is Kind.TIME:
            return str(value // timedelta(microseconds=1))
        case dict() | list():
            return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def _can_be_sent(value: Any) -> bool:
    if isinstance(value, SpecialValue):
        return False
    if isinstance(value, timedelta):
        return value.days == 0
    if isinstance(value, float):
        return math.isfinite(value)
    return is_storable(value) and not (isinstance(value, str) and "\0" in value)


def _matching(key: Sequence[Column], values: list[tuple[Any, ...]]) -> Any:
    operands = list(map(_operand, key))
    sent = [list(map(_parameter, value, key)) for value in values]
    if len(key) == 1 and (None,) not in values:
        return operands[0].in_([part for (part,) in sent])
    return sa.or_(*(sa.and_(*(name == part for name, part in zip(operands, row, strict=True))) for row in sent))


def _operand(column: Column) -> Any:
    printed = column.kind is Kind.TEXT and not _CHARACTERS.search(column.declared)
    return sa.cast(sa.column(column.name), sa.String(4000)) if printed else sa.column(column.name)


def _parameter(value: Any, column: Column) -> Any:
    if isinstance(value, timedelta):
        value = (datetime.min + value).time()
    elif isinstance(value, datetime) and column.zoned:
        value = value.replace(tzinfo=UTC)
    return None if value is None else sa.literal(value, sa.BigInteger if column.kind is Kind.INT else None)


def _verbatim(sql: str) -> Any:
    """SQLAlchemy would take `:name` for a parameter, even within quotes."""
    return sa.text(re.sub(r"(?<![:\w\\]):(?=\w)", r"\\:", sql))
