"""On bqemulator, which keeps no primary keys and says that every query reads 0 bytes."""

import base64
import contextlib
import json
import sqlite3
from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.core.catalogue import Kind
from reconciler.core.errors import DatabaseError
from reconciler.core.protocols import Billed
from reconciler.discovery import discover
from reconciler.lookup.budget import ByteBudget, OverBudgetError
from reconciler.testing import DatabaseContract
from tests.connectors.bigquery_emulator import bigquery, bigquery_server  # noqa: F401
from tests.connectors.sql_tables import described, opened, scanned

pytestmark = pytest.mark.stack
MIB = 1 << 20


@pytest.fixture
def dataset(bigquery):  # noqa: F811
    return bigquery


class TestContract(DatabaseContract):
    types = {
        Kind.INT: "INT64",
        Kind.DECIMAL: "NUMERIC",
        Kind.FLOAT: "FLOAT64",
        Kind.BOOL: "BOOL",
        Kind.TEXT: "STRING",
        Kind.BINARY: "BYTES",
        Kind.DATE: "DATE",
        Kind.TIME: "TIME",
        Kind.TIMESTAMP: "DATETIME",
    }
    kinds = tuple(types)
    declares_keys = False
    odd_names = ("select", "MixedCase")
    many_rows = 300

    @pytest.fixture
    def url(self, dataset):
        self.dataset = dataset
        return dataset.url

    def create(self, name, columns, key):
        from google.cloud.bigquery import SchemaField, Table

        fields = [SchemaField(column, self.types[kind]) for column, kind in columns.items()]
        self.dataset.client.create_table(Table(f"{self.dataset.project}.{self.dataset.name}.{name}", fields))

    def insert(self, name, columns, rows):
        documents = [dict(zip(columns, map(as_json, row), strict=True)) for row in rows]
        assert not self.dataset.client.insert_rows_json(f"{self.dataset.name}.{name}", documents, retry=None)


def as_json(value):
    if isinstance(value, timedelta):
        return str(value).zfill(8)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, Decimal | date) else value


def test_instants_and_nested_values(dataset):
    dataset.execute("CREATE TABLE t (moment TIMESTAMP, tags ARRAY<INT64>, address STRUCT<zip INT64>)")
    dataset.execute("INSERT INTO t VALUES (TIMESTAMP '1970-01-01 05:00:01.000001+05', [1, 2], STRUCT(7 AS zip))")
    with opened(dataset.url) as database:
        table = described(database)
        ((moment, tags, address),) = scanned(database, table)
    assert [column.kind for column in table.columns] == [Kind.TIMESTAMP, Kind.ARRAY, Kind.JSON]
    assert (table.columns[0].zoned, moment, json.loads(tags), json.loads(address)) == (
        True,
        1_000_001,
        [1, 2],
        {"zip": 7},
    )


def test_estimates_mind_the_minimum_of_each_query_and_each_table(dataset, monkeypatch):
    dataset.execute("CREATE TABLE t (id INT64)")
    with opened(dataset.url) as database:
        table = described(database)
        assert isinstance(database, Billed)
        estimates = [database.estimate_bytes(table, table.columns, keys) for keys in (None, 0, 1, 2001)]
        assert estimates == [10 * MIB, 0, 10 * MIB, 20 * MIB]
        join = SimpleNamespace(total_bytes_processed=50 * MIB + 1, referenced_tables=["t", "small"])
        monkeypatch.setattr(database, "_dry_run", lambda *_: join)
        assert database.estimate_bytes(table, table.columns) == 61 * MIB


def test_look_ups_stop_at_the_days_bytes(dataset):
    dataset.execute("CREATE TABLE t (id INT64)")
    budget = ByteBudget(25 * MIB)
    with opened(dataset.url) as database:
        table = described(database)
        for _ in range(2):
            budget.charge(database, table, table.columns, 1)
        with pytest.raises(OverBudgetError, match="max_bytes_per_day"):
            budget.charge(database, table, table.columns, 1)
    assert budget.spent_today() == 20 * MIB


