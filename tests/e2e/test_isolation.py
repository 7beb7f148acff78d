"""One table's trouble is its own. Each loss must be found while the trouble lasts, however slow the machine is."""

from contextlib import ExitStack, closing

from tests.e2e.watching import UPDATED_AT, HandWritten, Watcher, create_orders

COLUMNS = "(id int PRIMARY KEY, updated_at timestamp)"


def watch(tmp_path, kafka, postgres, events, tables, **settings):
    named = {name: {"key": ["id"], "updated_at": "updated_at"} for name in tables}
    return Watcher(
        tmp_path, kafka, warehouse=postgres.url, changes=events.changes, tables=named, grace="1s", **settings
    )


def change(events, table, *ids):
    events.topic = events.changes.format(table=table)
    events.change(*ids)


def test_locked_tables_keep_no_other_from_its_verdict(postgres, kafka, tmp_path):
    events, locked = HandWritten(kafka), ["locked1", "locked2", "locked3"]
    for name in (*locked, "orders"):
        postgres.execute(f"CREATE TABLE {name} {COLUMNS}")
    with watch(tmp_path, kafka, postgres, events, [*locked, "orders"]) as watcher, ExitStack() as stack:
        watcher.wait_for_table(verdict="ok")
        lock = stack.enter_context(closing(postgres.connect()))
        with lock.transaction():
            for name in locked:
                lock.execute(f"INSERT INTO {name} VALUES (1, '{UPDATED_AT}'); LOCK {name}")
                change(events, name, 1)
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            watcher.wait(lambda: postgres.query(waiting) == [(len(locked),)], "each look-up to wait for its lock")
            change(events, "orders", 7)
            watcher.wait_for_findings({"orders 7": "missing not_loaded"})
            watcher.wait_for_table("locked1", verdict="not judging")
            assert "look for a lock" in watcher.tables()["locked1"]["not_judging_because"]
            assert watcher.metric("lookup_failures_total") == 0
        for name in locked:
            watcher.wait_for_table(name, verdict="ok", in_flight=0)
        assert watcher.ever == {"orders 7"}


def test_a_backlog_leaves_other_tables_a_share_of_the_budget(postgres, kafka, tmp_path):
    """The backlog alone would take the whole budget for a hundred minutes."""
    events = HandWritten(kafka)
    postgres.execute(f"CREATE TABLE bulk {COLUMNS}; CREATE TABLE orders {COLUMNS}")
    postgres.execute(f"INSERT INTO bulk SELECT n, '{UPDATED_AT}' FROM generate_series(1, 30000) n")
    with watch(tmp_path, kafka, postgres, events, ["bulk", "orders"], lookups={"max_keys_per_minute": 300}) as watcher:
        change(events, "bulk", *range(1, 30_001))
        watcher.wait(lambda: (watcher.metric("lookup_keys_total") or 0) >= 150, "half of the budget to be spent")
        change(events, "orders", 7)
        watcher.wait_for_findings({"orders 7": "missing not_loaded"})


def test_a_table_that_is_renamed_away_and_back_is_judged_again_before_the_next_discovery(postgres, kafka, tmp_path):
    events = HandWritten(kafka)
    create_orders(postgres)
    with watch(tmp_path, kafka, postgres, events, ["orders"], discover_every="1h") as watcher:
        events.change(7)
        watcher.wait_for_findings({"orders 7": "missing not_loaded"})
        postgres.execute("ALTER TABLE orders RENAME TO away")
        watcher.wait(lambda: "shows no table" in (watcher.tables()["orders"]["error"] or ""), "the error")
        postgres.execute("ALTER TABLE away RENAME TO orders")
        events.change(8)
        watcher.wait_for_table(judging=True, error=None, missing=2)
        assert "shop.orders can be judged again" in watcher.log
