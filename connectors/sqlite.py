"""SQLite. A column's kind comes from its declared type, and its values may be spelt in any of the usual ways."""

import math
import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from connectors.sql.database import BATCH_BYTES, is_named, literal_default, sized
from connectors.sql.hints import RowStore, by_table
from connectors.sql.indexes import key_of, unique_indexes
from connectors.sql.paged import PagedDatabase, pieces
from connectors.sql.signals import SqlSignals
from connectors.sql.url import Url
from connectors.sqlite_writes import DataVersionWatch
from reconciler.core import versions
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.cutover import WriteWatch
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

# The first word that a declared type contains decides. INT is in POINT and INTERVAL too, so it must end a word.
_KINDS = {
    "timestamp": Kind.TIMESTAMP,
    "datetime": Kind.TIMESTAMP,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "bool": Kind.BOOL,
    "uuid": Kind.UUID,
    "json": Kind.JSON,
    "point": Kind.TEXT,
    "interval": Kind.TEXT,
    "int": Kind.INT,
    "blob": Kind.BINARY,
    "binary": Kind.BINARY,
    "bytea": Kind.BINARY,
    "real": Kind.FLOAT,
    "floa": Kind.FLOAT,
    "doub": Kind.FLOAT,
    "dec": Kind.DECIMAL,
    "num": Kind.DECIMAL,
}
_UNIQUE_INDEXES = """
SELECT '', i.name, false, false, c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c
WHERE i."unique" AND NOT i.partial ORDER BY i.name, c.seqno
"""
_INDEXED_COLUMNS = """
SELECT t.name, c.name FROM sqlite_master t LEFT JOIN pragma_index_list(t.name) i ON NOT i.partial
LEFT JOIN pragma_index_info(i.name) c ON c.seqno = 0 WHERE t.type = 'table'
"""
_ROWID = Column("_rowid_", Kind.INT, nullable=False)
# SQLite's own functions round to milliseconds, so the fraction goes around them.
_WALL_CLOCK = (
    "(DATETIME(SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789'))"
    " || SUBSTR(PRINTF('%.6f', IIF(SUBSTR({0}, 20, 1) = '.', CAST(SUBSTR({0}, 20) AS REAL), 0)), 2))"
)
_SPELLINGS = Spellings(
    text="CAST({0} AS TEXT) COLLATE BINARY",
    structured="JSON({0})",
    parsed="JSON({0})",
    wall_clock=_WALL_CLOCK,
    utc=_WALL_CLOCK,
    micros="(STRFTIME('%s', SUBSTR({0}, 1, 19)) * 1000000 + SUBSTR({0}, 21))",
    time_micros="(STRFTIME('%s', SUBSTR({0}, 1, 8)) * 1000000 + ROUND(CAST(SUBSTR({0}, 9) AS REAL) * 1000000))",
    json_caveat="JSON is compared as written, spacing aside: the order of keys counts.",
)


class _Connection(sqlite3.Connection):
    deadline = math.inf


