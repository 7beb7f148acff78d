"""What time does to a table's keys: deadlines, watermarks, ended mutes, forgetting, walks, and wanted reads."""

from collections.abc import Collection
from itertools import chain, zip_longest

from msgspec import Struct

from reconciler.core.keys import Key
from reconciler.core.versions import ABSENT, SECOND, Version
from reconciler.ledger import layout
from reconciler.ledger.buffer import BUFFERED_US
from reconciler.ledger.tables import TableLedger
from reconciler.verdict import changes, clocks, table_fold
from reconciler.verdict.observations import ACK_WAIT_US
from reconciler.verdict.pending import judge_on_acks
from reconciler.verdict.records import (
    CONFIRM,
    DEADLINE,
    FORGET,
    FORGET_AFTER_US,
    FRESH,
    REJUDGE,
    REREAD,
    LatestChange,
    Record,
)

_LATE_US = 30 * SECOND
_WALKED_LANES = (REJUDGE, REREAD, CONFIRM)


class Wanted(Struct, gc=False):
    """A key to read in the warehouse."""

    key: Key
    version: Version
    source_always: bool
    source_on_mismatch: bool
    """Read the source too if the warehouse does not show `version`, since that may become a finding."""


def run_timers(table: TableLedger, clock: int, allowance: int) -> int:
    """Works on at most `allowance` keys. Returns how much of it was used."""
    used = 0
    for timer in (_empty_buffer, _pop_watermarks, _judge_overdue, _end_mutes, _drop_early_acks, _forget):
        if used < allowance:
            used += timer(table, clock, allowance - used)
    if table.state.walks and used < allowance:
        used += _walk(table, allowance - used)
    return used


def wanted_reads(
    table: TableLedger, clock: int, limit: int, taken: Collection[Key], early: bool, again: bool
) -> list[Wanted]:
    """The queues take turns, so that none can starve another."""
    plan = table.plan
    if plan.error or plan.warehouse is None:
        return []
    queues = _due_queues(table, clock, early, again)
    due = [[key for key in table.due(lane, until, limit + len(taken)) if key not in taken] for lane, until in queues]
    keys = [key for key in dict.fromkeys(chain(*zip_longest(*due))) if key is not None][:limit]
    # The read begins a little after the clock, by when a key may be overdue.
    overdue = clocks.overdue_through(table, clock + ACK_WAIT_US)
    records = table.peek(keys) if keys else ()
    return [_wanted(table, key, record, overdue) for key, record in zip(keys, records, strict=True) if record]


def is_backlogged(table: TableLedger, clock: int) -> bool:
    """Whether the table's verdicts are late: keys are long overdue and not judged, or a truncate is being applied."""
    long_overdue = clocks.overdue_through(table, clock - table.plan.lookup_every_us - _LATE_US)
    walking = any(walk.purpose == "revisit" for walk in table.state.walks)
    return walking or any(table.due(lane, long_overdue, 1) for lane in (FRESH, DEADLINE))


def grace_ends_at(table: TableLedger, clock: int) -> int | None:
    """Rule 2: when keys from a backlog will be judged, if any would be overdue now by its own timestamp."""
    by_timestamp = clock - ACK_WAIT_US - table.plan.grace_us
    ends = [until for since, until in table.state.backlogs if since <= by_timestamp < until]
    if ends and any(table.due(lane, by_timestamp, 1) for lane in (FRESH, DEADLINE)):
        return max(ends) + table.plan.grace_us + ACK_WAIT_US
    return None


def _due_queues(table: TableLedger, clock: int, early: bool, again: bool) -> list[tuple[int, int]]:
    """Each with the time up to which its keys are due."""
    queues = [(CONFIRM, clock), *([(REREAD, clock)] if again else ())]
    if table.plan.lookups:
        overdue = clocks.overdue_through(table, clock)
        queues += [(DEADLINE, overdue), (FRESH, max(overdue, clock - table.plan.lookup_every_us) if early else overdue)]
        queues += [(REJUDGE, clock)] if again else []
    return queues


