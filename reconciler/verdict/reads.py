"""What a read does to a key: a look-up of an unsettled change, and the confirming and healing of a difference.

Invariants:
- A read is evidence about the time at which it began. It is folded only after every change that it could have seen.
- Only a sweep's suspect, or a look-up that compares columns, opens a probe on a settled key.
- A probe is always read again, and only a read closes it.
"""

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, same
from reconciler.verdict import fold
from reconciler.verdict.causes import cause_of
from reconciler.verdict.observations import Reading, RowImage
from reconciler.verdict.records import (
    DEADLINE,
    DETOUR,
    DIFFERS,
    DUPLICATE,
    IDLE,
    IN_FLIGHT,
    LOADED,
    MISSING,
    RECURRED,
    STALE,
    SYNCED,
    TIE,
    UNKNOWN_CAUSE,
    UNVERIFIED,
    Probe,
    Record,
    Watch,
)

READS_TO_TRUST_ABSENCE = 4


def read(table: Watch, record: Record, reading: Reading) -> None:
    fold.revisit(table, record)
    warehouse = reading.warehouse
    if warehouse is None:
        if record.probe is not None:
            _back_off(table.plan, record.probe, reading)
        if record.verdict and table.plan.lookups:
            fold.judge_on_acks(table, record, reading.key, reading.at)
        return
    if record.probe is not None:
        _read_again(table, record, record.probe, reading, warehouse)
    elif reading.scanned and reading.source is not None and not _agree(table.plan, reading, reading.source, warehouse):
        if _was_seen_by_last_sweep(table, record):
            record.flags |= LOADED
        _suspect(table, record, reading, reading.source, warehouse)
    if record.verdict and not reading.scanned:
        _look_up(table, record, reading, warehouse)


def agreed_in_sweep(table: Watch, record: Record, at: int) -> None:
    """A full sweep that began at `at` did not name this key, unless it has a probe as recent."""
    if record.probe is not None:
        if record.probe.read_at >= at or record.probe.seen_at > at:
            return
        _close(record)
    plan = table.plan
    if record.verdict <= IN_FLIGHT or record.changed_at + plan.grace_us + plan.lag_us > at:
        return
    if not record.flags & TIE or record.version == ABSENT or plan.compares_columns:
        fold.settle(table, record, at, loaded=False)
    elif not fold.offsets_to_be_had(table, record):
        fold.settle_by_version(table, record, at)


def _look_up(table: Watch, record: Record, reading: Reading, warehouse: RowImage) -> None:
    plan, source = table.plan, reading.source
    shows_latest = warehouse.rows <= 1 and same(warehouse.version, record.version, plan.unit_us)
    agree = source is not None and _agree(plan, reading, source, warehouse)
    source_is_current = reading.at >= record.changed_at + plan.lag_us
    if shows_latest and plan.compares_columns and source is not None and not agree and record.probe is None:
        _suspect(table, record, reading, source, warehouse)

    if shows_latest and not record.flags & TIE:
        fold.settle(table, record, reading.at, loaded=True)
    elif shows_latest and not reading.out_of_scope:
        _look_up_tie(table, record, reading, warehouse, agree and source_is_current)
    elif agree and source_is_current:
        fold.settle(table, record, reading.at, loaded=False)
    else:
        if record.flags & RECURRED or not same(warehouse.version, record.seen, plan.unit_us):
            fold.restart_age(table, record, warehouse.version, reading.at)
        if not fold.is_overdue(plan, record, reading.at):
            _await_deadline(plan, record, reading)
        elif reading.out_of_scope or keys.has_null(reading.key) or (source is None and _is_outdated(table, record)):
            fold.pronounce(table, record, UNVERIFIED, reading.ended)
        else:
            _find_overdue(table, record, reading, warehouse)


