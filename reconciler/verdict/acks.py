"""What an acknowledgement does to a key. Rules 2, 3 and 9."""

from typing import Final

from reconciler.core.versions import UNKNOWN, same
from reconciler.verdict import clocks, evidence
from reconciler.verdict.observations import ACK_WAIT_US, Ack
from reconciler.verdict.pending import reread_finding_soon, restart_age, settle, settle_by_version
from reconciler.verdict.records import EarlyAck, LatestChange, Pending, Record, WatchedTable

MAX_ERROR_CHARACTERS: Final = 500
MAX_EARLY_ACKS: Final = 32
"""For each key. The newest are kept, because only the latest change's decides a verdict."""


def fold_ack(table: WatchedTable, record: Record, ack: Ack) -> None:
    if ack.offset < 0:
        table.state.plain_ack_at = ack.at
    else:
        table.state.offset_ack_at = ack.at
    reread_finding_soon(table.plan, record, ack.at)
    if _may_be_early(table, record, ack):
        early = EarlyAck(ack.at, ack.version, ack.partition, ack.offset, ack.error and ack.error[:MAX_ERROR_CHARACTERS])
        record.early_acks = (*record.early_acks, early)[-MAX_EARLY_ACKS:]
    if record.pending:
        _acknowledge(table, record, record.pending, ack, ack.at - ACK_WAIT_US)


def apply_early_ack(table: WatchedTable, record: Record, pending: Pending, first_change: bool) -> None:
    """Rule 2: an acknowledgement that was read before its change counts as if it had been read just after."""
    change = record.change
    usable = [ack for ack in record.early_acks if _is_still_usable(table, change, ack, first_change)]
    for ack in [ack for ack in usable if _names(table, change, ack)]:
        if record.pending:
            _acknowledge(table, record, pending, ack, change.at)
        # In a backlog, a version alone may also name a later change, if this one's acknowledgement was lost.
        if ack.offset >= 0 or ack.error or not clocks.in_one_backlog(table, ack.at, change.at):
            usable.remove(ack)
    record.early_acks = tuple(usable)


def apply_watermark(table: WatchedTable, record: Record) -> None:
    """Rule 3, for a loader that acknowledges all of a partition up to an offset."""
    state, change, pending = table.state, record.change, record.pending
    if pending is None or not state.watermarks:
        return
    pending.by_offset = change.at >= state.restarted_at
    if not pending.by_offset:
        return
    through = state.watermarks.get(change.partition, -1)
    if through >= change.offset:
        reread_finding_soon(table.plan, record, state.watermark_at)
        settle(table, record, pending, state.watermark_at, loaded=False)
    elif through >= pending.first_offset:
        restart_age(table, record, pending, max(record.seen, UNKNOWN), state.watermark_at)


def _acknowledge(table: WatchedTable, record: Record, pending: Pending, ack: Ack | EarlyAck, at: int) -> None:
    """Rule 3: the latest version settles the key, and any other shows that the loader is alive."""
    change = record.change
    if ack.at - ACK_WAIT_US < change.at and same(ack.version, change.version, table.plan.unit_us):
        clocks.note_ack_lead(table, change.at, ack.at - ACK_WAIT_US)
    if ack.error is not None:
        pending.error = ack.error[:MAX_ERROR_CHARACTERS]
    elif ack.offset >= change.offset and ack.partition in (change.partition, -1) and not change.truncate:
        settle(table, record, pending, at, loaded=True)
    elif not same(ack.version, change.version, table.plan.unit_us):
        if not pending.claimed:
            restart_age(table, record, pending, ack.version, at)
    elif change.tie:
        _acknowledge_tie(table, record, pending, ack, at)
    else:
        settle(table, record, pending, at, loaded=True)


def _acknowledge_tie(table: WatchedTable, record: Record, pending: Pending, ack: Ack | EarlyAck, at: int) -> None:
    """Rule 9: the version may be an earlier change's, so wait for an offset or a look-up if either is to be had."""
    names_earlier_offset = 0 <= ack.offset < record.change.offset and ack.partition == record.change.partition
    if names_earlier_offset or evidence.offset_will_be_acked(table, record.change):
        restart_age(table, record, pending, ack.version, at)
    elif evidence.read_can_settle_tie(table.plan, record.change):
        restart_age(table, record, pending, ack.version, at)
        pending.claimed = True
    else:
        settle_by_version(table, record, pending, at)


def _may_be_early(table: WatchedTable, record: Record, ack: Ack) -> bool:
    """Rule 2: whether the acknowledgement may be for a change that has not been folded."""
    change, unit_us = record.change, table.plan.unit_us
    if ack.offset >= 0:
        return ack.offset > change.offset or ack.partition not in (change.partition, -1)
    if not change.at or (ack.version > change.highest and not same(ack.version, change.highest, unit_us)):
        return True
    # It has a version that the key had before. Only in a backlog can that be early, and not just late or repeated.
    if not clocks.in_one_backlog(table, ack.at, ack.at):
        return False
    return bool(record.early_acks) or not (record.pending and same(ack.version, change.version, unit_us))


def _is_still_usable(table: WatchedTable, change: LatestChange, ack: EarlyAck, first_change: bool) -> bool:
    """Whether a kept acknowledgement may be for this change or a later one."""
    if ack.offset >= 0:
        return ack.offset >= change.offset or ack.partition not in (change.partition, -1)
    if clocks.in_one_backlog(table, ack.at, change.at) or (first_change and not table.state.covered_from):
        return True
    if same(ack.version, change.version, table.plan.unit_us):
        return not change.tie
    return ack.version > change.highest


def _names(table: WatchedTable, change: LatestChange, ack: EarlyAck) -> bool:
    if ack.offset >= 0 and (ack.offset != change.offset or ack.partition not in (change.partition, -1)):
        return False
    return same(ack.version, change.version, table.plan.unit_us)
