"""What a worker does between two rebalances. It all starts afresh from the shards' ledgers."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import msgspec
from confluent_kafka import KafkaError, TopicPartition

from reconciler.config import Config
from reconciler.durations import now_us
from reconciler.engine.threads import Threads
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.holding import Holding
from reconciler.runtime.cluster.membership import Assignment
from reconciler.runtime.cluster.messages import Batch, ClusterError
from reconciler.runtime.cluster.pipeline import WorkerPipeline
from reconciler.runtime.cluster.topics import Sender, Topics
from reconciler.stream.kafka import open_consumer

_BYTES_PER_TURN = 4 * 2**20
_TRIM_EVERY_S = 10.0
_BATCH = msgspec.msgpack.Decoder(Batch)


class Term:
    def __init__(
        self, config: Config, topics: Topics, sender: Sender, assignment: Assignment, suspects: Callable[[str], int]
    ) -> None:
        self.began_at = now_us()
        self.holding = Holding(assignment.replicas, sender, config.cluster.shards)
        self._topics, self._sender, self._trim_at = topics, sender, 0.0
        self._trimmed: dict[int, int] = {}
        with ExitStack() as stack:
            self.pipelines = {
                name: stack.enter_context(closing(WorkerPipeline(name, config, self.holding, suspects)))
                for name in config.pipelines
            }
            self._consumer = stack.enter_context(closing(open_consumer(config.kafka)))
            shards = self.holding.shards.items()
            self._consumer.assign([TopicPartition(topics.batches, n, own.inbox.next_batch) for n, own in shards])
            self._crew = stack.enter_context(closing(Threads()))
            for pipeline in self.pipelines.values():
                pipeline.start(self._crew)
            self._stack = stack.pop_all()

    def turn(self, still_owner: Callable[[], None], stop: threading.Event) -> bool:
        """Returns whether there is more to do at once."""
        self._crew.check()
        now, shards = now_us(), self.holding.shards.values()
        # 1. Send what we have read to the shards.
        for pipeline in self.pipelines.values():
            for shard, batch in pipeline.gather(now):
                for data in messages.pack(batch):
                    self._sender.send(self._topics.batches, shard, data)
        # 2. Fold what has come for ours.
        more = self._receive(now)
        steps = []
        for own in shards:
            ready, own.waiting = own.inbox.release(self.pipelines, now) + own.waiting, []
            if ready or own.shard.busy:
                steps.append((own, own.shard.step(ready)))
        # 3. Write that to the changelogs, and only then to the ledgers.
        still_owner()
        for own, writes in steps:
            own.author.send(writes, own.shard.tables.values())
        self._sender.wait(stop)
        for own, _ in steps:
            own.author.apply()
        # 4. Start the reads that are due.
        now = now_us()
        for pipeline in self.pipelines.values():
            pipeline.frontier = self.holding.clock(pipeline.name)
            pipeline.dispatch(now)
        self._trim()
        tailing = any(pipeline.tailer and pipeline.tailer.saturated for pipeline in self.pipelines.values())
        return more or tailing or any(own.shard.behind for own in shards)

    def close(self) -> None:
        self._stack.close()

    def _receive(self, now: int) -> bool:
        room = _BYTES_PER_TURN
        while room > 0:
            message: Any = self._consumer.poll(0)
            if message is None:
                break
            if error := message.error():
                self._heed(message, error)
                continue
            where = f"{self._topics.batches} partition {message.partition()} offset {message.offset()}"
            batch = messages.decode(message.value() or b"", _BATCH, where)
            self.holding.shards[message.partition()].inbox.receive(message.offset(), batch, now)
            room -= len(message)
        return room <= 0

    def _heed(self, message: Any, error: KafkaError) -> None:
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise ClusterError(
                f"{self._topics.batches} partition {message.partition()} lacks records that this worker has not "
                "folded; start it again. If that fails too, stop all workers and delete both internal topics"
            )
        if error.code() != KafkaError._PARTITION_EOF:
            raise ClusterError(f"{self._topics.batches} cannot be read: {error.str()}")

    def _trim(self) -> None:
        if time.monotonic() >= self._trim_at:
            self._trim_at, shards = time.monotonic() + _TRIM_EVERY_S, self.holding.shards.items()
            self._topics.trim(self._topics.batches, {n: own.inbox.needed_from for n, own in shards})
            self._trimmed.clear()
        needed = {n: own.replica.position.needed_from for n, own in self.holding.shards.items()}
        if needed != self._trimmed:
            self._trimmed = needed
            self._topics.trim(self._topics.changelog, needed)
