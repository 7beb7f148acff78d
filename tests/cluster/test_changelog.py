"""Fencing, bounding and recovery, on real Kafka."""

import random
import threading
from contextlib import ExitStack, closing

import msgspec
import pytest

from reconciler.config.settings import Cluster
from reconciler.core.errors import ConfigError
from reconciler.ledger import layout
from reconciler.ledger.shard import Shard
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.changelog import Author, Commit, Replica
from reconciler.runtime.cluster.messages import ClusterError, Entry
from reconciler.runtime.cluster.topics import Sender, Topics
from reconciler.verdict.observations import Ack, Change, Note, TableFound
from tests.core.scenario import START, encoded, make_plan
from tests.stack.server import unique_name
from tests.stack.waiting import wait_for

PLAN = make_plan()
NEVER = threading.Event()
ENTRY = msgspec.msgpack.Decoder(Entry)


class OneShard(ExitStack):
    def __init__(self, kafka, directory):
        super().__init__()
        self.kafka, self._directory = kafka, directory
        self.topics = Topics(Cluster(name=unique_name("log"), shards=1), kafka.settings)
        assert self.topics.prepare(NEVER)

    def replica(self):
        """On an empty disk."""
        replica = Replica(0, self._directory / unique_name("disk"), self.topics)
        self.enter_context(closing(replica.store))
        return replica

    def owner(self, replica=None):
        return Owner(replica or self.replica(), Sender(self.kafka.settings))

    def entries(self):
        return [(message.offset(), message.value()) for message in self.kafka.read(self.topics.changelog)]

    def append(self, data):
        producer = self.kafka.producer()
        producer.produce(self.topics.changelog, data, partition=0)
        assert producer.flush(30) == 0

    def trim(self, replica):
        self.kafka.delete_records(self.topics.changelog, 0, replica.position.needed_from)


class Owner:
    def __init__(self, replica, sender):
        self.replica, self._sender = replica, sender
        self._author, self.shard = Author(replica, sender), Shard(replica.store)

    def fold(self, *batch):
        self._author.send(self.shard.step(batch), self.shard.tables.values())
        self._sender.wait(NEVER)
        self._author.apply()


def content(replica):
    return replica.store.scan(b"\0", layout.POSITION_KEY, 10**9)


def entries_by_offset(log):
    """How many of the ledger's entries each commit writes."""
    sizes, data = {}, b""
    for offset, message in log.entries():
        entry = messages.decode(message, ENTRY, "")
        data = data + entry.data if entry.part else entry.data
        if entry.part == entry.parts - 1:
            commit = msgspec.msgpack.decode(data, type=Commit)
            sizes[offset] = len(commit.writes.keys) + len(commit.reemitted)
    return sizes


@pytest.fixture
def log(kafka, tmp_path):
    with OneShard(kafka, tmp_path) as shard:
        yield shard


def test_a_former_owners_write_does_not_count(log):
    former = log.owner()
    former.fold(Note(0, "by", b"former"))
    present = log.owner()
    present.fold(Note(0, "by", b"present"))
    with pytest.raises(ClusterError, match="does not count"):
        former.fold(Note(0, "by", b"a zombie"), Note(0, "more", b"of it"))
    assert former.shard.notes() == {"by": b"former"}
    # The zombie has taken the offset that the owner expects, which costs that one a restart too.
    with pytest.raises(ClusterError, match="does not count"):
        present.fold(Note(0, "by", b"present, again"))
    for replica in (former.replica, present.replica, log.replica()):
        assert log.owner(replica).shard.notes() == {"by": b"present"}


def test_a_write_of_several_messages_counts_whole_or_not_at_all(log):
    large = random.Random(1).randbytes(2_500_000)
    log.owner().fold(Note(0, "large", large))
    parts = [data for _, data in log.entries()]
    assert len(parts) == 3
    for part, data in enumerate(parts[:2]):
        entry = messages.decode(data, ENTRY, "")
        log.append(messages.encode(Entry(3 + part, 7, part, 3, entry.data.replace(b"large", b"other"))))
    log.owner().fold(Note(0, "next", b"1"))
    assert log.owner().shard.notes() == {"large": large, "next": b"1"}


