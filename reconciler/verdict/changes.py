"""What a change or a truncate does to a key. Rules 1, 4 and 9."""

from typing import Final

from msgspec.structs import replace

from reconciler.core.versions import ABSENT, NULL, SECOND, UNKNOWN, Version, same
from reconciler.verdict import acks, clocks, evidence, members
from reconciler.verdict.observations import Change, Truncate
from reconciler.verdict.pending import first_queue, look_again_soon, reread_finding_soon, settle
from reconciler.verdict.records import (
    DEADLINE,
    IN_FLIGHT,
    REJUDGE,
    UNKNOWN_CAUSE,
    UNVERIFIED,
    LatestChange,
    Pending,
    Record,
    Schedule,
    WatchedTable,
)

_REORDER_US: Final = 60 * SECOND
"""How far records of different partitions can be out of order, while we follow the topics."""


def fold_change(table: WatchedTable, record: Record, event: Change) -> None:
    # The truncate's walk may not have reached this key yet.
    _apply_truncate(table, record)
    if _is_news(table, record.change, event):
        _take_as_latest(table, record, event)
        _apply_truncate(table, record)
    else:
        members.note_passing_state(table.plan, record, event)


def apply_table_events(table: WatchedTable, record: Record) -> None:
    """Applies to a key what was learned about its whole table: a truncate, and the loader's watermarks."""
    _apply_truncate(table, record)
    acks.apply_watermark(table, record)


def version_margin(table: WatchedTable) -> int:
    """Rule 13: how much higher a version must be to stay higher after a cut or a rounding."""
    return 2 * table.plan.unit_us if table.plan.loses_precision else 1


def _is_news(table: WatchedTable, latest: LatestChange, event: Change) -> bool:
    """Rule 1: the log's order decides, and never `updated_at`. A delete's tombstone adds nothing."""
    moved = event.partition != latest.partition
    if moved and members.is_overtaken(table.plan, latest, event) and _may_be_reordered(table, latest.at, event.at):
        return False
    return not (event.version == ABSENT == latest.version) or latest.at <= table.state.lost_until < event.at


def _take_as_latest(table: WatchedTable, record: Record, event: Change) -> None:
    acks.apply_watermark(table, record)
    former, version = record.change, event.version
    if version == UNKNOWN and former.version != ABSENT:
        version = former.version
    highest, tie = max(version, former.highest), _is_tie(table, record, version)
    record.change = LatestChange(version, event.at, event.partition, event.offset, event.position, highest, tie)
    table.state.highest_version = max(table.state.highest_version, version)
    record.loaded, record.muted, record.forget_from = False, None, 0
    pending = record.pending = _keep_oldest_age(table, record, former)
    pending.repeats_seen |= same(version, record.seen, table.plan.unit_us) and (tie or record.seen > UNKNOWN)
    pending.by_offset = bool(table.state.watermarks)
    _touch_difference(table, record)
    if version == ABSENT and table.plan.ignore_deletes:
        record.difference = None
        settle(table, record, pending, event.at, loaded=False)
    elif record.early_acks:
        acks.apply_early_ack(table, record, pending, first_change=not former.at)


def _is_tie(table: WatchedTable, record: Record, version: Version) -> bool:
    """Rule 9: whether an earlier change of the key may have had this version."""
    if version == NULL or version <= UNKNOWN or version < record.change.highest + version_margin(table):
        return True
    may_follow_missed_change = record.change.at < table.state.covered_from or record.pending is not None
    return may_follow_missed_change and version <= evidence.highest_missed_version(table)


def _keep_oldest_age(table: WatchedTable, record: Record, former: LatestChange) -> Pending:
    """Rule 4: a key is as old as its oldest unsettled change. `record.change` has just replaced `former`."""
    change, pending = record.change, record.pending
    if pending is None:
        return Pending(change.at, change.offset, _first_schedule(table, change))
    if _may_be_loaded_unannounced(table, pending, former, change):
        pending.since, pending.first_offset = change.at, change.offset
        pending.state, pending.cause, pending.schedule = IN_FLIGHT, UNKNOWN_CAUSE, _first_schedule(table, change)
    elif pending.schedule.queue == REJUDGE:
        look_again_soon(table.plan, pending.schedule, change.at)
    if change.partition != former.partition:
        pending.first_offset = change.offset
    pending.several_versions |= change.version != former.version
    pending.claimed = False
    return pending


def _first_schedule(table: WatchedTable, change: LatestChange) -> Schedule:
    return Schedule(first_queue(table, change) if table.plan.lookups else DEADLINE, change.at)


def _may_be_loaded_unannounced(
    table: WatchedTable, pending: Pending, former: LatestChange, change: LatestChange
) -> bool:
    """Whether the earlier changes may all be loaded, with no acknowledgement to come that would say so."""
    if evidence.may_precede_acks(table, former) or pending.claimed or pending.state == UNVERIFIED:
        return True
    if table.state.watermarks:
        return change.partition != former.partition
    return table.plan.acks and former.truncate and pending.since == former.at


def _touch_difference(table: WatchedTable, record: Record) -> None:
    """Rule 7: a change between two reads can leave a side looking as if it had not moved."""
    if record.difference:
        baseline, change = record.difference.baseline, record.change
        baseline.source_touched = True
        baseline.warehouse_touched |= same(change.version, baseline.warehouse.version, table.plan.unit_us)
        reread_finding_soon(table.plan, record, change.at)


def _apply_truncate(table: WatchedTable, record: Record) -> None:
    """Rule 1: a truncate deletes each key whose latest change comes before it in the log."""
    change, truncate = record.change, table.state.truncate
    if not (truncate and change.at and change.version != ABSENT):
        return
    if members.empties_holder(table.plan, change, truncate) and _precedes(table, change, truncate):
        at, position = max(change.at, truncate.at), max(change.position, truncate.position)
        deletion = Change(at, truncate.table, b"", ABSENT, truncate.partition, truncate.offset, position)
        _take_as_latest(table, record, deletion)
        record.change = replace(record.change, truncate=True)


def _precedes(table: WatchedTable, change: LatestChange, truncate: Truncate) -> bool:
    # Positions start again after a failover, so they decide only where the dates could be out of order.
    if change.position and truncate.position and _may_be_reordered(table, change.at, truncate.at):
        return change.position < truncate.position
    if change.partition == truncate.partition and change.at == truncate.at:
        return change.offset < truncate.offset
    return change.at < truncate.at


def _may_be_reordered(table: WatchedTable, one: int, other: int) -> bool:
    apart = abs(one - other)
    return apart < _REORDER_US or (apart < clocks.MAX_SKEW_US and clocks.in_one_backlog(table, one, other))
