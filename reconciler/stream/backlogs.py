"""Tells the fold, and the status, when a table's records cannot be dated by our own clock (rules 2 and 5)."""

from collections import deque
from collections.abc import Collection, Mapping

from reconciler.core.versions import SECOND
from reconciler.durations import show_duration
from reconciler.stream.partitions import Partitions
from reconciler.stream.survey import Survey
from reconciler.verdict.clocks import MAX_SKEW_US
from reconciler.verdict.observations import ACK_WAIT_US, Backlog

MAX_HELD_BACK_US = 10 * SECOND
"""A table whose records have waited longer behind a transaction says that it is not judging."""
MAX_RECORDS_IN_WAIT = 100_000
"""In a backlog, an acknowledgement waits for no more records than this, so that its key stays in the write buffer."""


class Backlogs:
    def __init__(self, changes: Partitions, acks: Partitions | None, max_in_wait: int = MAX_RECORDS_IN_WAIT) -> None:
        self._changes, self._acks = changes, acks
        self._skewed_since = 0
        self._ack_backlog = range(0)
        self._max_in_wait, self._in_wait = max_in_wait, 0
        self._released: deque[tuple[int, int]] = deque()

    def follow(
        self, survey: Survey, tables: Mapping[str, Collection[str]], ack_topic: str, skip_to_end: bool, now: int
    ) -> list[Backlog]:
        """Gives a survey to both sets of partitions. `tables` has the ids of each change topic's tables."""
        by_topic = self._changes.follow(survey, tables, skip_to_end, now)
        for_all = list(self._acks.follow(survey, (ack_topic,), skip_to_end, now).values()) if self._acks else []
        if for_all and not self._ack_backlog:
            self._ack_backlog = range(min(for_all), now)
        self._skewed_since = (self._skewed_since or survey.at) if self._connector_lead() > MAX_SKEW_US else 0
        if self._skewed_since:
            for_all.append(self._skewed_since)
        earliest: dict[str, int] = {}
        for topic in tables if for_all else by_topic:
            for table in tables[topic]:
                earliest[table] = min(by_topic.get(topic, now), earliest.get(table, now), *for_all)
        return [Backlog(now, table, since) for table, since in earliest.items()]

    def note_released(self, count: int, frontier: int) -> None:
        """Shortens the acknowledgements' wait in a dense backlog, where the rules allow for either order anyway."""
        if not (self._acks and self._ack_backlog):
            return
        released, head_start = self._released, 0
        if frontier >= self._ack_backlog.stop:
            self._ack_backlog, self._in_wait = range(0), 0
            released.clear()
        elif count and frontier - ACK_WAIT_US in self._ack_backlog:
            released.append((frontier, count))
            self._in_wait += count
            while self._in_wait - released[0][1] >= self._max_in_wait or released[0][0] < frontier - ACK_WAIT_US:
                self._in_wait -= released.popleft()[1]
            if self._in_wait >= self._max_in_wait:
                head_start = ACK_WAIT_US - (frontier - released[0][0])
        elif not count:
            return
        for lane in self._acks.lanes.values():
            lane.head_start_us = head_start

    def skews(self) -> dict[str, int]:
        """How far the connector's and the loader's clocks are ahead of ours, where that has been measured."""
        measured = {"connector": self._changes.skew.micros, "loader": self._acks.skew.micros if self._acks else None}
        return {clock: micros for clock, micros in measured.items() if micros is not None}

    def why_no_table_is_judged(self, now: int) -> str | None:
        if self._skewed_since:
            return (
                f"the connector's clock is {_rounded(self._connector_lead())} ahead of the loader's, and the most that "
                f"can be borne is {show_duration(MAX_SKEW_US)}; set both clocks"
            )
        return next(iter(_held_back(self._acks, now).values()), None) if self._acks else None

    def why_topics_are_not_judged(self, now: int) -> dict[str, str]:
        return _held_back(self._changes, now)

    def _connector_lead(self) -> int:
        skews = self.skews()
        return skews.get("connector", 0) - skews.get("loader", 0) if self._acks else 0


def _held_back(partitions: Partitions, now: int) -> dict[str, str]:
    return {
        topic: f"records of {topic} have waited {_rounded(now - since)} behind an open Kafka transaction; "
        "find its producer with kafka-transactions.sh"
        for topic, since in partitions.held_back.items()
        if now - since > MAX_HELD_BACK_US
    }


def _rounded(micros: int) -> str:
    return show_duration(round(micros / SECOND) * SECOND)
