"""SQLAlchemy URLs, on the three drivers that can run here."""

import contextlib
import sqlite3

import pytest

from reconciler.core.catalogue import Kind
from reconciler.core.errors import ConfigError, DatabaseError
from tests.connectors import test_mysql
from tests.connectors.sql_tables import STANDARD_TYPES, described, fetched, opened, scanned
from tests.diff.commands import report_of
from tests.stack.server import PASSWORD
from tests.warehouses.contract import WarehouseContract


def through_psycopg(postgres):
    return postgres.url.replace("postgresql", "sqlalchemy+postgresql+psycopg", 1)


class TestPsycopg(WarehouseContract):
    types = STANDARD_TYPES | {Kind.BINARY: "bytea"}
    many_rows = 2000

    @pytest.fixture
    def url(self, postgres):
        self.execute = postgres.execute
        return through_psycopg(postgres)

    def binary(self, value):
        return f"'\\x{value.hex()}'"


class TestPyMySQL(test_mysql.TestContract):
    kinds = tuple(kind for kind in test_mysql.TestContract.kinds if kind is not Kind.BOOL)
    odd_names = tuple(name for name in WarehouseContract.odd_names if "`" not in name)  # SQLAlchemy misreads that one.
    many_rows = 2000

    @pytest.fixture
    def url(self, mysql):
        self.mysql, self.execute = mysql, mysql.execute
        return mysql.url.replace("mysql", "sqlalchemy+mysql+pymysql", 1)


def test_it_reads_what_the_databases_own_connector_reads(postgres):
    postgres.execute("""
        CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE t (feeling mood, ip inet, id int PRIMARY KEY, single real, at timestamptz, doc jsonb, tags int[],
            code char(4), exact numeric);
        INSERT INTO t VALUES ('glad', '10.0.0.0/8', 1, 7.654321, now(),
            '{"n": 0.12345678901234567891}', '{1,2}', 'K9', 1e-20)""")
    report = report_of(postgres.url, "t", through_psycopg(postgres), "t")
    assert (report["changed"], report["missing"], report["extra"]) == (0, 0, 0)
    with opened(through_psycopg(postgres)) as database:
        assert len(fetched(database, described(database), ["glad", "10.0.0.0/8"], ["sad", "no address"])) == 1


def test_options_reach_the_driver_as_sqlalchemy_reads_them(postgres):
    with opened(through_psycopg(postgres) + "?application_name=two+words&read_timeout=30") as database:
        query = database.describe_query("SELECT current_setting('application_name') AS name")
        assert scanned(database, query) == [("two words",)]


def test_sqlite_through_its_driver(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript(
            "CREATE TABLE t (id int, at datetime); INSERT INTO t VALUES (1, '1970-01-01 00:00:01')"
        )
    with opened(f"sqlalchemy+sqlite:///{tmp_path}/shop.db") as database:
        table = described(database)
        assert scanned(database, table) == fetched(database, table, [1], [2]) == [(1, 1_000_000)]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("sqlalchemy+mssql+pyodbc://me:hunter2@127.0.0.1/shop", "needs the driver pyodbc"),
        ("sqlalchemy+db2+ibm_db://me:hunter2@127.0.0.1/shop", "a dialect that SQLAlchemy lacks"),
        ("sqlalchemy://me:hunter2@127.0.0.1/shop", r"write it like sqlalchemy\+mssql"),
    ],
)
def test_a_url_that_cannot_work_names_its_fix(url, words):
    with pytest.raises(ConfigError, match=words) as failure:
        opened(url)
    assert "hunter2" not in str(failure.value)


def test_a_wrong_password_names_its_fix(postgres):
    url = through_psycopg(postgres).replace(PASSWORD, "hunter2")
    with opened(url) as database, pytest.raises(DatabaseError, match="check the user and the password") as failure:
        database.schemas()
    assert "hunter2" not in str(failure.value)


def test_a_frozen_server_is_an_error_until_it_thaws(postgres):
    postgres.execute("CREATE TABLE t (id int)")
    with opened(through_psycopg(postgres) + "?read_timeout=3&connect_timeout=3") as database:
        table = described(database)
        postgres.server.freeze()
        with pytest.raises(DatabaseError, match="no answer"):
            database.count(table)
        postgres.server.thaw()
        assert database.count(table) == 0
