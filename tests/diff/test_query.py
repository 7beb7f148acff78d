"""`--sql`, run on each database, returns the keys, states and columns of the report."""

import contextlib
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from types import SimpleNamespace
from typing import NamedTuple

import duckdb
import pytest

from connectors.postgresql import PostgreSQL
from reconciler.core import versions
from reconciler.plugins import spellings_of
from tests.connectors.bigquery_emulator import bigquery, bigquery_server  # noqa: F401
from tests.diff.commands import exported, report_of, run_diff, sqlite_sides
from tests.diff.planting import START, plant
from tests.stack.server import unique_name


class Place(NamedTuple):
    dialect: str
    url: str
    run: Callable
    """Runs one statement, and gives its rows."""
    prefix: str = ""


def _in_file(dialect, connect, path):
    def run(statement):
        with contextlib.closing(connect(str(path))) as connection:
            rows = connection.execute(statement).fetchall()
            connection.commit()
            return rows

    return Place(dialect, f"{dialect}:///{path}", run)


def _on_server(dialect, database):
    def run(statement):
        with database.connect() as connection, connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []

    return Place(dialect, database.url, run)


@pytest.fixture(scope="module")
def chdb(tmp_path_factory):
    import clickhouse_connect

    path = tmp_path_factory.mktemp("chdb")
    with contextlib.closing(clickhouse_connect.get_client(interface="chdb", path=str(path))) as client:
        yield client, path


def _in_clickhouse(client, path):
    name = unique_name("db")
    client.command(f"CREATE DATABASE {name}")

    def run(statement):
        if statement.startswith(("CREATE", "INSERT")):
            return client.command(statement)
        return client.query(statement).result_rows

    return Place("clickhouse", f"clickhouse:///{name}?chdb={path}", run, f"{name}.")


@pytest.fixture(
    params=[
        "sqlite",
        "duckdb",
        pytest.param("clickhouse", marks=pytest.mark.slow),
        *(pytest.param(name, marks=pytest.mark.stack) for name in ("postgres", "mysql", "bigquery")),
    ]
)
def place(request, tmp_path):
    if request.param == "clickhouse":
        return _in_clickhouse(*request.getfixturevalue("chdb"))
    if request.param == "bigquery":
        dataset = request.getfixturevalue("bigquery")
        return Place("bigquery", dataset.url, dataset.query, f"{dataset.name}.")
    if request.param in ("sqlite", "duckdb"):
        connect = sqlite3.connect if request.param == "sqlite" else duckdb.connect
        return _in_file(request.param, connect, tmp_path / "sides.db")
    return _on_server(request.param, request.getfixturevalue(request.param))


def compare(place, planted, directory, *flags, old="t_old", new="t_new"):
    """Gives what the query finds, once the report has found the same."""
    arguments = place.url, old, place.url, new, "--key", ",".join(planted.key), *flags
    report_of(*arguments, "--out", directory / "keys.jsonl")
    printed = run_diff(*arguments, "--sql")
    assert printed.status == 0, printed.err
    rows = place.run(printed.out)
    keys = [tuple(None if part is None else str(part) for part in row[3 : 3 + len(planted.key)]) for row in rows]
    found = {key: (row[0], row[2].split()) for key, row in zip(keys, rows, strict=True)}
    assert found == exported(directory / "keys.jsonl")
    for at, row in enumerate(rows):
        if row[:2] == ("changed", "old"):
            assert (keys[at + 1], rows[at + 1][1]) == (keys[at], "new")
    return found


def create(place, planted, side, table):
    for statement in planted.statements(place.dialect, side, place.prefix + table):
        place.run(statement)


def test_every_type_and_a_null_key(place, tmp_path):
    planted = plant(2, place.dialect, every_type=True)
    create(place, planted, "old", "t_old")
    create(place, planted, "new", "t_new")
    assert compare(place, planted, tmp_path) == planted.found


def test_a_window_a_loader_a_precision_and_a_query(place, tmp_path):
    planted = plant(1, place.dialect, every_type=True)
    create(place, planted, "old", "t_old")
    loaded = [row | {"_sdc_sequence": 2, "_sdc_deleted_at": None} for row in planted.new]
    loaded[:10] = [row | {"_sdc_deleted_at": START} for row in loaded[:10]]
    loaded[10:20] = [row | {"_sdc_deleted_at": datetime(1970, 1, 1)} for row in loaded[10:20]]
    loaded += [row | {"integer_0": 0, "_sdc_sequence": 1, "_sdc_deleted_at": None} for row in loaded[:40]]
    types = planted.types | {"_sdc_sequence": "integer", "_sdc_deleted_at": "timestamp"}
    create(place, planted._replace(types=types, new=loaded), "new", "t_new")
    moment = next(name for name, kind in planted.types.items() if kind == "instant")
    window = "--window-column", moment, "--since", str(START + timedelta(days=5)), "--until", "2025-06-25"
    query = f"SELECT * FROM {place.prefix}t_old -- every row"
    found = compare(place, planted, tmp_path, *window, "--loader", "stitch", "--precision", "ms", old=query)
    assert 20 < len(found) < len(planted.found)


