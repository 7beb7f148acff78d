"""Snowflake. The catalogue comes from SHOW commands, which need no warehouse. Queries for rows wake one."""

import contextlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import snowflake.connector
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from snowflake.connector.constants import FIELD_ID_TO_NAME
from snowflake.connector.errors import Error

from connectors.sql.columnar import ColumnarDatabase, digits, escaped
from connectors.sql.connection import each_within, with_fix
from connectors.sql.database import is_named, literal_default
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

_KINDS = {
    **dict.fromkeys(["timestamp_ntz", "timestamp_ltz", "timestamp_tz"], Kind.TIMESTAMP),
    **dict.fromkeys(["variant", "object", "map"], Kind.JSON),
    **dict.fromkeys(["array", "vector"], Kind.ARRAY),
    "binary": Kind.BINARY,
    "boolean": Kind.BOOL,
    "date": Kind.DATE,
    "real": Kind.FLOAT,
    "time": Kind.TIME,
    "uuid": Kind.UUID,
}
_KAFKA_METADATA = "variant, read as its kafka offset"
_BY_TYPE = {
    _KAFKA_METADATA: "CAST(GET({0}, 'offset') AS BIGINT)",
    "geography": "ST_ASWKT({0})",
    "geometry": "ST_ASWKT({0})",
    "vector": "CAST({0} AS ARRAY)",
}
_JSON = "TO_JSON(CAST({0} AS VARIANT))"
_MICROS = "DATE_PART(EPOCH_MICROSECOND, {0})"
_MOST_SHOWN = 10_000
"""A SHOW command may be cut short at this many rows."""
# In Snowflake's codes, and in the emulator's words.
_MISSING = re.compile("^(000904|002003) |Referenced column")
_FIXES = {
    "expired": "renew the token",
    "JWT token is invalid": "check the user, and that its RSA_PUBLIC_KEY belongs to private_key_file",
    "Incorrect username or password|Invalid OAuth|token is invalid": "check the user, and the password or the token",
    "No active warehouse": "name a warehouse in the URL, and grant the role USAGE on it",
    "not authorized|Insufficient privileges": "grant the role USAGE on the database and schema, and SELECT",
    "timeout|timed out|canceled": "if the warehouse is only slow, raise read_timeout in the URL",
    "404|Could not connect|Failed to execute request": "check the account's identifier, such as myorg-myaccount",
}


