"""A worker's use of the internal topics between two rebalances: batches out and in, and steps through changelogs."""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from confluent_kafka import KafkaError, TopicPartition

from reconciler.ledger.shard import KEYS_PER_STEP, Shard
from reconciler.ledger.store import Writes
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.changelog import Author, Replica
from reconciler.runtime.cluster.messages import Batch, ClusterError
from reconciler.runtime.cluster.topics import Sender, Topics
from reconciler.stream.kafka import open_consumer

_BYTES_PER_TURN = 4 * 2**20
_TRIM_EVERY_S = 10.0
_BATCH = msgspec.msgpack.Decoder(Batch)


class KafkaTransport:
    def __init__(
        self,
        kafka: Mapping[str, str],
        topics: Topics,
        sender: Sender,
        replicas: Mapping[int, Replica],
        check_ownership: Callable[[], None],
        stop: threading.Event,
    ) -> None:
        self._topics, self._sender, self._check_ownership, self._stop = topics, sender, check_ownership, stop
        self._replicas = dict(sorted(replicas.items()))
        # An author first brings its replica up to the end of the changelog, so the shards are opened afterwards.
        self._authors = {number: Author(replica, sender) for number, replica in self._replicas.items()}
        keys_per_step = max(KEYS_PER_STEP // len(replicas), 100)
        self.shards = {number: Shard(replica.store, keys_per_step) for number, replica in self._replicas.items()}
        self._consumer = open_consumer(kafka)
        self._trim_at = 0.0
        self._trimmed: dict[int, int] = {}

    def resume(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign([TopicPartition(self._topics.batches, *place) for place in offsets.items()])

    def send(self, shard: int, batch: Batch) -> None:
        for data in messages.pack(batch):
            self._sender.send(self._topics.batches, shard, data)

    def receive(self, deliver: Callable[[int, int, Batch], None]) -> bool:
        room = _BYTES_PER_TURN
        while room > 0:
            message: Any = self._consumer.poll(0)
            if message is None:
                break
            if error := message.error():
                self._raise_if_fatal(message, error)
                continue
            where = f"{self._topics.batches} partition {message.partition()} offset {message.offset()}"
            deliver(message.partition(), message.offset(), messages.decode(message.value() or b"", _BATCH, where))
            room -= len(message)
        return room <= 0

    def commit(self, steps: Mapping[int, Writes], needed_from: Mapping[int, int]) -> None:
        """To the changelogs, and only then to the ledgers."""
        self._check_ownership()
        for number, writes in steps.items():
            self._authors[number].send(writes, self.shards[number].tables.values())
        self._sender.wait(self._stop)
        for number in steps:
            self._authors[number].apply()
        self._trim(needed_from)

    def size_bytes(self) -> int:
        return sum(replica.store.size_bytes() for replica in self._replicas.values())

    def close(self) -> None:
        self._consumer.close()

    def _raise_if_fatal(self, message: Any, error: KafkaError) -> None:
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise ClusterError(
                f"{self._topics.batches} partition {message.partition()} lacks records that this worker has not "
                "folded; start it again. If that fails too, stop all workers and delete both internal topics"
            )
        if error.code() != KafkaError._PARTITION_EOF:
            raise ClusterError(f"{self._topics.batches} cannot be read: {error.str()}")

    def _trim(self, batches_needed_from: Mapping[int, int]) -> None:
        if time.monotonic() >= self._trim_at:
            self._trim_at = time.monotonic() + _TRIM_EVERY_S
            self._topics.trim(self._topics.batches, batches_needed_from)
            self._trimmed.clear()
        needed = {number: replica.position.needed_from for number, replica in self._replicas.items()}
        if needed != self._trimmed:
            self._trimmed = needed
            self._topics.trim(self._topics.changelog, needed)
