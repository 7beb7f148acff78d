"""DuckDB files. A reader keeps every writer out of the file, so it is open only while a statement runs."""

import contextlib
import os
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa
import tenacity

from connectors.sql.checksums import ChecksummedDatabase, Hashing
from connectors.sql.columnar import ColumnarDatabase, digits
from connectors.sql.database import BATCH_BYTES, is_named, literal_default, sized, tuples
from connectors.sql.indexes import UniqueIndex, key_of
from connectors.sql.ranged import VALUE_ORDERED
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings
from reconciler.core.stored import SpecialValue
from reconciler.core.versions import MIN_US

_SIGNED_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64}
_INT_BITS = _SIGNED_BITS | {f"u{name}": bits for name, bits in _SIGNED_BITS.items()}
_FLOAT_BITS = {"float": 32, "double": 64}
_TIME_SCALES = {"timestamp_s": 0, "timestamp_ms": 3, "timestamp": 6, "timestamp_ns": 6, "timestamp with time zone": 6}
_KINDS = {
    **dict.fromkeys(_INT_BITS, Kind.INT),
    **dict.fromkeys(_FLOAT_BITS, Kind.FLOAT),
    **dict.fromkeys(_TIME_SCALES, Kind.TIMESTAMP),
    **dict.fromkeys(["decimal", "hugeint", "uhugeint"], Kind.DECIMAL),
    **dict.fromkeys(["json", "struct", "map"], Kind.JSON),
    "boolean": Kind.BOOL,
    "blob": Kind.BINARY,
    "uuid": Kind.UUID,
    "date": Kind.DATE,
    "time": Kind.TIME,
}
_HERE = "database_name = current_database()"
_VECTOR_ROWS = 2048
_SPELLINGS = Spellings(
    text="CAST({0} AS TEXT) COLLATE C",
    structured="JSON_NORMALIZE(TO_JSON({0}))",
    parsed="JSON_NORMALIZE({0})",
    from_zone="({0} AT TIME ZONE {1} AT TIME ZONE 'UTC')",
    json_caveat="JSON numbers are compared as written: 1.0 is not 1.",
)


class _Hashing(Hashing):
    def covers(self, column: Column) -> bool:
        # DuckDB prints a float in another way than other databases do.
        return column.kind not in (Kind.FLOAT, Kind.TIME, Kind.JSON, Kind.ARRAY)

    def remainder(self, value: str, column: Column, prime: int) -> str:
        wide = column.unsigned and column.bits == 64
        return f"({value} % {prime})::BIGINT" if wide else f"{value}::BIGINT % {prime}"

    def micros(self, value: str, column: Column) -> str:
        moment = value if column.zoned else f"TRY_CAST({value} AS TIMESTAMP)"
        known = f"{moment} >= '0001-01-01' AND {moment} < '10000-01-01'"
        return f"CASE WHEN {known} THEN epoch_us({moment}) + {-MIN_US} END"

    def text(self, value: str, column: Column) -> str:
        if column.kind is Kind.BINARY:
            return f"lower(hex({value}))"
        digits = f"{value}::VARCHAR"
        return self.plain_decimal(digits) if column.kind is Kind.DECIMAL and column.scale else digits

    def digest(self, line: str) -> str:
        return f"('0x' || left(sha256({line}), 15))::BIGINT"


