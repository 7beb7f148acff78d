"""One consumer over a set of partitions: where each starts, what vanished unread, and which must wait."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple, cast

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from msgspec import Struct

from reconciler.stream.kafka import log, open_consumer
from reconciler.stream.survey import Partition, Survey
from reconciler.stream.timeline import Lane
from reconciler.verdict.observations import Note

MESSAGES_PER_POLL = 2_000
MAX_BUFFERED = 400_000
"""Observations that wait for a slower partition. Five seconds of acknowledgements must fit."""


class Bookmark(Struct, array_like=True):
    """Stored: where to go on in a partition."""

    offset: int
    read_to: int
    topic_id: str


class SkippedRecords(Struct):
    """Records before the partition's next that we never read."""

    lost: int = 0
    restarted: bool = False


class PartitionLane(Lane):
    __slots__ = ("assigned", "first_at", "name", "paused", "rewound", "skipped", "stored", "topic_id")

    def __init__(self, name: str, bookmark: Bookmark, wait_us: int) -> None:
        super().__init__(bookmark.offset, bookmark.read_to, wait_us)
        self.name = name
        self.topic_id, self.stored = bookmark.topic_id, -1
        self.assigned = self.paused = False
        self.rewound = False
        """It is read again from its start, and a cluster's shards have yet to be told."""
        self.skipped: SkippedRecords | None = None
        self.first_at = 0
        """The time of the first record since the partition was placed, or of its end if it was empty."""


class Run(NamedTuple):
    topic: str
    partition: int
    lane: PartitionLane
    messages: list[Message]
    offsets: list[int]


