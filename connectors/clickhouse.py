"""ClickHouse, over HTTP or in a chDB directory. Tables that collapse rows are read as FINAL would read them."""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from http.client import HTTPException
from typing import Any

import clickhouse_connect
import pyarrow as pa
import urllib3
from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError

from connectors.sql.columnar import ColumnarDatabase, digits, escaped
from connectors.sql.database import is_named, literal_default, sized
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from reconciler.core import versions
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

_TLS_FILES = ("ca_cert", "client_cert", "client_cert_key")
_NATIVE_PORTS = {9000: 8123, 9440: 8443}
_SETTINGS = {
    # Unlike the keyword, this reaches the tables under a view or a query, and passes over engines that keep every row.
    "final": "1",
    "session_timezone": "UTC",
    "max_block_size": "8192",
    "output_format_arrow_string_as_string": "0",
    "output_format_json_quote_64bit_integers": "0",
    "use_query_cache": "0",
    "skip_unavailable_shards": "0",  # A dead shard's rows would look lost.
    # A profile's limit must end in an error, never in a shorter result.
    **{f"{limit}_overflow_mode": "throw" for limit in ("read", "result", "timeout", "set")},
}
_ESSENTIAL = ("final", "skip_unavailable_shards")
_COLLAPSING = re.compile("Replacing|Collapsing|Summing|Aggregating|Coalescing")
_QUEUES = ("Kafka", "RabbitMQ", "NATS", "FileLog", "S3Queue", "AzureQueue")
_WRAPPER = re.compile(r"(?:nullable|lowcardinality)\((.*)\)|simpleaggregatefunction\(\w+, (.*)\)")
_KINDS = {
    **dict.fromkeys(["date", "date32"], Kind.DATE),
    **dict.fromkeys(["datetime", "datetime64"], Kind.TIMESTAMP),
    **dict.fromkeys(["json", "map", "tuple"], Kind.JSON),
    "array": Kind.ARRAY,
    "bool": Kind.BOOL,
    "decimal": Kind.DECIMAL,
    "uuid": Kind.UUID,
}
_CALENDARS = {
    "date": (datetime(1970, 1, 1), datetime(2149, 6, 6)),
    "datetime": (datetime(1970, 1, 1), datetime(2106, 2, 7, 6, 28, 15)),
    **dict.fromkeys(["date32", "datetime64"], (datetime(1900, 1, 1), datetime(2299, 12, 31, 23, 59, 59, 999_999))),
}
_MISSING = re.compile(r"Code: (16|47|60|81)\b|code:? (16|47|60|81)\b")
_SPELLINGS = Spellings(
    text="toString({0})",
    flag="toUInt8({0})",
    exact="toDecimal256({0}, 30)",
    structured="toJSONString({0})",
    wall_clock="toDateTime64({0}, 6, 'UTC')",
    utc="toDateTime64({0}, 6, 'UTC')",
    micros="toUnixTimestamp64Micro({0})",
    time_micros="toInt64(toDecimal64({0}, 6) * 1000000)",
    first_value="first_value_respect_nulls({0})",
    last_value="last_value_respect_nulls({0})",
    ending="SETTINGS prefer_column_name_to_alias = 1, final = 1, skip_unavailable_shards = 0",
    json_caveat="JSON in a String is compared as written.",
    spans_databases=True,
)


