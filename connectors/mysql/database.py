"""Reads MySQL through PyMySQL, with the server joining each page's rows into one value."""

import itertools
import math
import ssl
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from connectors.mysql import hints
from connectors.mysql.checksums import MySQLHashing
from connectors.mysql.columns import printed, result_column, to_column, to_default, type_name
from connectors.mysql.cutover import BinlogWatch, auto_increments
from connectors.mysql.mariadb import MARIADB_SPELLINGS, holds_json
from connectors.mysql.signals import MySQLSignals
from connectors.mysql.spellings import SPELLINGS
from connectors.sql.checksums import ChecksummedDatabase
from connectors.sql.database import BATCH_BYTES, UnfitValueError, is_named
from connectors.sql.hints import RowStore, by_table
from connectors.sql.indexes import UniqueIndex, key_of, unique_indexes
from connectors.sql.paged import PagedDatabase, pieces
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.cutover import KeySequence, WriteWatch
from reconciler.core.errors import ConfigError, DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_OWN_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")
# An index gives no order for these: labels compare as text but sort by number, and long values are indexed in part.
_UNORDERED = ("enum", "set", "bit", "float", "double", "year", "text", "blob")
_MISSING = (1054, 1146)
_UNFIT = (1267, 1270, 1271, 1525, 3854, 3988)  # The value has no form in the column's character set or type.
_FIXES = {
    1044: "grant the user SELECT on the database",
    1045: "check the user and the password",
    1142: "check that the table exists, and grant the user SELECT on it",
    1143: "grant the user SELECT on the column",
    2003: "check the host and the port, and that the server is up",
    2013: "if the server is only slow, raise read_timeout in the URL",
}


