"""BigQuery. The catalogue comes from its API, which is free; rows come from queries, which are billed by the byte."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import grpc
import pyarrow as pa
import requests
from google.api_core.exceptions import BadRequest, Forbidden, GoogleAPIError, NotFound
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery, bigquery_storage
from google.cloud.bigquery_storage_v1.services.big_query_read.transports import BigQueryReadGrpcTransport

from connectors.sql.columnar import ColumnarDatabase, digits, escaped
from connectors.sql.connection import each_within, with_fix
from connectors.sql.database import BATCH_ROWS, is_named, literal_default
from connectors.sql.url import Url
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.spellings import Spellings

_MIB = 1 << 20
_LEAST_BILLED = 10 * _MIB
"""For each query, and for each table that it refers to."""
_KEYS_SURE_TO_FIT = 2_000
"""In one statement, at 400 characters for all the spellings of a key."""
_LARGEST_RESULT = 10 * 10**9
"""Compressed. BigQuery refuses a larger one unless it may write it to a table of ours."""
_INTERVAL = re.compile(r"(\d+)-(\d+) (\d+) (\d+):(\d+):(\d+(?:\.\d+)?)")
_INTERVAL_UNITS_S = (366 * 86_400, 31 * 86_400, 86_400, 3600, 60, 1)
_FIXES = {
    "invalid_grant|expired|Reauthentication": "renew the credentials",
    "Access Denied": "grant bigquery.dataViewer on the dataset, and bigquery.jobUser on the project that pays",
    "too large to return": "read the table itself and not a view or a query, or narrow it with scope or where",
}
# In BigQuery's words, and in the emulator's.
_NO_COLUMN = re.compile("Unrecognized name|Referenced column")
# The API still uses the type names of legacy SQL.
_RENAMED = {"integer": "int64", "float": "float64", "boolean": "bool", "record": "struct"}
_TYPES: dict[str, tuple[Kind, dict[str, Any]]] = {
    "int64": (Kind.INT, {"bits": 64}),
    "float64": (Kind.FLOAT, {"bits": 64}),
    "numeric": (Kind.DECIMAL, {"length": 38, "scale": 9}),
    "bignumeric": (Kind.DECIMAL, {"length": 76, "scale": 38}),
    "bool": (Kind.BOOL, {}),
    "bytes": (Kind.BINARY, {}),
    "date": (Kind.DATE, {}),
    "time": (Kind.TIME, {"scale": 6}),
    "datetime": (Kind.TIMESTAMP, {"scale": 6}),
    "timestamp": (Kind.TIMESTAMP, {"scale": 6, "zoned": True}),
    "json": (Kind.JSON, {}),
    "struct": (Kind.JSON, {}),
}
_SPELLINGS = Spellings(
    hexadecimal="TO_HEX({0})",
    structured="TO_JSON_STRING({0})",
    parsed="TO_JSON_STRING(PARSE_JSON({0}))",
    wall_clock="CAST({0} AS DATETIME)",
    utc="DATETIME({0})",
    from_zone="DATETIME(TIMESTAMP({0}, {1}))",
    micros="UNIX_MICROS(TIMESTAMP({0}))",
    time_micros="TIME_DIFF({0}, TIME '00:00:00', MICROSECOND)",
    by_type={"geography": "ST_ASTEXT({0})"},
    spans_databases=True,
)


class _TooLargeError(DatabaseError):
    """BigQuery refused a result for its size. It bills no query that fails."""


class BigQuery(ColumnarDatabase):
    dialect = "bigquery"
    spellings = _SPELLINGS

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        known = ["credentials_path", "billing_project", "location", "endpoint", "storage_endpoint", "anonymous"]
        self._url = url = Url(address, known)
        server = url.server()
        self._project, self.default_schema = server.host, server.path
        self._anonymous = url.flag("anonymous")
        if not self._project or server.port or "/" in server.path:
            raise url.error("must name a project and a dataset; write it like bigquery://my-project/analytics")
        if self._anonymous and "endpoint" not in url.options:
            raise url.error("is anonymous, which only an emulator accepts; add its endpoint=http://127.0.0.1:9050")
        self._may_use_storage = "endpoint" not in url.options or "storage_endpoint" in url.options
        # By default the client tries again for ten minutes, and waits for ever.
        self._retry = bigquery.DEFAULT_RETRY.with_deadline(url.connect_timeout_s)
        self._patience = {"retry": self._retry, "timeout": url.read_timeout_s}

    def schemas(self) -> list[str]:
        with self._session() as client:
            return sorted(dataset.dataset_id for dataset in client.list_datasets(self._project, **self._patience))

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        with self._session() as client:
            try:
                listed = list(client.list_tables(bigquery.DatasetReference(self._project, schema), **self._patience))
            except NotFound:
                return []
            tables = []
            for item in sorted(listed, key=lambda item: item.table_id):
                try:
                    if is_named(item.table_id, names):
                        tables.append(_table(client.get_table(item.reference, **self._patience)))
                except NotFound:
                    continue  # It was dropped a moment ago.
                except Forbidden as error:
                    tables.append(Table(schema, item.table_id, error=f"{_cause(error)}; grant bigquery.dataViewer"))
            return tables

    def estimate_bytes(self, table: Table, columns: Sequence[Column], keys: int | None = None) -> int:
        """A look-up is priced as a scan, since what clustering saves is known only afterwards."""
        job = self._dry_run(self._selection(table, columns, "1 = 1"), table)
        processed = math.ceil((job.total_bytes_processed or 0) / _MIB) * _MIB
        # Of several tables, all but one may be small, and each is then billed at the minimum.
        billed: int = max(processed, _LEAST_BILLED) + _LEAST_BILLED * max(len(job.referenced_tables) - 1, 0)
        return billed * (_pieces(table, processed) if keys is None else math.ceil(keys / _KEYS_SURE_TO_FIT))

    def _select(self, table: Table, columns: Sequence[Column], where: str) -> Iterator[pa.RecordBatch]:
        """A result that is too large is read in pieces, by a hash of the key."""
        try:
            yield from super()._select(table, columns, where)
        except _TooLargeError:
            processed = self._dry_run(self._selection(table, columns, "1 = 1"), table).total_bytes_processed
            if (pieces := _pieces(table, processed or 0)) == 1:
                raise
            key = [column for column in columns if column.name in table.key] or columns[:1]
            hashed = f"FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({', '.join(map(self._operand, key))})))"
            for piece in range(pieces):
                yield from super()._select(table, columns, f"({where}) AND ABS(MOD({hashed}, {pieces})) = {piece}")

    def _dry_run(self, sql: str, table: Table) -> Any:
        with self._session(table) as client:
            config = bigquery.QueryJobConfig(dry_run=True, use_query_cache=False)
            return client.query(sql, config, job_retry=None, **self._patience)

    def _query_columns(self, query: Table) -> Iterable[Column]:
        with self._session(query) as client:  # LIMIT 0 reads nothing, and is not billed.
            job = self._run(client, f"SELECT * FROM {self._relation(query)} LIMIT 0")
            return list(map(_column, self._result(job).schema))

    def _connect(self) -> Any:
        options = self._url.options
        dataset = f"{self._project}.{self.default_schema}" if self.default_schema else None
        settings: dict[str, Any] = {
            "project": options.get("billing_project", self._project),
            "location": options.get("location"),
            "client_options": {"api_endpoint": options.get("endpoint")},
            "default_query_job_config": bigquery.QueryJobConfig(
                default_dataset=dataset, labels={"tool": "cdc-reconciler"}
            ),
        }
        if "credentials_path" not in options:
            return bigquery.Client(credentials=AnonymousCredentials() if self._anonymous else None, **settings)  # type: ignore[no-untyped-call, unused-ignore]
        try:
            return bigquery.Client.from_service_account_json(options["credentials_path"], **settings)  # type: ignore[no-untyped-call, unused-ignore]
        except (OSError, ValueError) as error:
            raise DatabaseError(f"credentials_path must name a service account's JSON key: {error}") from None

    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        if isinstance(error, TimeoutError | requests.Timeout):
            return DatabaseError, f"no answer in {self._url.read_timeout_s} s; raise read_timeout in the URL"
        if not isinstance(error, GoogleAPIError | GoogleAuthError | OSError):
            return None
        missing = isinstance(error, NotFound) or (isinstance(error, BadRequest) and _NO_COLUMN.search(str(error)))
        too_large = "too large to return" in str(error)
        kind = MissingTableError if missing else _TooLargeError if too_large else DatabaseError
        return kind, with_fix(_cause(error), _FIXES)

    def _run(self, client: Any, sql: str) -> Any:
        """A failed job is not run again here, as that could be billed again."""
        # Not query_and_wait, which takes a reply that carries errors for an empty result.
        return client.query(
            sql,
            bigquery.QueryJobConfig(job_timeout_ms=1000 * self._url.read_timeout_s),
            job_retry=None,
            **self._patience,
        )

    def _result(self, job: Any) -> Any:
        return job.result(page_size=BATCH_ROWS, job_retry=None, **self._patience)

    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        with self._session(table) as client:
            return [row.values() for row in self._result(self._run(client, sql))]

    def _batches(self, sql: str, table: Table) -> Iterator[pa.RecordBatch]:
        with self._session(table) as client:
            job = self._run(client, sql)
            if self._may_use_storage:
                with self._storage_client(client) as storage:
                    streamed = self._result(job).to_arrow_iterable(storage, max_queue_size=2, max_stream_count=2)
                    batches = each_within(self._url.read_timeout_s, iter(streamed))
                    try:
                        first = list(islice(batches, 1))
                    except (GoogleAPIError, DatabaseError):  # REST is slower, but needs no gRPC and no further grant.
                        self._may_use_storage = False
                    else:
                        yield from chain(first, batches)
                        return
            yield from self._result(job).to_arrow_iterable()

    def _storage_client(self, client: Any) -> Any:
        """For the Storage Read API. The client library takes a small result from its first reply instead."""
        endpoint = self._url.options.get("storage_endpoint")
        reader: Any = bigquery_storage.BigQueryReadClient
        if self._anonymous:
            transport = BigQueryReadGrpcTransport(channel=grpc.insecure_channel(endpoint))
            return reader(transport=transport)
        return reader(credentials=client._credentials, client_options={"api_endpoint": endpoint})

    def _quote(self, name: str) -> str:
        return escaped(name, "`")

    def _stored(self, table: Table) -> str:
        # Without an alias, a column that has its table's name would mean the whole row.
        return f"{self._quote(self._project)}.{super()._stored(table)} AS _reconciler_table"

    def _field(self, name: str, column: Column) -> str:
        if column.kind in (Kind.JSON, Kind.ARRAY):
            return f"IF({name} IS NULL, NULL, TO_JSON_STRING({name}))"
        if column.declared == "geography":
            return f"ST_ASTEXT({name})"
        printed = column.kind is Kind.DECIMAL or (column.kind is Kind.TEXT and column.declared != "string")
        return f"CAST({name} AS STRING)" if printed else name

    def _operand(self, column: Column) -> str:
        name = self._quote(column.name)
        return name if column.kind is Kind.DECIMAL else self._field(name, column)

    def _literals(self, value: Any, column: Column) -> list[str]:
        match value:
            case int():
                return [str(value)]
            case float():
                return [f"{value:.17e}"] if math.isfinite(value) else []
            case Decimal():
                return [f"PARSE_{column.declared.upper()}('{number}')" for number in digits(value, column)]
            case bytes():
                return [f"FROM_HEX('{value.hex()}')"]
            case timedelta():
                return [f"TIME '{(datetime.min + value).time()}'"] if value.days == 0 else []
            case date():
                return [f"{column.declared} '{value}{'+00' if column.zoned else ''}'"]
        return [escaped(value)]


def _pieces(table: Table, processed: int) -> int:
    """Only of a plain table do the bytes that are read tell how large the result is."""
    return 1 if table.view or table.query else max(1, math.ceil(processed / _LARGEST_RESULT))


def _staleness_us(interval: str | None) -> int:
    """The API prints an interval as years-months days hours:minutes:seconds."""
    if not interval:
        return 0
    if not (parts := _INTERVAL.fullmatch(interval)):
        raise DatabaseError(f"a table has the max_staleness {interval!r}, which is not understood; exclude the table")
    return round(1e6 * sum(float(part) * unit for part, unit in zip(parts.groups(), _INTERVAL_UNITS_S, strict=True)))


def _table(table: Any) -> Table:
    primary_key = table.table_constraints and table.table_constraints.primary_key
    view = table.table_type in ("VIEW", "MATERIALIZED_VIEW")
    needs_filter = "it requires a partition filter; read it through a view that has one"
    return Table(
        table.dataset_id,
        table.table_id,
        tuple(map(_column, table.schema)),
        tuple(primary_key.columns) if primary_key else (),
        None if view else table.num_rows,
        view=view,
        error=needs_filter if table.require_partition_filter else None,
        staleness_us=_staleness_us(table.max_staleness),
    )


def _column(field: Any) -> Column:
    declared = _RENAMED.get(field.field_type.lower(), field.field_type.lower())
    if field.mode == "REPEATED":
        return Column(field.name, Kind.ARRAY, f"array<{declared}>", nullable=False)
    kind, facts = _TYPES.get(declared, (Kind.TEXT, {}))
    if kind is Kind.DECIMAL and field.precision:
        facts = {"length": field.precision, "scale": field.scale or 0}
    elif field.max_length:
        facts = {"length": field.max_length}
    default = literal_default(field.default_value_expression)
    return Column(field.name, kind, declared, nullable=field.mode != "REQUIRED", default=default, **facts)


def _cause(error: Exception) -> str:
    details = getattr(error, "errors", None)
    return str(details[0].get("message", error) if details and isinstance(details[0], dict) else error)