def test_a_standby_fills_the_holes_in_what_it_is_fed(log):
    owner, standby = log.owner(), log.replica()
    for number in range(10):
        owner.fold(Note(0, str(number), b"1"))
    entries = log.entries()
    for index in (0, 1, 5, 2, 9):
        standby.follow(*entries[index])
    assert content(standby) == content(owner.replica)


def test_after_ten_times_more_changes_than_keys_it_is_short_and_still_recovers(log):
    keys, rng = 20_000, random.Random(2)
    owner, stale = log.owner(), log.replica()
    owner.fold(TableFound(START, PLAN))
    stale.complete()
    spans = []
    for step in range(11 * keys // 1000):
        chosen = range(step * 1000, step * 1000 + 1000) if step < keys // 1000 else rng.sample(range(keys), 1000)
        at = START + step
        changes = [Change(at, PLAN.id, encoded(key), at, 0, step * 1000 + n) for n, key in enumerate(chosen)]
        needed_from = owner.replica.position.needed_from
        owner.fold(*changes, *(Ack(at, PLAN.id, change.key, at) for change in changes))
        spans.append((needed_from, owner.replica.position.offset))
    sizes = entries_by_offset(log)
    longest = max(sum(size for offset, size in sizes.items() if first <= offset < end) for first, end in spans)
    log.trim(owner.replica)
    ledger = content(owner.replica)
    assert keys < len(ledger) < keys + 10
    assert longest <= 3 * len(ledger)
    assert log.entries()[0][0] == owner.replica.position.needed_from > 150
    for replica in (log.replica(), stale):
        assert content(log.owner(replica).replica) == ledger


def test_records_that_someone_else_deleted_are_an_error_and_not_an_empty_ledger(log):
    owner = log.owner()
    for number in range(3):
        owner.fold(Note(0, str(number), b"1"))
    log.kafka.delete_records(log.topics.changelog, 0, 1)
    with pytest.raises(ClusterError, match="lost records that no worker trimmed"):
        log.owner()


@pytest.mark.parametrize(
    ("data", "complaint"), [(b"\x63new", "has format 99.*upgrade cdc-reconciler"), (b"", "not written by a worker")]
)
def test_a_message_that_is_not_ours_is_refused(log, data, complaint):
    log.append(data)
    with pytest.raises(ClusterError, match=complaint):
        log.owner()


@pytest.mark.parametrize(
    ("partitions", "settings", "complaint"),
    [
        (2, {}, "cluster.shards is 3, and .* was made for 2.*set it back"),
        (3, {"cleanup.policy": "compact"}, "set cleanup.policy=delete"),
        (3, {"retention.ms": "604800000"}, "set retention.ms=-1"),
        (3, {"max.message.bytes": "100000"}, "set max.message.bytes=1000000"),
    ],
)
def test_a_topic_that_would_lose_records_is_refused(kafka, partitions, settings, complaint):
    name = unique_name("wrong")
    kafka.create_topic(f"{name}-changelog", partitions, **settings)
    with pytest.raises(ConfigError, match=complaint):
        Topics(Cluster(name=name, shards=3), kafka.settings).prepare(NEVER)


def test_more_replicas_than_brokers_are_refused(kafka):
    with pytest.raises(ConfigError, match=r"check cluster\.replication_factor"):
        Topics(Cluster(name=unique_name("wide"), replication_factor=3), kafka.settings).prepare(NEVER)


def test_a_failed_trim_of_either_topic_is_logged(kafka, tmp_path, caplog):
    with OneShard(kafka, tmp_path) as shard:
        names = (shard.topics.batches, shard.topics.changelog)

        def both_are_logged():
            for name in names:
                shard.topics.trim(name, {0: 10**6})
            return all(f"{name} cannot be trimmed" in caplog.text for name in names)

        assert wait_for(both_are_logged, "a warning for each topic")
