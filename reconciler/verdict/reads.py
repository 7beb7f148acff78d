"""What a read does to a key. Rules 3, 6 and 9; `differences` has rules 7 and 8.

A read is evidence about the time at which it began, and is folded only after every change that it could have seen.
"""

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, NULL, same
from reconciler.verdict import absence, changes, clocks, differences, evidence
from reconciler.verdict.differences import Sides
from reconciler.verdict.observations import ACK_WAIT_US, Reading, RowImage
from reconciler.verdict.pending import (
    await_deadline,
    back_off,
    judge_on_acks,
    restart_age,
    set_verdict,
    settle,
    settle_by_version,
)
from reconciler.verdict.records import (
    IDLE,
    IN_FLIGHT,
    MISSING,
    STALE,
    UNKNOWN_CAUSE,
    UNVERIFIED,
    Pending,
    Record,
    WatchedTable,
)


def fold_reading(table: WatchedTable, record: Record, reading: Reading) -> None:
    changes.apply_table_events(table, record)
    held = reading.warehouse
    if held is None:
        _warehouse_was_unreadable(table, record, reading)
        return
    if record.difference:
        absence.fold_later_read(table, record, record.difference, reading, held)
    elif reading.scanned and reading.source is not None:
        _suspect_from_sweep(table, record, Sides(reading, reading.source, held))
    if record.pending and not reading.scanned:
        _look_up(table, record, record.pending, reading, held)
    if record.difference and reading.member >= 0:
        record.difference.member = reading.member


def agreed_in_sweep(table: WatchedTable, record: Record, at: int) -> None:
    """Rule 8: a full sweep that began at `at` did not name this key, so it heals what is older."""
    plan, change, pending, difference = table.plan, record.change, record.pending, record.difference
    if difference:
        if difference.read_at >= at or difference.baseline.at > at:
            return
        differences.close(record)
    if pending is None or pending.state == IN_FLIGHT or change.at + plan.grace_us + plan.lag_us > at:
        return
    if not change.tie or change.version == ABSENT or plan.compares_columns or pending.unreadable:
        settle(table, record, pending, at, loaded=False)
    elif not evidence.offset_will_be_acked(table, change):
        settle_by_version(table, record, pending, at)


def _warehouse_was_unreadable(table: WatchedTable, record: Record, reading: Reading) -> None:
    """Rule 6: acknowledgements decide instead."""
    if record.difference:
        back_off(table.plan, record.difference.schedule, reading.ended)
    if record.pending and table.plan.lookups:
        judge_on_acks(table, record, record.pending, reading.key, reading.at)


def _suspect_from_sweep(table: WatchedTable, record: Record, sides: Sides) -> None:
    """Rule 7. A settled change that the last sweep passed was in the warehouse then, which tells the cause."""
    plan, sweep = table.plan, table.state.sweep
    if not differences.agree(plan, sides):
        if sweep and not record.pending and 0 < record.change.at < sweep.at - plan.grace_us - plan.lag_us:
            record.loaded = True
        absence.first_scanned(table, differences.suspect(table, record, sides), sides.reading)


def _look_up(table: WatchedTable, record: Record, pending: Pending, reading: Reading, held: RowImage) -> None:
    """Rule 3: the latest version settles the key. So does a warehouse that equals a source which has moved on."""
    plan, change = table.plan, record.change
    shows_latest = held.rows <= 1 and same(held.version, change.version, plan.unit_us)
    equal = False
    if reading.source is not None:
        sides = Sides(reading, reading.source, held)
        if differences.agree(plan, sides):
            equal = reading.at >= change.at + plan.lag_us  # A replica must have had time to show the change.
        elif shows_latest and (plan.compares_columns or plan.needs_source) and record.difference is None:
            differences.suspect(table, record, sides)

    if shows_latest and not change.tie:
        settle(table, record, pending, reading.at, loaded=True)
    elif shows_latest and not reading.out_of_scope:
        _look_up_tie(table, record, pending, reading, held, equal)
    elif equal and not absence.is_unknown_to_both(table, record, reading):
        settle(table, record, pending, reading.at, loaded=False)
    elif not _passed_by_unheard_change(table, record, pending, reading, held):
        _judge_unloaded(table, record, pending, reading, held)


def _passed_by_unheard_change(
    table: WatchedTable, record: Record, pending: Pending, reading: Reading, held: RowImage
) -> bool:
    """Rule 6: the loader gets events that we do not, so the age of our latest change says nothing. Rule 7 decides."""
    plan, source = table.plan, reading.source
    if source is None or not _is_newer_than_any_event(table, record, held):
        return False
    if same(source.version, record.change.version, plan.unit_us) and not plan.lag_us:
        return False  # The loader has changed the version, as a wrong time zone does.
    settle(table, record, pending, reading.at, loaded=False)
    if record.difference is None and not differences.agree(plan, sides := Sides(reading, source, held)):
        differences.suspect(table, record, sides)
    return True


