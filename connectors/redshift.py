"""Amazon Redshift. It speaks PostgreSQL's protocol, but has its own catalogue, no COPY to a client, and no indexes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import psycopg
import pyarrow as pa

from connectors.postgresql.session import Session, rows_of
from connectors.sql.arrow import text_batch
from connectors.sql.columnar import ColumnarDatabase, digits
from connectors.sql.connection import with_fix
from connectors.sql.database import SqlDatabase, is_named, quoted, sized
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

# By the type's number in the protocol: its name in svv_columns, and its kind.
_TYPES: dict[int, tuple[str, Kind, dict[str, Any]]] = {
    16: ("boolean", Kind.BOOL, {}),
    20: ("bigint", Kind.INT, {"bits": 64}),
    21: ("smallint", Kind.INT, {"bits": 16}),
    23: ("integer", Kind.INT, {"bits": 32}),
    700: ("real", Kind.FLOAT, {"bits": 32}),
    701: ("double precision", Kind.FLOAT, {"bits": 64}),
    1042: ("character", Kind.TEXT, {"padded": True}),
    1043: ("character varying", Kind.TEXT, {}),
    1082: ("date", Kind.DATE, {}),
    1083: ("time without time zone", Kind.TIME, {"scale": 6}),
    1114: ("timestamp without time zone", Kind.TIMESTAMP, {"scale": 6}),
    1184: ("timestamp with time zone", Kind.TIMESTAMP, {"scale": 6, "zoned": True}),
    1700: ("numeric", Kind.DECIMAL, {}),
    4000: ("super", Kind.JSON, {}),
    6551: ("binary varying", Kind.BINARY, {}),
}
_BY_NAME = {name: (kind, facts) for name, kind, facts in _TYPES.values()}
# External tables show the names that their own catalogue uses.
_OTHER_NAMES = {
    "binary": "binary varying",
    "char": "character",
    "decimal": "numeric",
    "double": "double precision",
    "float": "real",
    "int": "integer",
    "string": "character varying",
    "timestamp": "timestamp without time zone",
    "varbyte": "binary varying",
    "varchar": "character varying",
}
_KEYS = """
SELECT c.relname, a.attname, a.attnum, k.conkey
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
WHERE k.contype = 'p' AND n.nspname = {}
"""
_MISSING = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn, psycopg.errors.InvalidSchemaName)
_FIXES = {
    "expired": "fetch new credentials, and write them to password_file",
    "password": "check the user and the password",
    "Connection refused|connection timeout": "check the host, the port and the security group",
    "permission denied": "grant the user USAGE on the schema and SELECT on the table",
    "size allowed for the total set of cursor": "the result is more than the leader node holds; set scope or where",
    "fetch size": "a single-node cluster takes a fetch_size of 1000 at most",
    "no answer|statement timeout": "if the cluster is only slow, raise read_timeout in the URL",
}
_TLS_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey")
_MICROS = "DATEDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP), {0})"
_AS_TEXT = dict.fromkeys(("geometry", "geography"), "ST_ASTEXT({0})")


class Redshift(ColumnarDatabase):
    dialect = "redshift"
    default_schema = "public"
    spellings = Spellings(
        text="CAST({0} AS VARCHAR(65535))",
        hexadecimal="TO_HEX({0})",
        structured="JSON_SERIALIZE({0})",
        parsed="JSON_SERIALIZE(JSON_PARSE({0}))",
        from_zone="CONVERT_TIMEZONE({1}, 'UTC', {0})",
        micros=_MICROS,
        time_micros="DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), {0})",
        by_type=_AS_TEXT,
        json_caveat="JSON is compared as Redshift prints it: the order of keys counts.",
    )
    _ranged_kinds = VALUE_ORDERED
    _keys_per_statement = 5_000

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = url = Url(address, [*_TLS_OPTIONS, "fetch_size"])
        self._server = server = url.server()
        if not (server.host and server.path):
            raise url.error("needs a host and a database; write it like redshift://reader@host:5439/analytics")
        self._fetch_size = url.number("fetch_size", 1000, 100_000, "rows")  # A single node allows only 1000.

    def schemas(self) -> list[str]:
        names = (name for (name,) in self._rows("SELECT nspname FROM pg_namespace ORDER BY 1"))
        return [name for name in names if not name.startswith("pg_") and name != "information_schema"]

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        """Unlike PostgreSQL's catalogue, the svv views also show late-binding views and external tables."""
        where = f"WHERE table_schema = {_text(schema)}"
        listed = self._rows(f"SELECT table_name, table_type FROM svv_tables {where} ORDER BY 1")
        columns, keys = defaultdict(list), defaultdict(list)
        for table, name, declared, nullable, *size in self._rows(
            "SELECT table_name, column_name, data_type, is_nullable, character_maximum_length, numeric_precision, "
            f"numeric_scale FROM svv_columns {where} ORDER BY ordinal_position"
        ):
            columns[table].append(_column(name, declared, nullable != "NO", *(n and int(n) for n in size)))
        for table, name, number, in_key in self._rows(_KEYS.format(_text(schema))):
            if number in (numbers := in_key.strip("{}").split(",")):
                keys[table].append((numbers.index(number), name))
        broken = "Redshift shows none of its columns; check what the view reads, and grant the user SELECT on it"
        return [
            Table(
                schema,
                name,
                tuple(columns[name]),
                tuple(name for _, name in sorted(keys[name])),
                view=type_ == "VIEW",
                error=None if columns[name] else broken,
            )
            for name, type_ in listed
            if is_named(name, names)
        ]

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as session:
            result = session.query(f"SELECT * FROM {self._relation(query)} LIMIT 0")
        columns = []
        for place in range(result.nfields):
            declared, modifier = _TYPES.get(result.ftype(place), ("text",))[0], result.fmod(place) - 4
            size = (modifier, modifier >> 16, modifier & 0xFFFF) if modifier >= 0 else ()
            columns.append(_column(result.fname(place).decode(), declared, True, *size))
        return columns

    def _connect(self) -> Session:
        url, server = self._url, self._server
        parameters = {
            "host": server.host,
            "port": server.port or 5439,
            "dbname": server.path,
            "user": server.user,
            "password": self._address.password,
            "connect_timeout": url.connect_timeout_s,
            "client_encoding": "UTF8",  # Redshift's own name for it, UNICODE, is unknown to psycopg.
            "application_name": "cdc-reconciler",
            **url.options,
        }
        settings = {"timezone": "UTC", "datestyle": "ISO", "extra_float_digits": 2, "query_group": "cdc-reconciler"}
        return Session(parameters, url.read_timeout_s, "BEGIN READ ONLY", settings)

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if not isinstance(error, psycopg.Error | OSError):
            return None
        cause = (isinstance(error, psycopg.Error) and error.diag.message_primary) or str(error)
        return MissingTableError if isinstance(error, _MISSING) else DatabaseError, with_fix(cause, _FIXES)

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as session:
            return rows_of(session.query(sql))

    def _batches(self, sql: str, table: Table) -> Iterator[pa.RecordBatch]:
        with self._session(table) as session:
            for result in session.cursor(sql, self._fetch_size):
                yield text_batch(rows_of(result))

    def _field(self, name: str, column: Column) -> str:
        match column.kind:
            case Kind.FLOAT:
                return f"CAST({name} AS DOUBLE PRECISION)"
            case Kind.BINARY:
                return f"TO_HEX({name})"
            case Kind.TIMESTAMP:
                return f"CAST({name} AS TIMESTAMP)"
        return f"RTRIM({name})" if column.padded else _AS_TEXT.get(column.declared, "{0}").format(name)

    def _among(self, table: Table, key: Sequence[Column], rows: list[list[str]]) -> str:
        """Redshift has no row constructors."""
        return SqlDatabase._among(self, table, key, rows)

    def _literals(self, value: Any, column: Column) -> list[str]:
        match value:
            case int():
                return [str(value)]
            case float():
                return [f"CAST('{value!r}' AS DOUBLE PRECISION)"] if math.isfinite(value) else []
            case Decimal():
                return digits(value, column)
            case bytes():
                return [f"FROM_HEX('{value.hex()}')"]
            case timedelta():
                return [f"'{(datetime.min + value).time()}'"] if value.days == 0 else []
            case date():
                return [f"'{value}'"]
        return [] if "\0" in value else [_text(value)]


def _column(
    name: str,
    declared: str,
    nullable: bool,
    characters: int | None = None,
    precision: int | None = None,
    scale: int | None = None,
) -> Column:
    base = declared.lower().partition("(")[0]
    base = _OTHER_NAMES.get(base, base)
    kind, facts = _BY_NAME.get(base, (Kind.TEXT, {}))
    if kind is Kind.DECIMAL:
        facts = sized(kind, declared) or {"length": precision or 38, "scale": scale}
    elif base == "character":
        facts = facts | {"length": characters}
    return Column(name, kind, base, nullable=nullable, **facts)


def _text(text: str) -> str:
    """In Redshift, a backslash always begins an escape."""
    return quoted(text.replace("\\", "\\\\"))
