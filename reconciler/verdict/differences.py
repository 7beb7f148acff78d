"""How a difference between the two databases is suspected, confirmed and healed. Rules 7 and 8."""

from typing import Final, NamedTuple

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, SECOND, same
from reconciler.verdict import evidence
from reconciler.verdict.causes import cause_of_difference
from reconciler.verdict.observations import Reading, RowImage
from reconciler.verdict.pending import back_off, mismatch
from reconciler.verdict.records import (
    CONFIRM,
    DEADLINE,
    DIFFERS,
    DUPLICATE,
    IDLE,
    MISSING,
    REREAD,
    UNVERIFIED,
    Baseline,
    Confirmation,
    Difference,
    Record,
    Schedule,
    WatchedTable,
)

READS_TO_TRUST_ABSENCE: Final = 4
SLOW_READ_US: Final = 5 * SECOND


class Sides(NamedTuple):
    """A reading, with both of its sides known."""

    reading: Reading
    source: RowImage
    warehouse: RowImage


class Movement(NamedTuple):
    """What the two sides did between a suspect's baseline and a later read."""

    source_alike: bool
    """It looks the same, though it may have moved and come back."""
    source_still: bool
    warehouse_still: bool
    source_held: bool
    warehouse_held: bool
    """It stood still with a row in it, which proves more than an absence does."""
    in_doubt: bool
    """A side looks still in a way that a change and its undoing would also give."""


def agree(plan: Plan, sides: Sides) -> bool:
    reading, source, warehouse = sides
    if reading.out_of_scope or (plan.ignore_deletes and not source.rows):
        return True
    alike = same(source.version, warehouse.version, plan.unit_us) and not reading.differing
    return alike and source.rows <= 1 and warehouse.rows <= 1


def source_as_in_ledger(record: Record) -> RowImage:
    """Stands in for a source that is not read."""
    return RowImage(record.change.version, int(record.change.version != ABSENT))


def needs_second_read(schedule: Schedule, reading: Reading) -> bool:
    """Rule 6: a slow look-up may have waited for the loader's lock, and then shown the rows from before the load.

    The key stays due, so it is read again at once. The second read counts however slow it is.
    """
    if reading.scanned or schedule.had_slow_read or reading.ended - reading.at <= SLOW_READ_US:
        return False
    schedule.had_slow_read = True
    return True


def suspect(table: WatchedTable, record: Record, sides: Sides) -> Difference:
    """Rule 7: takes this as a first read."""
    plan, change, (reading, source, warehouse) = table.plan, record.change, sides
    # A replica can be behind the warehouse.
    ordered = reading.ordered and not plan.lag_us
    baseline = Baseline(source, warehouse, max(reading.ended, change.at), ordered, reading.differing)
    if change.at > reading.at:
        baseline.source_touched = source.version != change.version
        repeats = record.pending is not None and record.pending.repeats_seen
        baseline.warehouse_touched = repeats or warehouse.version == change.version
    schedule = Schedule(CONFIRM, baseline.at + _confirm_after(plan, record))
    record.difference = Difference(baseline, reading.at, reading.at, schedule, Confirmation(reading.scanned))
    return record.difference


def read_again(table: WatchedTable, record: Record, difference: Difference, reading: Reading, held: RowImage) -> None:
    """Rule 8: a difference heals when a read that is newer than the last finds the sides equal."""
    plan = table.plan
    source = reading.source if plan.source is not None else source_as_in_ledger(record)
    if source is None:
        back_off(plan, difference.schedule, reading.ended)
        return
    sides, is_newer = Sides(reading, source, held), reading.at >= difference.read_at
    if agree(plan, sides):
        if is_newer:
            close(record)
    elif plan.source is None and evidence.later_change_may_be_lost(table, record.change):
        close(record)
    elif difference.state < MISSING:
        _judge_suspect(table, record, difference, sides)
    elif is_newer:
        _renew_finding(table, record, difference, sides)


def confirm(table: WatchedTable, record: Record, difference: Difference, sides: Sides) -> None:
    """Makes the difference a finding, with this read's state and cause."""
    pending, (reading, source, warehouse) = record.pending, sides
    if difference.state < MISSING and pending:
        difference.since = min(difference.since, pending.since)
    state = state_of(table.plan, source, warehouse)
    if reading.at >= difference.settled_at and not (pending and pending.since > reading.at):
        difference.cause = cause_of_difference(table, record, state, reading.at, source.version, warehouse.version)
    difference.baseline = Baseline(source, warehouse, reading.ended, difference.baseline.ordered, reading.differing)
    difference.read_at = reading.at
    _give_verdict(table.plan, difference, state, reading)


def close(record: Record) -> None:
    record.difference, pending = None, record.pending
    if pending and pending.schedule.queue == IDLE:
        pending.schedule.queue, pending.schedule.due = DEADLINE, pending.since