class Snowflake(ColumnarDatabase):
    dialect = "snowflake"
    spellings = Spellings(
        text="COLLATE(CAST({0} AS VARCHAR), '')",
        hexadecimal="LOWER(HEX_ENCODE({0}))",
        structured="CAST({0} AS VARIANT)",
        parsed="PARSE_JSON({0})",
        wall_clock="CAST({0} AS TIMESTAMP_NTZ)",
        utc="CAST(CONVERT_TIMEZONE('UTC', {0}) AS TIMESTAMP_NTZ)",
        from_zone="CONVERT_TIMEZONE({1}, 'UTC', {0})",
        micros=_MICROS,
        time_micros="DATEDIFF(MICROSECOND, CAST('00:00:00' AS TIME), {0})",
        by_type=_BY_TYPE,
    )
    least_billed_s = 60
    _ranged_kinds = VALUE_ORDERED
    _keys_per_statement = 16_000  # Older accounts take 16,384 values in a list.

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        known = ["warehouse", "role", "private_key_file", "authenticator", "query_tag", "wide_integers", "endpoint"]
        self._url = url = Url(address, known)
        self._server = server = url.server()
        database, _, schema = server.path.partition("/")
        if not (server.user and server.host and database) or server.port or "/" in schema:
            raise url.error(
                "needs a user, an account and a database; write it like "
                "snowflake://reader@myorg-myaccount/ANALYTICS/PUBLIC?warehouse=W&private_key_file=/run/secrets/key.p8"
            )
        self._database, self.default_schema = _stored_name(database), _stored_name(schema or "public")
        self._wide_integers = url.flag("wide_integers")
        self._authenticator = url.choice("authenticator", ("snowflake", "oauth"), "snowflake")

    def schemas(self) -> list[str]:
        shown = self._show(f"SCHEMAS IN DATABASE {self._quote(self._database)}")
        return sorted(row["name"] for row in shown if row["name"].upper() != "INFORMATION_SCHEMA")

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        known = self.schemas()
        schema = schema if schema in known else _stored_name(schema)
        if schema not in known:
            return []
        place = f"{self._quote(self._database)}.{self._quote(schema)}"
        objects, keys = self._show(f"OBJECTS IN SCHEMA {place}"), self._show(f"PRIMARY KEYS IN SCHEMA {place}")
        if len(objects) >= _MOST_SHOWN:
            raise self._error(None, f"{schema} has {_MOST_SHOWN:,} tables or more; give the role grants on fewer")
        wanted = {row["name"]: row for row in objects if is_named(row["name"], names)}
        key_of = defaultdict(list)
        for row in sorted(keys, key=lambda row: int(row["key_sequence"])):
            key_of[row["table_name"]].append(row["column_name"])
        columns = self._columns(place, list(wanted))
        return [
            Table(
                schema,
                name,
                tuple(columns[name]),
                tuple(key_of[name]),
                row.get("rows") if row["kind"] == "TABLE" else None,
                view="VIEW" in row["kind"],
                error=None if columns[name] else "Snowflake shows none of its columns; grant the role SELECT on it",
            )
            for name, row in sorted(wanted.items())
        ]

    def _columns(self, schema: str, tables: list[str]) -> dict[str, list[Column]]:
        """One command lists a schema's columns, unless they are too many or one of its views is broken."""
        shown: list[dict[str, Any]] = []
        if len(tables) > 1:
            with contextlib.suppress(DatabaseError):
                shown = self._show(f"COLUMNS IN SCHEMA {schema}")
        if not 0 < len(shown) < _MOST_SHOWN:
            shown = []
            for table in tables:
                with contextlib.suppress(MissingTableError):
                    shown += self._show(f"COLUMNS IN {schema}.{self._quote(table)}")
        columns = defaultdict(list)
        for row in shown:
            columns[row["table_name"]].append(
                self._column(row["column_name"], json.loads(row["data_type"]), row["default"])
            )
        return columns

    def _column(self, name: str, type_: dict[str, Any], default: str | None = None) -> Column:
        declared, scale = type_["type"].lower(), type_.get("scale")
        kind, facts = _KINDS.get(declared, Kind.TEXT), dict[str, Any]()
        if declared == "fixed":
            precision = type_["precision"]
            declared = f"number({precision},{scale})"
            # Every integer type is another name for NUMBER(38,0), which nearly always holds what fits in 64 bits.
            whole = not scale and (precision < 19 or (precision in (19, 38) and not self._wide_integers))
            kind, facts = (Kind.INT, {"bits": 64}) if whole else (Kind.DECIMAL, {"length": precision, "scale": scale})
        elif (name.upper(), declared) == ("RECORD_METADATA", "variant"):
            kind, declared, facts = Kind.INT, _KAFKA_METADATA, {"bits": 64}
        elif kind in (Kind.TIME, Kind.TIMESTAMP):
            facts = {"scale": 6 if scale is None else min(scale, 6), "zoned": declared.endswith(("_tz", "_ltz"))}
        elif kind is Kind.FLOAT:
            facts = {"bits": 64}
        return Column(name, kind, declared, nullable=type_["nullable"], default=literal_default(default), **facts)

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as connection, connection.cursor() as cursor:
            fields = cursor.describe(f"SELECT * FROM {self._relation(query)} LIMIT 0")
        types = [field._asdict() | {"type": FIELD_ID_TO_NAME[field.type_code]} for field in fields]
        return [self._column(type_["name"], type_ | {"nullable": True}) for type_ in types]

    def _connect(self) -> Any:
        url, options = self._url, self._url.options
        return snowflake.connector.connect(
            account=self._server.host.removesuffix(".snowflakecomputing.com"),
            user=self._server.user,
            database=self._quote(self._database),
            schema=self._quote(self.default_schema),
            warehouse=options.get("warehouse"),
            role=options.get("role"),
            login_timeout=url.connect_timeout_s,
            network_timeout=url.read_timeout_s,
            socket_timeout=url.read_timeout_s,
            # Otherwise the client asks the clouds' metadata addresses where it runs, and reports our packages.
            platform_detection_timeout_seconds=0.0,
            log_imported_packages_in_telemetry=False,
            client_prefetch_threads=2,
            session_parameters={
                "QUERY_TAG": options.get("query_tag", "cdc-reconciler"),
                "TIMEZONE": "UTC",
                "STATEMENT_TIMEOUT_IN_SECONDS": url.read_timeout_s,
                "ABORT_DETACHED_QUERY": True,
                "CLIENT_TELEMETRY_ENABLED": False,
                # An account's own settings could cut a result short, or change what a quoted name means.
                "ROWS_PER_RESULTSET": 0,
                "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
            },
            **self._login(),
            **self._endpoint(),
        )

    def _login(self) -> dict[str, Any]:
        password, key_file = self._address.password, self._url.options.get("private_key_file")
        if key_file:
            try:
                pem = Path(key_file).expanduser().read_bytes()
                return {"private_key": load_pem_private_key(pem, password.encode() if password else None)}
            except (OSError, ValueError, TypeError) as error:
                raise DatabaseError(
                    f"private_key_file must name a PEM private key, whose passphrase is the password: {error}"
                ) from None
        if not password:
            raise DatabaseError("there is no way to log in; give private_key_file, or a password")
        if self._authenticator == "oauth":
            return {"authenticator": "oauth", "token": password}
        return {"password": password}

    def _endpoint(self) -> dict[str, Any]:
        if "endpoint" not in self._url.options:
            return {}
        parts = urlsplit(self._url.options["endpoint"])
        return {"protocol": parts.scheme, "host": parts.hostname, "port": parts.port or 443}

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if not isinstance(error, Error | OSError):
            return None
        return MissingTableError if _MISSING.search(str(error)) else DatabaseError, with_fix(str(error), _FIXES)

    def _show(self, what: str) -> list[dict[str, Any]]:
        with self._session() as connection, connection.cursor(snowflake.connector.DictCursor) as cursor:
            return list(cursor.execute(f"SHOW {what}").fetchall())

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as connection, connection.cursor() as cursor:
            return list(cursor.execute(sql).fetchall())

    def _batches(self, sql: str, table: Table) -> Iterator[pa.RecordBatch]:
        with self._session(table) as connection, connection.cursor() as cursor:
            for chunk in each_within(self._url.read_timeout_s, cursor.execute(sql).fetch_arrow_batches()):
                yield from _with_64_bit_integers(chunk).to_batches()

    def _field(self, name: str, column: Column) -> str:
        name = _BY_TYPE.get(column.declared, "{0}").format(name)
        match column.kind:
            case Kind.TIMESTAMP:  # The client's own conversion ends in 2262.
                return _MICROS.format(name)
            case Kind.TIME:
                return str(self.spellings.time_micros).format(name)
            case Kind.JSON | Kind.ARRAY:
                return _JSON.format(name)
            case Kind.DECIMAL | Kind.UUID | Kind.TEXT if column.declared != "text":
                return f"CAST({name} AS VARCHAR)"
        return name

    def _operand(self, column: Column) -> str:
        name = self._quote(column.name)
        return name if column.kind in (Kind.TIMESTAMP, Kind.TIME, Kind.DECIMAL) else self._field(name, column)

    def _literals(self, value: Any, column: Column) -> list[str]:
        match value:
            case int():
                return [str(value)]
            case float():  # A bare number would be a NUMBER, of 38 digits at most.
                return [f"CAST('{value!r}' AS DOUBLE)"] if math.isfinite(value) else []
            case Decimal():
                return digits(value, column)
            case bytes():
                return [f"TO_BINARY('{value.hex()}', 'HEX')"]
            case timedelta():
                return [f"CAST('{(datetime.min + value).time()}' AS TIME)"] if value.days == 0 else []
            case date():
                return [f"CAST('{value}{'+00:00' if column.zoned else ''}' AS {column.declared})"]
        return [escaped(value)]


def _stored_name(name: str) -> str:
    """As in Snowflake's SQL, a name is in upper case unless it is in double quotes."""
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] == '"' else name.upper()


def _with_64_bit_integers(chunk: pa.Table) -> pa.Table:
    """Each chunk of a result has the narrowest types that hold its own numbers."""
    numbers = [pa.types.is_integer(type_) or pa.types.is_decimal(type_) for type_ in chunk.schema.types]
    try:
        arrays = [array.cast(pa.int64()) if number else array for array, number in zip(chunk, numbers, strict=True)]
    except pa.ArrowInvalid:
        raise DatabaseError("an integer does not fit in 64 bits; add wide_integers=true to the URL") from None
    return pa.Table.from_arrays(arrays, chunk.column_names)
