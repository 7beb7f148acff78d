"""Routes that only the connectors' settings describe."""

import json

import pytest

from reconciler.config import parse_config
from reconciler.discovery import discover
from tests.cli.invoking import reconciler
from tests.connect.stand_in import SINK, SOURCE, transforms
from tests.discovery.files import Files
from tests.e2e.watching import UPDATED_AT, UPDATED_US, Watcher
from tests.stack.server import unique_name

POSTGRES = SOURCE | {"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "database.dbname": "shop"}
PAYMENTS = """
    CREATE TABLE payments (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE payments_old PARTITION OF payments FOR VALUES FROM (0) TO (10);
    CREATE TABLE payments_new PARTITION OF payments FOR VALUES FROM (10) TO (20);
"""


@pytest.mark.parametrize(
    ("settings", "topics"),
    [
        ({"publish.via.partition.root": "true"}, {"payments": ["payments"]}),
        ({"table.include.list": "public.payments"}, {"payments": ["payments"]}),
        ({}, {"payments_new": ["payments_new"], "payments_old": ["payments_old"]}),
        ({"table.exclude.list": ".*_old"}, {"payments_new": ["payments_new"]}),
        ({"table.include.list": "public.other"}, {}),
    ],
)
def test_partitions_are_watched_as_the_connector_sends_them(postgres, stand_in, settings, topics):
    postgres.execute(PAYMENTS)
    stand_in.configs = {"source": POSTGRES | settings, "sink": SINK}
    pipeline = {"source": postgres.url, "connect": {"url": stand_in.url, "source": "source", "sink": "sink"}}
    plans = discover("shop", parse_config({"pipelines": {"shop": pipeline}}).pipelines["shop"]).plans
    assert {plan.table: [topic.removeprefix("cdc.public.") for topic in plan.topics] for plan in plans} == topics


def test_a_partition_that_the_connector_leaves_out_is_not_missed_in_the_merged_table(postgres, stand_in, tmp_path):
    postgres.execute(f"{PAYMENTS} INSERT INTO payments VALUES (1), (11), (12)")
    files = Files(tmp_path)
    files.execute("warehouse", "CREATE TABLE payments (id int PRIMARY KEY); INSERT INTO payments VALUES (11)")
    stand_in.configs["source"] = POSTGRES | {"table.exclude.list": ".*_old"}
    pipeline = {"source": postgres.url, "warehouse": files.urls["warehouse"], "grace": "0s"}
    pipeline["connect"] = {"url": stand_in.url, "source": "source"}
    (tmp_path / "config.yaml").write_text(json.dumps({"pipelines": {"shop": pipeline}}))
    (status,) = reconciler("sweep", "-c", tmp_path / "config.yaml", "--json").json["tables"]
    assert (status["table"], status["missing"]) == ("shop.payments", 1)


def test_unwrapped_shards_are_told_apart_by_the_routers_key_field(stand_in, kafka, tmp_path):
    files, topic = Files(tmp_path), kafka.create_topic(unique_name("orders"))
    for shard in "12":
        files.execute("source", f"CREATE TABLE orders_{shard} (id int PRIMARY KEY, updated_at timestamp)")
    files.execute(
        "source", f"INSERT INTO orders_1 VALUES (1, '{UPDATED_AT}'); INSERT INTO orders_2 SELECT * FROM orders_1"
    )
    files.execute(
        "warehouse", f"CREATE TABLE {topic} (shard text, id int, updated_at timestamp, PRIMARY KEY (shard, id))"
    )
    files.execute("warehouse", f"INSERT INTO {topic} VALUES ('1', 1, '{UPDATED_AT}'), ('1', 2, '{UPDATED_AT}')")
    router = {"topic.regex": ".*", "topic.replacement": topic, "key.field.name": "shard"}
    router |= {"key.field.regex": r".*_(\d)", "key.field.replacement": "$1"}
    source = SOURCE | transforms(route=("ByLogicalTableRouter", router), unwrap=("ExtractNewRecordState", {}))
    stand_in.configs = {"source": source, "sink": SINK}
    row, producer = json.dumps({"id": 1, "updated_at": UPDATED_US}), kafka.producer()
    for shard, key, value in (("1", 1, row), ("2", 1, row), ("1", 2, None)):
        producer.produce(topic, value, json.dumps({"id": key, "shard": shard}))
    producer.flush()
    connect = {"url": stand_in.url, "source": "source", "sink": "sink"}
    with Watcher(tmp_path / "daemon", kafka, **files.urls, connect=connect, grace="1s", sweep=False) as watcher:
        watcher.wait(lambda: watcher.findings().keys() == {f"{topic} 2,1", f"{topic} 1,2"}, "each shard's own loss")
        assert not watcher.metric("rejected_events_total")
