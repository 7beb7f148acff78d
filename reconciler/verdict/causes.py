"""Which hop lost a row. Where the evidence does not say, the cause is unknown."""

from reconciler.core.versions import ABSENT, NULL, UNKNOWN, Version, same
from reconciler.verdict import evidence, members
from reconciler.verdict.records import (
    DIFFERS,
    DUPLICATE,
    EXTRA,
    LOADER_BEHIND,
    LOST_AFTER_LOAD,
    MISSING,
    NOT_CAPTURED,
    NOT_LOADED,
    UNKNOWN_CAUSE,
    Growth,
    Record,
    WatchedTable,
)


def cause_of_unacknowledged(table: WatchedTable, record: Record, at: int) -> int:
    """For a finding that rests on acknowledgements alone."""
    offset = record.pending.first_offset if record.pending else record.change.offset
    return _behind_or_not_loaded(table, record, offset, at)


def cause_of_difference(
    table: WatchedTable, record: Record, state: int, at: int, source: Version, warehouse: Version
) -> int:
    """Follows the row from hop to hop. `source` and `warehouse` are what a read that began at `at` showed."""
    change, unit_us = record.change, table.plan.unit_us
    if table.plan.topic is None or state == DUPLICATE:
        return UNKNOWN_CAUSE
    source_is_ahead = not same(source, change.version, unit_us)
    shows_latest = same(warehouse, change.version, unit_us)
    if not change.at:
        return _cause_with_no_event(table, record, state, source, warehouse)
    if shows_latest and source_is_ahead:
        return NOT_CAPTURED if _would_have_reached_us(table, record, source) else UNKNOWN_CAUSE
    if shows_latest:
        # Only a tie that was never seen loaded can explain columns that differ.
        unloaded_tie = state == DIFFERS and change.tie and not record.loaded
        return _cause_at_loader(table, record, state, at, warehouse) if unloaded_tie else UNKNOWN_CAUSE
    if source_is_ahead and _unseen_change_may_explain(table, record, warehouse):
        return UNKNOWN_CAUSE
    return LOST_AFTER_LOAD if record.loaded else _cause_at_loader(table, record, state, at, warehouse)


def _cause_with_no_event(table: WatchedTable, record: Record, state: int, source: Version, warehouse: Version) -> int:
    """No event ever named the key. That alone does not blame the connector: the row may be older than the topic."""
    difference, sweep = record.difference, table.state.sweep
    assert difference
    if difference.state == state and difference.cause != UNKNOWN_CAUSE:
        return difference.cause  # Only the counts of the sweep that found it could show this.
    growth = sweep.growth if sweep and sweep.at <= difference.since <= sweep.ended else None
    if state == MISSING and growth and _left_the_warehouse(growth, source):
        return LOST_AFTER_LOAD
    moved = _source_has_moved(table, growth, state, source, warehouse)
    return NOT_CAPTURED if moved and _would_have_reached_us(table, record, source) else UNKNOWN_CAUSE


def _left_the_warehouse(growth: Growth, source: Version) -> bool:
    """The earlier sweep saw the row on both sides: it is older than that sweep, and events explain every new row."""
    return NULL < source < growth.since and growth.source_rows <= max(growth.live_keys, 0)


def _source_has_moved(
    table: WatchedTable, growth: Growth | None, state: int, source: Version, warehouse: Version
) -> bool:
    """While we were watching."""
    if state == EXTRA:
        # The earlier sweep saw the row on both sides, unless something but the loader has put it in the warehouse.
        return growth is not None and warehouse < growth.since and growth.warehouse_rows <= max(growth.live_keys, 0)
    if state == MISSING and growth and not growth.had_events:
        return growth.source_rows > 0 and growth.warehouse_rows == 0
    return state != DIFFERS and source > table.state.found_at


def _would_have_reached_us(table: WatchedTable, record: Record, source: Version) -> bool:
    """Whether the change that gave the source this state would be in the ledger, had it reached the topic."""
    state = table.state
    if record.change.at and members.may_be_out_of_order(table.plan.members):
        return False  # It may have come, and been taken for the older of two.
    if source > UNKNOWN and source != NULL and source > evidence.highest_missed_version(table):
        return True
    if record.change.at:
        return record.change.at >= state.covered_from
    return not state.covered_from and not (source == ABSENT and (state.forgot or state.truncate))


def _unseen_change_may_explain(table: WatchedTable, record: Record, warehouse: Version) -> bool:
    """Both sides have left the latest version that we know, so a change that we never saw may have moved them."""
    return record.change.at < table.state.covered_from or (record.loaded and warehouse != ABSENT)


def _cause_at_loader(table: WatchedTable, record: Record, state: int, at: int, warehouse: Version) -> int:
    """The latest change is on the topic, and was never seen loaded."""
    pending, offset = record.pending, record.change.offset
    if pending is None and not table.state.watermarks:
        return UNKNOWN_CAUSE  # It was settled by a version that an earlier change may have brought.
    if pending and not pending.repeats_seen and same(warehouse, record.seen, table.plan.unit_us):
        offset = pending.first_offset  # The warehouse has not moved, so even the oldest change is not loaded.
    cause = _behind_or_not_loaded(table, record, offset, at)
    if cause == NOT_LOADED and state == DIFFERS and (pending is None or pending.claimed):
        return UNKNOWN_CAUSE  # The loader may be right, and a tie that was not captured may have changed the columns.
    return cause


def _behind_or_not_loaded(table: WatchedTable, record: Record, offset: int, at: int) -> int:
    """Asks the sink's offsets as they were at `at`, because it may have loaded the event since the read."""
    state, partition = table.state, record.change.partition
    if state.sink_offsets is None or record.change.at < state.restarted_at:
        return NOT_LOADED
    if state.sink_offsets.get(partition, 0) <= offset:
        return LOADER_BEHIND
    then = next((then for then in reversed(state.sink_history) if then.at <= at), None)
    if then is None:
        return UNKNOWN_CAUSE
    return NOT_LOADED if then.offsets.get(partition, 0) > offset else LOADER_BEHIND
