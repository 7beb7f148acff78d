"""What each release stored opens whole. The history's sample is in tests/history/test_history.py."""

import json
import shutil
from contextlib import closing

import msgspec
import pytest

from reconciler.config import parse_config
from reconciler.config.settings import Cluster
from reconciler.discovery.connect.watcher import ConnectWatcher
from reconciler.ledger import layout
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import LedgerError, RocksStore, Writes
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.changelog import Replica
from reconciler.runtime.cluster.topics import Topics
from reconciler.stream.partitions import Bookmark
from reconciler.verdict.observations import Mute
from tests.core.scenario import Scenario, audit, encoded, make_plan
from tests.formats import samples

LEDGER_FORMATS = range(1, layout.FORMAT_VERSION + 1)
TOPIC_FORMATS = range(1, messages.FORMAT_VERSION + 1)


def topics(number):
    return json.loads((samples.HERE / f"topics-{number}.json").read_text())


def reopened(store, **settings):
    shop = Scenario(**settings)
    shop.shard, shop.now = Shard(store), samples.ENDS_AT
    assert shop.table.plan == make_plan(**settings)
    audit(shop.shard)
    return shop


@pytest.mark.parametrize("number", LEDGER_FORMATS)
def test_a_ledger_of_each_format_opens_whole_and_goes_on(tmp_path, number):
    with closing(RocksStore(shutil.copytree(samples.HERE / f"ledger-{number}", tmp_path / "ledger"))) as store:
        shop = reopened(store, **samples.SETTINGS)
        assert shop.findings() == {
            2: "missing not_loaded",
            3: "stale not_loaded",
            4: "extra not_loaded",
            5: "differs unknown",
            6: "duplicate unknown",
        }
        assert (shop.state(1), shop.story(2).error, shop.story(7).mute_reason) == (
            "synced",
            "value too long",
            "ticket 12",
        )
        status = shop.status()
        assert (status.in_flight, status.muted, status.source_rows) == (len(samples.BUFFERED_KEYS), 1, 6)
        (bookmark,) = shop.shard.notes().values()
        assert msgspec.msgpack.decode(bookmark, type=Bookmark) == Bookmark(9, samples.ENDS_AT, "id")

        shop.source = dict.fromkeys(samples.BUFFERED_KEYS, 3)
        shop.warehouse = dict.fromkeys(samples.BUFFERED_KEYS[1:], 3)
        shop.wait(150)
        assert shop.findings() == {samples.BUFFERED_KEYS[0]: "missing not_loaded"}
        shop.sweep()
        shop.wait(20)
        assert shop.status().source_rows == len(samples.BUFFERED_KEYS)


def test_a_ledger_of_format_1_gets_the_current_number_and_is_converted_as_it_changes(tmp_path):
    with closing(RocksStore(shutil.copytree(samples.HERE / "ledger-1", tmp_path / "ledger"))) as store:
        assert store.get([layout.VERSION_KEY]) == [b"%d" % layout.FORMAT_VERSION]
        shop = reopened(store, **samples.SETTINGS)
        before = shop.findings()
        shop.tell(Mute, (encoded(3),), shop.now + 10**9, "later")
        shop.restart()
        audit(shop.shard)
        assert (shop.story(3).mute_reason, shop.findings().keys()) == ("later", before.keys() - {3})


def test_a_newer_ledger_is_refused_and_left_alone(tmp_path):
    with closing(RocksStore(tmp_path)) as store:
        store.write(Writes([], [layout.VERSION_KEY], [b"%d" % (layout.FORMAT_VERSION + 1)]))
    for _ in range(2):
        with pytest.raises(LedgerError, match=f"has format {layout.FORMAT_VERSION + 1}, .*upgrade cdc-reconciler"):
            RocksStore(tmp_path)


def test_a_ledger_that_is_reopened_has_the_cache_that_was_asked_for(tmp_path):
    for cache_bytes in (20 * 2**20, 30 * 2**20):
        with closing(RocksStore(tmp_path, cache_bytes)) as store:
            assert store._db.property_int_value("rocksdb.block-cache-capacity") == cache_bytes


@pytest.mark.parametrize("number", TOPIC_FORMATS)
def test_batches_of_each_format_are_read(number):
    decoder = msgspec.msgpack.Decoder(messages.Batch)
    assert [messages.decode(bytes.fromhex(data), decoder, "") for data in topics(number)["batches"]] == [
        samples.batch(number)
    ]


@pytest.mark.parametrize("number", TOPIC_FORMATS)
def test_a_changelog_of_each_format_recovers_a_shard(tmp_path, number):
    replica = Replica(0, tmp_path, Topics(Cluster(), {}))
    with closing(replica.store):
        for offset, data in enumerate(topics(number)["changelog"]):
            replica.follow(offset, bytes.fromhex(data))
        assert reopened(replica.store).findings() == {7: "missing not_loaded"}


@pytest.mark.parametrize(("number", "prefix"), [(1, "cdc"), (99, None)])
def test_kafka_connects_last_answer_is_used_unless_its_format_is_newer(tmp_path, number, prefix):
    (tmp_path / "connect").mkdir()
    sample = (samples.HERE / "connect-1.json").read_text()
    (tmp_path / "connect/shop.json").write_text(sample.replace('"format":1', f'"format":{number}'))
    connect = {"url": "http://127.0.0.1:1", "source": "source"}
    config = parse_config({"pipelines": {"shop": {"source": "sqlite:///shop.db", "connect": connect}}})
    watcher = ConnectWatcher("shop", config.pipelines["shop"], tmp_path, [], None)
    assert watcher.settings.debezium.get("topic.prefix") == prefix
