"""The daemon and the cluster while Kafka Connect changes, fails and is away."""

import sqlite3
from contextlib import closing

import pytest

from tests.cli.invoking import reconciler
from tests.cluster.workers import Workers
from tests.connect.stand_in import SECRET, SINK, SOURCE, transforms
from tests.discovery.files import Files
from tests.e2e.watching import UPDATED_AT, HandWritten, Watcher


@pytest.fixture
def events(kafka):
    return HandWritten(kafka)


@pytest.fixture
def settings(stand_in, events, tmp_path):
    files = Files(tmp_path)
    table = "(id int PRIMARY KEY, updated_at timestamp)"
    files.execute("source", f"CREATE TABLE orders {table}; CREATE TABLE users {table}")
    files.execute("warehouse", f"CREATE TABLE raw_orders {table}; CREATE TABLE raw_users {table}")
    router = ("RegexRouter", {"regex": r"cdc\.main\.(.*)", "replacement": events.changes.format(table="$1")})
    stand_in.configs = {
        "source": SOURCE | {"table.include.list": "main.orders"} | transforms(route=router),
        "sink": SINK | {"collection.name.format": "raw_${source.table}"},
    }
    connect = {"url": stand_in.url, "source": "source", "sink": "sink"}
    return files.urls | {"connect": connect, "grace": "1s", "discover_every": "1h"}


def lose(settings, events, key):
    with closing(sqlite3.connect(settings["source"].removeprefix("sqlite:///"))) as source, source:
        source.execute("INSERT INTO orders VALUES (?, ?)", [key, UPDATED_AT])
    events.change(key)


def gaps(watcher):
    return [gap["detail"] for gap in watcher.tables()["orders"]["gaps"] if gap["kind"] == "connector_down"]


def test_the_daemon_follows_connect_and_does_without_it(stand_in, settings, events, kafka, tmp_path):
    stand_in.answer = 503, b""
    with Watcher(tmp_path / "daemon", kafka, **settings) as watcher:
        watcher.wait(lambda: watcher.metric("pipeline_errors"), "the pipeline to say that it waits")
        assert watcher.tables() == {}
        stand_in.answer = None
        watcher.wait_until_clean(new=False)
        lose(settings, events, 1)
        watcher.wait(lambda: "orders 1" in watcher.findings(), "a finding")

        stand_in.configs["source"]["table.include.list"] += ",main.users"
        watcher.wait(lambda: "users" in watcher.tables(), "the table that the connector gained")
        stand_in.tasks["sink"] = {"state": "FAILED", "trace": f"Login {SECRET} refused\n\tat Sink.java"}
        failed = ["the sink connector sink has failed (Login *** refused)"]
        watcher.wait(lambda: gaps(watcher) == failed, "the gap")

        stand_in.answer = 503, b""
        watcher.stop()
        watcher.start()
        lose(settings, events, 2)
        watcher.wait(lambda: watcher.findings().keys() == {"orders 1", "orders 2"}, "a finding while Connect is away")
        assert (watcher.tables().keys(), gaps(watcher)) == ({"orders", "users"}, failed)

        stand_in.answer, stand_in.tasks = None, {}
        watcher.wait(lambda: gaps(watcher) == [], "the gap to close")
        repair = reconciler("repair", "shop.orders", "--json", "--url", f"http://127.0.0.1:{watcher.port}").json
        assert (repair["signal_key"], repair["keys"]) == ("cdc", 2)
        del stand_in.configs["source"]
        watcher.wait(lambda: gaps(watcher) == ["the source connector source is gone from Kafka Connect"], "the gap")
        watcher.stop()
    assert not [
        path for path in watcher.directory.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


def test_a_worker_with_an_empty_disk_waits_for_connect_and_loses_nothing(stand_in, settings, events, kafka, tmp_path):
    with Workers(tmp_path, kafka, shards=2, **settings) as workers:
        (first,) = workers.add()
        workers.wait_until_settled()
        lose(settings, events, 1)
        first.wait(lambda: "orders 1" in first.findings(), "a finding")
        first.stop()
        workers.forget(first)

        stand_in.answer = 503, b""
        lose(settings, events, 2)
        (second,) = workers.add()
        second.wait(lambda: "the pipeline waits" in second.log, "the worker to miss Connect")
        second.wait(
            lambda: "HTTP 503" in (second.tables().get("orders", {}).get("error") or ""), "the table to say why"
        )
        assert second.findings().keys() == {"orders 1"}
        stand_in.answer = None
        second.wait(lambda: second.findings().keys() == {"orders 1", "orders 2"}, "the loss that came meanwhile")
        stand_in.tasks["source"] = {"state": "PAUSED"}
        second.wait(lambda: gaps(second) == ["the source connector source is paused"], "the gap")
