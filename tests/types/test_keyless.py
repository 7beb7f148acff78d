"""Tables that have no primary key."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from reconciler.core.address import Address
from reconciler.plugins import open_database
from reconciler.sweep import keyless
from tests.e2e.watching import Watcher
from tests.sweep.sweeping import NOON, fill

INDEXED = {
    "narrowest": ("a int NOT NULL, b int NOT NULL, c int NOT NULL, UNIQUE (a, b), UNIQUE (c)", ("c",)),
    "ordered": ("a int NOT NULL, b int NOT NULL, UNIQUE (b, a)", ("b", "a")),
    "nullable": ("a int NOT NULL, b int, UNIQUE (a, b)", ()),
    "both_kinds": ("a int NOT NULL UNIQUE, b int, c int, PRIMARY KEY (b, c)", ("b", "c")),
}
CREATE = "".join(f"CREATE TABLE {name} ({columns});" for name, (columns, _) in INDEXED.items())


def keys_in(url):
    with closing(open_database(Address.parse(url))) as database:
        return {table.name: table.key for table in database.describe(database.default_schema)}


def test_a_unique_index_on_required_columns_is_a_key(mysql, postgres, tmp_path):
    expected = {name: key for name, (_, key) in INDEXED.items()} | {"other": ()}
    other = "CREATE TABLE other (a int NOT NULL, b int NOT NULL); CREATE UNIQUE INDEX i ON other (a, (b + 1));"
    partial = "CREATE UNIQUE INDEX j ON other (a) WHERE b > 0"
    mysql.execute(CREATE + other)
    postgres.execute(CREATE + other + partial)
    with closing(sqlite3.connect(tmp_path / "a.db")) as file:
        file.executescript(CREATE + other + partial)
    with duckdb.connect(tmp_path / "b.db") as file:
        file.execute(CREATE + other)
    for url in (mysql.url, postgres.url, f"sqlite:///{tmp_path}/a.db", f"duckdb:///{tmp_path}/b.db"):
        assert keys_in(url) == expected, url


def test_the_replica_identity_is_preferred(postgres, mysql, sweep):
    postgres.execute(
        "CREATE TABLE t (code int NOT NULL, id int NOT NULL); CREATE UNIQUE INDEX a ON t (code);"
        "CREATE UNIQUE INDEX b ON t (id) INCLUDE (code); ALTER TABLE t REPLICA IDENTITY USING INDEX b;"
        "INSERT INTO t VALUES (11, 1), (12, 2)"
    )
    fill(mysql, "t", "code int, id int", [(11, 1), (13, 3)])
    assert sweep(postgres, mysql).findings == {"t": {"2": "missing", "3": "extra"}}


def fill_logs(mysql, postgres):
    source = [("a", NOON + ".6", 1)] * 3 + [("b", NOON, 2), (None, None, None)]
    fill(mysql, "log", "what varchar(5), at datetime(6), amount int", source)
    held = [("a", NOON + ".6", 1)] * 2 + [("b", NOON, 3), (None, None, None), (None, None, None)]
    fill(postgres, "log", "what text, at timestamp(0), amount numeric(8, 2)", held)


def test_wrong_values_are_found_though_the_counts_agree(mysql, postgres, sweep):
    fill_logs(mysql, postgres)
    outcome = sweep(mysql, postgres)
    assert outcome.counts("log", "source_rows", "warehouse_rows", "missing", "extra") == (5, 5, 2, 2)
    samples = {
        (row["state"], row["values"]["what"], row["values"]["amount"]) for row in outcome.tables["log"]["sample_rows"]
    }
    assert samples == {("missing", "a", "1"), ("missing", "b", "2"), ("extra", "b", "3.00"), ("extra", None, None)}
    assert outcome.status == 1
    assert "missing: what=b, at=2026-03-01T12:00:00.000000Z, amount=2" in sweep.run(mysql, postgres).out
    assert sweep(mysql, postgres, ignore_columns=["amount"]).counts("log", "missing", "extra") == (1, 1)
    assert sweep(mysql, postgres, deletes="ignore").counts("log", "missing", "extra") == (2, 0)


@pytest.mark.parametrize("listed", [5000, 10])
def test_rows_on_their_way_are_no_finding(mysql, postgres, sweep, monkeypatch, listed):
    """Before each scan 30 rows are written, and they are loaded after it. 20 others are lost."""
    fill(mysql, "log", "n int", [(-n,) for n in range(1, 21)])
    fill(postgres, "log", "n int")
    compare, scans = keyless.compare_bags, iter(range(30, 999, 30))

    def write(database, first):
        database.executemany("INSERT INTO log VALUES (%s)", [(n,) for n in range(first, first + 30)])

    def compare_and_write(*arguments):
        write(postgres, (first := next(scans)) - 30)
        write(mysql, first)
        return compare(*arguments)

    write(mysql, 0)
    monkeypatch.setattr(keyless, "compare_bags", compare_and_write)
    monkeypatch.setattr(keyless, "LISTED_ROWS", listed)
    missing, extra, unverified = sweep(mysql, postgres).counts("log", "missing", "extra", "unverified")
    # Past the limit of the list, the count is an estimate.
    assert missing == 20 if listed > 50 else 5 <= missing <= 40
    assert (extra, unverified) == (0, 0)


def test_the_daemon_shows_only_the_values_that_it_is_allowed_to(mysql, postgres, tmp_path):
    fill_logs(mysql, postgres)
    with Watcher(tmp_path, source=mysql.url, warehouse=postgres.url, grace="1s", show_values=["amount"]) as daemon:
        daemon.wait_for_table("log", missing=2, extra=2)
        assert [list(row["values"]) for row in daemon.tables()["log"]["sample_rows"]] == [["amount"]] * 4
