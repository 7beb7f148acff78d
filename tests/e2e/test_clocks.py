"""Other machines' clocks, open transactions and locks, on real servers. None may cause a finding, or a false `ok`."""

import json
import time

from tests.cli.invoking import reconciler
from tests.e2e.watching import UPDATED_AT, UPDATED_US, HandWritten, Watcher, create_orders


def produce(producer, topic, key, skew_s=0, ack=False):
    row = {"id": key, "updated_at": UPDATED_US}
    change = {"before": None, "after": row, "op": "c", "source": {"connector": "mysql"}}
    value = {"table": "orders", "key": {"id": key}, "updated_at": UPDATED_US} if ack else change
    producer.produce(topic, json.dumps(value), json.dumps({"id": key}), timestamp=int((time.time() + skew_s) * 1000))


def test_wrong_clocks_and_a_restart_accuse_only_the_lost_row(kafka, tmp_path):
    """One pipeline for each pair of skews, in seconds, of the connector and of the loader."""
    skews = {"fast": (8, 0), "slow_loader": (0, -20), "hours": (7200, -3600), "slow": (-7200, 3600), "wild": (0, 0)}
    # By default, Kafka 4 refuses a timestamp that is over an hour ahead.
    hands = {name: HandWritten(kafka, message_timestamp_after_max_ms=10**9) for name in skews}
    producer = kafka.producer()

    def deliver(*keys, acked=True):
        for key in keys:
            for name, hand in hands.items():
                produce(producer, hand.topic, key, 1800 if (name, key) == ("wild", 100) else skews[name][0])
                if acked:
                    produce(producer, hand.acks, key, skews[name][1], ack=True)
        assert producer.flush(60) == 0

    def all_show(**expected):
        statuses = watcher.tables().values()
        return len(statuses) == len(hands) and all(expected.items() <= status.items() for status in statuses)

    def skews_are_measured():
        deliver(next(live))
        statuses = watcher.tables()
        shown = [statuses[f"{name}.orders"]["clock_skew_seconds"] for name in skews]
        return [sorted(one) for one in shown] == [["connector"], ["loader"], *[["connector", "loader"]] * 2, []]

    watcher, live = Watcher(tmp_path, kafka), iter(range(1000, 9000))
    watcher.config["pipelines"] = {name: hand.alone | {"grace": "3s"} for name, hand in hands.items()}
    with watcher:
        watcher.wait(lambda: all_show(judging=True), "the tables to be judged")
        watcher.wait(skews_are_measured, "the skews in the status")
        assert abs(watcher.metric("clock_skew_seconds", pipeline="hours", clock="connector") - 7200) <= 5
        assert abs(watcher.metric("clock_skew_seconds", pipeline="hours", clock="loader") + 3600) <= 5
        told = reconciler("status", "slow.orders", "--url", f"http://127.0.0.1:{watcher.port}")
        assert "Clock skew" in told.out

        watcher.kill()
        deliver(*range(100, 200))
        deliver(666, acked=False)
        # Only after the outage has outlasted the wait for acknowledgements can a timestamp put one before its change.
        time.sleep(9)
        watcher.start()
        watcher.wait(lambda: all_show(judging=True, in_flight=0, unverified=0, missing=1), "the lost rows")
        assert watcher.ever | watcher.findings().keys() == {f"{name}.orders 666" for name in hands}


def test_changes_behind_an_open_transaction_are_lag_and_stop_only_their_table(kafka, tmp_path):
    hand = HandWritten(kafka)
    other = kafka.create_topic(hand.changes.format(table="items"))
    tables = dict.fromkeys(("orders", "items"), hand.alone["tables"]["orders"])
    with Watcher(tmp_path, kafka, **hand.alone | {"tables": tables}) as watcher:
        watcher.wait_until_clean()
        stuck = kafka.producer(transactional_id=hand.topic, transaction_timeout_ms=300_000)
        stuck.init_transactions(60)
        stuck.begin_transaction()
        produce(stuck, hand.topic, 0)
        assert stuck.flush(60) == 0
        # A loader that reads uncommitted records, as Kafka Connect's do, acknowledges them before we can read them.
        hand.change(*range(1, 101), acked=True)
        hand.send(
            other, json.dumps({"after": {"id": 5, "updated_at": UPDATED_US}, "op": "c", "source": {}}), '{"id":5}'
        )
        hand.flush()

        watcher.wait_for_table(verdict="not judging")
        assert "behind an open Kafka transaction" in watcher.tables()["orders"]["not_judging_because"]
        assert watcher.metric("consumer_lag_records") == 101
        watcher.wait_for_table("items", judging=True, missing=1)

        stuck.abort_transaction(60)
        watcher.wait_until_clean(tracked_keys=100, verdict="ok")
        assert watcher.ever <= {"items 5"}


def test_a_look_up_that_waited_for_the_loaders_lock_accuses_no_row_that_it_loaded(kafka, postgres, tmp_path):
    hand = HandWritten(kafka)
    create_orders(postgres)
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND "
    with Watcher(tmp_path, kafka, **hand.alone | {"acks": None, "warehouse": postgres.url}) as watcher:
        watcher.wait_until_clean()
        with postgres.connect() as loader, loader.transaction():
            loader.execute("LOCK TABLE orders")
            loader.execute(f"INSERT INTO orders SELECT n, '{UPDATED_AT}' FROM generate_series(1, 9) n")
            hand.change(*range(1, 11))
            watcher.wait(lambda: postgres.query(waiting + "query_start < now() - interval '6 s'"), "a look-up to wait")
        watcher.wait_for_table(judging=True, in_flight=0, missing=1)
        assert watcher.ever | watcher.findings().keys() == {"orders 10"}