def test_types_that_changed(postgres, tmp_path):
    postgres.execute("""
        CREATE TABLE t_old (id int, flag smallint, ratio real, price numeric(8,2), big bigint, code char(4), ref text,
            day date, at timestamp(3), doc text, tags int[], count int, exact numeric);
        CREATE TABLE t_new (id bigint, flag boolean, ratio float8, price float8, big numeric, code text, ref uuid,
            day timestamp, at timestamptz, doc jsonb, tags jsonb, count text, exact text);
        INSERT INTO t_old SELECT n, 1, 7.654321, 12.5, 9007199254740993, 'K9', repeat('A', 32),
            '2025-06-01', '2025-06-02', '{"b": 1, "a": 2}', '{1,2}', 17, 12.5 FROM generate_series(0, 12) n;
        INSERT INTO t_new SELECT n, n <> 1, CASE n WHEN 2 THEN 7.6544 ELSE 7.654321::real::float8 END,
            12.5 + (n = 3)::int, 9007199254740993 - (n = 4)::int, CASE n WHEN 5 THEN 'k9' ELSE 'K9 ' END,
            repeat(CASE n WHEN 6 THEN 'b' ELSE 'a' END, 32)::uuid, DATE '2025-06-01' + (n = 7)::int,
            CASE n WHEN 8 THEN '2025-06-01 23:59:59.997Z' ELSE '2025-06-01 23:59:59.9996Z' END::timestamptz,
            jsonb_build_object('a', 2, 'b', 1 + (n = 9)::int), jsonb_build_array(1, 2 + (n = 10)::int),
            17 + (n = 11)::int, 12.5 + (n = 12)::int
        FROM generate_series(0, 12) n""")
    found = compare(_on_server("postgres", postgres), SimpleNamespace(key=["id"]), tmp_path)
    assert {key: len(columns) for key, (_, columns) in found.items()} == {(str(n),): 1 for n in range(1, 13)}


def test_two_databases_of_one_mysql_server(mysql, mysql_server):
    with mysql_server.new_database() as other:
        mysql.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
        other.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        assert mysql.query(run_diff(mysql.url, "t", other.url, "t", "--sql").out) == [("missing", "old", "", 2)]
        # Run as one, both queries would read the same table and find nothing.
        run = run_diff(mysql.url, "SELECT * FROM t", other.url, "SELECT * FROM t", "--key", "id", "--sql")
    assert (run.status, run.out) == (2, "")
    assert "write each table as database.table" in run.err


def test_columns_named_like_the_querys_own(tmp_path):
    sides = sqlite_sides(
        tmp_path, 'id int, diff_state text, "a""b" int, old_count int', [(1, "x", 1, 1)], [(1, "x", 2, 1)]
    )
    query = run_diff(*sides, "--key", "id", "--sql").out
    assert _in_file("sqlite", sqlite3.connect, tmp_path / "sides.db").run(query) == [
        ("changed", "old", 'a"b', 1, "x", 1, 1),
        ("changed", "new", 'a"b', 1, "x", 2, 1),
    ]


def test_two_databases_are_refused(tmp_path):
    (tmp_path / "other").mkdir()
    one, other = (sqlite_sides(path, "id int PRIMARY KEY", [], []) for path in (tmp_path, tmp_path / "other"))
    run = run_diff(*one[:2], *other[2:], "--sql")
    assert (run.status, run.out) == (2, "")
    assert "both sides in one database" in run.err


def test_times_are_equal_in_the_query_when_they_are_in_the_core(place, tmp_path):
    steps = [-1000, -501, -500, -1, 0, 1, 500, 501, 999, 1000]
    times = [datetime(year, 6, 1) + timedelta(microseconds=step) for year in (1960, 2025) for step in steps]
    pairs = [(a, b) for a in times for b in times if a.year == b.year]
    old, new = ([{"id": n, "at": pair[side]} for n, pair in enumerate(pairs)] for side in (0, 1))
    planted = plant(1, place.dialect)._replace(key=["id"], types={"id": "integer", "at": "timestamp"}, old=old, new=new)
    create(place, planted, "old", "t_old")
    create(place, planted, "new", "t_new")
    differing = {
        (str(n),) for n, pair in enumerate(pairs) if not versions.same(*map(versions.from_datetime, pair), 1000)
    }
    assert set(compare(place, planted, tmp_path, "--precision", "ms")) == differing


@pytest.mark.slow
def test_clickhouse_collapses_rows_as_the_report_does(chdb, tmp_path):
    place = _in_clickhouse(*chdb)
    for table, values in (("t_old", [2]), ("t_new", [1, 2])):
        place.run(f"CREATE TABLE {place.prefix}{table} (id Int32, n Int32) ENGINE ReplacingMergeTree ORDER BY id")
        chdb[0].command(f"SYSTEM STOP MERGES {place.prefix}{table}")
        for value in values:
            place.run(f"INSERT INTO {place.prefix}{table} SELECT 1, {value}")
    assert compare(place, SimpleNamespace(key=["id"]), tmp_path) == {}


def test_a_connector_without_spellings_has_those_of_its_dialect():
    assert spellings_of(SimpleNamespace(dialect="postgres")) is PostgreSQL.spellings
    assert spellings_of(SimpleNamespace(dialect=None)) is None


def test_comparing_does_not_import_sqlglot():
    code = "import sys, reconciler.compare.pairs, reconciler.diff.reading, connectors.sqlite; print(*sys.modules)"
    assert "sqlglot" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
