"""The two internal topics, each with a partition for every shard: making them, and writing, reading and trimming."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, OffsetSpec, ResourceType  # type: ignore[attr-defined]

from reconciler.config.settings import Cluster
from reconciler.core.errors import ConfigError
from reconciler.runtime.cluster.messages import MAX_MESSAGE_BYTES, ClusterError
from reconciler.stream.kafka import Complaints, open_admin, open_consumer, open_producer

log = logging.getLogger(__name__)

_TIMEOUT_S = 10.0
_PATIENCE_S = 60.0
# Workers delete what they no longer need. Anything that the broker deleted by itself would be lost.
_NEEDED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_SEGMENT_BYTES = 64 * 2**20
_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_CONFIG,
    KafkaError.POLICY_VIOLATION,
)


class Topics:
    def __init__(self, cluster: Cluster, kafka: Mapping[str, str]) -> None:
        self.batches, self.changelog = f"{cluster.name}-batches", f"{cluster.name}-changelog"
        self.changelog_id = ""
        """Tells a ledger on disk from that of an earlier cluster of the same name."""
        self._cluster, self._kafka = cluster, kafka
        self._complaints = Complaints()
        self._admin = open_admin(kafka, self._complaints)
        self._trims: dict[str, list[Any]] = {}
        """By topic: the requests whose answers have not been looked at."""

    def prepare(self, stop: threading.Event) -> bool:
        """Waits for the brokers, unless `stop` is set. Raises ConfigError for topics that cannot be used."""
        pause = 0.0
        while not stop.wait(pause):
            try:
                self._create()
                self._check()
                return True
            except KafkaException as failure:
                error = failure.args[0]
                if error.code() in _REFUSALS:
                    raise ConfigError(
                        f"the topics {self.batches} and {self.changelog} cannot be set up: {error.str()}; check "
                        "cluster.replication_factor and the ACLs, or create them as docs/cluster.md says"
                    ) from None
                self._admin.poll(0)
                if pause:
                    log.warning("Kafka does not answer, and is tried again: %s", self._complaints.last or error.str())
                pause = min(2 * pause or 0.5, 15.0)
        return False

    def changelog_end(self, shard: int) -> int:
        asked = {TopicPartition(self.changelog, shard): OffsetSpec.latest()}  # type: ignore[no-untyped-call]
        self._admin.poll(0)  # Renews a login's token.
        try:
            (future,) = self._admin.list_offsets(asked, request_timeout=_PATIENCE_S).values()
            return int(future.result().offset)
        except KafkaException as error:
            raise ClusterError(f"{self.changelog} cannot be read: {error.args[0].str()}") from None

    def read_changelog(self, shard: int, start: int, end: int) -> Iterator[tuple[int, bytes]]:
        """The messages from `start`, or from the first that is left, until one reaches `end`."""
        with closing(open_consumer(self._kafka, reset="earliest")) as consumer:
            consumer.assign([TopicPartition(self.changelog, shard, start)])
            while start < end:
                message = consumer.poll(_PATIENCE_S)
                if message is None or message.error():
                    raise ClusterError(f"{self.changelog} partition {shard} cannot be read up to offset {end}")
                start = (message.offset() or 0) + 1
                yield start - 1, message.value() or b""

    def trim(self, topic: str, before: Mapping[int, int]) -> None:
        """Does not wait. A failure is logged by a later call for the same topic, which asks again."""
        asked = self._trims.get(topic, [])
        self._trims[topic] = [future for future in asked if not future.done()]
        if failure := next(filter(None, (future.exception() for future in asked if future.done())), None):
            log.warning("%s cannot be trimmed, and grows: %s; grant Delete on it", topic, failure)
        places = [TopicPartition(topic, shard, offset) for shard, offset in before.items() if offset]
        if places:
            self._admin.poll(0)
            self._trims[topic] += self._admin.delete_records(places, request_timeout=_TIMEOUT_S).values()

    def _create(self) -> None:
        known = self._admin.list_topics(timeout=_TIMEOUT_S)
        replicas = self._cluster.replication_factor or min(3, len(known.brokers))
        settings = _NEEDED | {"segment.bytes": str(_SEGMENT_BYTES), "min.insync.replicas": str(max(replicas - 1, 1))}
        absent = [name for name in (self.batches, self.changelog) if name not in known.topics]
        topics = [NewTopic(name, self._cluster.shards, replicas, config=settings) for name in absent]
        for future in self._admin.create_topics(topics, request_timeout=_TIMEOUT_S).values() if topics else ():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise

    def _check(self) -> None:
        names = [self.batches, self.changelog]
        for name, future in self._admin.describe_topics(TopicCollection(names), request_timeout=_TIMEOUT_S).items():
            topic = future.result()
            if len(topic.partitions) != self._cluster.shards:
                raise ConfigError(
                    f"cluster.shards is {self._cluster.shards}, and {name} was made for {len(topic.partitions)}. "
                    "Keys cannot move between shards: set it back, or start afresh under another cluster.name"
                )
            if name == self.changelog:
                self.changelog_id = str(topic.topic_id)
        resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
        for resource, future in self._admin.describe_configs(resources, request_timeout=_TIMEOUT_S).items():
            held = {name: entry.value for name, entry in future.result().items()}
            wrong = {name: value for name, value in _NEEDED.items() if held.get(name, value) != value}
            if int(held.get("max.message.bytes", 10**6)) < MAX_MESSAGE_BYTES + 50_000:
                wrong["max.message.bytes"] = str(10**6)
            for name, value in wrong.items():
                raise ConfigError(
                    f"the topic {resource.name} has {name}={held[name]}, under which it loses records; set "
                    f"{name}={value} on it, or delete both internal topics to start afresh"
                )


class Sender:
    """Belongs to one thread. Messages to one partition land in order, or the worker ends."""

    def __init__(self, kafka: Mapping[str, str]) -> None:
        self._producer = open_producer(kafka)
        self._failure: str | None = None

    def send(self, topic: str, shard: int, data: bytes, landed: Callable[[int], None] | None = None) -> None:
        """`landed` hears the offset, by the end of the next `wait`."""

        def delivered(error: KafkaError | None, message: Any) -> None:
            if error is not None:
                self._failure = f"{topic} cannot be written: {error.str()}"
            elif landed is not None:
                landed(message.offset())

        while True:
            try:
                self._producer.produce(topic, data, partition=shard, on_delivery=delivered)
                return
            except BufferError:
                self._producer.poll(0.1)
            except KafkaException as error:
                raise ClusterError(f"{topic} cannot be written: {error.args[0].str()}") from None

    def wait(self, stop: threading.Event) -> None:
        """Until all that was sent has landed. Raises ClusterError if it did not."""
        while self._producer.flush(3):
            if stop.is_set():
                raise ClusterError("stopped while Kafka did not answer; the next owner recovers what was written")
        if self._failure:
            raise ClusterError(self._failure)
