"""A table's status, from the counts that its shards keep. Nothing here scans a ledger."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from reconciler.core import keys
from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND, show
from reconciler.ledger import layout
from reconciler.ledger.tables import TableLedger
from reconciler.status.gaps import gaps_and_blind_spots, stored_gaps, unreadable_gaps
from reconciler.status.types import TableStatus
from reconciler.verdict.records import CAUSES, EXTRA, FINDINGS, STATES, UNKNOWN_CAUSE, TableState

SAMPLE_KEYS = 3


class Tally(Struct):
    """One shard's part of a table."""

    state: TableState
    oldest: list[tuple[int, keys.Key]]
    """The first findings that are not muted, each with its `since`."""


def oldest_findings(table: TableLedger) -> list[tuple[int, keys.Key]]:
    """For the thread that folds."""
    found = []
    for lane in table.state.counts:
        listed = layout.listed(lane)
        if listed and listed[0] in FINDINGS and not listed[2]:
            found += [(layout.time_of(entry), layout.key_of(entry)) for entry in table.first_entries(lane, SAMPLE_KEYS)]
    return sorted(found)[:SAMPLE_KEYS]


def confirming(tallies: Sequence[Tally]) -> int:
    """Suspects that await a verdict. A table with no key has one while its counts differ."""
    row_gap = tallies[0].state.row_gap
    return sum(t.state.counts.get(layout.CONFIRMING, 0) for t in tallies) + bool(row_gap and row_gap.confirming)


def summarise(plan: Plan, tallies: Sequence[Tally], gaps: Sequence[Gap] = ()) -> TableStatus:
    """All that the ledger knows. The caller adds what only a running process does, such as `judging`."""
    state = tallies[0].state
    lanes: Counter[int] = Counter()
    for tally in tallies:
        lanes.update(tally.state.counts)
    groups = [(listed, count) for lane, count in lanes.items() if (listed := layout.listed(lane))]
    oldest = sorted(entry for tally in tallies for entry in tally.oldest)[:SAMPLE_KEYS]
    oldest_at = oldest[0][0] if oldest else None
    if state.row_gap is not None and state.row_gap.rows:
        muted = state.row_gap.verdict in FINDINGS and state.row_gap.muted_until > 0
        groups.append(((state.row_gap.verdict, UNKNOWN_CAUSE, muted), state.row_gap.rows))
        groups.append(((EXTRA, UNKNOWN_CAUSE, muted), state.row_gap.also_extra))
        oldest_at = state.row_gap.since if state.row_gap.verdict in FINDINGS and not muted else None

    counts: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    for (verdict, cause, muted), count in groups:
        counts["muted" if muted else STATES[verdict]] += count
        if verdict in FINDINGS and not muted:
            causes[CAUSES[cause]] += count
    sweep, checkpoint = state.sweep, state.checkpoint
    extra = sum(count for (verdict, _, _), count in groups if verdict == EXTRA)
    # Findings that a sweep made count even before it ends, so that the percent never passes 100.
    known = max(sweep.source_rows if sweep else 0, lanes[layout.LIVE], causes.total() - counts["extra"])
    judged = plan.error is None and (sweep is not None or (plan.topic is not None and bool(plan.key)))
    tracked = extra + known if judged or causes else None
    gaps, blind_spots = gaps_and_blind_spots(
        plan, [*gaps, *stored_gaps(state), *unreadable_gaps(plan, lanes[layout.UNREADABLE])]
    )
    return TableStatus(
        gaps=gaps,
        warnings=list(plan.unindexed),
        unswept=plan.sweep_every_us is not None and (sweep is None or sweep.at < state.replanned_at),
        table=plan.name,
        error=plan.error,
        tracked_keys=tracked,
        in_flight=lanes[layout.FLYING],
        missing=counts["missing"],
        stale=counts["stale"],
        extra=counts["extra"],
        differs=counts["differs"],
        duplicate=counts["duplicate"],
        unverified=counts["unverified"],
        muted=counts["muted"],
        diff_count=causes.total(),
        diff_percent=None if tracked is None else 100 * causes.total() / max(tracked, 1),
        by_cause=dict(sorted(causes.items())),
        sample_keys=[keys.decode(key) for _, key in oldest],
        sample_rows=state.row_gap.samples if state.row_gap and causes else [],
        source_rows=sweep.source_rows if sweep else None,
        warehouse_rows=sweep.warehouse_rows if sweep else None,
        swept_at=show(sweep.ended) if sweep else None,
        blind_spots=blind_spots,
        oldest_divergence_at=show(oldest_at),
        last_change_at=show(max(tally.state.last_change_at for tally in tallies)),
        ties=sum(tally.state.ties for tally in tallies),
        lost_offsets=state.lost_offsets,
        suspects=confirming(tallies),
        sweep_progress=round(checkpoint.share, 4) if checkpoint else float(sweep is not None),
        sweep_seconds_left=round(checkpoint.left_us / SECOND, 1) if checkpoint and checkpoint.left_us else None,
        sweep_every_seconds=plan.sweep_every_us / SECOND if plan.sweep_every_us else None,
        sweep_duration_seconds=(sweep.ended - sweep.at) / SECOND if sweep else None,
        explanations=sweep.explanations if sweep else {},
    )
