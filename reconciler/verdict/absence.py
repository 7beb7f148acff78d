"""The keys balance: a look-up that finds a key on neither side proves nothing until a scan agrees.

The row may be gone from both sides. But the look-up may also be unable to ask for that key, or the decoder may have
spelt it in a way that neither database does, and then a lost row would pass for a deleted one. So:

    a scan's suspect     waits for a second scan. If that names it too, and a look-up fails again, it is unreadable.
                         Each of these reads must begin after the one before it has ended.
    an event's key       is `unverified` once it is overdue, until a sweep has found the table right.

An unreadable key gives its table the gap `unreadable_keys`.
"""

from typing import Final

from reconciler.core.versions import ABSENT
from reconciler.verdict import differences, evidence
from reconciler.verdict.differences import Sides
from reconciler.verdict.observations import Reading, RowImage
from reconciler.verdict.pending import back_off, set_verdict
from reconciler.verdict.records import (
    LOOKED_UP,
    MISSING,
    REREAD,
    SCANNED,
    SCANNED_AGAIN,
    SCANNED_ALIKE,
    UNFOUND,
    UNVERIFIED,
    Difference,
    Pending,
    Record,
    WatchedTable,
)

REST_PER_SWEEP: Final = 10
"""Events whose keys no database knows ask for a sweep only after this many times the last one's duration."""


def fold_later_read(
    table: WatchedTable, record: Record, difference: Difference, reading: Reading, held: RowImage
) -> None:
    """Rule 8, except that only a key which a look-up has once found can be healed by its absence."""
    seen_by, source = difference.seen_by, reading.source
    if seen_by == LOOKED_UP or source is None:
        differences.read_again(table, record, difference, reading, held)
    elif reading.scanned:
        _scanned_again(table, record, difference, Sides(reading, source, held))
    elif source.rows or (held.rows and not table.plan.ignore_deletes) or _was_being_deleted(table, record, difference):
        difference.seen_by, difference.unreadable = LOOKED_UP, False
        differences.read_again(table, record, difference, reading, held)
    else:
        _not_found(table, record, difference, reading)


def first_scanned(table: WatchedTable, difference: Difference, reading: Reading) -> None:
    difference.seen_by = SCANNED
    difference.confirmation.in_second_scan = 0 < table.state.second_scan_from <= reading.at


def is_unknown_to_both(table: WatchedTable, record: Record, reading: Reading) -> bool:
    """The latest event says that the row exists, neither side has it, and no filter or lost event explains that."""
    plan, change = table.plan, record.change
    if not reading.source == reading.warehouse == RowImage() or change.version == ABSENT:
        return False
    if reading.at < change.at + plan.lag_us:
        return False  # A replica may not have the row yet.
    return not (plan.needs_source or evidence.later_change_may_be_lost(table, change))


def judge_unknown(table: WatchedTable, record: Record, pending: Pending, reading: Reading) -> None:
    """The key is overdue, so a delete would have reached us by now."""
    set_verdict(table, record, pending, UNVERIFIED, reading.ended)
    pending.unreadable, last = True, table.state.sweep
    rested = last is None or reading.at > last.ended + REST_PER_SWEEP * (last.ended - last.at)
    if rested and table.plan.sweep_every_us is not None:
        _want_scan(table, reading)


def _scanned_again(table: WatchedTable, record: Record, difference: Difference, sides: Sides) -> None:
    seen_by, unreadable, baseline = difference.seen_by, difference.unreadable, difference.baseline
    in_second_scan = difference.confirmation.in_second_scan and sides.reading.at <= baseline.at
    if seen_by == UNFOUND and sides.reading.at > baseline.at and not differences.agree(table.plan, sides):
        touched = baseline.source_touched or baseline.warehouse_touched
        alike = (sides.source, sides.warehouse) == (baseline.source, baseline.warehouse) and not touched
        again = differences.suspect(table, record, sides)
        again.since, again.schedule.due = difference.since, sides.reading.ended
        again.seen_by = SCANNED_ALIKE if alike else SCANNED_AGAIN
        return
    differences.read_again(table, record, difference, sides.reading, sides.warehouse)
    if record.difference is not None:
        record.difference.seen_by, record.difference.unreadable = seen_by, unreadable
        record.difference.confirmation.in_second_scan = in_second_scan


def _was_being_deleted(table: WatchedTable, record: Record, difference: Difference) -> bool:
    """An event of this very key deleted the row, and was not yet overdue when the scan saw it."""
    plan, change = table.plan, record.change
    return change.version == ABSENT and change.at + plan.grace_us + plan.lag_us >= difference.read_at


def _not_found(table: WatchedTable, record: Record, difference: Difference, reading: Reading) -> None:
    """A scan and a look-up that overlap can both be right, if the row was deleted or inserted between their reads."""
    baseline, confirmation = difference.baseline, difference.confirmation
    if reading.at < baseline.at:
        return
    if difference.seen_by == SCANNED:
        difference.seen_by, baseline.at = UNFOUND, reading.ended
        # On a busy table each scan has suspects that are then deleted, so a second scan asks for no third.
        if confirmation.in_second_scan:
            confirmation.for_sweep = False
        else:
            _want_scan(table, reading)
    elif difference.seen_by != UNFOUND:
        difference.unreadable = True
        if difference.state < MISSING and difference.seen_by == SCANNED_ALIKE and baseline.source.rows <= 1:
            scan = Reading(difference.read_at, reading.table, reading.key, baseline.at, None, None, baseline.differing)
            differences.confirm(table, record, difference, Sides(scan, baseline.source, baseline.warehouse))
        elif difference.state < MISSING:
            difference.state, confirmation.for_sweep = UNVERIFIED, False
    difference.schedule.queue = REREAD
    back_off(table.plan, difference.schedule, reading.ended)


def _want_scan(table: WatchedTable, reading: Reading) -> None:
    """Only this shard knows. The engine passes it on to the one that sweeps, as a `SweepWanted`."""
    table.state.unfound_at = max(table.state.unfound_at, reading.ended)
