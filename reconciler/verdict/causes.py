"""Which hop lost a row. Where the evidence does not say, the cause is unknown."""

from reconciler.core.versions import ABSENT, NULL, UNKNOWN, Version, same
from reconciler.verdict.records import (
    CLAIMED,
    DIFFERS,
    DUPLICATE,
    LOADED,
    LOADER_BEHIND,
    LOST_AFTER_LOAD,
    NOT_CAPTURED,
    NOT_LOADED,
    RECURRED,
    TIE,
    UNKNOWN_CAUSE,
    Record,
    Watch,
)


def cause_of(
    table: Watch, record: Record, verdict: int, at: int, source: Version | None = None, warehouse: Version | None = None
) -> int:
    """`source` and `warehouse` are what a read that began at `at` showed, or None for a side that was not read."""
    unit_us = table.plan.unit_us
    if table.plan.topic is None or verdict == DUPLICATE:
        return UNKNOWN_CAUSE
    if not record.changed_at:
        return NOT_CAPTURED if source is not None and _covered(table, record, source) else UNKNOWN_CAUSE

    source_is_ahead = source is not None and not same(source, record.version, unit_us)
    if warehouse is not None and same(warehouse, record.version, unit_us):
        if source is not None and source_is_ahead:
            return NOT_CAPTURED if _covered(table, record, source) else UNKNOWN_CAUSE
        if verdict != DIFFERS or not record.flags & TIE or record.flags & LOADED:
            return UNKNOWN_CAUSE
    elif source_is_ahead and record.changed_at < table.state.covered_from:
        return UNKNOWN_CAUSE
    elif record.flags & LOADED:
        # If both sides have left the version that was loaded, a change that we never saw may have moved them.
        return UNKNOWN_CAUSE if source_is_ahead and warehouse != ABSENT else LOST_AFTER_LOAD
    if not record.verdict and not table.state.watermarks:
        return UNKNOWN_CAUSE  # Settled by a version that an earlier change may have brought.
    # The older unsettled changes may be loaded by now, if the warehouse has moved.
    moved = warehouse is not None and (record.flags & RECURRED or not same(warehouse, record.seen, unit_us))
    cause = _late_or_lost(table, record, record.first_offset if record.verdict and not moved else record.offset, at)
    if cause == NOT_LOADED and verdict == DIFFERS and (record.flags & CLAIMED or not record.verdict):
        return UNKNOWN_CAUSE  # The loader may be right, and a tie that was not captured have changed the columns.
    return cause


def _covered(table: Watch, record: Record, source: Version) -> bool:
    """Whether the change that gave the source this state would be in the ledger, had it reached the topic."""
    state = table.state
    if source > UNKNOWN and source != NULL and source > state.covered_from:
        return True
    if record.changed_at:
        return record.changed_at >= state.covered_from
    return not state.covered_from and not (source == ABSENT and (state.forgot or state.truncate))


def _late_or_lost(table: Watch, record: Record, offset: int, at: int) -> int:
    """The sink may have passed the event, and loaded it, since the read."""
    state = table.state
    if state.sink_offsets is None or record.changed_at < state.restarted_at:
        return NOT_LOADED
    if state.sink_offsets.get(record.partition, 0) <= offset:
        return LOADER_BEHIND
    passed = any(then.at <= at and then.offsets.get(record.partition, 0) > offset for then in state.sink_history)
    return NOT_LOADED if passed else UNKNOWN_CAUSE
