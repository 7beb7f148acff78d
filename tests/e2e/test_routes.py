"""Routes in a running daemon and in a cluster, on real databases and topics. The test writes the events."""

import json

import pytest

from tests.cli.invoking import reconciler
from tests.cluster.workers import Workers
from tests.e2e.watching import UPDATED_AT, UPDATED_US, HandWritten, Watcher

COLUMNS = "(id int PRIMARY KEY, updated_at timestamp)"


class Shop(HandWritten):
    """A source in the schema `public` and a warehouse in `dwh`."""

    def __init__(self, kafka, postgres):
        super().__init__(kafka)
        self.execute, self._topics = postgres.execute, {self.topic}
        self.execute("CREATE SCHEMA dwh")
        self.settings = {"source": postgres.url, "warehouse": postgres.url, "warehouse_table": "dwh.{table}"}
        self.settings |= {"changes": self.changes, "grace": "2s", "discover_every": "1s"}

    def insert(self, table, *ids):
        self.execute(f"INSERT INTO {table} VALUES {', '.join(f'({key}, {UPDATED_AT!r})' for key in ids)}")

    def event(self, table, key, op="c", topic=None, column="id"):
        if (topic := topic or self.changes.format(table=table)) not in self._topics:
            self._topics.add(self.kafka.create_topic(topic, 1))
        row = None if op == "d" else {column: key, "updated_at": UPDATED_US}
        source = {"connector": "postgresql", "db": "shop", "schema": "public", "table": table}
        self.send(topic, json.dumps({"after": row, "op": op, "source": source}), json.dumps({column: key}))
        if op == "d":
            self.send(topic, None, json.dumps({column: key}))
        self.flush()


@pytest.fixture
def shop(kafka, postgres):
    return Shop(kafka, postgres)


def test_partitions_and_heirs_come_move_and_go_while_it_runs(shop, kafka, tmp_path):
    shop.execute(f"CREATE TABLE t {COLUMNS} PARTITION BY RANGE (id)")
    shop.execute("CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (2)")
    shop.execute("CREATE TABLE t_high PARTITION OF t FOR VALUES FROM (2) TO (10)")
    shop.execute(f"CREATE TABLE parent {COLUMNS}; CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)")
    shop.execute("".join(f"CREATE TABLE dwh.{table} {COLUMNS};" for table in ("t", "parent", "child")))
    with Watcher(tmp_path, kafka, **shop.settings) as daemon:
        for table in ("t", "parent", "child"):
            daemon.wait_until_clean(table, source_rows=0, sweeping=False)
        for table, ids in (("dwh.t", [1]), ("t", [1, 2]), ("dwh.parent", [1]), ("parent", [1]), ("dwh.child", [2])):
            shop.insert(table, *ids)
        shop.insert("child", 2, 3)
        for table, ids in (("t_low", [1]), ("t_high", [2]), ("parent", [1, 2, 3]), ("child", [2, 3])):
            for key in ids:
                shop.event(table, key)
        lost = {"t 2": "missing not_loaded", "child 3": "missing not_loaded"}
        daemon.wait_for_findings(lost)
        story = daemon.story("t_high", "2")
        assert (story["table"], story["member"]) == ("shop.t", "t_high")
        assert (story["change"]["topic"], story["change"]["partition"]) == (shop.changes.format(table="t_high"), 0)

        shop.execute("CREATE TABLE t_new PARTITION OF t DEFAULT PARTITION BY RANGE (id)")
        shop.execute("CREATE TABLE t_top PARTITION OF t_new DEFAULT")
        shop.insert("t", 20)
        shop.event("t_top", 20)
        daemon.wait_for_findings(lost := lost | {"t 20": "missing not_loaded"})

        shop.execute("DROP TABLE t_high")
        del lost["t 2"]
        daemon.wait_for_findings(lost)
        daemon.wait_for_table("t", verdict="diverged", error=None, gaps=[])
        daemon.wait_until_clean("parent", verdict="ok")
        assert daemon.ever == {"t 2", "t 20", "child 3"}
        signal = reconciler("repair", "t", "--json", "--url", f"http://127.0.0.1:{daemon.port}").json["signal"]
        assert signal["data"]["data-collections"] == ["public.t_top"]


