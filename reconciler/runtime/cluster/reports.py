"""What each worker tells of its shards, and the tables' statuses that all reports come to."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.ledger.store import Store
from reconciler.ledger.tables import TableLedger
from reconciler.runtime.cluster.term import Term
from reconciler.runtime.snapshots import Condition, Snapshots, apply_condition
from reconciler.status.summary import SAMPLE_KEYS, Tally, oldest_findings, summarise
from reconciler.status.types import TableStatus
from reconciler.verdict.records import TableState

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
    plans: list[Plan] | None
    """None for a worker that has these catalogues already."""
    billed: dict[str, int]
    """Bytes today, by pipeline."""


class Reporter:
    """Belongs to the thread that folds."""

    def __init__(self, term: Term) -> None:
        self._term, first = term, term.holding.first.replica.store
        self.snapshots = {name: Snapshots(p, first, term.began_at) for name, p in term.pipelines.items()}
        self._tallies: dict[TableLedger, tuple[int, int, Tally]] = {}
        self._joined: dict[str, tuple[list[Tally], Tally]] = {}

    def report(self, now: int) -> Report:
        term, owned = self._term, self._term.holding.shards
        parts, plans, former, self._tallies = {}, [], self._tallies, {}
        joined, self._joined = self._joined, {}
        for name, pipeline in term.pipelines.items():
            snapshots, tables = self.snapshots[name], pipeline.tables
            plans += [table.plan for table in tables]
            for first, condition in zip(tables, snapshots.conditions(tables, now), strict=True):
                if not all(first.id in own.shard.tables for own in owned.values()):
                    continue
                shares = [(own.shard.tables[first.id], own.replica.store) for own in owned.values()]
                tallies = [self._tally(table, store, former.get(table)) for table, store in shares]
                before = joined.get(first.id)
                tally = before[1] if before and before[0] == tallies else _add(tallies)
                self._joined[first.id] = tallies, tally
                # Only a shard with work in hand can be in another condition than the first.
                busy = [table for table, _ in shares[1:] if table.state.walks or table.waits]
                others = snapshots.conditions(busy, now) if busy else []
                parts[first.id] = Part(tally, _worst([condition, *others], tallies, now))
        pipelines = term.pipelines.values()
        billed = {pipeline.name: pipeline.bytes.spent_today() or 0 for pipeline in pipelines}
        return Report(list(owned), parts, [pipeline.catalogue for pipeline in pipelines], plans, billed)

    def _tally(self, table: TableLedger, store: Store, before: tuple[int, int, Tally] | None) -> Tally:
        if before and before[0] == table.revision:
            tally = before[2]
        else:
            oldest = before[2].oldest if before and before[1] == table.listed else oldest_findings(store, table)
            tally = Tally(_shown(table.state), oldest)
        self._tallies[table] = table.revision, table.listed, tally
        return tally


def status_of(plan: Plan, parts: Sequence[Part], now: int) -> TableStatus:
    """`parts` begin with that of shard 0."""
    tallies = [part.tally for part in parts]
    status = summarise(plan, tallies)
    return apply_condition(status, _worst([part.condition for part in parts], tallies, now), plan.topic)


def in_doubt(status: TableStatus, reason: str, whole: bool) -> TableStatus:
    """While a shard cannot be reached. Counts that were never `whole` give no percent."""
    status = replace(status, judging=False, not_judging_because=reason)
    return status if whole else replace(status, tracked_keys=None, diff_percent=None)


def _shown(state: TableState) -> TableState:
    """A copy of what a status is made from."""
    return TableState(
        counts=state.counts,
        last_change_at=state.last_change_at,
        ties=state.ties,
        lost_offsets=state.lost_offsets,
        sweep=state.sweep,
        row_gap=state.row_gap and replace(state.row_gap),
    )


def _add(tallies: Sequence[Tally]) -> Tally:
    counts: Counter[int] = Counter()
    for tally in tallies:
        counts.update(tally.state.counts)
    state = replace(
        tallies[0].state,
        counts=dict(counts),
        last_change_at=max(tally.state.last_change_at for tally in tallies),
        ties=sum(tally.state.ties for tally in tallies),
    )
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
