"""What each process tells of its own shards, and the tables' statuses that the reports of all processes come to."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from reconciler.config.settings import matches
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.engine.ledger import merge_states
from reconciler.engine.loop import Engine
from reconciler.ledger.tables import TableLedger
from reconciler.status.conditions import Condition, Conditions
from reconciler.status.summary import SAMPLE_KEYS, Tally, oldest_findings, summarise
from reconciler.status.types import TableStatus
from reconciler.verdict.records import SampleRow, TableState

_SWEEP_SPREAD_US = 60 * SECOND


class Part(Struct):
    """Some shards' share of a table."""

    tally: Tally
    condition: Condition


class Report(Struct):
    shards: list[int]
    parts: dict[str, Part]
    """By the plan's id. A table that one of the shards lacks as yet is left out."""
    catalogues: list[int]
    plans: list[Plan]
    """Left out for a worker that has these catalogues already."""
    billed: dict[str, int]
    """Bytes today, by pipeline."""


class _Counted(NamedTuple):
    revision: int
    listed: int
    tally: Tally


class Reporter:
    """Belongs to the thread that folds. A table that has not changed costs next to nothing."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._counted: dict[TableLedger, _Counted] = {}
        self._added: dict[str, tuple[list[Tally], Tally]] = {}

    def report(self) -> Report:
        ledger, pipelines, now = self._engine.ledger, self._engine.pipelines.values(), self._engine.clock()
        counted, self._counted, added, self._added = self._counted, {}, self._added, {}
        parts, plans = {}, []
        for pipeline in pipelines:
            conditions = Conditions(pipeline, now)
            for first in pipeline.tables:
                plans.append(first.plan)
                if len(shares := ledger.parts_of(first.id)) < len(ledger.shards):
                    continue
                tallies = [self._tally(share, counted.get(share)) for share in shares]
                before = added.get(first.id)
                self._added[first.id] = before if before and before[0] == tallies else (tallies, _add(tallies))
                # Only a shard with work in hand can be in another condition than the first.
                busy = [first, *(share for share in shares[1:] if share.state.walks or share.waits)]
                parts[first.id] = Part(self._added[first.id][1], _worst(list(map(conditions.of, busy)), tallies, now))
        billed = {pipeline.name: pipeline.ports.bytes.spent_today() or 0 for pipeline in pipelines}
        return Report(list(ledger.shards), parts, [pipeline.catalogue for pipeline in pipelines], plans, billed)

    def _tally(self, table: TableLedger, before: _Counted | None) -> Tally:
        if before is None or before.revision != table.revision:
            same_findings = before is not None and before.listed == table.listed
            oldest = before.tally.oldest if before and same_findings else oldest_findings(table)
            before = _Counted(table.revision, table.listed, Tally(_shown(table.state), oldest))
        self._counted[table] = before
        return before.tally


class Statuses:
    """Joins reports. A status that has not changed is the same object as before."""

    def __init__(self) -> None:
        self.by_name: dict[str, TableStatus] = {}
        self._whole: dict[str, tuple[Plan, list[Part], TableStatus]] = {}

    def update(self, plans: Sequence[Plan], reports: Sequence[Report], trouble: str | None, now: int) -> None:
        """`reports` begin with that of shard 0. `trouble` says why they are not those of all shards."""
        by_name = {plan.name: plan for plan in plans}
        self._whole = {name: whole for name, whole in self._whole.items() if name in by_name}
        self.by_name = {name: self._status(by_name[name], reports, trouble, now) for name in sorted(by_name)}

    def _status(self, plan: Plan, reports: Sequence[Report], trouble: str | None, now: int) -> TableStatus:
        """While a shard is out of reach, the last counts that had them all stand, and are not judged on."""
        table_id, whole = plan.id, self._whole.get(plan.name)
        parts = [report.parts[table_id] for report in reports if table_id in report.parts]
        if not trouble and len(parts) == len(reports):
            if whole is None or whole[:2] != (plan, parts) or whole[2].sweeping:
                whole = self._whole[plan.name] = plan, parts, status_of(plan, parts, now)
            status = whole[2]
        else:
            known = whole[2] if whole else status_of(plan, parts, now) if parts else TableStatus(table=plan.name)
            status = not_judging(known, trouble or "not every shard has heard of it yet")
            if whole is None:
                status = replace(status, tracked_keys=None, diff_percent=None)
        before = self.by_name.get(plan.name)
        return before if before == status else status


def status_of(plan: Plan, parts: Sequence[Part], now: int) -> TableStatus:
    """`parts` begin with that of shard 0."""
    tallies = [part.tally for part in parts]
    condition = _worst([part.condition for part in parts], tallies, now)
    status = summarise(plan, tallies, condition.gaps)
    return replace(
        status,
        sample_rows=[_allowed_values(plan, row) for row in status.sample_rows],
        new=condition.new,
        error=condition.error,
        silent=condition.silent,
        judging=not condition.not_judging_because,
        not_judging_because=condition.not_judging_because,
        sweeping=condition.sweeping or status.suspects > 0,
        blind_spots=[*status.blind_spots, *condition.blind_spots],
        clock_skew_seconds=condition.clock_skews,
    )


def _allowed_values(plan: Plan, row: SampleRow) -> SampleRow:
    """The page has no login of its own."""
    return replace(row, values={name: value for name, value in row.values.items() if matches(plan.show_values, name)})


def not_judging(status: TableStatus, reason: str) -> TableStatus:
    return replace(status, judging=False, not_judging_because=reason)


def _shown(state: TableState) -> TableState:
    """A copy that the fold will not change, without the bulky parts that no status is made from."""
    row_gap = state.row_gap and replace(state.row_gap)
    state = replace(state, checkpoint=state.checkpoint and replace(state.checkpoint, resume=b""))
    return replace(
        state, row_gap=row_gap, offsets=dict(state.offsets), watermarks={}, sink_offsets=None, sink_history=[], walks=[]
    )


def _add(tallies: Sequence[Tally]) -> Tally:
    state = merge_states([tally.state for tally in tallies])
    return Tally(state, sorted(finding for tally in tallies for finding in tally.oldest)[:SAMPLE_KEYS])


def _worst(conditions: Sequence[Condition], tallies: Sequence[Tally], now: int) -> Condition:
    ends = {tally.state.sweep.ended if tally.state.sweep else 0 for tally in tallies}
    # A sweep is not over until every shard has folded it.
    spreading = len(ends) > 1 and now < max(ends) + _SWEEP_SPREAD_US
    if len(conditions) == 1 and not spreading:
        return conditions[0]
    return conditions[0]._replace(
        error=next(filter(None, (condition.error for condition in conditions)), None),
        not_judging_because=next(filter(None, (condition.not_judging_because for condition in conditions)), None),
        sweeping=spreading or any(condition.sweeping for condition in conditions),
    )
