"""Turns one pipeline's change and acknowledgement topics into observations, in order of time."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from typing import Any

import msgspec
from confluent_kafka import Message
from msgspec import Struct

from reconciler.config import Pipeline
from reconciler.core.errors import UnavailableError, UndecodableError
from reconciler.core.plan import Plan
from reconciler.core.routes import TableName
from reconciler.plugins import open_format
from reconciler.stream.acks import AckReader
from reconciler.stream.backlogs import Backlogs
from reconciler.stream.feeds import Feed, Target, Topic, topics_of
from reconciler.stream.health import StreamHealth
from reconciler.stream.kafka import open_consumer
from reconciler.stream.partitions import MESSAGES_PER_POLL, Partitions, SkippedRecords
from reconciler.stream.rejections import Rejections
from reconciler.stream.survey import Partition, Survey, TopicWatcher
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import (
    ACK_WAIT_US,
    Change,
    MissedRecords,
    Note,
    Observation,
    SinkOffsets,
    SweepWanted,
    Truncate,
)

log = logging.getLogger(__name__)

_RETRY_S = 2.0
_TABLES_PER_POLL = 20
_MAX_POLLS_PER_TURN = 50
# Acknowledgements are small, and nothing is folded until each partition has had its turn.
_ACK_DEFAULTS = {"max.partition.fetch.bytes": "131072"}


class Memory(Struct):
    """Stored: what the tailer must know after a restart, beside its bookmarks."""

    first_run: int = 0
    acks_from: int = 0
    """Acknowledgements before this time never reached us; 0 until that is known."""
    records: int = 0
    alive_at: int = 0
    """The sum of the change and heartbeat topics' ends, and when it last moved."""