class ClickHouse(ColumnarDatabase):
    dialect = "clickhouse"
    spellings = _SPELLINGS
    _ranged_kinds = VALUE_ORDERED
    _statement_characters = 200_000  # max_query_size is 256 KiB by default.
    _keys_per_statement = 10_000  # And max_ast_elements is 50,000.

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = url = Url(address, ["secure", "verify", "chdb", *_TLS_FILES])
        self._server = server = url.server()
        if bool(server.host) == ("chdb" in url.options):
            raise url.error("needs a host or a chdb directory; write it like clickhouse://reader@dwh:8123/analytics")
        if server.port in _NATIVE_PORTS:
            raise url.error(f"has the native protocol's port; use the HTTP port, usually {_NATIVE_PORTS[server.port]}")
        tls = (
            server.port in (443, 8443) or address.url.startswith("clickhouse+https") or url.options.keys() & _TLS_FILES
        )
        self._secure, self._verify = url.flag("secure", bool(tls)), url.flag("verify", True)
        self.default_schema = server.path or "default"

    def schemas(self) -> list[str]:
        own = "lower(name) IN ('system', 'information_schema')"
        return [name for (name,) in self._rows(f"SELECT name FROM system.databases WHERE NOT {own} ORDER BY name")]

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        where = f"WHERE database = {escaped(schema)}"
        columns = defaultdict(list)
        for table, name, declared, default in self._rows(
            "SELECT table, name, type, if(default_kind = 'DEFAULT', default_expression, '') "
            f"FROM system.columns {where} AND default_kind != 'EPHEMERAL' ORDER BY position"
        ):
            columns[table].append(_column(name, declared, default))
        tables = []
        for name, engine, sorted_by, rows in self._rows(
            f"SELECT name, engine, sorting_key, total_rows FROM system.tables {where} "
            "AND NOT startsWith(name, '.inner') ORDER BY name"
        ):
            # Only where rows collapse does the sorting key name one row.
            key = tuple(part.strip("`") for part in sorted_by.strip("()").split(", "))
            if not (_COLLAPSING.search(engine) and set(key) <= {column.name for column in columns[name]}):
                key = ()
            error = f"reading a {engine} table takes its messages away; exclude it" if engine in _QUEUES else None
            tables.append(Table(schema, name, tuple(columns[name]), key, rows, view="View" in engine, error=error))
        return [table for table in tables if is_named(table.name, names)]

    def _query_columns(self, query: Table) -> Iterable[Column]:
        return [_column(*row[:2]) for row in self._rows(f"DESCRIBE (SELECT * FROM {self._relation(query)})", query)]

    def _connect(self) -> Any:
        url, server = self._url, self._server
        settings = dict(_SETTINGS)
        if "chdb" in url.options:
            client = clickhouse_connect.get_client(
                interface="chdb", path=url.options["chdb"], database=server.path or None
            )
        else:
            client = clickhouse_connect.get_client(
                host=server.host,
                port=server.port or (8443 if self._secure else 8123),
                interface="https" if self._secure else "http",
                username=server.user or "default",
                password=self._address.password or "",
                database=self.default_schema,
                verify=self._verify,
                connect_timeout=url.connect_timeout_s,
                send_receive_timeout=url.read_timeout_s,
                query_retries=0,
                autogenerate_session_id=False,
                client_name="cdc-reconciler",
                **url.options,  # type: ignore[arg-type, unused-ignore]
            )
            settings |= {"readonly": "2", "cancel_http_readonly_queries_on_client_close": "1"}
        for name, value in settings.items():
            known = client.server_settings.get(name)
            if known and not known.readonly:
                client.set_client_setting(name, value)
            elif name in _ESSENTIAL and not (known and known.value == value):
                client.close()
                raise DatabaseError(
                    f"cannot set `{name}`; use ClickHouse 23.2 or later, and give the user readonly = 2"
                )
        return client

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        failures = (ClickHouseError, StreamFailureError, urllib3.exceptions.HTTPError, HTTPException, pa.ArrowException)
        if not isinstance(error, (*failures, OSError, ImportError)):
            return None
        return MissingTableError if _MISSING.search(str(error)) else DatabaseError, str(error)

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as client:
            return list(client.query(sql).result_rows)

    def _batches(self, sql: str, table: Table) -> Iterator[pa.RecordBatch]:
        with self._session(table) as client, contextlib.closing(client.raw_stream(sql, fmt="ArrowStream")) as stream:
            yield from pa.ipc.open_stream(stream)

    def _quote(self, name: str) -> str:
        return escaped(name, "`")

    def _field(self, name: str, column: Column) -> str:
        match column.kind:
            case Kind.INT | Kind.BOOL | Kind.BINARY:
                return name
            case Kind.FLOAT:
                return f"toFloat64({name})"
            case Kind.DATE:
                return f"toInt32({name})"
            case Kind.TIMESTAMP:
                return f"toUnixTimestamp64Micro(toDateTime64({name}, 6, 'UTC'))"
            case Kind.JSON | Kind.ARRAY:
                return f"if({name} IS NULL, NULL, toJSONString({name}))"
        if "fixedstring" in column.declared:
            return rf"replaceRegexpOne(toString({name}), '\\x00+$', '')"
        # toString turns the NULL of a Variant or a Dynamic into text.
        return f"if({name} IS NULL, NULL, toString({name}))" if column.nullable else f"toString({name})"

    def _operand(self, column: Column) -> str:
        """The bare column wherever a literal can be of its type, so that the sorting key is used."""
        name = self._quote(column.name)
        declared = _unwrapped(column.declared)
        if re.match(r"datetime64\([7-9]", declared):  # Keys are cut to microseconds, so they are compared so too.
            return f"toDateTime64({name}, 6, 'UTC')"
        bare = column.kind in (*VALUE_ORDERED, Kind.UUID) or declared.startswith(("string", "fixedstring"))
        return name if bare else self._field(name, column)

    def _limit(self, bound: Any, column: Column) -> str:
        if isinstance(bound, datetime):
            return f"fromUnixTimestamp64Micro({versions.from_datetime(bound)}, 'UTC')"
        return f"toDate32('{bound}')" if isinstance(bound, date) else super()._limit(bound, column)

    def _literals(self, value: Any, column: Column) -> list[str]:
        match value:
            case int():
                return [str(int(value))]
            case float():
                return [repr(value)] if math.isfinite(value) else []
            case Decimal():
                return [escaped(number) for number in digits(value, column)]
            case date():
                return [self._limit(value, column)] if _holds(column, value) else []
            case bytes():
                return [f"x'{value.hex()}'"] if len(value) <= (column.length or 0) else []
        return [] if column.length and len(str(value).encode()) > column.length else [escaped(value)]


