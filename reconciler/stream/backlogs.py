"""Tells the fold, and the status, when a table's records cannot be dated by our own clock (rules 2 and 5)."""

from collections.abc import Collection, Mapping

from reconciler.core.versions import SECOND
from reconciler.durations import show_duration
from reconciler.stream.partitions import Partitions
from reconciler.stream.survey import Survey
from reconciler.verdict.clocks import MAX_SKEW_US
from reconciler.verdict.observations import Backlog

MAX_HELD_BACK_US = 10 * SECOND
"""A table whose records have waited longer behind a transaction says that it is not judging."""


class Backlogs:
    def __init__(self, changes: Partitions, acks: Partitions | None) -> None:
        self._changes, self._acks = changes, acks
        self._skewed_since = 0

    def follow(
        self, survey: Survey, tables: Mapping[str, Collection[str]], ack_topic: str, skip_to_end: bool, now: int
    ) -> list[Backlog]:
        """Gives a survey to both sets of partitions. `tables` has the ids of each change topic's tables."""
        by_topic = self._changes.follow(survey, tables, skip_to_end, now)
        for_all = list(self._acks.follow(survey, (ack_topic,), skip_to_end, now).values()) if self._acks else []
        self._skewed_since = (self._skewed_since or survey.at) if self._connector_lead() > MAX_SKEW_US else 0
        if self._skewed_since:
            for_all.append(self._skewed_since)
        earliest: dict[str, int] = {}
        for topic in tables if for_all else by_topic:
            for table in tables[topic]:
                earliest[table] = min(by_topic.get(topic, now), earliest.get(table, now), *for_all)
        return [Backlog(now, table, since) for table, since in earliest.items()]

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
