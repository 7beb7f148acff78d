"""On a stand-in or, where RECONCILER_TEST_REDSHIFT holds a URL, on that cluster, in a database that each test makes."""

import os
import re

import psycopg
import pytest

from reconciler.core.catalogue import Kind
from reconciler.core.errors import DatabaseError
from tests.connectors.sql_tables import STANDARD_TYPES, described, fetched, opened, scanned
from tests.diff.commands import report_of
from tests.diff.test_query import (  # noqa: F401
    Place,
    test_a_window_a_loader_a_precision_and_a_query,
    test_every_type_and_a_null_key,
    test_times_are_equal_in_the_query_when_they_are_in_the_core,
)
from tests.stack.redshift import RedshiftStandIn
from tests.stack.server import PASSWORD, USER, unique_name
from tests.warehouses.contract import WarehouseContract

pytestmark = pytest.mark.stack
CLUSTER = os.environ.get("RECONCILER_TEST_REDSHIFT")


def run_on(url, sql):
    with psycopg.connect(
        url.replace("redshift", "postgresql", 1), autocommit=True, client_encoding="utf8"
    ) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture
def stand_in(postgres):
    with RedshiftStandIn(postgres) as server:
        yield server


@pytest.fixture
def place(request):
    if CLUSTER:
        name = unique_name("db")
        run_on(CLUSTER, f"CREATE DATABASE {name}")
        request.addfinalizer(lambda: run_on(CLUSTER, f"DROP DATABASE {name}"))
        url = re.sub(r"(://[^/]+/)[^?]*", rf"\g<1>{name}", CLUSTER, count=1)
        yield Place("redshift", url, lambda sql: run_on(url, sql))
    else:
        server = request.getfixturevalue("stand_in")
        yield Place("redshift", server.url, lambda sql: run_on(server.url, sql))
        assert not server.refused


class TestContract(WarehouseContract):
    types = STANDARD_TYPES | {Kind.BINARY: "varbyte", Kind.TEXT: "varchar(400)"}
    kinds = tuple(kind for kind in types if kind is not Kind.UUID)
    keeps_case = not CLUSTER
    odd_names = tuple(name.lower() for name in WarehouseContract.odd_names)
    many_rows = 2400

    @pytest.fixture
    def url(self, place):
        self.execute = place.run
        return place.url

    def binary(self, value):
        return f"FROM_HEX('{value.hex()}')"

    def text(self, value):
        return super().text(value.replace("\\", "\\\\"))


def test_super_zoned_narrow_and_padded_types(place):
    place.run("CREATE TABLE t (code char(4), doc super, at timestamptz, single real)")
    place.run("INSERT INTO t VALUES ('K9', JSON_PARSE('[1]'), '1970-01-01 05:00:01+05', 7.654321)")
    with opened(place.url) as database:
        table = described(database)
        assert scanned(database, table) == fetched(database, table, ["K9"]) == [("K9", "[1]", 10**6, 7.654321193695068)]
    assert table.column("doc").kind is Kind.JSON


def test_a_primary_key_that_is_not_enforced_does_not_hide_a_duplicate(stand_in, postgres):
    postgres.execute("""
        CREATE TABLE source (id int PRIMARY KEY, total int); CREATE TABLE t (id int PRIMARY KEY, total int);
        UPDATE pg_index SET indisunique = false WHERE indrelid = 't'::regclass""")
    postgres.execute("INSERT INTO source VALUES (1, 1), (2, 2); INSERT INTO t VALUES (1, 1), (2, 2), (2, 3)")
    assert report_of(postgres.url, "source", stand_in.url, "t")["duplicate"] == 1


def test_the_stand_in_refuses_the_postgresql_connector_and_a_large_fetch(stand_in, postgres):
    postgres.execute("CREATE TABLE t (id int)")
    as_postgres = stand_in.url.replace("redshift", "postgresql")
    with opened(as_postgres) as database, pytest.raises(DatabaseError, match="ruled out"):
        database.schemas()
    with opened(stand_in.url + "?fetch_size=1001") as database, pytest.raises(DatabaseError, match="single node"):
        scanned(database, described(database))


def test_a_wrong_password_and_a_missing_grant_name_their_fixes(stand_in, postgres):
    reader = unique_name("reader")
    postgres.execute(f"CREATE TABLE t (id int); CREATE USER {reader} PASSWORD '{PASSWORD}'")
    with opened(stand_in.url) as database:
        table = described(database)
    with opened(stand_in.url.replace(USER, reader)) as database, pytest.raises(DatabaseError, match="grant the user"):
        database.count(table)
    with opened(stand_in.url.replace(PASSWORD, "hunter2")) as database, pytest.raises(DatabaseError) as failure:
        database.schemas()
    assert "check the user and the password" in str(failure.value)
    assert "hunter2" not in str(failure.value)