def _look_up_tie(table: Watch, record: Record, reading: Reading, warehouse: RowImage, agree: bool) -> None:
    """The warehouse shows the latest version, which an earlier change may have put there."""
    plan, at = table.plan, reading.at
    gone = record.version == ABSENT
    compared = plan.compares_columns and reading.source is not None
    needs_offset = not gone and not compared and fold.offsets_to_be_had(table, record)
    needs_columns = not gone and plan.compares_columns and not agree
    # After a detour, the warehouse may be showing this version for the first time, with the rest still to come.
    too_early = at < record.changed_at + (plan.grace_us if record.flags & DETOUR else 0)

    if not (needs_offset or needs_columns or too_early):
        if gone or compared:
            fold.settle(table, record, at, loaded=True)
        else:
            fold.settle_by_version(table, record, at)
        return
    if not needs_offset or not same(warehouse.version, record.seen, plan.unit_us):
        fold.restart_age(table, record, warehouse.version, at)
    if not fold.is_overdue(plan, record, at):
        _await_deadline(plan, record, reading)
    elif needs_offset:
        fold.pronounce(table, record, STALE, reading.ended)
    elif record.probe is not None and compared:
        _leave_to_probe(record)
    else:
        fold.pronounce(table, record, UNVERIFIED, reading.ended)


def _await_deadline(plan: Plan, record: Record, reading: Reading) -> None:
    """A key whose age has just restarted keeps its early look-up."""
    if record.due + plan.lookup_every_us <= reading.at or record.verdict != IN_FLIGHT or record.queue == IDLE:
        record.verdict, record.queue, record.due = IN_FLIGHT, DEADLINE, record.since


def _leave_to_probe(record: Record) -> None:
    record.verdict, record.cause, record.queue, record.due = IN_FLIGHT, UNKNOWN_CAUSE, IDLE, 0


def _find_overdue(table: Watch, record: Record, reading: Reading, warehouse: RowImage) -> None:
    if record.probe is None or record.probe.verdict < MISSING:
        latest, source = _as_in_ledger(record), reading.source
        if source is None or _agree(table.plan, reading, source, warehouse):
            source = latest
        _confirm(table, record, _suspect(table, record, reading, source, warehouse), reading, source, warehouse)
    _leave_to_probe(record)


def _read_again(table: Watch, record: Record, probe: Probe, reading: Reading, warehouse: RowImage) -> None:
    plan = table.plan
    source = reading.source if plan.source is not None else _as_in_ledger(record)
    if source is None:
        _back_off(plan, probe, reading)
    elif _agree(plan, reading, source, warehouse):
        if reading.at >= probe.read_at:
            _close(record)
    elif plan.source is None and _is_outdated(table, record):
        _close(record)
    elif probe.verdict < MISSING:
        _weigh(table, record, probe, reading, source, warehouse)
    elif reading.at >= probe.read_at:
        if warehouse != probe.warehouse and (source != probe.source or probe.source_recurred):
            # The loader is back, and a hot key may never be caught equal.
            _suspect(table, record, reading, source, warehouse)
        else:
            _confirm(table, record, probe, reading, source, warehouse)


def _weigh(table: Watch, record: Record, probe: Probe, reading: Reading, source: RowImage, warehouse: RowImage) -> None:
    """A suspect still differs. It is a finding if one side has stood still for long enough."""
    probe.read_at = max(probe.read_at, reading.at)
    plan = table.plan
    ripe = probe.seen_at + (plan.lag_us if probe.awaits_replica else _confirm_after(plan, record))
    source_alike, warehouse_alike = source == probe.source, warehouse == probe.warehouse
    source_still = source_alike and not probe.source_recurred
    warehouse_still = warehouse_alike and not probe.warehouse_recurred
    source_held, warehouse_held = source_still and source.rows, warehouse_still and warehouse.rows
    # A replica may not yet show the change that moved the warehouse.
    awaits_replica = source_held and plan.lag_us and not (warehouse_held or probe.awaits_replica)
    held = source_held or (warehouse_held and probe.ordered)
    stayed_absent = (source_still and not source.rows) or (warehouse_still and not warehouse.rows)
    # The same columns can come back with a tied version, just as an absence can.
    in_doubt = stayed_absent or (warehouse_alike and warehouse.rows and probe.ordered and table.plan.compares_columns)

    if reading.scanned and reading.at > probe.seen_at and not (source_still or warehouse_still or in_doubt):
        # The old suspicion is cleared, but this scan raises its own. Nobody waits for it, as hot keys always would.
        _suspect(table, record, reading, source, warehouse).confirming = False
    elif reading.at < ripe:
        probe.wake = max(probe.wake, ripe)
    elif source.rows > 1 or keys.has_null(reading.key):
        probe.verdict, probe.confirming = UNVERIFIED, False
        _back_off(table.plan, probe, reading)
    elif awaits_replica:
        probe.awaits_replica, probe.seen_at, probe.wake = True, reading.ended, reading.ended + plan.lag_us
    elif probe.awaits_replica and not source_held:
        _suspect_again(table, record, probe, reading, source, warehouse)
    elif held or (in_doubt and probe.doubts + 2 >= READS_TO_TRUST_ABSENCE):
        _confirm(table, record, probe, reading, source, warehouse)
    elif in_doubt or source_alike or (warehouse_still and not probe.ordered):
        again = _suspect_again(table, record, probe, reading, source, warehouse)
        again.ordered |= warehouse_still
        if in_doubt and not warehouse_held:
            again.verdict, again.doubts = UNVERIFIED, probe.doubts + 1
    else:
        _close(record)


