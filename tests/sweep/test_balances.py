"""A sweep that did not see all that it was asked to see says so."""

from connectors.postgresql import PostgreSQL
from connectors.sql.database import SqlDatabase
from reconciler.compare.engine import Comparison
from tests.sweep.sweeping import NOON, fill, fill_orders


def gaps(outcome, table):
    return [gap["kind"] for gap in outcome.tables[table]["gaps"]]


def test_a_scope_that_leaves_no_row_is_a_gap(sweep, mysql, postgres):
    fill_orders(mysql, postgres, [1, 2], [1], "old")
    fill_orders(mysql, postgres, [], [], "bare")
    fill_orders(mysql, postgres, [1, (2, "2999-01-01")], [(2, "2999-01-01")], "mixed")
    for database in (mysql, postgres):
        fill(database, "keyless", "updated_at timestamp", [(NOON,)])
    outcome = sweep(mysql, postgres, scope={"column": "updated_at", "newer_than": "1h"})
    verdicts = {table: status["verdict"] for table, status in outcome.tables.items()}
    assert verdicts == {"old": "partial", "keyless": "partial", "bare": "ok", "mixed": "ok"}
    assert gaps(outcome, "old") == gaps(outcome, "keyless") == ["nothing_compared"]


def test_rows_that_are_set_aside_for_a_reason_balance(sweep, mysql, postgres):
    fill(mysql, "orders", "id int PRIMARY KEY", [(1,), (2,)])
    rows = [(1, 1, False), (1, 2, False), (2, 1, False), (3, 1, True), (4, 1, False)]
    fill(postgres, "orders", "id int, seq int, gone boolean", rows)
    outcome = sweep(mysql, postgres, loader={"latest_by": "seq", "deleted_when": "gone"}, deletes="ignore")
    assert outcome.counts("orders", "verdict", "source_rows", "warehouse_rows") == ("ok", 2, 3)


def test_rows_that_are_read_and_never_compared_are_a_gap(local, mysql, postgres, monkeypatch):
    fill_orders(mysql, postgres, [1, 2], [1, 2])
    load = Comparison.load
    monkeypatch.setattr(Comparison, "load", lambda self, which, rows: load(self, which, (b[1:] for b in rows)))
    outcome = local(mysql, postgres, sweep={"method": "pull"})
    assert (outcome.tables["orders"]["verdict"], gaps(outcome, "orders")) == ("partial", ["unreadable_keys"])


def test_keys_that_no_look_up_finds_are_a_gap_even_in_a_table_that_is_right(local, mysql, postgres, monkeypatch):
    for database in (mysql, postgres):
        fill(database, "codes", "id varchar(9) PRIMARY KEY", [("a",), ("b",)])
    assert local(mysql, postgres).tables["codes"]["verdict"] == "ok"
    monkeypatch.setattr(PostgreSQL, "_literals", lambda self, value, column: [])
    (gap,) = local(mysql, postgres).tables["codes"]["gaps"]
    assert gap["kind"] == "unreadable_keys"
    assert "in the warehouse" in gap["detail"]


def test_a_filter_that_leaves_no_row_is_a_gap(local, mysql, postgres):
    fill_orders(mysql, postgres, [1, 2], [], "filled")
    fill_orders(mysql, postgres, [], [], "bare")
    outcome = local(mysql, postgres, where="id > 5")
    assert (gaps(outcome, "filled"), gaps(outcome, "bare")) == (["nothing_compared"], [])


def test_a_loss_is_found_even_if_no_look_up_can_read_its_key(sweep, mysql, postgres, monkeypatch):
    fill_orders(mysql, postgres, [1, 2], [1, 3])
    monkeypatch.setattr(SqlDatabase, "fetch", lambda *arguments: iter(()))
    outcome = sweep(mysql, postgres)
    assert (outcome.findings, gaps(outcome, "orders")) == (
        {"orders": {"2": "missing", "3": "extra"}},
        ["unreadable_keys"],
    )