def test_a_wrong_key_file_is_an_error_that_shows_none_of_it(dataset, tmp_path):
    (tmp_path / "key.json").write_text('{"private_key": "hunter2"}')
    for name in "key.json", "absent.json":
        url = f"{dataset.url}&credentials_path={tmp_path / name}"
        with opened(url) as database, pytest.raises(DatabaseError, match="service account's JSON key") as failure:
            database.schemas()
        assert "hunter2" not in str(failure.value)


@pytest.mark.timeout(60)
def test_a_frozen_service_is_an_error_until_it_thaws(dataset):
    dataset.execute("CREATE TABLE t (id INT64)")
    with opened(dataset.url + "&read_timeout=2&connect_timeout=1") as database:
        table = described(database)
        dataset.server.freeze()
        with pytest.raises(DatabaseError):
            database.count(table)
        dataset.server.thaw()
        assert database.count(table) == 0


def test_a_large_result_comes_through_the_storage_api_or_else_without_it(dataset, monkeypatch):
    from google.api_core.exceptions import PermissionDenied
    from google.cloud.bigquery_storage import BigQueryReadClient

    dataset.execute("CREATE TABLE t AS SELECT id FROM UNNEST(GENERATE_ARRAY(1, 500)) AS id")
    # The emulator keeps no table of a query's result, so this one stands for it.
    dataset.execute("CREATE TABLE result AS SELECT id AS _reconciler_0 FROM t")
    sessions, create = [], BigQueryReadClient.create_read_session

    def granted_once(*arguments, **options):
        sessions.append(options)
        if len(sessions) > 1:
            raise PermissionDenied("the user does not have 'bigquery.readsessions.create' permission")
        options["read_session"].table = f"projects/{dataset.project}/datasets/{dataset.name}/tables/result"
        return create(*arguments, **options)

    monkeypatch.setattr(BigQueryReadClient, "create_read_session", granted_once)
    monkeypatch.setattr("connectors.bigquery.BATCH_ROWS", 100)
    with opened(f"{dataset.url}&storage_endpoint={dataset.server.host}:{dataset.server.grpc_port}") as database:
        for _ in range(3):
            assert sorted(scanned(database, described(database))) == [(key,) for key in range(1, 501)]
    assert len(sessions) == 2


def test_a_result_that_is_refused_for_its_size_is_read_in_pieces(dataset, monkeypatch):
    from google.api_core.exceptions import Forbidden

    dataset.execute("CREATE TABLE t AS SELECT id FROM UNNEST(GENERATE_ARRAY(1, 50)) AS id")
    with opened(dataset.url) as database:
        table, result = described(database), database._result

        def at_most_40_rows(job):
            if (rows := result(job)).total_rows > 40:
                raise Forbidden("Response too large to return. Consider specifying a destination table.")
            return rows

        monkeypatch.setattr(database, "_result", at_most_40_rows)
        large = SimpleNamespace(total_bytes_processed=25_000 * MIB, referenced_tables=["t"])
        monkeypatch.setattr(database, "_dry_run", lambda *_: large)
        assert sorted(scanned(database, table)) == [(key,) for key in range(1, 51)]
        assert database.estimate_bytes(table, table.columns) == 3 * 25_000 * MIB
        with pytest.raises(DatabaseError, match="read the table itself"):
            scanned(database, replace(table, view=True))


def test_a_tables_max_staleness_is_added_to_its_grace(dataset, monkeypatch, tmp_path):
    """The emulator does not keep the option."""
    dataset.execute("CREATE TABLE t (id INT64)")
    monkeypatch.setattr("google.cloud.bigquery.Table.max_staleness", "0-0 0 0:15:0")
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as source:
        source.execute("CREATE TABLE t (id integer PRIMARY KEY)")
    pipeline = Pipeline.model_validate({"source": f"sqlite:///{tmp_path}/shop.db", "warehouse": dataset.url})
    (plan,) = discover("shop", pipeline).plans
    assert plan.grace_us == plan.confirm_us == (5 + 15) * 60 * 10**6
