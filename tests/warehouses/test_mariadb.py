"""On a real MariaDB, as a warehouse and as a source under Debezium's MariaDB connector."""

import pytest

from reconciler.core.catalogue import Kind
from tests.cli import test_repair
from tests.connectors import test_mysql
from tests.connectors.sql_tables import described, fetched, opened, scanned
from tests.connectors.test_mysql import (  # noqa: F401
    database,
    test_a_composite_key_is_fetched_and_paged_by_its_index,
    test_a_function_in_a_query_cannot_write,
    test_a_value_that_the_column_cannot_hold_matches_nothing,
    test_an_enum_in_the_key_loses_no_row,
    test_pages_of_any_key_hold_each_row_once,
)
from tests.diff.test_query import (  # noqa: F401
    _on_server,
    test_a_window_a_loader_a_precision_and_a_query,
    test_every_type_and_a_null_key,
    test_times_are_equal_in_the_query_when_they_are_in_the_core,
)
from tests.e2e.watching import Watcher
from tests.stack.mysql_relatives import MariaDBServer
from tests.stack.server import PASSWORD, USER, unique_name
from tests.sweep import test_checksums
from tests.sweep.conftest import local, reads, small_ranges  # noqa: F401
from tests.warehouses.contract import WarehouseContract

pytestmark = pytest.mark.stack
AN_UUID = "123e4567-e89b-12d3-a456-426655440000"


@pytest.fixture(scope="module")
def mariadb_server():
    with MariaDBServer() as server:
        yield server


@pytest.fixture
def mysql(mariadb_server):
    """Under MySQL's name, so that MySQL's tests run on it."""
    with mariadb_server.new_database() as mariadb:
        yield mariadb


@pytest.fixture
def place(mysql):
    """A `mysql://` URL must get MariaDB's SQL too."""
    return _on_server("mysql", mysql)._replace(url=mysql.url.replace("mariadb", "mysql", 1))


class TestContract(test_mysql.TestContract, WarehouseContract):
    kinds = tuple(test_mysql.TestContract.types)


def test_a_reader_who_may_only_select_sees_uuid_inet6_and_json(mysql):
    reader = unique_name("reader")
    mysql.execute(f"""CREATE TABLE t (id uuid, ip inet6, doc json, note longtext, PRIMARY KEY (id, ip));
        INSERT INTO t VALUES ('{AN_UUID}', '2001:0db8::0001', '{{"a": 1}}', 'x');
        CREATE USER {reader} IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON {mysql.name}.* TO {reader}""")
    with opened(mysql.url.replace(USER, reader)) as mariadb:
        table = described(mariadb)
        found = fetched(mariadb, table, [AN_UUID, "2001:db8::1"], [AN_UUID, "no address"])
        assert scanned(mariadb, table) == found == [(AN_UUID, "2001:db8::1", '{"a": 1}', "x")]
    assert [column.kind for column in table.columns] == [Kind.UUID, Kind.TEXT, Kind.JSON, Kind.TEXT]


@pytest.mark.parametrize(("declared", "value"), [("uuid", "uuid()"), ("inet6", "concat('2001:db8::', hex(seq))")])
def test_pages_of_its_own_key_types_hold_each_row_once(mysql, database, declared, value):  # noqa: F811
    mysql.execute(f"CREATE TABLE t (id {declared} PRIMARY KEY); INSERT INTO t SELECT {value} FROM seq_1_to_5000")
    assert sorted(scanned(database, described(database))) == sorted(mysql.query("SELECT id FROM t"))


def test_a_system_versioned_table_shows_its_current_rows_by_its_own_key(mysql, database):  # noqa: F811
    mysql.execute("""CREATE TABLE t (id int PRIMARY KEY, total int) WITH SYSTEM VERSIONING;
        INSERT INTO t VALUES (1, 1), (2, 2); UPDATE t SET total = 3; DELETE FROM t WHERE id = 2""")
    table = described(database)
    assert (table.key, scanned(database, table)) == (("id",), [(1, 3)])


def test_one_changed_value_costs_one_bucket(local, mysql, postgres, reads, small_ranges):  # noqa: F811
    test_checksums.test_one_changed_value_costs_one_bucket(local, mysql, postgres, reads)


def test_the_repair_signal_heals_the_findings(mysql, postgres, kafka, connect, tmp_path):
    test_repair.test_the_signal_heals_the_findings(mysql, postgres, kafka, connect, tmp_path)


def test_debeziums_uuid_keys_name_the_rows_that_are_read(mysql, postgres, kafka, connect, tmp_path):
    """Debezium 3.6 cannot parse a table that has an INET6 column, so that type has no events to test."""
    mysql.execute("CREATE TABLE orders (id uuid PRIMARY KEY, doc json, updated_at datetime(6))")
    postgres.execute("CREATE TABLE orders (id uuid PRIMARY KEY, doc jsonb, updated_at timestamp)")
    before, loaded, lost = AN_UUID, "f81d4fae-7dec-11d0-a765-00a0c91e6bf6", "10000000-0000-4000-8000-000000000001"
    garbled = "20000000-0000-4000-8000-000000000100"  # Debezium shifts the bytes of a UUID that ends in a zero byte.

    def write(key, *sides):
        for side in sides:
            side.execute("INSERT INTO orders VALUES (%s, %s, '2026-03-01')", (key, '{"b": 1,  "a": 2}'))

    write(before, postgres, mysql)
    source = connect.capture(mysql)
    pipeline = {"source": mysql.url, "warehouse": postgres.url, "changes": source.prefix + ".{schema}.{table}"}
    with Watcher(tmp_path, kafka, **pipeline, grace="1s", compare_columns="*") as watcher:
        watcher.wait_until_clean(source_rows=1)
        write(loaded, postgres, mysql)
        write(lost, mysql)
        watcher.wait_for_findings({f"orders {lost}": "missing not_loaded"})
        write(lost, postgres)
        watcher.wait_until_clean(gaps=[])
        write(garbled, mysql)
        watcher.wait(lambda: f"orders {garbled}" in watcher.findings(), "the row whose event names another key")
        assert watcher.ever <= {f"orders {lost}", f"orders {garbled}"}