def _is_newer_than_any_event(table: WatchedTable, record: Record, held: RowImage) -> bool:
    highest = record.change.highest
    return held.version > highest > NULL and not same(held.version, highest, table.plan.unit_us)


def _judge_unloaded(table: WatchedTable, record: Record, pending: Pending, reading: Reading, held: RowImage) -> None:
    """Rule 6: the warehouse lacks the latest version, which is a finding once the key is overdue."""
    if pending.repeats_seen or not same(held.version, record.seen, table.plan.unit_us):
        restart_age(table, record, pending, held.version, reading.at)
    if pending.state == IN_FLIGHT and not clocks.is_overdue(table, pending, reading.at):
        _stay_in_flight(table.plan, pending, reading)
    elif absence.is_unknown_to_both(table, record, reading):
        absence.judge_unknown(table, record, pending, reading)
    elif _proves_nothing(table, record, reading, held):
        set_verdict(table, record, pending, UNVERIFIED, reading.ended)
    elif record.difference and record.difference.state >= MISSING:
        _leave_to_difference(pending)
    elif not differences.needs_second_read(pending.schedule, reading):
        sides = Sides(reading, reading.source or differences.source_as_in_ledger(record), held)
        if differences.agree(table.plan, sides):
            sides = sides._replace(source=differences.source_as_in_ledger(record))
        differences.confirm(table, record, differences.suspect(table, record, sides), sides)
        _leave_to_difference(pending)


def _proves_nothing(table: WatchedTable, record: Record, reading: Reading, held: RowImage) -> bool:
    """Rule 6: the row cannot be asked for, or the source was not read and may have a change that we lack."""
    if reading.out_of_scope or keys.has_null(reading.key) or (table.plan.needs_source and reading.source is None):
        return True
    if reading.source is None and table.plan.source and _is_newer_than_any_event(table, record, held):
        return True
    folded_at = reading.ended + ACK_WAIT_US
    changes_are_due = clocks.known_through(table, folded_at) < reading.ended
    return reading.source is None and (changes_are_due or evidence.later_change_may_be_lost(table, record.change))


def _look_up_tie(
    table: WatchedTable, record: Record, pending: Pending, reading: Reading, held: RowImage, equal: bool
) -> None:
    """Rule 9: the warehouse shows the latest version, which an earlier change may have put there."""
    plan, change, at = table.plan, record.change, reading.at
    proved = change.version == ABSENT or (plan.compares_columns and reading.source is not None)
    needs_offset = not proved and evidence.offset_will_be_acked(table, change)
    needs_columns = change.version != ABSENT and plan.compares_columns and not equal
    # The warehouse may be showing this version for the first time, with the other changes still to come.
    too_early = change.at > (clocks.overdue_through(table, at) if pending.several_versions else at)
    if needs_offset or needs_columns or too_early:
        if not needs_offset or not same(held.version, record.seen, plan.unit_us):
            restart_age(table, record, pending, held.version, at)
        _judge_unproved_tie(table, record, pending, reading, needs_offset)
    elif proved:
        settle(table, record, pending, at, loaded=True)
    else:
        settle_by_version(table, record, pending, at)


def _judge_unproved_tie(
    table: WatchedTable, record: Record, pending: Pending, reading: Reading, needs_offset: bool
) -> None:
    """Rule 9: once it is overdue, the acknowledgement that never came decides, or else the compared columns."""
    if pending.state == IN_FLIGHT and not clocks.is_overdue(table, pending, reading.at):
        _stay_in_flight(table.plan, pending, reading)
    elif needs_offset:
        set_verdict(table, record, pending, STALE, reading.ended)
    elif record.difference and table.plan.compares_columns and reading.source is not None:
        _leave_to_difference(pending)
    else:
        set_verdict(table, record, pending, UNVERIFIED, reading.ended)


def _stay_in_flight(plan: Plan, pending: Pending, reading: Reading) -> None:
    """A key whose age has just restarted keeps its early look-up."""
    if pending.schedule.due + plan.lookup_every_us <= reading.at or pending.schedule.queue == IDLE:
        await_deadline(pending)


def _leave_to_difference(pending: Pending) -> None:
    """The difference has the key's verdict from here on, and has it read again."""
    pending.state, pending.cause = IN_FLIGHT, UNKNOWN_CAUSE
    pending.schedule.queue, pending.schedule.due = IDLE, 0
