"""What is learned about a whole table. Where that touches many keys, it starts a walk over them."""

from msgspec.structs import replace

from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.verdict import changes, clocks, keyless, reads
from reconciler.verdict.observations import (
    ACK_WAIT_US,
    LoadedThrough,
    MissedRecords,
    Mute,
    SinkOffsets,
    SweepWanted,
    Swept,
    TableFound,
    Truncate,
)
from reconciler.verdict.records import (
    MISSING,
    Growth,
    LastSweep,
    Muted,
    Record,
    Walk,
    WatchedTable,
)

_SINK_HISTORY = 8
_SINK_SPACING_US = 10 * SECOND


def truncate(table: WatchedTable, event: Truncate) -> None:
    state = table.state
    state.truncate = event
    state.last_change_at = max(state.last_change_at, event.at)
    state.sweep_wanted_at = event.at
    _start(table, Walk("revisit"))


def loaded_through(table: WatchedTable, ack: LoadedThrough) -> None:
    state = table.state
    if not state.watermarks:
        # The index by offset costs two writes a change, so it is kept only for loaders that use it.
        _start(table, Walk("revisit"))
    state.watermarks[ack.partition] = max(ack.offset, state.watermarks.get(ack.partition, -1))
    state.watermark_at, state.offset_ack_at = ack.at - ACK_WAIT_US, ack.at


def sink_moved(table: WatchedTable, event: SinkOffsets) -> None:
    state = table.state
    history = state.sink_history
    # An entry is dropped only if that leaves no long stretch without one, since causes ask what was true at a time.
    if len(history) > 1 and event.at - history[-2].at < _SINK_SPACING_US:
        history = history[:-1]
    state.sink_offsets, state.sink_history = event.offsets, [*history, event][-_SINK_HISTORY:]


def missed_records(table: WatchedTable, event: MissedRecords) -> None:
    state = table.state
    if event.at > state.blind_until and (event.acks or event.lost_offsets or event.restarted):
        state.blind_until, state.ack_lead_us = max(event.at, state.blind_until + state.ack_lead_us), 0
        state.blind_backlog_end = clocks.end_of_backlog(table, event.at)
    if not event.acks:
        state.covered_from = max(state.covered_from, event.at)
        state.missed_versions_to = max(state.missed_versions_to, event.versions_to)
    if event.restarted:
        state.restarted_at, state.sink_offsets, state.sink_history = event.at, None, []
        state.offsets.clear()
        state.watermarks = dict.fromkeys(state.watermarks, -1)
    if event.lost_offsets or event.restarted:
        state.lost_offsets += event.lost_offsets
        state.sweep_wanted_at = event.at
        if not event.acks:
            state.lost_until = max(state.lost_until, event.at)


def sweep_wanted(table: WatchedTable, event: SweepWanted) -> None:
    """Rule 10. One sweep that begins later answers any number of these."""
    state = table.state
    if event.rejected:
        state.rejected_at = max(state.rejected_at, event.at)
    if event.second_scan:
        state.second_scan_from = max(state.second_scan_from, event.at)
        state.unfound_at = 0 if state.unfound_at <= event.at else state.unfound_at
    elif state.sweep is None or state.sweep.at < event.at:
        state.sweep_wanted_at = max(state.sweep_wanted_at, event.at)


def replan(table: WatchedTable, found: TableFound) -> None:
    """Rule 10. A sweep that compared other columns or other rows is no evidence on these."""
    if _what_is_compared(found.plan) != _what_is_compared(table.plan):
        table.state.replanned_at = table.state.sweep_wanted_at = found.at
    table.plan = found.plan


def swept(table: WatchedTable, sweep: Swept, live_keys: int) -> None:
    state = table.state
    if not table.plan.key:
        state.row_gap = keyless.judge(state.row_gap, state.sweep, sweep)
    elif state.sweep is not None or table.plan.topic is not None:
        # The first sweep of a table with no topic has no earlier finding to heal.
        _start(table, Walk("heal", sweep.at))
    counts = sweep.source_rows, sweep.warehouse_rows
    growth = _growth(table, sweep, live_keys)
    state.sweep = LastSweep(
        sweep.at, sweep.ended, *counts, sweep.explanations, sweep.gaps, suspects=sweep.suspects, indexed=sweep.indexed
    )
    state.checkpoint = None
    if state.second_scan_from <= sweep.at:
        state.second_scan_from = 0
    state.sweep.live_keys, state.sweep.growth = live_keys, growth
    if state.sweep_wanted_at <= sweep.at:
        state.sweep_wanted_at = 0


def mute_all(table: WatchedTable, event: Mute) -> None:
    if table.state.row_gap is not None:
        table.state.row_gap.muted_until = event.until
    _start(table, Walk("mute", event.at, event.until, event.reason))


def mute(record: Record, until: int, reason: str) -> None:
    if record.outcome()[0] >= MISSING:
        record.muted = Muted(until, reason) if until else None


def visit(table: WatchedTable, record: Record, walk: Walk) -> None:
    changes.apply_table_events(table, record)
    if walk.purpose == "heal":
        reads.agreed_in_sweep(table, record, walk.at)
    elif walk.purpose == "mute" and (not walk.until or record.change.at <= walk.at):
        mute(record, walk.until, walk.reason)


def _growth(table: WatchedTable, sweep: Swept, live_keys: int) -> Growth | None:
    state, former = table.state, table.state.sweep
    if former is None or former.suspects is None or former.at < state.replanned_at or former.gaps:
        return None
    return Growth(
        since=former.at,
        source_rows=sweep.source_rows - former.source_rows,
        warehouse_rows=sweep.warehouse_rows - former.warehouse_rows,
        # A suspect of the earlier sweep may have been counted then, and have had its first event only since.
        live_keys=live_keys - former.live_keys - former.suspects,
        had_events=state.last_change_at >= former.at,
    )


def _start(table: WatchedTable, walk: Walk) -> None:
    table.state.walks = [other for other in table.state.walks if other.purpose != walk.purpose] + [walk]


def _what_is_compared(plan: Plan) -> tuple[object, ...]:
    """The size of a table moves all the time, and so does the sample of a table that has no schema."""
    sides = [
        replace(s, table=replace(s.table, estimated_rows=None, columns=() if s.table.schemaless else s.table.columns))
        for s in (plan.source, plan.warehouse)
        if s is not None
    ]
    return sides, plan.members, plan.scope_us, plan.unit_us, plan.precision_us, plan.ignore_deletes
