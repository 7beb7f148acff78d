"""MySQL 5.7, and PostgreSQL behind PgBouncer in transaction mode: as databases, and as the history's store."""

import pytest

from tests.connectors import test_mysql, test_postgresql
from tests.diff.commands import run_diff
from tests.history.test_history import (  # noqa: F401
    test_odd_names_and_keys_come_back_as_they_were_and_two_workers_write_once,
)
from tests.stack.mysql_relatives import MariaDBServer, MySQL57Server
from tests.stack.pgbouncer import PgBouncerServer
from tests.warehouses.contract import WarehouseContract

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def mysql57_server():
    with MySQL57Server() as server:
        yield server


@pytest.fixture
def mysql(mysql57_server):
    with mysql57_server.new_database() as database:
        yield database


@pytest.fixture(scope="module")
def pgbouncer(postgres_server):
    with PgBouncerServer(postgres_server) as server:
        yield server


class TestMySQL57(test_mysql.TestContract, WarehouseContract):
    many_rows = 4000


class TestPgBouncer(test_postgresql.TestContract):
    many_rows = 4000

    @pytest.fixture
    def url(self, postgres, pgbouncer):
        self.postgres, self.execute = postgres, postgres.execute
        return pgbouncer.url(postgres)


@pytest.fixture(params=["mysql57", "mariadb", "pgbouncer"])
def history_url(request):
    if request.param == "mariadb":
        with MariaDBServer() as server:
            yield server.new_database().url
    elif request.param == "mysql57":
        yield request.getfixturevalue("mysql").url
    else:
        yield request.getfixturevalue("pgbouncer").url(request.getfixturevalue("postgres"))


def test_mysql_57_is_told_that_it_cannot_run_the_printed_query(mysql):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY)")
    run = run_diff(mysql.url, "t", mysql.url, "t", "--sql")
    assert (run.status, "leave out --sql" in run.err) == (2, True)
