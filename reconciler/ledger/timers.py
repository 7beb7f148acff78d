"""What time does to a table's keys: deadlines, watermarks, ended mutes, forgetting, walks, and wanted reads."""

from collections.abc import Collection
from itertools import chain, zip_longest

from msgspec import Struct

from reconciler.core.keys import Key
from reconciler.core.versions import SECOND, Version
from reconciler.ledger import layout
from reconciler.ledger.tables import TableLedger
from reconciler.verdict import fold, table_fold
from reconciler.verdict.observations import ACK_WAIT_US
from reconciler.verdict.records import DEADLINE, FORGET, FORGET_AFTER_US, FRESH, REJUDGE, Record

_BACKLOG_US = 30 * SECOND


class Wanted(Struct, gc=False):
    """A key to read in the warehouse."""

    key: Key
    version: Version
    source_always: bool
    source_on_mismatch: bool
    """Read the source too if the warehouse does not show `version`, since that may become a finding."""


def do_chores(table: TableLedger, clock: int, allowance: int) -> int:
    """Works on the stored ledger, for at most `allowance` keys. Returns how much of it was used."""
    used = 0
    for chore in (_unpark, _pop_watermarks, _judge_overdue, _end_mutes, _forget):
        if used < allowance:
            used += chore(table, clock, allowance - used)
    if table.state.walks and used < allowance:
        used += _walk(table, allowance - used)
    return used


def wanted_reads(
    table: TableLedger, clock: int, limit: int, taken: Collection[Key], early: bool, again: bool
) -> list[Wanted]:
    """No lane can starve another."""
    plan = table.plan
    if plan.error or plan.warehouse is None:
        return []
    lanes = [(layout.REREAD, clock)] if again else []
    if plan.lookups:
        first_look = min(plan.lookup_every_us, plan.grace_us) if early else plan.grace_us
        lanes += [(DEADLINE, clock - plan.grace_us), (FRESH, clock - first_look)]
        lanes += [(REJUDGE, clock)] if again else []
    due = [[key for key in table.due(lane, until, limit + len(taken)) if key not in taken] for lane, until in lanes]
    keys = [key for key in dict.fromkeys(chain(*zip_longest(*due))) if key is not None][:limit]
    always = plan.compares_columns or plan.scope_us is not None
    # The read begins a little after the clock, by when a key may be overdue.
    soon = clock + ACK_WAIT_US
    return [
        Wanted(key, record.version, always or record.probe is not None, fold.is_overdue(plan, record, soon))
        for key, record in zip(keys, table.peek(keys) if keys else (), strict=True)
        if record is not None
    ]


def is_backlogged(table: TableLedger, clock: int) -> bool:
    """Whether the table's verdicts are late: keys are long overdue and not judged, or a truncate is being applied."""
    long_overdue = clock - table.plan.grace_us - table.plan.lookup_every_us - _BACKLOG_US
    walking = any(walk.purpose == "revisit" for walk in table.state.walks)
    return walking or any(table.due(lane, long_overdue, 1) for lane in (FRESH, DEADLINE))


def _unpark(table: TableLedger, clock: int, allowance: int) -> int:
    used = 0
    while used < allowance and (keys := table.parking.expire(clock, table.plan)) is not None:
        table.take(keys)
        used += max(len(keys), 1)
    return used


def _pop_watermarks(table: TableLedger, clock: int, allowance: int) -> int:
    keys: list[Key] = []
    for partition, through in table.state.watermarks.items():
        if len(keys) < allowance:
            keys += table.due(layout.POSITIONS, through, allowance - len(keys), partition)
    table.take(keys)
    for key in keys:
        fold.revisit(table, table.in_hand[key])
    return len(keys)


def _judge_overdue(table: TableLedger, clock: int, allowance: int) -> int:
    plan = table.plan
    if plan.lookups or plan.error:
        return 0
    acked_to = clock - ACK_WAIT_US if plan.acks else clock
    keys: list[Key] = []
    for lane, until in ((DEADLINE, acked_to - plan.grace_us), (FRESH, acked_to - plan.grace_us), (REJUDGE, acked_to)):
        if len(keys) < allowance:
            keys += table.due(lane, until, allowance - len(keys))
    table.take(keys)
    for key in keys:
        record = table.in_hand[key]
        fold.revisit(table, record)
        if record.verdict:
            fold.judge_on_acks(table, record, key, acked_to)
    return len(keys)


def _end_mutes(table: TableLedger, clock: int, allowance: int) -> int:
    row_gap = table.state.row_gap
    if row_gap is not None and 0 < row_gap.muted_until <= clock:
        row_gap.muted_until = 0
        return 1
    keys = table.due(layout.MUTES, clock, allowance)
    table.take(keys)
    for key in keys:
        table.in_hand[key].muted_until = 0
    return len(keys)


def _forget(table: TableLedger, clock: int, allowance: int) -> int:
    keys = table.due(FORGET, clock - FORGET_AFTER_US, allowance)
    table.take(keys)
    for key in keys:
        if table.in_hand[key].probe is None:
            table.in_hand[key] = Record()
            table.state.forgot = True
        else:
            table.in_hand[key].due = clock
    return len(keys)


def _walk(table: TableLedger, allowance: int) -> int:
    walk = table.state.walks[0]
    if walk.purpose == "revisit":
        entries = table.store.scan(walk.cursor or table.records, layout.after(table.records), allowance)
        keys = [entry[len(table.records) :] for entry, _ in entries]
    else:
        start, stop = (layout.lane_prefix(table.indexes, lane) for lane in (REJUDGE, layout.REREAD + 1))
        entries = table.store.scan(walk.cursor or start, stop, allowance)
        keys = [layout.key_of(entry) for entry, _ in entries]
    table.take(keys)
    for key in keys:
        table_fold.visit(table, table.in_hand[key], walk)
    if len(entries) < allowance:
        del table.state.walks[0]
    else:
        walk.cursor = entries[-1][0] + b"\0"
    return max(len(entries), 1)