def _wanted(table: TableLedger, key: Key, record: Record, overdue_through: int) -> Wanted:
    plan = table.plan
    always = plan.compares_columns or plan.needs_source or plan.scope_us is not None or record.difference is not None
    return Wanted(key, record.change.version, always, not record.pending or record.pending.since <= overdue_through)


def _empty_buffer(table: TableLedger, clock: int, allowance: int) -> int:
    """Walks and watermarks find only stored records, so they end the wait too."""
    state, used = table.state, 0
    needed = state.watermarks or any(walk.purpose == "revisit" for walk in state.walks)
    through = 2**62 if needed else clock - min(BUFFERED_US, table.plan.grace_us)
    while used < allowance and (keys := table.buffer.close_oldest(through)) is not None:
        for key in keys:
            changes.apply_table_events(table, table.edit(key))
        used += max(len(keys), 1)
    return used


def _pop_watermarks(table: TableLedger, clock: int, allowance: int) -> int:
    keys: list[Key] = []
    for partition, through in table.state.watermarks.items():
        if len(keys) < allowance:
            keys += table.due(layout.POSITIONS, through, allowance - len(keys), partition)
    for record in table.edit_all(keys):
        changes.apply_table_events(table, record)
    return len(keys)


def _judge_overdue(table: TableLedger, clock: int, allowance: int) -> int:
    """Rule 6, for a table that has no look-ups."""
    plan = table.plan
    if plan.lookups or plan.error:
        return 0
    acked_to = clock - ACK_WAIT_US if plan.acks else clock
    overdue = clocks.overdue_through(table, acked_to)
    keys: list[Key] = []
    for lane, until in ((DEADLINE, overdue), (FRESH, overdue), (REJUDGE, clocks.known_through(table, acked_to))):
        if len(keys) < allowance:
            keys += table.due(lane, until, allowance - len(keys))
    for key, record in zip(keys, table.edit_all(keys), strict=True):
        changes.apply_table_events(table, record)
        if record.pending:
            judge_on_acks(table, record, record.pending, key, acked_to)
    return len(keys)


def _end_mutes(table: TableLedger, clock: int, allowance: int) -> int:
    row_gap = table.state.row_gap
    if row_gap is not None and 0 < row_gap.muted_until <= clock:
        row_gap.muted_until = 0
        return 1
    records = table.edit_all(table.due(layout.MUTES, clock, allowance))
    for record in records:
        record.muted = None
    return len(records)


def _drop_early_acks(table: TableLedger, clock: int, allowance: int) -> int:
    """Their changes would have come by now."""
    through = clock - clocks.MAX_SKEW_US
    records = table.edit_all(table.due(layout.EARLY_ACKS, through, allowance))
    for record in records:
        record.early_acks = tuple(ack for ack in record.early_acks if ack.at > through)
    return len(records)


def _forget(table: TableLedger, clock: int, allowance: int) -> int:
    records = table.edit_all(table.due(FORGET, clock - FORGET_AFTER_US, allowance))
    for record in records:
        if record.difference is None:
            record.change, record.seen, record.loaded, record.forget_from = LatestChange(), ABSENT, False, 0
            table.state.forgot = True
        else:
            record.forget_from = clock
    return len(records)


def _walk(table: TableLedger, allowance: int) -> int:
    walk, entries = table.state.walks[0], list[bytes]()
    every_key = walk.purpose == "revisit"
    starts = [table.records] if every_key else [layout.lane_prefix(table.indexes, lane) for lane in _WALKED_LANES]
    for start in starts:
        if len(entries) < allowance:
            found = table.store.scan(max(walk.cursor, start), layout.after(start), allowance - len(entries))
            entries += [entry for entry, _ in found]
    keys = [entry[len(table.records) :] if every_key else layout.key_of(entry) for entry in entries]
    for record in table.edit_all(keys):
        table_fold.visit(table, record, walk)
    if len(entries) < allowance:
        del table.state.walks[0]
    else:
        walk.cursor = entries[-1] + b"\0"
    return max(len(entries), 1)