class Partitions:
    def __init__(self, settings: Mapping[str, str], name: str, notes: Mapping[str, bytes], wait_us: int = 0) -> None:
        """`name` begins the names of its notes."""
        self.lanes: dict[Partition, PartitionLane] = {}
        self.errors: dict[str, str] = {}
        """By topic."""
        self.owns: Callable[[Partition], bool] = lambda _: True
        """In a cluster, other workers read the rest."""
        self._name, self._wait_us = name, wait_us
        self._consumer = open_consumer(settings)
        self._bookmarks = {
            (topic, int(partition)): msgspec.msgpack.decode(value, type=Bookmark)
            for note, value in notes.items()
            if note.startswith(name)
            for topic, partition in [note.removeprefix(name).split("/")]
        }

    def follow(self, survey: Survey, topics: Collection[str], skip_to_end: bool) -> None:
        """Takes up new partitions, and learns which are read to their end."""
        for partition in self.lanes.keys() - survey.spans.keys():
            if partition[0] in survey.asked:
                self._lose(partition, survey)
        placed = []
        for partition, (first, end) in survey.spans.items():
            if partition[0] not in topics or not self.owns(partition):
                continue
            lane = self.lanes.get(partition) or self._add(partition, survey, end if skip_to_end else first)
            former_id, lane.topic_id = lane.topic_id, survey.ids[partition[0]] or lane.topic_id
            if former_id not in ("", lane.topic_id) or (not lane.assigned and lane.next_offset > end):
                self._unassign(partition)
                lane.next_offset, lane.stored, lane.rewound = first, -1, True
                lane.skipped, lane.first_at = SkippedRecords(first, restarted=True), 0
                lane.observations.clear()
                lane.offsets.clear()
            elif not lane.assigned and lane.next_offset < first:
                lane.skipped, lane.first_at, lane.next_offset = SkippedRecords(first - lane.next_offset), 0, first
            if not lane.assigned:
                lane.assigned = True
                placed.append(TopicPartition(*partition, lane.next_offset))
            if lane.next_offset >= end:
                lane.confirm_end(end, survey.at)
                lane.first_at = lane.first_at or survey.at
                self.errors.pop(partition[0], None)
        if placed:
            self._consumer.incremental_assign(placed)

    def forget(self, keep: Callable[[str], bool]) -> list[Note]:
        """Of topics that are no longer watched."""
        gone = [partition for partition in self.lanes | self._bookmarks if not keep(partition[0])]
        for partition in gone:
            if partition in self.lanes:
                self._unassign(partition)
                del self.lanes[partition]
            self._bookmarks.pop(partition, None)
        return [Note(0, self._note(partition), None) for partition in gone]

    def poll(self) -> list[Message]:
        """Does not block. Pass the messages to `runs`."""
        buffered = sum(len(lane.observations) for lane in self.lanes.values())
        if buffered > MAX_BUFFERED and all(lane.observations for lane in self.lanes.values()):
            return []
        # Pausing throws away what librdkafka has fetched ahead, so it is kept for when a partition must be waited for.
        share = MAX_BUFFERED // max(len(self.lanes), 1)
        for partition, lane in self.lanes.items():
            if lane.paused and len(lane.observations) <= share // 4:
                lane.paused = False
                self._consumer.resume([TopicPartition(*partition)])
            elif buffered > MAX_BUFFERED and lane.assigned and not lane.paused and len(lane.observations) > share:
                lane.paused = True
                self._consumer.pause([TopicPartition(*partition)])
        try:
            return self._consumer.consume(MESSAGES_PER_POLL, 0)
        except KafkaException as error:
            log.warning("reading from Kafka failed, and is tried again: %s", error.args[0].str())
            return []

    def runs(self, messages: list[Message]) -> Iterator[Run]:
        """The records that are new, each stretch of one partition by itself. Errors are handled on the way."""
        for topic, of_topic in groupby(messages, Message.topic):
            for partition, of_partition in groupby(of_topic, Message.partition):
                for failed, stretch in groupby(of_partition, lambda message: message.error() is not None):
                    run, place = list(stretch), (topic or "", partition or 0)
                    if failed:
                        for message in run:
                            self._handle_error(message, cast(KafkaError, message.error()))
                    elif lane := self.lanes.get(place):
                        offsets = cast(list[int], list(map(Message.offset, run)))
                        if (seen := bisect_left(offsets, lane.next_offset)) < len(run):
                            yield Run(*place, lane, run[seen:], offsets[seen:])

    def _handle_error(self, message: Message, error: KafkaError) -> None:
        partition = (message.topic() or "", message.partition() or 0)
        lane = self.lanes.get(partition)
        if lane is None:
            return
        if error.code() == KafkaError._PARTITION_EOF:
            # Transaction markers and compaction leave offsets that no record has.
            if lane.assigned:
                lane.next_offset = max(lane.next_offset, message.offset() or 0)
            return
        if error.code() != KafkaError._AUTO_OFFSET_RESET:
            self.errors[partition[0]] = f"{partition[0]} cannot be read: {error.str()}"
        # The next survey places it again, and tells what was lost.
        self._unassign(partition)

    def bookmarks(self, frontier: int) -> list[Note]:
        """Of the partitions that have moved, to be stored with what was released up to `frontier`."""
        notes = []
        for partition, lane in self.lanes.items():
            if lane.stored != lane.resume_offset and lane.skipped is None:
                lane.stored = lane.resume_offset
                bookmark = Bookmark(lane.stored, max(min(lane.read_to, frontier - lane.wait_us), 0), lane.topic_id)
                notes.append(Note(frontier, self._note(partition), msgspec.msgpack.encode(bookmark)))
        return notes

    @property
    def reach(self) -> int:
        """The time up to which all partitions' observations are in hand."""
        return min((lane.read_to + lane.wait_us for lane in self.lanes.values()), default=0)

    def lag(self, survey: Survey) -> int:
        return sum(max(survey.spans[p][1] - lane.next_offset, 0) for p, lane in self.lanes.items() if p in survey.spans)

    def close(self) -> None:
        self._consumer.close()

    def _add(self, partition: Partition, survey: Survey, start: int) -> PartitionLane:
        bookmark = self._bookmarks.pop(partition, None)
        place = bookmark or Bookmark(start, 0, survey.ids[partition[0]])
        lane = PartitionLane(self._note(partition), place, self._wait_us)
        if bookmark is None and start > 0:
            lane.skipped = SkippedRecords()
        self.lanes[partition] = lane
        return lane

    def _lose(self, partition: Partition, survey: Survey) -> None:
        """Its topic is deleted, or refused. What has been read is still folded."""
        self._unassign(partition)
        lane = self.lanes[partition]
        lane.read_to = max(lane.read_to, survey.at)

    def _unassign(self, partition: Partition) -> None:
        lane = self.lanes[partition]
        if lane.paused:
            self._consumer.resume([TopicPartition(*partition)])
        if lane.assigned:
            self._consumer.incremental_unassign([TopicPartition(*partition)])
        lane.assigned = lane.paused = False

    def _note(self, partition: Partition) -> str:
        return f"{self._name}{partition[0]}/{partition[1]}"
