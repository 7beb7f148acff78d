"""One consumer over a set of partitions: where each starts, what vanished unread, and which must wait."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple, cast

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from msgspec import Struct

from reconciler.core.versions import SECOND
from reconciler.stream.dating import Dating, OpenTransactions, Skew
from reconciler.stream.kafka import log
from reconciler.stream.survey import Partition, Survey
from reconciler.stream.timeline import Lane
from reconciler.verdict.clocks import MAX_SKEW_US
from reconciler.verdict.observations import MissedRecords, Note

MESSAGES_PER_POLL = 2_000
MAX_BUFFERED = 400_000
"""Observations that wait for a slower partition. Five seconds of acknowledgements must fit."""

_SHORT_TRANSACTION_US = 2 * SECOND


class Bookmark(Struct, array_like=True):
    """Stored: where to go on in a partition."""

    offset: int
    read_to: int
    topic_id: str


class SkippedRecords(Struct):
    """Records before the partition's next that we never read."""

    found_at: int
    lost: int = 0
    restarted: bool = False

    def of_changes(self, table: str, until: int) -> MissedRecords:
        """Their versions are by the source's clock, which the connector's may be behind."""
        return MissedRecords(until, table, False, self.lost, self.restarted, self._by_any_clock(until))

    def of_acks(self, table: str, until: int) -> MissedRecords:
        """Their changes are dated by the connector's clock, which the loader's may be behind."""
        return MissedRecords(self._by_any_clock(until), table, True, self.lost)

    def _by_any_clock(self, until: int) -> int:
        return min(until + MAX_SKEW_US, self.found_at)


class PartitionLane(Lane):
    def __init__(self, name: str, bookmark: Bookmark, wait_us: int, skew: Skew | None = None) -> None:
        """Its observations are dated `wait_us` later than their records."""
        super().__init__(bookmark.offset)
        self.name, self.wait_us = name, wait_us
        self.dating = Dating(bookmark.offset, bookmark.read_to, skew or Skew())
        self.topic_id, self.stored = bookmark.topic_id, -1
        self.assigned = self.paused = False
        self.rewound = False
        """It is read again from its start, and a cluster's shards have yet to be told."""
        self.skipped: SkippedRecords | None = None
        self.first_at = 0
        """The date of the first record since the partition was placed, or of its end if it was empty."""

    @property
    def complete_to(self) -> int:
        return self.dating.read_to + self.wait_us

    def take(self, offsets: list[int], timestamps: list[int], now: int) -> list[int]:
        """Moves past these records, and returns the dates of their observations."""
        # A date of 0 means "never" to the fold.
        self.dating.read_to = max(self.dating.read_to, 1)
        dates = self.dating.dates(offsets, timestamps, now)
        self.first_at, self.next_offset = self.first_at or dates[0], offsets[-1] + 1
        return [at + self.wait_us for at in dates] if self.wait_us else dates


class Run(NamedTuple):
    topic: str
    partition: int
    lane: PartitionLane
    messages: list[Message]
    offsets: list[int]


