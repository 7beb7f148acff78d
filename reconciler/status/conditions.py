"""What a running engine knows of a table and its ledger does not: above all, why it is not being judged (rule 5)."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND, show
from reconciler.durations import show_duration
from reconciler.engine.pipeline import RunningPipeline
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import grace_ends_at, is_backlogged
from reconciler.stream.health import StreamHealth

MAX_LAG_TO_JUDGE_US = 15 * SECOND
MAX_READ_TO_JUDGE_US = 10 * SECOND
"""A table whose look-up takes longer than this may have findings that we cannot see yet."""

NOTABLE_SKEW_US = 5 * SECOND

_NO_STREAM = StreamHealth()


class Condition(NamedTuple):
    new: bool
    error: str | None
    not_judging_because: str | None
    silent: bool
    sweeping: bool
    blind_spots: tuple[str, ...]
    gaps: tuple[Gap, ...]
    clock_skews: dict[str, int] = {}


class Conditions:
    """Those of one pipeline's tables, at one moment."""

    def __init__(self, pipeline: RunningPipeline, now: int) -> None:
        self._pipeline, self._now, self._frontier = pipeline, now, pipeline.frontier
        self._health = pipeline.health or _NO_STREAM
        self._down = pipeline.discovery.errors if pipeline.discovery else {}
        skews = self._health.clock_skews.items()
        self._skews = {clock: round(micros / SECOND) for clock, micros in skews if abs(micros) >= NOTABLE_SKEW_US}
        self._stream_trouble = self._why_the_stream_is_late()

    def of(self, table: TableLedger) -> Condition:
        pipeline, plan, state, health = self._pipeline, table.plan, table.state, self._health
        error = plan.error or self._refusal(plan)
        read_error = next(database_errors(self._down), None) or pipeline.lookups.error(plan, self._now)
        sweep_error = pipeline.sweeps.error(plan)
        return Condition(
            new=state.new and self._now < state.found_at + pipeline.settings.new_for,
            error=error or health.error or read_error or sweep_error,
            not_judging_because=error or self._stream_trouble or self._why_not(table, read_error, sweep_error),
            silent=health.silent_since is not None,
            sweeping=pipeline.sweeps.is_sweeping(plan) or any(walk.purpose == "heal" for walk in state.walks),
            blind_spots=tuple(self._blind_spots(plan)),
            gaps=tuple(pipeline.changes.gaps(plan)) if pipeline.changes else (),
            clock_skews=self._skews,
        )

    def _blind_spots(self, plan: Plan) -> Iterator[str]:
        if self._has_no_topic(plan):
            yield f"its topic {plan.topic} does not exist yet"
        if self._pipeline.changes and (spot := self._pipeline.changes.blind_spot(plan)):
            yield spot

    def _refusal(self, plan: Plan) -> str | None:
        refused = self._health.refused
        return next(filter(None, map(refused.get, plan.topics)), None) if refused else None

    def _has_no_topic(self, plan: Plan) -> bool:
        """A partition that was never written has none, so one topic is enough."""
        return bool(plan.topics) and all(topic in self._health.absent for topic in plan.topics)

    def _why_the_stream_is_late(self) -> str | None:
        pipeline, lag = self._pipeline, self._now - self._frontier
        if pipeline.discovery is None:
            return "the daemon is starting"
        if pipeline.ports.stream is None or self._health.error:
            return self._health.error
        if not self._frontier:
            return "the topics are being opened"
        if lag > MAX_LAG_TO_JUDGE_US or self._frontier < pipeline.started_at:
            return f"it is catching up on the topics, and is {_whole_seconds(lag)} behind"
        return self._health.paused

    def _why_not(self, table: TableLedger, read_error: str | None, sweep_error: str | None) -> str | None:
        plan, sweep = table.plan, table.state.sweep
        if not (plan.topic and plan.key and (plan.acks or plan.lookups)):
            return read_error or sweep_error or (None if sweep else "it has not been swept yet")
        if held_back := next(filter(None, map(self._health.held_back.get, plan.topics)), None):
            return held_back
        if read_error and not plan.acks and list(self._down) != ["source"]:
            return read_error
        if not self._health.any_topic_exists and self._has_no_topic(plan) and sweep and sweep.source_rows:
            return f"none of the pipeline's topics exists, such as {plan.topic}; check changes"
        return self._why_verdicts_are_late(table)

    def _why_verdicts_are_late(self, table: TableLedger) -> str | None:
        lookups = self._pipeline.lookups
        if (waited := lookups.reading_for_us(table.plan, self._now)) > MAX_READ_TO_JUDGE_US:
            return f"its look-up has waited {_whole_seconds(waited)} for the database; look for a lock on the table"
        if ends_at := grace_ends_at(table, self._frontier):
            until = show(ends_at - ends_at % SECOND)
            return f"changes that were read from a backlog get their whole grace, until {until}"
        if not is_backlogged(table, self._frontier):
            return None
        waiting = "overdue keys are waiting for their verdict"
        if others := lookups.blocking():
            return f"{waiting}, as {len(others)} slow tables hold every connection, such as {others[0].name}"
        if table.plan.unindexed:
            return f"{waiting}, as no index serves the key"
        if lookups.tables[table.id].slow:
            return f"{waiting}, as the database is slow to read them"
        return f"{waiting}; see lookups.max_keys_per_minute"


def database_errors(errors: dict[str, str]) -> Iterator[str]:
    return (f"the {side} cannot be read: {error}" for side, error in sorted(errors.items(), reverse=True))


def _whole_seconds(micros: int) -> str:
    return show_duration(micros - micros % SECOND)