class SQLite(PagedDatabase, RowStore):
    dialect = "sqlite"
    signal_dialect = SqlSignals("sqlite")
    spellings = _SPELLINGS
    default_schema = "main"
    _takes_special_values = True
    _quote_mark = "`"  # In double quotes, the name of a missing column would be read as text.
    _keys_per_statement = 200  # An expression can be 1,000 levels deep.
    _keeps_connection = False  # The file may be replaced.
    _ranged_kinds = frozenset({Kind.INT})  # Times have many spellings, which do not sort together.

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = Url(address)
        self._path = self._url.file()

    def schemas(self) -> list[str]:
        self._rows("SELECT 1 FROM sqlite_master LIMIT 1")
        return ["main"]

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        with self._session() as connection:
            found = connection.execute(
                "SELECT name, type = 'view' FROM sqlite_master "
                "WHERE type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_' ORDER BY name"
            ).fetchall()
            named = [(name, bool(view)) for name, view in found if schema.lower() == "main" and is_named(name, names)]
            return [self._table(connection, name, view) for name, view in named]

    def watch_writes(self, tables: Sequence[Table]) -> WriteWatch:
        return DataVersionWatch(self._path, self._connect())

    def _table(self, connection: _Connection, name: str, view: bool) -> Table:
        try:
            columns, key = _columns(connection, name)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return Table("main", name, view=view, error=f"SQLite cannot read it: {error}")
        return Table("main", name, columns, key, view=view)

    def change_hints(self, tables: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """A write to any table moves the file or its write-ahead log."""
        with self._session():
            files = [path.stat() for path in (Path(self._path), Path(f"{self._path}-wal")) if path.exists()]
        return dict.fromkeys(tables, str([(file.st_mtime_ns, file.st_size) for file in files]))

    def indexed_columns(self, schema: str) -> dict[str, set[str]]:
        return by_table(self._rows(_INDEXED_COLUMNS))

    def index_statement(self, table: Table, columns: Sequence[Column]) -> str:
        return f"CREATE INDEX {self._index_name(table, columns)} ON {self._quote(table.name)} ({self._names(columns)})"

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as connection:
            # Only a view tells the declared types. This one lives in memory.
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute(f"CREATE TEMP VIEW `the query` AS SELECT * FROM {self._relation(query)}")
            return _columns(connection, "the query")[0]

    def _connect(self) -> _Connection:
        if not os.path.isfile(self._path):
            raise DatabaseError(f"there is no file {self._path}; check the path")
        uri = Path(self._path).as_uri() + "?mode=ro"
        connection = sqlite3.connect(
            uri, self._url.connect_timeout_s, uri=True, check_same_thread=False, factory=_Connection
        )
        # SQLite prints 15 digits of a float, which is too few to tell two apart.
        connection.create_function("exact_text", 1, repr, deterministic=True)
        self._allow_time(connection)
        connection.set_progress_handler(lambda: time.monotonic() > connection.deadline, 100_000)
        return connection

    def _allow_time(self, connection: _Connection) -> None:
        connection.deadline = time.monotonic() + self._url.read_timeout_s

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if not isinstance(error, sqlite3.Error):
            return None
        if str(error) == "interrupted":
            return DatabaseError, f"no answer in {self._url.read_timeout_s} s; raise read_timeout in the URL"
        return MissingTableError if str(error).startswith(("no such table", "no such col")) else DatabaseError, str(
            error
        )

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as connection:
            return list(connection.execute(sql))

    def _page_key(self, table: Table) -> list[Column]:
        return super()._page_key(table) or ([] if table.view or table.query or table.where else [_ROWID])

    def _leading_columns(self, table: Table) -> Iterable[str]:
        indexes = f"pragma_index_list({_literal(table.name)}) AS list, pragma_index_info(list.name) AS info"
        return [name for (name,) in self._rows(f"SELECT info.name FROM {indexes} WHERE seqno = 0 AND NOT partial")]

    def _lines(self, table: Table, columns: Sequence[Column], where: str) -> Iterator[bytes]:
        def lines() -> Iterator[bytes]:
            with self._session(table) as connection:
                connection.text_factory = bytes
                for (line,) in connection.execute(f"SELECT {self._line(columns)} {self._source(table, where)}"):
                    yield line
                    self._allow_time(connection)

        return pieces(lines())

    def _packed(self, table: Table, columns: Sequence[Column], where: str) -> tuple[int, bytes] | None:
        with self._session(table) as connection:
            connection.text_factory = bytes
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, BATCH_BYTES)
            sql = f"SELECT count(*), group_concat({self._line(columns)}, '') {self._source(table, where)}"
            try:
                ((rows, lines),) = connection.execute(sql)
            except sqlite3.DataError:
                return None
            return rows, lines

    def _source(self, table: Table, where: str) -> str:
        return f"FROM {self._relation(table)} WHERE {where}"

    def _line(self, columns: Sequence[Column]) -> str:
        terms = [term for column in columns for term in (self._field(column), "','")]
        return _joined([*terms[:-1], "char(10)"])

    def _field(self, column: Column) -> str:
        name = self._quote(column.name)
        if column.kind is Kind.BINARY:
            return f"CASE WHEN {name} IS NULL THEN '' ELSE '\"' || hex({name}) || '\"' END"
        blob = f"WHEN 'blob' THEN hex({name})" if column.kind is Kind.UUID else ""
        return (
            f"CASE typeof({name}) WHEN 'integer' THEN {name} WHEN 'null' THEN '' WHEN 'real' THEN exact_text({name}) "
            f"{blob} ELSE '\"' || replace(CAST({name} AS TEXT), '\"', '\"\"') || '\"' END"
        )

    def _bound(self, value: Any, column: Column) -> str:
        return _literal(value)

    def _literals(self, value: Any, column: Column) -> list[str]:
        return [_literal(form) for form in _forms(value, column)]


