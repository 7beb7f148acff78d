"""Asks the brokers, over and over, which partitions there are and where each begins and ends."""

import threading
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from msgspec import Struct

from reconciler.core.routes import MAX_PARTITIONS
from reconciler.durations import now_us
from reconciler.stream.kafka import Complaints, open_admin, open_consumer

Partition: TypeAlias = tuple[str, int]

_TIMEOUT_S = 5.0
_SINK_TIMEOUT_S = 2.0
"""Short, as the records that come during a long survey count as a backlog."""
_PAUSE_S = 0.4
_MAX_PAUSE_S = 5.0


class Refusal(NamedTuple):
    reason: str
    fix: str


class Survey(Struct):
    at: int
    """When it began: each partition was at least this long by then."""
    asked: frozenset[str]
    ids: dict[str, str] = {}
    """Of the topics that exist. One that is deleted and made again gets another; empty if unknown."""
    refused: dict[str, Refusal] = {}
    """Topics that we cannot read."""
    spans: dict[Partition, tuple[int, int]] = {}
    """The first offset, and the one after the last that can be read."""
    written: dict[Partition, int] = {}
    """The offset after the last record. It is higher while records wait behind an open transaction."""
    sink: dict[Partition, int] | None = None
    """What the sink's group has committed; None if the brokers know no such group."""
    sink_error: str | None = None

    def refusals(self) -> dict[str, str]:
        """A sentence for each topic that we cannot read."""
        return {topic: f"{topic} cannot be read: {reason}; {fix}" for topic, (reason, fix) in self.refused.items()}

    def uncommitted(self) -> set[str]:
        """The topics that have records which cannot be read yet."""
        return {partition[0] for partition, end in self.written.items() if end > self.spans[partition][1]}


class TopicWatcher:
    def __init__(self, settings: Mapping[str, str], sink_group: str | None) -> None:
        self.topics: frozenset[str] = frozenset()
        self.latest: Survey | None = None
        self.error: str | None = None
        """Why the last survey failed."""
        self._complaints = Complaints()
        self._admin = open_admin(settings, self._complaints)
        self._sink_group = sink_group
        # The admin client can ask for a group's offsets too, but librdkafka then crashes whenever the group's
        # coordinator has moved (its issue 5040). This consumer never joins the group, and commits nothing.
        as_sink = {**settings, "group.id": sink_group or "", "isolation.level": "read_uncommitted"}
        self._sink_reader = open_consumer(as_sink) if sink_group else None
        self._has_controller = False
        committed = settings.get("isolation.level", "read_committed") == "read_committed"
        self._isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED

    def keep_watching(self, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            began = time.monotonic()
            if not self.topics:
                pause = 0.05
            elif self.try_survey():
                pause = min(max(_PAUSE_S, 3 * (time.monotonic() - began)), _MAX_PAUSE_S)
            else:
                pause = min(2 * pause + _PAUSE_S, _MAX_PAUSE_S)

    def try_survey(self) -> bool:
        try:
            self.latest, self.error = self._survey(self.topics), None
            self._complaints.last = ""
        except KafkaException as error:
            self._admin.poll(0)
            self.error = f"Kafka does not answer: {self._complaints.last or error.args[0].str()}"
        return self.error is None

    def _survey(self, topics: frozenset[str]) -> Survey:
        survey = Survey(now_us(), topics)
        self._admin.poll(0)
        partitions = self._partitions(survey)
        if partitions:
            earliest, latest = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
            firsts = self._offsets(partitions, earliest, self._isolation)
            # This end is asked for first, so that a record which comes between the two questions is not held back.
            survey.written = ends = self._offsets(partitions, latest, IsolationLevel.READ_UNCOMMITTED)
            if self._isolation == IsolationLevel.READ_COMMITTED:
                ends = self._offsets(partitions, latest, self._isolation)
            survey.spans = {partition: (firsts[partition], ends[partition]) for partition in partitions}
            if self._sink_reader is not None:
                self._survey_sink(survey, self._sink_reader)
        return survey

    def _partitions(self, survey: Survey) -> list[Partition]:
        if not self._has_controller:
            # librdkafka describes topics through the controller, which its embedded broker lacks.
            cluster = self._admin.list_topics(timeout=_TIMEOUT_S)
            self._has_controller = cluster.controller_id in cluster.brokers
            if not self._has_controller:
                survey.ids = dict.fromkeys(survey.asked & cluster.topics.keys(), "")
                return [(topic, partition) for topic in survey.ids for partition in cluster.topics[topic].partitions]
        partitions: list[Partition] = []
        described = self._admin.describe_topics(TopicCollection(list(survey.asked)), request_timeout=_TIMEOUT_S)
        for topic, future in described.items():
            try:
                description = future.result()
            except KafkaException as error:
                code = error.args[0].code()
                if code in (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.TOPIC_EXCEPTION):
                    survey.refused[topic] = Refusal(error.args[0].str(), "grant Describe and Read on it")
                elif code != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
                continue
            if len(description.partitions) > MAX_PARTITIONS:
                survey.refused[topic] = Refusal(f"it has over {MAX_PARTITIONS:,} partitions", "use a topic with fewer")
            else:
                survey.ids[topic] = str(description.topic_id)
                partitions += [(topic, partition.id) for partition in description.partitions]
        return partitions

    def _offsets(
        self, partitions: Collection[Partition], spec: OffsetSpec, isolation: IsolationLevel
    ) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): spec for partition in partitions}
        futures = self._admin.list_offsets(asked, isolation_level=isolation, request_timeout=_TIMEOUT_S)
        return {(asked.topic, asked.partition): future.result().offset for asked, future in futures.items()}

    def _survey_sink(self, survey: Survey, reader: Consumer) -> None:
        """A hint for causes, so its failure stops nothing."""
        group = self._sink_group
        try:
            reader.poll(0)  # Serves its log and its login's callbacks.
            committed = reader.committed([TopicPartition(*partition) for partition in survey.spans], _SINK_TIMEOUT_S)
        except KafkaException as error:
            survey.sink_error = f"the offsets of sink_group {group} cannot be read: {error.args[0].str()}"
            return
        survey.sink = {(p.topic, p.partition): p.offset for p in committed if p.offset >= 0} or None
        if survey.sink is None:
            survey.sink_error = f"sink_group {group} has committed no offset on the change topics"
