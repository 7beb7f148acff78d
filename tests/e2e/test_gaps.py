"""A table is `ok` only while its events come. The config is the README's, with shorter waits."""

import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
import yaml

from tests.e2e.watching import HandWritten, Watcher, create_orders, insert_orders
from tests.stack.loader import Loader
from tests.stack.server import unique_name

WAITS = {"grace": "6s", "discover_every": "3s"}


def gaps(watcher, table="orders"):
    return [gap["kind"] for gap in watcher.tables()[table]["gaps"]]


def sweeps(watcher):
    return watcher.log.count("shop.orders: swept")


def wait_for_a_sweep(watcher, cause):
    watcher.wait_for_table(sweeping=False)
    before = sweeps(watcher)
    cause()
    watcher.wait(lambda: sweeps(watcher) > before, "another sweep")


def stays_ok(watcher, seconds, meanwhile):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        meanwhile()
        assert not any(status["gaps"] or status["diff_count"] for status in watcher.tables().values())
        time.sleep(0.3)


def test_a_stopped_connector_is_a_gap_and_a_rollback_is_none(postgres, postgres_server, kafka, connect, tmp_path):
    """The warehouse is kept right by hand, so nothing but the missing events can show."""
    with postgres_server.new_database() as warehouse:
        both = (postgres, warehouse)
        create_orders(*both, ids=[1, 2])
        for database in both:
            database.execute("CREATE TABLE tags (id int PRIMARY KEY, name text); INSERT INTO tags VALUES (1, 'a')")
            database.execute("CREATE TABLE idle (id int PRIMARY KEY)")
        source = connect.capture(postgres)
        config = {
            "source": postgres.url,
            "warehouse": warehouse.url,
            "changes": f"{source.prefix}.{{schema}}.{{table}}",
        }
        with Watcher(tmp_path, kafka, **config, **WAITS) as watcher:
            for table in ("orders", "tags", "idle"):
                watcher.wait_for_table(table, verdict="ok")
            stays_ok(watcher, 10, lambda: postgres.execute("BEGIN; DELETE FROM orders; DELETE FROM tags; ROLLBACK"))

            source.stop()
            for database in both:
                insert_orders(database, 3)
                database.execute("UPDATE tags SET name = 'b'")
            for table in ("orders", "tags"):
                watcher.wait_for_table(table, verdict="partial")
                assert gaps(watcher, table) == ["no_events"]
            assert source.topic("orders") in watcher.tables()["orders"]["gaps"][0]["detail"]
            assert watcher.tables()["idle"]["verdict"] == "ok"

            watcher.kill()
            watcher.start()
            watcher.wait_for_table(judging=True)
            assert gaps(watcher) == ["no_events"]

            wait_for_a_sweep(watcher, source.resume)
            for table in ("orders", "tags"):
                watcher.wait_for_table(table, verdict="ok")
            assert not watcher.ever


@pytest.mark.parametrize("flags", [(), ("--cluster",)], ids=["one machine", "cluster"])
def test_events_that_are_routed_elsewhere_are_a_gap(mysql, postgres, kafka, connect, tmp_path, flags):
    create_orders(mysql, postgres, ids=[1])
    routed = unique_name("routed")
    router = {
        "transforms": "route",
        "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.route.regex": r".*\..*\.orders",
        "transforms.route.replacement": f"{routed}.orders",
    }
    for database in (mysql, postgres):
        database.execute("CREATE TABLE items (id int PRIMARY KEY)")
        database.execute("INSERT INTO items VALUES (1)")
    source = connect.capture(mysql, **router)
    config = {"source": mysql.url, "warehouse": postgres.url, "changes": f"{source.prefix}.{{schema}}.{{table}}"}
    watcher = Watcher(tmp_path, kafka, **config, **WAITS)
    watcher.flags = flags
    watcher.config["cluster"] = {"name": unique_name("cluster"), "shards": 3}
    with Loader(kafka, postgres, [f"{routed}.orders", source.topic("items")]), watcher:
        ids = iter(range(2, 1000))

        def has_gap():
            key = next(ids)
            insert_orders(mysql, key)
            mysql.execute(f"INSERT INTO items VALUES ({key})")
            time.sleep(0.5)
            return "orders" in watcher.tables() and gaps(watcher) == ["no_events"]

        watcher.wait(has_gap, "the gap")
        watcher.wait_for_table(verdict="partial")
        watcher.wait_for_table("items", verdict="ok")


def test_an_update_of_a_collection_with_no_event_is_a_gap(mongo, postgres, kafka, tmp_path):
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    for name in ("idle", "orders"):
        mongo.db[name].insert_one({"_id": 1, "updated_at": noon})
        postgres.execute(f"CREATE TABLE {name} (_id int PRIMARY KEY, updated_at timestamptz)")
        postgres.execute(f"INSERT INTO {name} VALUES (1, %s)", [noon])
    events = HandWritten(kafka)
    with Watcher(tmp_path, kafka, source=mongo.url, warehouse=postgres.url, changes=events.changes, **WAITS) as watcher:
        watcher.wait_for_table(verdict="ok")

        def has_gap():
            mongo.db.orders.update_one({"_id": 1}, {"$currentDate": {"updated_at": True}})
            return gaps(watcher) == ["no_events"]

        watcher.wait(has_gap, "the gap")
        assert gaps(watcher, "idle") == []
        assert not any("stopped connector" in spot for spot in watcher.tables()["orders"]["blind_spots"])


def test_a_sweep_follows_each_doubt(mysql, postgres, kafka, tmp_path):
    create_orders(mysql, postgres, ids=[1, 2])
    for database in (mysql, postgres):
        database.execute("ALTER TABLE orders ADD note text")
    postgres.execute("UPDATE orders SET note = 'wrong' WHERE id = 2")
    events = HandWritten(kafka)
    settings = {"source": mysql.url, "warehouse": postgres.url, "changes": events.changes}
    with Watcher(tmp_path, kafka, **settings, grace="1s", discover_every="1s") as watcher:
        watcher.wait_for_table(verdict="ok")
        wait_for_a_sweep(watcher, lambda: events.change(1, op="r"))

        def add_column():
            for database in (postgres, mysql):
                database.execute("ALTER TABLE orders ADD size int")

        wait_for_a_sweep(watcher, add_column)
        watcher.wait_for_table(verdict="ok")

        # While the sweep waits for a lock, the refused events stay a gap, and ask for no second sweep.
        with closing(postgres.connect()) as lock, lock.transaction():
            lock.execute("LOCK orders")
            for _ in range(50):
                events.send(events.topic, "not an event", '{"id": 1}')
            events.flush()
            watcher.wait(lambda: gaps(watcher) == ["rejected_events"], "the gap")
            before = sweeps(watcher)
        watcher.wait_for_table(verdict="ok")
        assert before < sweeps(watcher) <= before + 2

        watcher.config["pipelines"]["shop"]["compare_columns"] = "all"
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(watcher.config))
        assert watcher.ask("/-/reload", {}).status == 200
        watcher.wait_for_table(verdict="diverged", differs=1)