def _suspect_again(
    table: Watch, record: Record, probe: Probe, reading: Reading, source: RowImage, warehouse: RowImage
) -> Probe:
    again = _suspect(table, record, reading, source, warehouse)
    again.since, again.confirming = probe.since, probe.confirming
    return again


def _suspect(table: Watch, record: Record, reading: Reading, source: RowImage, warehouse: RowImage) -> Probe:
    """Takes this as a first read."""
    plan = table.plan
    seen_at = max(reading.ended, record.changed_at)
    record.probe = Probe(
        source,
        warehouse,
        since=reading.at,
        read_at=reading.at,
        seen_at=seen_at,
        wake=seen_at + _confirm_after(plan, record),
        # A replica can be behind the warehouse.
        ordered=reading.ordered and not plan.lag_us,
        confirming=reading.scanned,
        differing=reading.differing,
    )
    if record.changed_at > reading.at:
        record.probe.source_recurred = source.version != record.version
        record.probe.warehouse_recurred = bool(record.flags & RECURRED) or warehouse.version == record.version
    return record.probe


def _confirm(
    table: Watch, record: Record, probe: Probe, reading: Reading, source: RowImage, warehouse: RowImage
) -> None:
    if warehouse.rows > 1 and source.rows:
        verdict = DUPLICATE
    elif same(source.version, warehouse.version, table.plan.unit_us):
        verdict = DIFFERS
    else:
        verdict = fold.mismatch(source.version, warehouse.version)
    if probe.verdict < MISSING and record.verdict:
        probe.since = min(probe.since, record.since)
    probe.verdict, probe.confirming, probe.differing = verdict, False, reading.differing
    if reading.at >= probe.settled_at and not (record.verdict and record.since > reading.at):
        probe.cause = cause_of(table, record, verdict, reading.at, source.version, warehouse.version)
    probe.source, probe.warehouse = source, warehouse
    probe.source_recurred = probe.warehouse_recurred = False
    probe.read_at, probe.seen_at = reading.at, reading.ended
    _back_off(table.plan, probe, reading)


def _close(record: Record) -> None:
    record.probe = None
    if record.verdict != SYNCED and record.queue == IDLE:
        record.queue, record.due = DEADLINE, record.since


def _back_off(plan: Plan, probe: Probe, reading: Reading) -> None:
    probe.backoff = fold.next_backoff(plan, probe.backoff)
    probe.wake = reading.ended + probe.backoff


def _confirm_after(plan: Plan, record: Record) -> int:
    """A change that is known to be on its way gets its whole grace."""
    return max(plan.confirm_us + plan.lag_us, plan.grace_us if record.verdict else 0)


def _agree(plan: Plan, reading: Reading, source: RowImage, warehouse: RowImage) -> bool:
    if reading.out_of_scope or (plan.ignore_deletes and not source.rows):
        return True
    alike = same(source.version, warehouse.version, plan.unit_us) and not reading.differing
    return alike and source.rows <= 1 and warehouse.rows <= 1


def _is_outdated(table: Watch, record: Record) -> bool:
    """Whether the source may have moved on by a change that we lost."""
    return record.changed_at <= table.state.lost_until


def _was_seen_by_last_sweep(table: Watch, record: Record) -> bool:
    """For a key that has no probe."""
    sweep, plan = table.state.sweep, table.plan
    return sweep is not None and not record.verdict and 0 < record.changed_at < sweep.at - plan.grace_us - plan.lag_us


def _as_in_ledger(record: Record) -> RowImage:
    """Stands in for a source that is not read."""
    return RowImage(record.version, int(record.version != ABSENT))
