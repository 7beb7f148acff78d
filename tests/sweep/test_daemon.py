"""Sweeps in a real daemon: paced, side by side, resumed, and of recent rows."""

import contextlib
import time

from tests.cluster.workers import Workers
from tests.e2e.watching import Watcher, create_orders
from tests.stack.waiting import listening
from tests.sweep.sweeping import fill, fill_counted, rows_read

ROWS = 60_000
LOST = {f"orders {key}": "missing unknown" for key in (5, 29_000, 59_999)}
STALE = {f"orders {key}": "stale unknown" for key in (6, 45_000)}


def fill_with_losses(mysql, postgres):
    fill_counted(mysql, postgres, ROWS)
    postgres.execute("DELETE FROM orders WHERE id IN (5, 29000, 59999)")
    postgres.execute("UPDATE orders SET updated_at = '2020-01-01' WHERE id IN (6, 45000)")
    return {"source": mysql.url, "warehouse": postgres.url, "grace": "0s", "sweep": {"max_rows_per_second": 8000}}


def progress(watcher):
    return watcher.tables().get("orders", {}).get("sweep_progress", 0) if watcher.ask("/-/ready").status == 200 else 0


def test_a_sweep_that_is_killed_half_way_reads_only_the_rest(mysql, postgres, tmp_path):
    with Watcher(tmp_path, **fill_with_losses(mysql, postgres)) as watcher:
        watcher.wait(lambda: progress(watcher), "some progress")
        with contextlib.closing(postgres.connect()) as blocker, blocker.transaction():
            blocker.execute("LOCK TABLE orders")  # It holds the sweep still while we look.
            assert watcher.tables()["orders"]["sweep_seconds_left"] > 0
            watcher.wait(lambda: 0 < watcher.metric("sweep_progress") < 1, "the metric")
            assert "% read, about" in watcher.ask("/").text
        watcher.wait(lambda: progress(watcher) >= 0.5, "half of the sweep")
        watcher.kill()
        before = rows_read(mysql)
        watcher.start()
        watcher.wait_for_table(sweeping=False, sweep_progress=1, source_rows=ROWS, warehouse_rows=ROWS - 3, gaps=[])
        assert rows_read(mysql) - before < 0.6 * ROWS
        assert watcher.findings() == LOST | STALE
        assert sum(watcher.tables()["orders"]["explanations"].values()) == len(STALE)


def test_a_clusters_new_leader_goes_on_with_the_sweep(mysql, postgres, kafka, tmp_path):
    with Workers(tmp_path, kafka, **fill_with_losses(mysql, postgres)) as workers:
        (leader,) = workers.add()
        leader.wait(lambda: listening(leader.port) and progress(leader) >= 0.5, "half of the sweep")
        workers.kill(leader)
        before = rows_read(mysql)
        (successor,) = workers.add()
        workers.wait_until_settled()
        successor.wait_for_table(sweeping=False, sweep_progress=1, source_rows=ROWS)
        assert rows_read(mysql) - before < 0.6 * ROWS
        assert successor.findings() == LOST | STALE


def test_neither_a_huge_table_nor_a_locked_one_keeps_a_small_one_waiting(mysql, postgres, tmp_path):
    locked = [f"a_locked_{number}" for number in range(3)]
    for name in (*locked, "small"):
        for database in (mysql, postgres):
            fill(database, name, "id int PRIMARY KEY", [(1,)])
    for name in ("huge", "huger"):
        fill_counted(mysql, postgres, 120_000, name)
    settings = {"source": mysql.url, "warehouse": postgres.url, "grace": "0s", "sweep": {"max_rows_per_second": 500}}
    with contextlib.closing(postgres.connect()) as blocker, blocker.transaction():
        blocker.execute(f"LOCK TABLE {', '.join(locked)}")
        with Watcher(tmp_path, **settings) as watcher:
            watcher.wait(lambda: all(watcher.tables()[n]["sweep_progress"] for n in ("huge", "huger")), "both to begin")
            postgres.execute("DELETE FROM small")
            watcher.recheck("small")
            watcher.wait_for_table("small", missing=1, sweeping=False)
            assert [name for name, status in watcher.tables().items() if status["swept_at"]] == ["small"]


def test_the_rate_holds_for_a_database_over_all_of_its_pipelines(mysql, postgres, tmp_path):
    fill_counted(mysql, postgres, 4000)
    fill_counted(mysql, postgres, 4000, "others")
    settings = {"source": mysql.url, "warehouse": postgres.url, "sweep": {"max_rows_per_second": 4000}}
    watcher, began = Watcher(tmp_path, **settings), time.monotonic()
    watcher.config["pipelines"]["twin"] = settings
    with watcher:
        watcher.wait(lambda: [status["verdict"] for status in watcher.tables().values()] == ["ok"] * 4, "the sweeps")
        longest = max(status["sweep_duration_seconds"] for status in watcher.tables().values())
    assert time.monotonic() - began > 3.5
    assert longest > 1.5


def test_rows_that_move_between_full_sweeps_are_compared_and_no_others(mysql, postgres, tmp_path):
    fill_counted(mysql, postgres, ROWS, index="updated_at")
    postgres.execute("DELETE FROM orders WHERE id = 1")
    with Watcher(tmp_path, source=mysql.url, warehouse=postgres.url, grace="0s", sweep={"recent": "1s"}) as watcher:
        watcher.wait_for_table(sweeping=False, missing=1)
        swept_at, before = watcher.tables()["orders"]["swept_at"], rows_read(mysql)
        postgres.execute("DELETE FROM orders WHERE id = 2")
        mysql.execute("UPDATE orders SET updated_at = NOW(6) WHERE id = 3; INSERT INTO orders VALUES (0, NOW(6))")
        watcher.wait_for_table(missing=2, stale=1, source_rows=ROWS, swept_at=swept_at)
        assert sorted(watcher.findings()) == ["orders 0", "orders 1", "orders 3"]
        assert rows_read(mysql) - before < ROWS / 10


def test_recent_says_so_where_it_has_nothing_to_go_by(local, mysql, postgres):
    create_orders(mysql, postgres)
    outcome = local(mysql, postgres, sweep={"recent": "1m"}, updated_at=False)
    assert any("sweep.recent" in spot for spot in outcome.tables["orders"]["blind_spots"])
