"""A cluster with databases: what happens once, and what every worker answers."""

import sqlite3
from contextlib import closing

from tests.cli.invoking import reconciler
from tests.cluster.workers import Workers
from tests.e2e.watching import HandWritten, create_orders, insert_orders
from tests.stack.server import PASSWORD


def test_any_worker_answers_and_one_discovers_sweeps_and_records(mysql, postgres, kafka, tmp_path):
    """Over SASL, and with look-ups as the only acknowledgements."""
    hand = HandWritten(kafka, partitions=3)
    create_orders(mysql, ids=range(1, 101))
    create_orders(postgres, ids=range(11, 103))
    top = {"kafka": kafka.sasl_settings, "history": f"sqlite:///{tmp_path}/history.db"}
    settings = {"source": mysql.url, "warehouse": postgres.url, "changes": hand.changes, "discover_every": "1s"}
    with Workers(tmp_path, kafka, top, **settings, grace="1s") as workers:
        workers.add(2)
        workers.wait_until_settled()
        leader = workers.leader
        (other,) = (worker for worker in workers.running if worker is not leader)
        other.wait_for_table(missing=10, extra=2, source_rows=100, tracked_keys=102, sweeping=False)

        insert_orders(mysql, *range(200, 220))
        insert_orders(postgres, *range(200, 219))
        for key in range(200, 220):
            hand.change(key, partition=key % 3)
        for database in (mysql, postgres):
            database.execute("CREATE TABLE refunds (id int PRIMARY KEY)")
        other.wait_for_table("refunds", new=True, judging=True, source_rows=0)
        other.wait_for_table(in_flight=0, missing=11)
        for worker in (leader, other):
            assert worker.story("orders", 219)["cause"] == "not_loaded"
            assert {worker.story("orders", key)["state"] for key in range(200, 219)} == {"synced"}
            assert worker.metric("lookup_keys_total") > 0
            assert "219" in worker.ask("/?table=shop.orders").text
        assert sum(worker.metric("events_total", stream="changes") for worker in workers.running) == 20
        assert other.metric("diff_percent") is None

        for worker in (leader, other):
            worker.wait(
                lambda w=worker: w.ask("/api/v1/trend?table=orders").text.count('"diff_count": 13') > 1, "trend"
            )
        muting = ("--for", "1h", "--reason", "known", "--url", other.url)
        assert "5" in reconciler("mute", "shop.orders", 1, 2, 3, 4, 5, 50, *muting).out
        assert other.tables()["orders"]["muted"] == 5
        reconciler("mute", "shop.orders", "--all", *muting)
        assert other.tables()["orders"]["muted"] == 13
        for key in range(11, 17):
            assert other.ask(f"/api/v1/key?table=orders&key={key}&live=true").json["state"] == "synced"
        assert other.ask("/api/v1/stuck?state=mising").status == 400

        postgres.execute("DELETE FROM orders WHERE id BETWEEN 60 AND 69")
        mysql.execute("DROP TABLE refunds")
        reconciler("recheck", "shop.orders", "--wait", "--url", other.url)
        assert other.tables()["orders"]["missing"] == 10
        assert list(other.tables()) == ["orders"]

        def recorded():
            with closing(sqlite3.connect(tmp_path / "history.db")) as history:
                query = "SELECT diff_count FROM cdc_reconciler_history WHERE kind = 'sweep' AND source_rows > 0"
                return history.execute(query).fetchall()

        other.wait(lambda: (10,) in recorded(), "the history")
        assert len(recorded()) == 2
        assert "refunds is watched" in leader.log
        assert "refunds" not in other.log
        assert PASSWORD not in leader.log + other.log

        (fresh,) = workers.add()
        workers.wait_until_settled()
        fresh.wait(lambda: '"diff_count": 13' in fresh.ask("/api/v1/trend?table=orders").text, "the trend's copy")
        fresh.stop()
        workers.forget(fresh)
        leader.stop()
        workers.forget(leader)
        workers.wait_until_settled()
        assert other.metric("divergent_keys") == 10
        other.stop()