class MySQL(PagedDatabase, ChecksummedDatabase, RowStore):
    dialect = "mysql"
    signal_dialect = MySQLSignals("mysql")
    spellings = SPELLINGS
    _quote_mark = "`"
    _takes_special_values = True
    _ranged_kinds = VALUE_ORDERED | {Kind.BINARY}
    _hashing = MySQLHashing()

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = url = Url(address, ["ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket", "user", "charset"])
        self._server = url.server()
        if not (self._server.host or "unix_socket" in url.options):
            raise url.error("names no host; write it like mysql://reader@db:3306/shop")
        implied = "verify_ca" if "ssl_ca" in url.options else "required" if "ssl_cert" in url.options else "preferred"
        self._ssl_mode = url.choice("ssl_mode", _SSL_MODES, implied)
        self.default_schema = self._server.path

    def schemas(self) -> list[str]:
        found = self._texts("SELECT schema_name FROM information_schema.schemata")
        return sorted(name for (name,) in found if name not in _OWN_SCHEMAS)

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        where = f"WHERE table_schema = {_text(schema)}"
        if names is not None:
            listed = self._texts(f"SELECT table_name FROM information_schema.tables {where}")
            if not (named := [_text(name) for (name,) in listed if is_named(name, names)]):
                return []
            where += f" AND table_name IN ({', '.join(named)})"
        tables = self._texts(
            f"SELECT table_name, table_type, table_rows, table_comment FROM information_schema.tables {where} "
            "AND table_type != 'SEQUENCE'"
        )
        columns, definition = defaultdict(list), cache(partial(self._definition, schema))
        for table, name, declared, nullable, default, extra, privileges, version in self._texts(
            "SELECT table_name, column_name, column_type, is_nullable, column_default, extra, privileges, version() "
            f"FROM information_schema.columns {where} ORDER BY ordinal_position"
        ):
            default = to_default(default, extra or "", "MariaDB" in version)
            if "MariaDB" in version and declared == "longtext" and holds_json(self._quote(name), definition(table)):
                declared = "json"
            columns[table].append((to_column(name, declared, nullable == "YES", default), "select" in privileges))
        indexes = unique_indexes(
            (table, index, index == "PRIMARY", False, column)
            for table, index, column in self._texts(
                f"SELECT table_name, index_name, column_name FROM information_schema.statistics {where} "
                "AND non_unique = 0 ORDER BY CAST(table_name AS BINARY), index_name, seq_in_index"
            )
        )
        return [_table(schema, row, columns[row[0]], indexes[row[0]]) for row in sorted(tables, key=lambda row: row[0])]

    def _definition(self, schema: str, table: str) -> str:
        """Empty if the table was just dropped, or the user has grants on some of its columns only."""
        try:
            return str(self._texts(f"SHOW CREATE TABLE {self._stored(Table(schema, table))}")[0][1])
        except DatabaseError as error:
            if isinstance(error, MissingTableError) or "denied" in str(error):
                return ""
            raise

    def server_spellings(self) -> Spellings:
        ((version,),) = self._texts("SELECT version()")
        if version.startswith("5."):
            raise ConfigError(f"--sql needs window functions, which MySQL {version} lacks; leave out --sql")
        return MARIADB_SPELLINGS if "MariaDB" in version else SPELLINGS

    def change_hints(self, tables: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        schemas = ", ".join(map(_text, {schema for schema, _ in tables}))
        return {(schema, name): hint for schema, name, hint in self._texts(hints.CHANGE_HINTS.format(schemas))}

    def indexed_columns(self, schema: str) -> dict[str, set[str]]:
        return by_table(
            row for sql in (hints.TABLES, hints.INDEXED_COLUMNS) for row in self._texts(sql.format(_text(schema)))
        )

    def index_statement(self, table: Table, columns: Sequence[Column]) -> str:
        # Only the start of a long value can be indexed.
        parts = (self._quote(c.name) + "(255)" * type_name(c.declared).endswith(("text", "blob")) for c in columns)
        return f"CREATE INDEX {self._index_name(table, columns)} ON {self._stored(table)} ({', '.join(parts)})"

    def watch_writes(self, tables: Sequence[Table]) -> WriteWatch:
        return BinlogWatch(self._texts, tables)

    def sequences(self, tables: Sequence[Table]) -> list[KeySequence]:
        return auto_increments(self._texts, tables, self._quote, _text)

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as connection:
            connection.query(f"SELECT * FROM {self._relation(query)} LIMIT 0")
            # The cursor's `description` leaves out the sign and the character set.
            return [result_column(field) for field in connection._result.fields]

    def _connect(self) -> Any:
        url, server = self._url, self._server
        connection: Any = _Connection(
            host=server.host or None,
            port=server.port or 3306,
            unix_socket=url.options.get("unix_socket"),
            user=url.options.get("user", server.user),
            password=(self._address.password or "").encode(),
            database=server.path or None,
            charset="utf8mb4",
            conv={},
            autocommit=True,
            connect_timeout=url.connect_timeout_s,
            read_timeout=url.connect_timeout_s,
            write_timeout=url.read_timeout_s,
            program_name="cdc-reconciler",
            **self._tls(),
        )
        # sql_mode fixes how literals are read, and lets a zero date be a page's bound.
        connection.query(
            "SET SESSION time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', "
            "sql_select_limit = 18446744073709551615, "
            f"lock_wait_timeout = {url.read_timeout_s}, net_write_timeout = 600, "
            f"group_concat_max_len = CAST(LEAST({BATCH_BYTES}, @@max_allowed_packet DIV 2) AS UNSIGNED) "
            "/*!80003 , information_schema_stats_expiry = 0 */"
        )
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY")
        # PyMySQL has one timeout for the log-in and for statements, and no public way to change it.
        connection._read_timeout = url.read_timeout_s
        return connection

    def _tls(self) -> dict[str, Any]:
        options, mode = self._url.options, self._ssl_mode
        if mode in ("disabled", "preferred"):
            return {"ssl_disabled": mode == "disabled"}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = mode == "verify_identity"
        try:
            if mode == "required":
                context.verify_mode = ssl.CERT_NONE
            elif "ssl_ca" in options:
                context.load_verify_locations(options["ssl_ca"])
            else:
                context.load_default_certs()
            if "ssl_cert" in options:
                context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
        except OSError as error:
            raise DatabaseError(f"{error}; check the files that ssl_ca, ssl_cert and ssl_key name") from None
        return {"ssl": context}

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if not isinstance(error, pymysql.MySQLError | OSError):
            return None
        code, cause = error.args if len(error.args) == 2 else (0, error)
        kind = MissingTableError if code in _MISSING else UnfitValueError if code in _UNFIT else DatabaseError
        return kind, f"{cause or 'the connection is closed'}" + (f"; {_FIXES[code]}" if code in _FIXES else "")

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def _texts(self, sql: str) -> list[list[Any]]:
        """Some versions return parts of the catalogue as bytes."""
        return [[v.decode(errors="replace") if isinstance(v, bytes) else v for v in row] for row in self._rows(sql)]

    def _page_key(self, table: Table) -> list[Column]:
        key = super()._page_key(table)
        return list(itertools.takewhile(lambda column: not type_name(column.declared).endswith(_UNORDERED), key))

    def can_range(self, column: Column) -> bool:
        return super().can_range(column) and not type_name(column.declared).endswith((*_UNORDERED, "vector"))

    def _leading_columns(self, table: Table) -> Iterable[str]:
        where = f"table_schema = {_text(table.schema or self.default_schema)} AND table_name = {_text(table.name)}"
        found = self._texts(
            f"SELECT column_name FROM information_schema.statistics WHERE {where} AND seq_in_index = 1 "
            "AND sub_part IS NULL AND index_type = 'BTREE' /*!80000 AND is_visible = 'YES' */"
        )
        return [name for (name,) in found]

    def _compare(self, key: Sequence[Column], operator: str, bound: Sequence[str]) -> str:
        """MySQL uses no index range for `(a, b) > (1, 2)`."""
        name = self._quote(key[0].name)
        if len(key) == 1:
            return f"{name} {operator} {bound[0]}"
        rest = self._compare(key[1:], operator, bound[1:])
        return f"({name} {operator[0]} {bound[0]} OR {name} = {bound[0]} AND {rest})"

    def _lines(self, table: Table, columns: Sequence[Column], where: str) -> Iterator[bytes]:
        def lines() -> Iterator[bytes]:
            line = f"CAST(CONCAT({self._fields(table, columns)}) AS BINARY)"
            with self._session(table) as connection:
                cursor = connection.cursor(_Stream)
                try:
                    cursor.execute(f"SELECT {line} FROM {self._relation(table)} WHERE {where}")
                    for (text,) in cursor:
                        if text is None:
                            raise DatabaseError("a row is larger than max_allowed_packet; raise that on the server")
                        yield text
                finally:
                    cursor.abandon()

        return pieces(lines())

    def _packed(self, table: Table, columns: Sequence[Column], where: str) -> tuple[int, bytes] | None:
        lines = f"CAST(GROUP_CONCAT({self._fields(table, columns)} SEPARATOR '') AS BINARY)"
        sql = f"SELECT COUNT(*), @@group_concat_max_len, {lines} FROM {self._relation(table)} WHERE {where}"
        ((rows, limit, text),) = self._rows(sql, table)
        # GROUP_CONCAT cuts its result at the last whole character that fits, with no error.
        return None if text and len(text) > int(limit) - 4 else (int(rows), text)

    def _fields(self, table: Table, columns: Sequence[Column]) -> str:
        """A line's pieces. A value too large to print makes one NULL, so it cannot pass for a NULL in the table."""
        fields = []
        for column in columns:
            name = self._quote(column.name)
            field = printed(name, column)
            fields.append(field if column.name in table.key else f"IF({name} <=> NULL, '', {field})")
        return ", ',', ".join(fields) + r", '\n'"

    def _bound(self, value: Any, column: Column) -> str:
        return str(value) if column.kind in (Kind.INT, Kind.DECIMAL) else _literal(value)

    def _literals(self, value: Any, column: Column) -> list[str]:
        return [] if isinstance(value, float) and not math.isfinite(value) else [_literal(value)]


class _Connection(pymysql.Connection):
    def _create_ssl_ctx(self, given: Any) -> ssl.SSLContext:
        """Where TLS is only preferred, PyMySQL would spend 40 ms on authorities that it does not use."""
        if isinstance(given, ssl.SSLContext):
            return given
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


class _Stream(SSCursor):
    def abandon(self) -> None:
        """Left to itself, PyMySQL reads the rest of an unfinished result, however long, before it lets go."""
        cursor: Any = self
        if result := cursor.connection._result:
            result.unbuffered_active = False
        cursor.connection = None


def _table(schema: str, row: list[Any], columns: list[tuple[Column, bool]], indexes: list[UniqueIndex]) -> Table:
    name, kind, rows, comment = row
    error = None
    if not columns or "references invalid" in (comment or ""):
        error = f"MySQL cannot read it: {comment or 'it shows no columns'}; repair it, or grant the user SELECT on it"
    elif not any(readable for _, readable in columns):
        error = "the user may not read it; grant SELECT on it"
    described = tuple(column for column, _ in columns)
    estimate = None if rows is None else int(rows)
    return Table(schema, name, described, key_of(indexes, described), estimate, view="VIEW" in kind, error=error)


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\0", "\\0") + "'"


def _literal(value: Any) -> str:
    match value:
        case bytes():
            return f"x'{value.hex()}'"
        case int():
            return str(int(value))
        case float():
            return f"{value:.17e}"
        case Decimal():
            return format(value, "f")
        case timedelta():
            seconds, micros = divmod(abs(value) // timedelta(microseconds=1), 1_000_000)
            sign = "-" if value < timedelta() else ""
            return f"'{sign}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micros:06}'"
    return _text(str(value))