def _holds(column: Column, moment: date) -> bool:
    """ClickHouse would cut a moment to the column's precision and range, and so find another key's row."""
    first, last = _CALENDARS[_unwrapped(column.declared).partition("(")[0]]
    if not isinstance(moment, datetime):
        return first.date() <= moment <= last.date()
    return first <= moment <= last and not moment.microsecond % 10 ** (6 - (column.scale or 0))


def _unwrapped(declared: str) -> str:
    wrapped = _WRAPPER.fullmatch(declared)
    return _unwrapped(wrapped[1] or wrapped[2]) if wrapped else declared


def _column(name: str, declared: str, default: str = "") -> Column:
    declared = declared.lower()
    inner = _unwrapped(declared)
    base = inner.partition("(")[0]
    kind = _KINDS.get(base, Kind.TEXT)
    facts: dict[str, Any] = {}
    if number := re.fullmatch(r"(u?int|b?float)(\d+)", base):
        bits = int(number[2])
        kind = Kind.FLOAT if "float" in base else Kind.INT if bits <= 64 else Kind.DECIMAL
        facts = {"bits": bits, "unsigned": base[0] == "u"} if bits <= 64 else {"length": len(str(2**bits)), "scale": 0}
    elif kind is Kind.TIMESTAMP:
        facts = {"zoned": True, "scale": min(int(inner[len("datetime64(")]), 6) if base == "datetime64" else 0}
    elif inner == "fixedstring(16)":  # ClickHouse has no binary type, and this is how it keeps binary UUIDs.
        kind, facts = Kind.BINARY, {"length": 16, "padded": True}
    elif base in ("decimal", "fixedstring"):
        facts = sized(kind, inner)
    nullable = "nullable(" in declared.removesuffix(inner + ")" * (declared.count("(") - inner.count("(")))
    nullable = nullable or base in ("variant", "dynamic")
    return Column(name, kind, declared, nullable=nullable, default=literal_default(default), **facts)