class Partitions:
    def __init__(self, consumer: Consumer, name: str, notes: Mapping[str, bytes], wait_us: int = 0) -> None:
        """`name` begins the names of its notes."""
        self.lanes: dict[Partition, PartitionLane] = {}
        self.errors: dict[str, str] = {}
        """By topic."""
        self.owns: Callable[[Partition], bool] = lambda _: True
        """In a cluster, other workers read the rest."""
        self.skew = Skew()
        self.held_back: dict[str, int] = {}
        """Topics that have records behind an open transaction, each with since when."""
        self._name, self._wait_us, self._consumer = name, wait_us, consumer
        self._transactions: dict[Partition, OpenTransactions] = {}
        self._survey = Survey(0, frozenset())
        # An idle partition's bookmark is not written again, so one note says how far all of them have got.
        self._released_note = name.removesuffix("/")
        self._released_to = self._released_at_start = int(notes.get(self._released_note, 0))
        self._bookmarks = {
            (topic, int(partition)): msgspec.msgpack.decode(value, type=Bookmark)
            for note, value in notes.items()
            if note.startswith(name)
            for topic, partition in [note.removeprefix(name).split("/")]
        }

    def follow(self, survey: Survey, topics: Collection[str], skip_to_end: bool, now: int) -> dict[str, int]:
        """Takes up new partitions, and learns where each ends.

        Returns the topics that have a backlog or records behind an open transaction, each with since when.
        """
        for partition in self.lanes.keys() - survey.spans.keys():
            if partition[0] in survey.asked:
                self._lose(partition, survey)
        self._find_open_transactions(survey, topics)
        placed, backlogs = [], dict(self.held_back)
        for partition, (first, end) in survey.spans.items():
            topic = partition[0]
            if topic not in topics or not self.owns(partition):
                continue
            lane = self.lanes.get(partition) or self._add(partition, survey, end if skip_to_end else first, now)
            self._skip_what_is_gone(partition, lane, survey, now)
            if not lane.assigned:
                lane.assigned = True
                placed.append(TopicPartition(*partition, lane.next_offset))
            _keep_earliest(backlogs, topic, lane.dating.note_end(end, survey.at, now, lane.next_offset))
            if lane.next_offset >= end:
                lane.first_at = lane.first_at or survey.at
                self.errors.pop(topic, None)
        if placed:
            self._consumer.incremental_assign(placed)
        self._survey = survey
        return backlogs

    def take_skipped(self) -> Iterator[tuple[Partition, SkippedRecords, int]]:
        """Records that we never read, each with the latest date that they can have.

        They end at the partition's next record, so they are reported only once that has come.
        """
        for partition, lane in self.lanes.items():
            if lane.skipped is not None and lane.first_at:
                skipped, lane.skipped = lane.skipped, None
                yield partition, skipped, max(lane.first_at - 1, 1)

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
                place, run = (topic or "", partition or 0), list(of_partition)
                has_errors = any(map(Message.error, run))
                for failed, stretch in groupby(run, _has_failed) if has_errors else [(False, iter(run))]:
                    if failed:
                        for message in stretch:
                            self._handle_error(message, cast(KafkaError, message.error()))
                    elif lane := self.lanes.get(place):
                        records = list(stretch)
                        offsets = cast(list[int], list(map(Message.offset, records)))
                        if (seen := bisect_left(offsets, lane.next_offset)) < len(records):
                            yield Run(*place, lane, records[seen:], offsets[seen:])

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
                bookmark = Bookmark(
                    lane.stored, max(min(lane.dating.read_to, frontier - lane.wait_us), 0), lane.topic_id
                )
                notes.append(Note(frontier, self._note(partition), msgspec.msgpack.encode(bookmark)))
        if frontier and (notes or abs(frontier - self._wait_us - self._released_to) >= SECOND):
            self._released_to = frontier - self._wait_us
            notes.append(Note(frontier, self._released_note, b"%d" % self._released_to))
        return notes

    @property
    def reach(self) -> int:
        """The time up to which all partitions' observations are ready to be released."""
        return min((lane.complete_to - lane.head_start_us for lane in self.lanes.values()), default=0)

    def lag(self, survey: Survey) -> int:
        """Counts records behind an open transaction too."""
        ends = (
            (lane, max(survey.spans[p][1], survey.written.get(p, 0)))
            for p, lane in self.lanes.items()
            if p in survey.spans
        )
        return sum(max(end - lane.next_offset, 0) for lane, end in ends)

    def close(self) -> None:
        self._consumer.close()

    def _add(self, partition: Partition, survey: Survey, start: int, now: int) -> PartitionLane:
        bookmark = self._bookmarks.pop(partition, None)
        if bookmark is not None:
            place = Bookmark(bookmark.offset, max(bookmark.read_to, self._released_at_start), bookmark.topic_id)
        else:
            was_absent = partition[0] in self._survey.asked - self._survey.refused.keys()
            made_after = self._survey.at if was_absent and partition not in self._survey.spans else 0
            place = Bookmark(start, made_after, survey.ids[partition[0]])
        lane = self.lanes[partition] = PartitionLane(self._note(partition), place, self._wait_us, self.skew)
        if bookmark is None and start > 0:
            lane.skipped = SkippedRecords(now)
        return lane

    def _find_open_transactions(self, survey: Survey, topics: Collection[str]) -> None:
        """In a cluster this covers other workers' partitions too, so that each worker's status names them."""
        former, self._transactions, self.held_back = self._transactions, {}, {}
        for partition, written in survey.written.items():
            readable = survey.spans[partition][1]
            if written > readable and partition[0] in topics:
                waiting = self._transactions[partition] = former.get(partition) or OpenTransactions()
                since = waiting.note_ends(written, readable, self._survey.at or survey.at)
                if survey.at - since > _SHORT_TRANSACTION_US:
                    _keep_earliest(self.held_back, partition[0], since)

    def _skip_what_is_gone(self, partition: Partition, lane: PartitionLane, survey: Survey, now: int) -> None:
        first, end = survey.spans[partition]
        former_id, lane.topic_id = lane.topic_id, survey.ids[partition[0]] or lane.topic_id
        if former_id not in ("", lane.topic_id) or (not lane.assigned and lane.next_offset > end):
            self._unassign(partition)
            lane.next_offset, lane.stored, lane.rewound = first, -1, True
            lane.skipped, lane.first_at = SkippedRecords(now, first, restarted=True), 0
            lane.dating = Dating(first, lane.dating.read_to, self.skew)
            lane.observations.clear()
            lane.offsets.clear()
        elif not lane.assigned and lane.next_offset < first:
            lane.skipped, lane.first_at, lane.next_offset = SkippedRecords(now, first - lane.next_offset), 0, first

    def _lose(self, partition: Partition, survey: Survey) -> None:
        """Its topic is deleted, or refused. What has been read is still folded."""
        self._unassign(partition)
        dating = self.lanes[partition].dating
        dating.read_to = max(dating.read_to, survey.at)

    def _unassign(self, partition: Partition) -> None:
        lane = self.lanes[partition]
        if lane.paused:
            self._consumer.resume([TopicPartition(*partition)])
        if lane.assigned:
            self._consumer.incremental_unassign([TopicPartition(*partition)])
        lane.assigned = lane.paused = False

    def _note(self, partition: Partition) -> str:
        return f"{self._name}{partition[0]}/{partition[1]}"


def _has_failed(message: Message) -> bool:
    return message.error() is not None


def _keep_earliest(times: dict[str, int], topic: str, at: int | None) -> None:
    if at is not None:
        times[topic] = min(at, times.get(topic, at))