def test_findings_and_mutes_outlive_renames_and_an_absent_warehouse_table(shop, kafka, tmp_path):
    shop.execute("CREATE TABLE orders (id varchar(36) PRIMARY KEY, updated_at timestamp)")
    shop.execute("CREATE TABLE dwh.orders (id uuid PRIMARY KEY, updated_at timestamp)")
    first, second, third = (f"00000000-0000-0000-0000-00000000000{n}" for n in range(3))
    shop.insert("orders", repr(first), repr(second))
    with Watcher(tmp_path, kafka, **shop.settings) as daemon:
        daemon.wait_for_table(missing=2)
        mute = {"table": "shop.orders", "keys": [[first]], "for": "1h", "reason": "known"}
        assert daemon.ask("/api/v1/mute", mute, content_type="application/json").status == 200
        found_at = daemon.story("orders", second)["found_at"]

        shop.execute("ALTER TABLE dwh.orders RENAME TO purchases")
        daemon.wait(lambda: "shows no table" in (daemon.tables()["orders"]["error"] or ""), "the table to be missed")
        shop.execute("ALTER TABLE orders RENAME TO purchases")
        daemon.wait_for_table("purchases", error=None, missing=1, muted=1, new=False)
        shop.execute("ALTER TABLE purchases RENAME id TO ref; ALTER TABLE dwh.purchases RENAME id TO ref")
        daemon.wait(
            lambda: daemon.ask("/api/v1/table?table=shop.purchases").json["key_columns"] == ["ref"], "the new key"
        )
        shop.insert("purchases", repr(third))
        shop.event("purchases", third, column="ref")
        daemon.wait_for_table("purchases", error=None, missing=2, muted=1)
        assert (list(daemon.tables()), daemon.story("purchases", second)["found_at"]) == (["purchases"], found_at)


def test_a_cluster_follows_shards_and_a_filtered_table_on_one_topic(shop, kafka, tmp_path):
    shop.execute("".join(f"CREATE TABLE {table} {COLUMNS};" for table in ("orders_1", "orders_2", "users", "log")))
    shop.execute(
        f"CREATE TABLE dwh.users {COLUMNS}; CREATE TABLE dwh.orders (id int, updated_at timestamp, shard text)"
    )
    tables = {"orders_*": {"warehouse_table": "dwh.orders", "origin": "shard"}, "users": {"where": "id < 10"}}
    settings = shop.settings | {"changes": shop.topic, "tables": tables, "exclude": "log"}
    with Workers(tmp_path, kafka, shards=2, **settings) as workers:
        worker, _ = workers.add(2)
        workers.wait_until_settled()
        for table in ("orders", "users"):
            worker.wait_until_clean(table, source_rows=0, sweeping=False)
        shop.execute(f"INSERT INTO dwh.orders VALUES (1, '{UPDATED_AT}', 'orders_1'), (2, '{UPDATED_AT}', 'orders_2')")
        shop.insert("dwh.users", 1)
        for table, ids in (("orders_1", [1]), ("orders_2", [1, 2]), ("users", [1, 2, 11]), ("log", [5])):
            shop.insert(table, *ids)
            for key in ids:
                shop.event(table, key, topic=shop.topic)
        shop.execute("DELETE FROM orders_2 WHERE id = 2")
        shop.event("orders_2", 2, op="d", topic=shop.topic)
        lost = {"orders orders_2,1": "missing", "orders orders_2,2": "extra", "users 2": "missing"}
        worker.wait_for_findings({key: f"{state} not_loaded" for key, state in lost.items()})
        worker.wait_for_table("users", in_flight=0, unverified=0, gaps=[])
        assert worker.ever <= lost.keys()
        assert worker.story("orders_1", "orders_2", "1")["member"] == "orders_2"
