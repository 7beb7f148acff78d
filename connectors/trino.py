"""Trino, and so whatever its catalogues hold. Values travel as text, which loses nothing on the way through JSON."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa
import trino
from trino.auth import BasicAuthentication, JWTAuthentication
from trino.exceptions import Error, HttpError, TrinoQueryError

from connectors.sql.arrow import text_batch
from connectors.sql.columnar import ColumnarDatabase, digits
from connectors.sql.connection import with_fix, within
from connectors.sql.database import is_named, quoted, sized
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from connectors.sql.wanted import WantedKeys
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

_INT_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64}
_FLOAT_BITS = {"real": 32, "double": 64}
_KINDS = {
    **dict.fromkeys(_INT_BITS, Kind.INT),
    **dict.fromkeys(_FLOAT_BITS, Kind.FLOAT),
    **dict.fromkeys(["json", "map", "row"], Kind.JSON),
    "array": Kind.ARRAY,
    "boolean": Kind.BOOL,
    "date": Kind.DATE,
    "decimal": Kind.DECIMAL,
    "time": Kind.TIME,
    "timestamp": Kind.TIMESTAMP,
    "uuid": Kind.UUID,
    "varbinary": Kind.BINARY,
}
_MISSING = ("TABLE_NOT_FOUND", "COLUMN_NOT_FOUND", "SCHEMA_NOT_FOUND")
_FIXES = {
    "expired": "renew the token",
    "error 401": "check the user, and the password or the token",
    "error 403|Access Denied": "grant the user SELECT on the table",
    "Catalog .* (does not exist|not found)": "check the catalogue in the URL",
    "Connection refused|resolve": "check the host and the port, and that the server is up",
    "CERTIFICATE_VERIFY": "name the authority's certificate in ca_cert",
}
_ROWS_PER_FETCH = 5_000
_JSON = "JSON_FORMAT(CAST({0} AS JSON))"
_UTC = "CAST({0} AT TIME ZONE 'UTC' AS TIMESTAMP(6))"
# date_diff counts milliseconds at best, so the microseconds are read from the printed value.
_FRACTION = "CAST(SUBSTR(CAST({0} AS VARCHAR), -6) AS BIGINT)"
_SECONDS = "DATE_DIFF('second', TIMESTAMP '1970-01-01', CAST(SUBSTR(CAST({0} AS VARCHAR), 1, 19) AS TIMESTAMP(0)))"
_DAY_SECONDS = "(HOUR({0}) * BIGINT '3600' + MINUTE({0}) * 60 + SECOND({0}))"


class Trino(ColumnarDatabase):
    dialect = "trino"
    spellings = Spellings(
        hexadecimal="LOWER(TO_HEX({0}))",
        structured=_JSON,
        parsed="JSON_FORMAT(JSON_PARSE({0}))",
        wall_clock="CAST({0} AS TIMESTAMP(6))",
        utc=_UTC,
        from_zone=_UTC.format("WITH_TIMEZONE({0}, {1})"),
        micros=f"({_SECONDS} * 1000000 + {_FRACTION})",
        time_micros=f"({_DAY_SECONDS} * 1000000 + {_FRACTION.format('CAST({0} AS TIME(6))')})",
        json_caveat="JSON numbers are compared as written: 1.0 is not 1.",
    )
    _ranged_kinds = VALUE_ORDERED
    _keys_per_statement = 5_000
    _nth_row = "OFFSET {} LIMIT 1"

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = url = Url(address, ["secure", "verify", "ca_cert", "auth"])
        self._server = server = url.server()
        self._catalogue, _, schema = server.path.partition("/")
        self.default_schema = schema.lower()
        if not (server.host and server.user and schema) or "/" in schema:
            raise url.error("needs a user, a catalogue and a schema; write it like trino://reader@host:8080/hive/shop")
        self._auth = url.choice("auth", ("password", "jwt"), "password")
        tls = server.port in (443, 8443) or address.url.startswith("trino+https") or "ca_cert" in url.options
        self._secure = url.flag("secure", tls or bool(address.password))
        self._verify = url.flag("verify", True) and url.options.get("ca_cert", True)

    def schemas(self) -> list[str]:
        sql = "SELECT schema_name FROM information_schema.schemata WHERE schema_name != 'information_schema' ORDER BY 1"
        return [name for (name,) in self._rows(sql)]

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        where = f"WHERE table_schema = {quoted(schema.lower())}"
        listed = self._rows(f"SELECT table_name, table_type FROM information_schema.tables {where} ORDER BY 1")
        if not (types := {name: type_ for name, type_ in listed if is_named(name, names)}):
            return []
        if names is not None:  # Each table's columns cost a call to the metastore.
            where += f" AND table_name IN ({', '.join(map(quoted, types))})"
        columns = defaultdict(list)
        for table, name, declared, nullable in self._rows(
            "SELECT table_name, column_name, data_type, is_nullable "
            f"FROM information_schema.columns {where} ORDER BY ordinal_position"
        ):
            columns[table].append(_column(name, declared, nullable == "YES"))
        hidden = (
            "Trino shows none of its columns; grant the user SELECT on it, and check that the catalogue can read it"
        )
        return [
            Table(schema, name, tuple(columns[name]), view=type_ == "VIEW", error=None if columns[name] else hidden)
            for name, type_ in types.items()
        ]

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[pa.RecordBatch]:
        with_mixed_pairs = partial(super().fetch, table, key=key, values=values)
        return WantedKeys(key, values).among(with_mixed_pairs, columns)

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._cursor(f"SELECT * FROM {self._relation(query)} LIMIT 0", query) as cursor:
            within(self._url.read_timeout_s, cursor.fetchall)
            return [_column(field.name, field.type_code) for field in cursor.description]

    def _connect(self) -> Any:
        url, server, password = self._url, self._server, self._address.password
        auth = None
        if password:
            auth = JWTAuthentication(password) if self._auth == "jwt" else BasicAuthentication(server.user, password)
        return trino.dbapi.connect(
            host=server.host,
            port=server.port or (443 if self._secure else 8080),
            http_scheme="https" if self._secure else "http",
            verify=self._verify,
            user=server.user,
            auth=auth,
            catalog=self._catalogue,
            schema=self.default_schema,
            source="cdc-reconciler",
            timezone="UTC",
            request_timeout=(url.connect_timeout_s, url.read_timeout_s),
            legacy_primitive_types=True,
        )

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if isinstance(error, TrinoQueryError):
            return MissingTableError if error.error_name in _MISSING else DatabaseError, with_fix(error.message, _FIXES)
        return (DatabaseError, with_fix(str(error), _FIXES)) if isinstance(error, Error | HttpError | OSError) else None

    @contextlib.contextmanager
    def _cursor(self, sql: str, table: Table | None) -> Iterator[Any]:
        """The client waits for as long as a query is queued or runs. One that is left unfinished is cancelled."""
        with self._session(table) as connection:
            cursor = connection.cursor()
            try:
                within(self._url.read_timeout_s, lambda: cursor.execute(sql))
                yield cursor
            finally:
                with contextlib.suppress(Exception):
                    within(self._url.connect_timeout_s, cursor.cancel)

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._cursor(sql, table) as cursor:
            return list(within(self._url.read_timeout_s, cursor.fetchall))

    def _batches(self, sql: str, table: Table) -> Iterator[pa.RecordBatch]:
        with self._cursor(sql, table) as cursor:
            while rows := within(self._url.read_timeout_s, lambda: cursor.fetchmany(_ROWS_PER_FETCH)):
                yield text_batch(rows)

    def _field(self, name: str, column: Column) -> str:
        match column.kind:
            case Kind.BINARY:
                return f"to_hex({name})"
            case Kind.JSON | Kind.ARRAY:
                return f"IF({name} IS NOT NULL, {_JSON.format(name)})"
            case Kind.FLOAT:
                return f"CAST(CAST({name} AS DOUBLE) AS VARCHAR)"
            case Kind.TIMESTAMP:
                # A cast to six digits would round, where every other database's nanoseconds are dropped.
                moment = f"{name} AT TIME ZONE 'UTC'" if column.zoned else name
                return f"regexp_replace(CAST(CAST({moment} AS TIMESTAMP(12)) AS VARCHAR), '\\d{{6}}$')"
        return f"rtrim(CAST({name} AS VARCHAR), ' ')" if column.padded else f"CAST({name} AS VARCHAR)"

    def _operand(self, column: Column) -> str:
        name = self._quote(column.name)
        printed = column.kind in (Kind.JSON, Kind.ARRAY) or (column.kind is Kind.TEXT and "char" not in column.declared)
        return self._field(name, column) if printed else name

    def _among(self, table: Table, key: Sequence[Column], rows: list[list[str]]) -> str:
        """A list for each column, which also matches mixed pairs. Trino is very slow to plan a long list of rows."""
        lists = (", ".join(dict.fromkeys(parts)) for parts in zip(*rows, strict=True))
        return " AND ".join(map("{} IN ({})".format, map(self._operand, key), lists))

    def _literals(self, value: Any, column: Column) -> list[str]:
        match value:
            case bool():
                return [str(value)]
            case int():
                return [f"BIGINT '{value}'"]
            case float():
                return [f"DOUBLE '{value!r}'"] if math.isfinite(value) else []
            case Decimal():
                return [f"CAST('{number}' AS {column.declared})" for number in digits(value, column)]
            case bytes():
                return [f"X'{value.hex()}'"]
            case UUID():
                return [f"UUID '{value}'"]
            case timedelta():
                return [f"TIME '{(datetime.min + value).time()}'"] if value.days == 0 else []
            case datetime():
                return [f"TIMESTAMP '{value}{' UTC' if column.zoned else ''}'"]
            case date():
                return [f"DATE '{value}'"]
        return [quoted(value)]


def _column(name: str, declared: str, nullable: bool = True) -> Column:
    declared = declared.lower()
    base = re.split(r"\W", declared, maxsplit=1)[0]
    zoned = base in ("time", "timestamp") and declared.endswith("with time zone")
    kind = Kind.TEXT if zoned and base == "time" else _KINDS.get(base, Kind.TEXT)
    return Column(
        name,
        kind,
        declared,
        bits=(_INT_BITS | _FLOAT_BITS).get(base),
        padded=base == "char",
        zoned=zoned and kind is Kind.TIMESTAMP,
        nullable=nullable,
        **(sized(kind, declared) if kind is not Kind.TEXT or "char" in base else {}),
    )