def _columns(connection: _Connection, table: str) -> tuple[tuple[Column, ...], tuple[str, ...]]:
    sql = "SELECT name, lower(type), `notnull`, dflt_value, pk FROM pragma_table_xinfo(?) WHERE hidden != 1"
    rows = connection.execute(sql, [table]).fetchall()
    key = tuple(row[0] for row in sorted(rows, key=lambda row: row[4]) if row[4])
    columns = []
    for name, declared, required, default, _ in rows:
        kind = next((kind for word, kind in _KINDS.items() if word in declared), Kind.TEXT)
        column = Column(
            name,
            kind,
            declared,
            bits=64 if kind in (Kind.INT, Kind.FLOAT) else None,
            zoned=kind is Kind.TIMESTAMP and ("tz" in declared or "with time zone" in declared),
            nullable=not (required or (key == (name,) and declared == "integer")),
            default=literal_default(default),
            **sized(kind, declared),
        )
        columns.append(column)
    indexes = unique_indexes(connection.execute(_UNIQUE_INDEXES, [table]))
    return tuple(columns), key or key_of(indexes[""], columns)


def _joined(terms: list[str]) -> str:
    """In halves, so that the expression for a wide table stays shallow."""
    half = len(terms) // 2
    return f"({_joined(terms[:half])} || {_joined(terms[half:])})" if half else terms[0]


def _forms(value: Any, column: Column) -> list[Any]:
    """What programs write to SQLite for a value, since it has no type for most."""
    match value:
        case bool():
            return [int(value), str(value), str(value).lower(), str(value).lower()[0]]
        case Decimal():
            return [int(value) if value == int(value) and abs(value) < 2**63 else float(value)]
        case UUID():
            return [str(value), str(value).upper(), value.hex, value.hex.upper(), value.bytes]
        case datetime():
            micros = versions.from_datetime(value)
            units = {name: unit for name, unit in _UNITS.items() if not micros % unit}
            texts = [
                value.isoformat(gap, name) + zone for gap in "T " for name in units for zone in ("", "Z", "+00:00")
            ]
            return [*texts, *(micros // unit for unit in units.values()), micros / versions.SECOND]
        case date():
            return [value.isoformat(), *_forms(datetime(value.year, value.month, value.day), column)]
        case timedelta():
            clock = (datetime.min + value % timedelta(days=1)).time()
            return [value // timedelta(microseconds=1), str(value), clock.isoformat(), clock.isoformat("microseconds")]
        case str() if not column.declared and value.removeprefix("-").isdecimal() and len(value) < 20:
            return [value, int(value)]
    return [value]


_UNITS = {"seconds": versions.SECOND, "milliseconds": 1_000, "microseconds": 1}


def _literal(value: str | bytes | float) -> str:
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''").replace("\0", "' || char(0) || '") + "'"
    return repr(value).replace("inf", "9e999").replace("nan", "NULL")
