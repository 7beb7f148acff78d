"""What other threads are told of a pipeline: its tables' statuses, their counters, and its own health."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.core.keys import Key
from reconciler.core.versions import SECOND
from reconciler.durations import show_duration
from reconciler.engine.pipeline import RunningPipeline
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import Store
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import is_backlogged
from reconciler.status.summary import Tally, oldest_findings, summarise
from reconciler.status.types import PipelineVitals, TableCounters, TableStatus

MAX_LAG_TO_JUDGE_US = 15 * SECOND


class Condition(NamedTuple):
    """What a running process knows of a table, and its ledger does not."""

    new: bool
    error: str | None
    not_judging_because: str | None
    silent: bool
    sweeping: bool
    topic_is_absent: bool


class _Shown(NamedTuple):
    revision: int
    listed: int
    oldest: list[tuple[int, Key]]
    condition: Condition
    status: TableStatus


class Snapshots:
    """Belongs to the thread that folds. A table that has not changed costs next to nothing."""

    def __init__(self, pipeline: RunningPipeline, store: Store, started_at: int) -> None:
        self._pipeline, self._store, self._started_at = pipeline, store, started_at
        self._shown: dict[str, _Shown] = {}

    def statuses(self, now: int) -> list[TableStatus]:
        stream_trouble = self._stream_trouble(now)
        self._shown = {table.id: self._show(table, stream_trouble, now) for table in self._pipeline.tables}
        return [shown.status for shown in self._shown.values()]

    def conditions(self, tables: list[TableLedger], now: int) -> list[Condition]:
        """For a cluster, which joins the shards' parts of a table."""
        stream_trouble = self._stream_trouble(now)
        return [self._condition(table, stream_trouble, now) for table in tables]

    def counters(self, shards: Sequence[Shard]) -> dict[str, TableCounters]:
        pipeline, tailer, counters = self._pipeline, self._pipeline.tailer, {}
        for table in pipeline.tables:
            name, round_ = table.plan.name, pipeline.lookups.rounds[table.id]
            target = tailer.targets.get(table.plan.topic or "") if tailer else None
            shares = [shard.tables[table.id] for shard in shards if table.id in shard.tables]
            counters[name] = TableCounters(
                changes=target.changes if target else 0,
                acks=target.acks if target else 0,
                rejected=dict(tailer.rejections.counts.get(name, {})) if tailer else {},
                looked_up_keys=round_.keys,
                lookup_failures=round_.failures,
                sweep_failures=pipeline.sweeps.attempts[table.id].failures,
                latency_buckets=[sum(counts) for counts in zip(*(s.latency_counts for s in shares), strict=True)],
                latency_sum_s=sum(share.latency_sum_us for share in shares) / SECOND,
            )
        return counters

    def vitals(self, now: int) -> PipelineVitals:
        pipeline, tailer, discovery = self._pipeline, self._pipeline.tailer, self._pipeline.discovery
        vitals = PipelineVitals(billed_bytes_today=pipeline.bytes.spent_today())
        if discovery is not None:
            sides = [side for side in ("source", "warehouse") if getattr(pipeline.settings, side) and pipeline.leading]
            vitals.up = {side: side not in discovery.errors for side in sides}
            vitals.errors += _database_errors(discovery.errors)
            if not discovery.plans and not discovery.errors:
                vitals.errors.append("the source shows no table; check schema, include and the grants")
        if tailer is not None:
            if tailer.survey or tailer.surveyor.error:
                vitals.up["kafka"] = tailer.surveyor.error is None
            vitals.errors += filter(None, (tailer.error, tailer.survey.sink_error if tailer.survey else None))
            acks = pipeline.settings.acks
            if acks and tailer.survey and acks.topic not in tailer.survey.ids.keys() | tailer.survey.refused.keys():
                vitals.errors.append(f"the topic {acks.topic} does not exist yet; check acks.topic")
            vitals.lag_records = tailer.lag_records()
            vitals.lag_seconds = (now - pipeline.frontier) / SECOND if pipeline.frontier else None
            vitals.rejected = dict(tailer.rejections.counts.get(None, {}))
        return vitals

    def _show(self, table: TableLedger, stream_trouble: str | None, now: int) -> _Shown:
        before, condition = self._shown.get(table.id), self._condition(table, stream_trouble, now)
        if before and before.revision == table.revision and before.condition == condition:
            return before
        oldest = before.oldest if before and before.listed == table.listed else oldest_findings(self._store, table)
        status = summarise(table.plan, [Tally(table.state, oldest)])
        status = apply_condition(status, condition, table.plan.topic)
        return _Shown(table.revision, table.listed, oldest, condition, status)

    def _condition(self, table: TableLedger, stream_trouble: str | None, now: int) -> Condition:
        pipeline, plan, state = self._pipeline, table.plan, table.state
        down = pipeline.discovery.errors if pipeline.discovery else {}
        survey = pipeline.tailer.survey if pipeline.tailer else None
        streams = plan.topic is not None and bool(plan.key)
        refused = survey.refused.get(plan.topic or "") if survey else None
        refused = refused and f"{plan.topic} cannot be read: {refused}; grant Describe and Read on it"
        unread = next(iter(_database_errors(down)), None) or pipeline.lookups.error(plan, now)
        sweep_error = pipeline.sweeps.attempts[table.id].error
        absent = bool(streams and survey and plan.topic in survey.asked and plan.topic not in survey.ids)

        if plan.error or refused:
            reason = plan.error or refused
        elif pipeline.discovery is None:
            reason = "the daemon is starting"
        elif stream_trouble:
            reason = stream_trouble
        elif not streams or not (plan.acks or plan.lookups):
            reason = unread or sweep_error or (None if state.sweep else "it has not been swept yet")
        elif unread and not plan.acks and list(down) != ["source"]:
            reason = unread
        elif absent and survey and not survey.ids and state.sweep and state.sweep.source_rows:
            reason = f"none of the pipeline's topics exists, such as {plan.topic}; check changes"
        else:
            late = is_backlogged(table, pipeline.frontier)
            reason = "overdue keys are waiting for their verdict; see lookups.max_keys_per_minute" if late else None
        kafka_error = pipeline.tailer.error if pipeline.tailer else None
        return Condition(
            new=state.new and now < state.found_at + pipeline.settings.new_for,
            error=plan.error or refused or kafka_error or unread or sweep_error,
            not_judging_because=reason,
            silent=pipeline.silent_since() is not None,
            sweeping=pipeline.sweeps.is_sweeping(plan) or any(walk.purpose == "heal" for walk in state.walks),
            topic_is_absent=absent and not refused,
        )

    def _stream_trouble(self, now: int) -> str | None:
        pipeline = self._pipeline
        if pipeline.tailer is None or pipeline.tailer.error:
            return pipeline.tailer.error if pipeline.tailer else None
        if not pipeline.frontier:
            return "the topics are being opened"
        lag = now - pipeline.frontier
        if lag > MAX_LAG_TO_JUDGE_US or pipeline.frontier < self._started_at:
            return f"it is catching up on the topics, and is {show_duration(lag - lag % SECOND)} behind"
        return None


def apply_condition(status: TableStatus, condition: Condition, topic: str | None) -> TableStatus:
    status.new, status.error, status.silent = condition.new, condition.error, condition.silent
    status.judging, status.not_judging_because = not condition.not_judging_because, condition.not_judging_because
    status.sweeping = condition.sweeping or status.suspects > 0
    if condition.topic_is_absent:
        status.blind_spots.append(f"its topic {topic} does not exist yet")
    return replace(status)


def _database_errors(errors: dict[str, str]) -> list[str]:
    return [f"the {side} cannot be read: {error}" for side, error in sorted(errors.items(), reverse=True)]
