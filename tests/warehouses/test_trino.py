"""On a real Trino, which also serves as a second reader and writer of Iceberg."""

import random

import pytest

from reconciler.core.catalogue import Kind
from reconciler.core.errors import DatabaseError
from tests.connectors.sql_tables import STANDARD_TYPES, described, fetched, opened, scanned
from tests.diff.test_query import (  # noqa: F401
    Place,
    test_a_window_a_loader_a_precision_and_a_query,
    test_every_type_and_a_null_key,
    test_times_are_equal_in_the_query_when_they_are_in_the_core,
)
from tests.stack.server import USER, unique_name
from tests.stack.trino import TrinoServer
from tests.stack.waiting import wait_for
from tests.warehouses import lakes
from tests.warehouses.contract import WarehouseContract

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def trino():
    with TrinoServer() as server:
        wait_for(lambda: server.execute("SELECT * FROM system.runtime.nodes WHERE state = 'active'"), "a worker")
        yield server


@pytest.fixture
def place(trino):
    schema = unique_name("db")
    trino.execute(f"CREATE SCHEMA {schema}")
    url = f"trino://{USER}@{trino.host}:{trino.port}/memory/{schema}"
    return Place("trino", url, lambda sql: trino.execute(sql, schema))


class TestContract(WarehouseContract):
    types = STANDARD_TYPES | {Kind.BINARY: "varbinary", Kind.TIME: "time(6)", Kind.TIMESTAMP: "timestamp(6)"}
    declares_keys = keeps_case = False
    odd_names = tuple(name.lower() for name in WarehouseContract.odd_names)
    many_rows = 600

    @pytest.fixture
    def url(self, place):
        self.execute = place.run
        return place.url

    def create(self, name, columns, key):
        super().create(name, columns, ())


def test_zoned_fine_narrow_and_nested_types(place):
    place.run("""CREATE TABLE t AS SELECT TIMESTAMP '1970-01-01 05:00:01.000001999 +05:00' AS at, REAL '7.654321' AS f,
        CAST('K9' AS char(4)) AS code, IPADDRESS '::1' AS ip, ARRAY[1, NULL] AS tags, JSON '{"a": 1.5}' AS doc,
        CAST(ROW(7) AS row(zip int)) AS address, CAST(NULL AS array(int)) AS nothing""")
    with opened(place.url) as database:
        table = described(database)
        ((moment, single, code, *texts),) = scanned(database, table)
    assert (moment, single, code.rstrip()) == (1_000_001, 7.654321193695068, "K9")
    assert texts == ["::1", "[1,null]", '{"a":1.5}', '{"zip":7}', None]


def test_a_look_up_of_composite_keys_returns_no_mixed_pair(place):
    place.run("CREATE TABLE t AS SELECT n AS id, CAST(n AS varchar) AS code FROM UNNEST(sequence(1, 9000)) AS s (n)")
    with opened(place.url) as database:
        assert len(fetched(database, described(database), *([n, str(n - n % 2)] for n in range(1, 501)))) == 250


def test_a_missing_grant_and_a_wrong_catalogue_name_their_fixes(place):
    place.run("CREATE TABLE t (id int)")
    with opened(place.url) as database:
        table = described(database)
    with opened(place.url.replace(USER, "nobody")) as database, pytest.raises(DatabaseError, match="grant the user"):
        database.count(table)
    with opened(place.url.replace("memory", "hive")) as database, pytest.raises(DatabaseError, match="the catalogue"):
        database.schemas()


def test_a_query_that_is_too_slow_is_cancelled(place, trino):
    numbers = "UNNEST(sequence(1, 10000))"
    with opened(place.url) as database:
        slow = database.describe_query(
            f"SELECT max(a + b + c) AS most FROM {numbers} x (a), {numbers} y (b), {numbers} z (c)"
        )
    with opened(place.url + "?read_timeout=2") as database, pytest.raises(DatabaseError, match="raise read_timeout"):
        scanned(database, slow)
    running = "SELECT 1 FROM system.runtime.queries WHERE source = 'cdc-reconciler' AND state = 'RUNNING'"
    wait_for(lambda: not trino.execute(running), "the query to end")


def test_trino_and_the_iceberg_connector_see_the_same_rows(trino, tmp_path):
    """Trino reads the equality deletes with Iceberg's Java library."""
    catalogue, url = lakes.iceberg_catalogue(tmp_path)
    columns = {"id": Kind.INT, "region": Kind.TEXT, "version": Kind.INT}
    table = catalogue.create_table("shop.t", lakes.arrow_table(columns, []).schema)
    lakes.random_history(table, random.Random(1), partitioned=True)
    trino.execute("CREATE SCHEMA iceberg.shop")
    latest = table.metadata_location.rpartition("/")[2]
    trino.execute(f"CALL iceberg.system.register_table('shop', 't', '{table.location()}', '{latest}')")
    with opened(url) as database:
        held = scanned(database, described(database))
    assert sorted(held, key=repr) == sorted(trino.execute("SELECT * FROM iceberg.shop.t"), key=repr) != []


def test_the_iceberg_connector_applies_the_position_deletes_that_trino_wrote(trino, tmp_path):
    trino.execute("CREATE SCHEMA iceberg.own")
    numbers = "SELECT n AS id FROM UNNEST(sequence(1, 6)) AS s (n)"
    trino.execute(f"CREATE TABLE iceberg.own.t WITH (location = '{tmp_path.as_uri()}/t') AS {numbers}")
    trino.execute("DELETE FROM iceberg.own.t WHERE id % 3 = 0")
    catalogue, url = lakes.iceberg_catalogue(tmp_path)
    table = catalogue.register_table("shop.t", max(tmp_path.glob("t/metadata/[0-9]*.metadata.json")).as_uri())
    assert table.current_snapshot().summary["total-position-deletes"] == "2"
    with opened(url) as database:
        assert sorted(scanned(database, described(database))) == [(1,), (2,), (4,), (5,)]