def _renew_finding(table: WatchedTable, record: Record, difference: Difference, sides: Sides) -> None:
    """Rule 8: if both sides have moved, the loader is back. A hot key may never be caught equal, so start again."""
    baseline = difference.baseline
    if sides.warehouse != baseline.warehouse and (sides.source != baseline.source or baseline.source_touched):
        suspect(table, record, sides)
    else:
        confirm(table, record, difference, sides)


def _judge_suspect(table: WatchedTable, record: Record, difference: Difference, sides: Sides) -> None:
    """Rule 7: a suspect still differs. It gets a verdict only once `confirm_after` has passed."""
    plan, reading, baseline = table.plan, sides.reading, difference.baseline
    difference.read_at = max(difference.read_at, reading.at)
    ripe_at = baseline.at + (plan.lag_us if difference.confirmation.awaits_replica else _confirm_after(plan, record))
    moved = _movement(plan, baseline, sides)
    both_moved = not (moved.source_still or moved.warehouse_still or moved.in_doubt)
    if reading.scanned and reading.at > baseline.at and both_moved:
        # This scan raises a new suspicion. The sweep does not wait for it, as a hot key would keep it waiting.
        suspect(table, record, sides).confirmation.for_sweep = False
    elif reading.at < ripe_at:
        difference.schedule.due = max(difference.schedule.due, ripe_at)
    elif sides.source.rows > 1 or keys.has_null(reading.key):
        difference.unreadable = True
        _give_verdict(plan, difference, UNVERIFIED, reading)
    elif not _waits_for_replica(table, record, difference, sides, moved):
        _confirm_if_a_side_stood_still(table, record, difference, sides, moved)


def _waits_for_replica(
    table: WatchedTable, record: Record, difference: Difference, sides: Sides, moved: Movement
) -> bool:
    """Rule 7: a replica that stood still may not yet show the change that moved the warehouse, so it gets its lag."""
    confirmation, lag_us, ended = difference.confirmation, table.plan.lag_us, sides.reading.ended
    if confirmation.awaits_replica:
        if not moved.source_held:
            _suspect_again(table, record, difference, sides)
        return not moved.source_held
    if lag_us and moved.source_held and not moved.warehouse_held:
        confirmation.awaits_replica, difference.baseline.at, difference.schedule.due = True, ended, ended + lag_us
    return confirmation.awaits_replica


def _confirm_if_a_side_stood_still(
    table: WatchedTable, record: Record, difference: Difference, sides: Sides, moved: Movement
) -> None:
    """Rule 7: a side that held its row proves the difference. An absence must be read four times running."""
    ordered, doubts = difference.baseline.ordered, difference.confirmation.doubts
    held = moved.source_held or (moved.warehouse_held and ordered)
    if held or (moved.in_doubt and doubts + 2 >= READS_TO_TRUST_ABSENCE):
        if not needs_second_read(difference.schedule, sides.reading):
            confirm(table, record, difference, sides)
    elif moved.in_doubt or moved.source_alike or (moved.warehouse_still and not ordered):
        again = _suspect_again(table, record, difference, sides)
        again.baseline.ordered |= moved.warehouse_still
        if moved.in_doubt and not moved.warehouse_held:
            again.state, again.confirmation.doubts = UNVERIFIED, doubts + 1
    else:
        close(record)


def _movement(plan: Plan, baseline: Baseline, sides: Sides) -> Movement:
    _, source, warehouse = sides
    source_alike, warehouse_alike = source == baseline.source, warehouse == baseline.warehouse
    source_still = source_alike and not baseline.source_touched
    warehouse_still = warehouse_alike and not baseline.warehouse_touched
    source_held, warehouse_held = source_still and source.rows > 0, warehouse_still and warehouse.rows > 0
    stayed_absent = source_still != source_held or warehouse_still != warehouse_held
    # The same columns can come back with a tied version, just as an absence can.
    may_be_tie = warehouse_alike and warehouse.rows > 0 and baseline.ordered and plan.compares_columns
    in_doubt = stayed_absent or may_be_tie
    return Movement(source_alike, source_still, warehouse_still, source_held, warehouse_held, in_doubt)


def _suspect_again(table: WatchedTable, record: Record, difference: Difference, sides: Sides) -> Difference:
    again = suspect(table, record, sides)
    again.since, again.confirmation.for_sweep = difference.since, difference.confirmation.for_sweep
    return again


def _give_verdict(plan: Plan, difference: Difference, state: int, reading: Reading) -> None:
    difference.state, difference.confirmation.for_sweep, difference.schedule.queue = state, False, REREAD
    back_off(plan, difference.schedule, reading.ended)


def state_of(plan: Plan, source: RowImage, warehouse: RowImage) -> int:
    if warehouse.rows > 1 and source.rows:
        return DUPLICATE
    alike = same(source.version, warehouse.version, plan.unit_us)
    return DIFFERS if alike else mismatch(source.version, warehouse.version)


def _confirm_after(plan: Plan, record: Record) -> int:
    """A change that is known to be on its way gets its whole grace."""
    return max(plan.confirm_us + plan.lag_us, plan.grace_us if record.pending else 0)