class DuckDB(ColumnarDatabase, ChecksummedDatabase):
    dialect = "duckdb"
    spellings = _SPELLINGS
    default_schema = "main"
    _keeps_connection = False
    _takes_special_values = True
    _ranged_kinds = VALUE_ORDERED
    _hashing = _Hashing()

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._url = Url(address, ["memory_limit"])
        self._path = self._url.file()

    def schemas(self) -> list[str]:
        return [name for (name,) in self._rows(f"SELECT schema_name FROM duckdb_schemas() WHERE {_HERE} ORDER BY 1")]

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        where = f"WHERE {_HERE} AND lower(schema_name) = lower({_text(schema)})"
        with self._session() as connection:
            listed = connection.execute(
                f"SELECT table_name, estimated_size FROM duckdb_tables() {where} "
                f"UNION ALL SELECT view_name, NULL FROM duckdb_views() {where} AND NOT internal ORDER BY 1"
            ).fetchall()
            indexes = defaultdict(list)
            for name, primary, key in connection.execute(
                "SELECT table_name, constraint_type = 'PRIMARY KEY', constraint_column_names "
                f"FROM duckdb_constraints() {where} AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')"
            ).fetchall():
                indexes[name].append(UniqueIndex(",".join(key), primary, False, key))
            tables = []
            for name, rows in (row for row in listed if is_named(row[0], names)):
                columns, problem = (), None
                try:
                    columns = _columns(connection, self._relation(Table(schema, name)))  # type: ignore[assignment]
                except duckdb.Error as error:
                    problem = f"DuckDB cannot read it: {str(error).splitlines()[0]}"
                key = key_of(indexes[name], columns)
                tables.append(Table(schema, name, columns, key, rows, view=rows is None, error=problem))
            return tables

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as connection:
            return _columns(connection, f"SELECT * FROM {self._relation(query)}")

    def _connect(self) -> Any:
        if not os.path.isfile(self._path):
            raise DatabaseError(f"there is no file {self._path}; check the path")
        settings: dict[str, Any] = {
            "memory_limit": self._url.options.get("memory_limit", "512MB"),
            "temp_directory": os.path.join(tempfile.gettempdir(), f"reconciler-duckdb-{os.getpid()}"),
            "autoinstall_known_extensions": False,
        }
        patiently = tenacity.Retrying(
            retry=tenacity.retry_if_exception_message(match="(?s).*Could not set lock"),
            stop=tenacity.stop_after_delay(self._url.connect_timeout_s),
            wait=tenacity.wait_random(0.02, 0.2),
            reraise=True,
        )
        connection = patiently(duckdb.connect, self._path, read_only=True, config=settings)
        return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if not isinstance(error, duckdb.Error | OSError):
            return None
        cause = str(error).partition("\n")[0]
        if "interrupt" in cause.lower():
            return DatabaseError, f"no answer in {self._url.read_timeout_s} s; raise read_timeout in the URL"
        if "Could not set lock" in cause:
            return DatabaseError, "a writer holds the file; have it close the file between loads"
        return MissingTableError if re.search("Table with name|Referenced column", cause) else DatabaseError, cause

    @contextlib.contextmanager
    def _timed(self, table: Table | None) -> Iterator[Any]:
        with self._session(table) as connection:
            timer = threading.Timer(self._url.read_timeout_s, connection.interrupt)
            timer.start()
            try:
                yield connection
            finally:
                timer.cancel()

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._timed(table) as connection:
            return list(connection.execute(sql).fetchall())

    def _batches(self, sql: str, table: Table) -> Iterator[pa.RecordBatch]:
        """The result is set aside first, so that a slow consumer does not keep the file locked."""
        with tempfile.SpooledTemporaryFile(BATCH_BYTES) as spool:
            with self._timed(table) as connection:
                reader = connection.sql(sql).to_arrow_reader(_VECTOR_ROWS)
                with reader, pa.ipc.new_stream(spool, reader.schema) as writer:
                    for batch in reader:
                        writer.write_batch(batch)
            spool.seek(0)
            yield from pa.ipc.open_stream(spool)

    def _field(self, name: str, column: Column) -> str:
        if column.kind in (Kind.JSON, Kind.ARRAY):
            return f"to_json({name})::VARCHAR"
        if column.kind is Kind.TIMESTAMP and not column.zoned:
            return f"{name}::TIMESTAMP"
        return f"{name}::VARCHAR" if column.kind in (Kind.TEXT, Kind.DECIMAL, Kind.UUID) else name

    def _operand(self, column: Column) -> str:
        name = self._quote(column.name)
        return self._field(name, column) if column.kind in (Kind.TEXT, Kind.JSON, Kind.ARRAY, Kind.TIMESTAMP) else name

    def _among(self, table: Table, key: Sequence[Column], rows: list[list[str]]) -> str:
        return f"({', '.join(map(self._operand, key))}) IN (VALUES {tuples(rows)})"

    def _literals(self, value: Any, column: Column) -> list[str]:
        match value:
            case int():
                return [str(value)]
            case str() if not isinstance(value, SpecialValue):
                return [_text(value)]
            case bytes():
                return [f"unhex('{value.hex()}')"]
            case Decimal():
                return [f"TRY_CAST('{number}' AS {column.declared})" for number in digits(value, column)]
            case timedelta():
                return [f"TRY_CAST('{value}' AS TIME)"] if value.days == 0 else []
        cast = "timestamp" if column.kind is Kind.TIMESTAMP and not column.zoned else column.declared
        return [f"TRY_CAST('{value}' AS {cast})"]


def _columns(connection: Any, relation: str) -> tuple[Column, ...]:
    described = connection.execute(f"DESCRIBE {relation}").fetchall()
    return tuple(_column(name, type_.lower(), null == "YES", default) for name, type_, null, _, default, _ in described)


def _column(name: str, declared: str, nullable: bool, default: str | None) -> Column:
    base = declared.partition("(")[0]
    kind = Kind.ARRAY if declared.endswith("]") else _KINDS.get(base, Kind.TEXT)
    size: dict[str, Any] = {}
    if kind is Kind.DECIMAL:
        size = sized(kind, declared) or {"length": 39, "scale": 0}
    elif kind in (Kind.TIME, Kind.TIMESTAMP):
        size = {"scale": _TIME_SCALES.get(base, 6)}
    return Column(
        name,
        kind,
        declared,
        bits=(_INT_BITS | _FLOAT_BITS).get(declared),
        unsigned=kind is Kind.INT and base.startswith("u"),
        zoned=declared == "timestamp with time zone",
        nullable=nullable,
        default=literal_default(default),
        **size,
    )


def _text(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