class Tailer:
    """Belongs to one thread, and never blocks on Kafka. Another thread runs `topic_watcher.keep_watching`."""

    def __init__(self, name: str, pipeline: Pipeline, kafka: Mapping[str, str], notes: Mapping[str, bytes]) -> None:
        self.topic_watcher = TopicWatcher(kafka, pipeline.sink_group)
        self.rejections = Rejections()
        self.targets: dict[str, Target] = {}
        """By the plan's id."""
        self._topics: dict[str, Topic] = {}
        self.survey: Survey | None = None
        self.saturated = False
        """The last turn left records to read."""
        self._pipeline, self._note = pipeline, f"{name}/stream"
        self.memory = msgspec.msgpack.decode(notes[self._note], type=Memory) if self._note in notes else Memory()
        self._format = open_format(pipeline.format, pipeline.debezium, pipeline.schema_registry)
        self._heartbeats = self._format.heartbeat_topic(pipeline.changes or "") if pipeline.max_silence else None
        self._changes = Partitions(open_consumer(kafka), f"{name}/changes/", notes)
        self._acks: Partitions | None = None
        if pipeline.acks:
            self._acks = Partitions(open_consumer({**_ACK_DEFAULTS, **kafka}), f"{name}/acks/", notes, ACK_WAIT_US)
        self._backlogs = Backlogs(self._changes, self._acks)
        self._ack_reader = AckReader(pipeline.acks.fields if pipeline.acks else {}, self._reject_ack)
        self._message: Any = None
        self._sink_offsets: dict[str, dict[int, int]] = {}
        self._in_doubt: dict[str, bool] = {}
        """The tables that had a snapshot's rows in this turn, or a refused event (True)."""
        self._waiting: list[Any] = []
        self._unavailable: str | None = None
        self._retry_at = 0.0

    def watch(self, plans: Collection[Plan], added: Collection[Plan], now: int) -> list[Observation]:
        """Sets the tables to tail. `added` are those that the ledger did not have."""
        former = self.targets
        self.targets = {plan.id: Target(plan, self._format) for plan in plans if plan.topic and plan.key}
        self._topics = topics_of(self.targets.values(), self._note_unknown)
        self._ack_reader.watch(self.targets.values())
        self._sink_offsets.clear()
        others = (self._pipeline.acks.topic if self._pipeline.acks else None, self._heartbeats)
        self.topic_watcher.topics = frozenset(filter(None, (*self._topics, *others)))
        observations: list[Observation] = [*self._changes.forget(keep=self._topics.__contains__)]
        added_ids = {plan.id for plan in added}
        for target in self.targets.values():
            if before := former.get(target.id):
                target.changes, target.acks = before.changes, before.acks
                known = before.plan.numbered
                observations += self._skipped([f for f in target.feeds if f.member.number not in known], now)
            elif target.id in added_ids:
                observations += self._skipped(target.feeds, now)
        return observations

    def _skipped(self, new: list[Feed], now: int) -> list[Observation]:
        """Before we knew these members, their acknowledgements were skipped, and their changes on a shared topic."""
        missed: list[Observation] = []
        if new and self._acks and self.memory.acks_from:
            missed.append(MissedRecords(now, new[0].id, acks=True))
        if self.memory.first_run and any(feed.member.shares_topic for feed in new):
            missed.append(MissedRecords(now, new[0].id))
        return missed

    def _note_unknown(self, name: TableName) -> None:
        """It is most often a table that the config leaves out, and else one that discovery has yet to find."""
        self.rejections.add_kind(None, ".".join(filter(None, name)))

    def turn(self, timeline: Timeline, now: int) -> tuple[list[Observation], int]:
        """Reads what has come. Returns what is ready to fold, and the time up to which that is everything."""
        if not self.targets:
            return timeline.release((), now)
        before = msgspec.structs.astuple(self.memory)
        observations = self._follow(self.topic_watcher.latest, now)
        if self.survey is None:
            return observations, 0
        sides = [(self._changes, self._read_changes), *([(self._acks, self._read_acks)] if self._acks else ())]
        # A step costs something for each table that it touches, so a backlog of many tables is folded in larger steps.
        for _ in range(min(1 + len(self.targets) // _TABLES_PER_POLL, _MAX_POLLS_PER_TURN)):
            self.saturated = False
            # Records that would only wait for the other side stay in librdkafka's queue, where they cost less.
            for partitions, read in sorted(sides, key=lambda side: side[0].reach):
                if not self.saturated:
                    read(partitions, now)
            if not self.saturated:
                break
        lanes = [lane for partitions, _ in sides for lane in partitions.lanes.values()]
        observations += self._gaps()
        observations += [SweepWanted(now, table, rejected) for table, rejected in self._in_doubt.items()]
        self._in_doubt.clear()
        complete = self.survey.asked >= self.topic_watcher.topics and (self._acks is None or self.memory.acks_from)
        # Acknowledgements that we may not read are no evidence against the loader.
        ready, frontier = timeline.release(lanes, self.survey.at if complete and not self._acks_refused() else 0)
        self._backlogs.note_released(len(ready), frontier)
        observations += ready
        for partitions in filter(None, (self._changes, self._acks)):
            observations += partitions.bookmarks(frontier)
        if msgspec.structs.astuple(self.memory) != before:
            observations.append(Note(now, self._note, msgspec.msgpack.encode(self.memory)))
        return observations, frontier

    @property
    def acks_from(self) -> int:
        return self.memory.acks_from

    def health(self) -> StreamHealth:
        survey, unreachable = self.survey, self.topic_watcher.error
        sides = [partitions for partitions in (self._changes, self._acks) if partitions]
        errors = (error for partitions in sides for error in partitions.errors.values())
        health = StreamHealth(
            up=unreachable is None if survey or unreachable else None,
            error=unreachable or self._unavailable or self._acks_refused() or next(errors, None),
            counts={target.plan.name: (target.changes, target.acks) for target in self.targets.values()},
            rejected=self.rejections.counts,
            new_rejections=self.rejections.take_kinds(),
        )
        if survey is None:
            return health
        acks, max_silence = self._pipeline.acks, self._pipeline.max_silence
        health.refused, health.absent = survey.refusals(), survey.asked - survey.ids.keys() - survey.refused.keys()
        health.any_topic_exists = bool(survey.ids)
        health.lag_records = None if unreachable else sum(partitions.lag(survey) for partitions in sides)
        health.clock_skews = self._backlogs.skews()
        health.uncommitted = survey.uncommitted()
        health.paused = self._backlogs.why_no_table_is_judged(survey.at)
        health.held_back = self._backlogs.why_topics_are_not_judged(survey.at)
        health.warnings = [survey.sink_error] if survey.sink_error else []
        if acks and acks.topic in health.absent:
            health.warnings.append(f"the topic {acks.topic} does not exist yet; check acks.topic")
        if max_silence is not None and survey.at - self.memory.alive_at > max_silence:
            health.silent_since = self.memory.alive_at
        return health

    def close(self) -> None:
        for partitions in filter(None, (self._changes, self._acks)):
            partitions.close()

    def _acks_refused(self) -> str | None:
        topic = self._pipeline.acks.topic if self._pipeline.acks else ""
        return self.survey.refusals().get(topic) if self.survey else None

    def _follow(self, survey: Survey | None, now: int) -> list[Observation]:
        if survey is None or survey is self.survey or self._waiting:
            return []
        self.survey, memory = survey, self.memory
        skip = self._pipeline.start == "latest" and not memory.first_run
        memory.first_run = memory.first_run or survey.at
        tables = {name: [target.id for target in topic.targets] for name, topic in self._topics.items()}
        ack_topic = self._pipeline.acks.topic if self._pipeline.acks else ""
        backlogs = self._backlogs.follow(survey, tables, ack_topic, skip, now)
        signs = {*self._topics, self._heartbeats}
        records = sum(end for (topic, _), (_, end) in survey.spans.items() if topic in signs)
        if records != memory.records or not memory.alive_at:
            memory.records, memory.alive_at = records, survey.at
        return [*backlogs, *self._sink_moves(survey)]

    def _sink_moves(self, survey: Survey) -> list[Observation]:
        if survey.sink is None:
            return []
        offsets: dict[str, dict[int, int]] = {table: {} for table in self.targets}
        for (topic, partition), offset in survey.sink.items():
            for feed in self._topics[topic].feeds if topic in self._topics else ():
                offsets[feed.id][feed.first_partition + partition] = offset
        moved = [table for table in offsets if offsets[table] != self._sink_offsets.get(table)]
        self._sink_offsets = offsets
        return [SinkOffsets(survey.at, table, offsets[table]) for table in moved]

    def _read_changes(self, changes: Partitions, now: int) -> None:
        if self._waiting and time.monotonic() < self._retry_at:
            return
        messages: list[Any] = self._waiting or changes.poll()
        self._waiting, self._unavailable = [], None
        self.saturated |= len(messages) == MESSAGES_PER_POLL
        for topic, partition, lane, run, offsets in changes.runs(messages):
            decoded, feeds = self._decode(self._topics[topic], run)
            if decoded:
                times = lane.take(offsets[: len(decoded)], _record_times(run[: len(decoded)]), now)
                records: Iterable[Any] = compress(zip(times, offsets, decoded, feeds, strict=False), decoded)
                if self._topics[topic].batches:
                    records = [(at, offset, change, feed) for at, offset, batch, feed in records for change in batch]
                    lane.offsets += [offset for _, offset, _, _ in records]
                else:
                    lane.offsets += compress(offsets, decoded)
                lane.observations += [
                    Truncate(at, feed.id, feed.first_partition + partition, offset, position)
                    if key is None
                    else Change(
                        at, feed.id, feed.key_prefix + key, version, feed.first_partition + partition, offset, position
                    )
                    for at, offset, (key, version, position), feed in records
                ]
            if len(decoded) < len(run):
                failed = run[len(decoded)]
                self._waiting = messages[next(i for i, message in enumerate(messages) if message is failed) :]
                return

    def _decode(self, topic: Topic, run: list[Message]) -> tuple[list[Any], list[Any]]:
        """Each record's change, or None, and its feed. Ends early if a service that the decoder needs is down."""
        decoded: list[Any] = []
        changes, feeds = topic.decode(run)
        while len(decoded) < len(run):
            try:
                decoded.extend(changes)
            except UndecodableError as problem:
                feed = feeds[len(decoded)]
                # A record that names no table may have been any table's.
                for target in [feed.target] if feed else topic.targets:
                    self.rejections.add(target.plan.name, run[len(decoded)], problem)
                    self._in_doubt[target.id] = True
                decoded.append(None)
            except UnavailableError as problem:
                self._unavailable, self._retry_at = str(problem), time.monotonic() + _RETRY_S
                break
        sources: Iterable[Any] = compress(feeds, decoded)
        if topic.batches:
            sources = (feed for feed, batch in zip(feeds, decoded, strict=False) for _ in batch or ())
        for source, count in Counter(sources).items():
            source.target.changes += count
            if source.take_snapshot_sign():
                self._in_doubt.setdefault(source.id, False)
        return decoded, feeds

    def _read_acks(self, acks: Partitions, now: int) -> None:
        messages, read = acks.poll(), self._ack_reader.read
        self.saturated |= len(messages) == MESSAGES_PER_POLL
        for _, _, lane, run, offsets in acks.runs(messages):
            times = lane.take(offsets, _record_times(run), now)
            if plain := self._ack_reader.read_plain(list(map(Message.value, run)), times):
                lane.observations += plain
                lane.offsets += offsets
                continue
            add, add_offset = lane.observations.append, lane.offsets.append
            for self._message, offset, at in zip(run, offsets, times, strict=True):
                for observation in read(self._message.value() or b"[]", at):
                    add(observation)
                    add_offset(offset)

    def _reject_ack(self, target: Target | None, error: UndecodableError) -> None:
        self.rejections.add(target.plan.name if target else None, self._message, error)

    def _gaps(self) -> list[Observation]:
        gaps: list[Observation] = []
        for partition, skipped, until in self._changes.take_skipped():
            _log_skipped(partition, skipped)
            gaps += [skipped.of_changes(target.id, until) for target in self._topics[partition[0]].targets]
        if self._acks is None:
            return gaps
        for partition, skipped, until in self._acks.take_skipped():
            _log_skipped(partition, skipped)
            gaps += [skipped.of_acks(table, until) for table in self.targets]
        lanes = self._acks.lanes
        if not self.memory.acks_from and self.survey and all(lane.first_at for lane in lanes.values()):
            self.memory.acks_from = min([self.survey.at, *(lane.first_at for lane in lanes.values())])
            gaps += self._before_acks()
        return gaps

    def _before_acks(self) -> list[Observation]:
        return [MissedRecords(self.memory.acks_from - 1, target.id, acks=True) for target in self.targets.values()]


def _log_skipped(partition: Partition, skipped: SkippedRecords) -> None:
    if skipped.restarted:
        log.warning("%s partition %d was deleted or cut back, and is read again from its start", *partition)
    elif skipped.lost:
        log.warning("%s partition %d lost %d records to retention before we read them", *partition, skipped.lost)


def _record_times(run: list[Message]) -> list[int]:
    return [milliseconds * 1000 for _, milliseconds in map(Message.timestamp, run)]
