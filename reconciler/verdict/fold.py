"""What the stream does to a key: changes, acknowledgements and deadlines. `reads` has what a read does.

Invariants:
- A change is unsettled until an acknowledgement or a read shows it, and nothing in this file unsettles it again.
- `since` is the time of the oldest unsettled change, or of the latest once the loader has shown life on this key.
- An unsettled key is in a queue, or has a probe, so it is always looked at again.
- A key is overdue only at a time up to which acknowledgements have been folded.
"""

from bisect import bisect_left

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, NULL, SECOND, UNKNOWN, Version, same
from reconciler.verdict.causes import cause_of
from reconciler.verdict.observations import ACK_WAIT_US, Ack, Change, Truncate
from reconciler.verdict.records import (
    BY_POSITION,
    CLAIMED,
    DEADLINE,
    DETOUR,
    EXTRA,
    FORGET,
    FRESH,
    IDLE,
    IN_FLIGHT,
    LATENCY_BOUNDS_US,
    LOADED,
    MISSING,
    RECURRED,
    REJUDGE,
    STALE,
    SYNCED,
    TIE,
    TRUNCATED,
    UNKNOWN_CAUSE,
    UNVERIFIED,
    Probe,
    Record,
    Watch,
)

MAX_ERROR_CHARACTERS = 500
_REORDER_US = 60 * SECOND
_OUTLIVE_A_CHANGE = RECURRED | DETOUR
_OUTLIVE_SETTLING = TIE | TRUNCATED


def change(table: Watch, record: Record, event: Change, truncating: bool = False) -> None:
    plan, state = table.plan, table.state
    if state.truncate is not None and not truncating:
        # The truncate's walk may not have reached this key yet.
        _apply_truncate(table, record, state.truncate)
    version, previous = event.version, record.version
    moved = event.partition != record.partition
    if moved and 0 < event.position < record.position and event.at - record.changed_at < _REORDER_US:
        return
    if version <= UNKNOWN:
        if version == ABSENT == previous and not record.changed_at <= state.lost_until < event.at:
            return  # A delete's tombstone.
        if version == UNKNOWN and previous != ABSENT:
            version = previous
    if record.verdict and state.watermarks:
        _apply_watermark(table, record)

    flags = record.flags & _OUTLIVE_A_CHANGE
    margin = 2 * plan.unit_us if plan.loses_precision else 1
    # A change that never reached us may have had any version up to its own time.
    unheard = version <= state.covered_from and (record.changed_at < state.covered_from or record.verdict)
    if version < record.highest + margin or version == NULL or version <= UNKNOWN or unheard:
        flags |= TIE
        if same(version, record.seen, plan.unit_us):
            flags |= RECURRED
    elif record.seen >= version - margin and same(version, record.seen, plan.unit_us):
        flags |= RECURRED
    if version > record.highest:
        record.highest = version
    starts_age = not record.verdict
    if not starts_age:
        starts_age = _age_proves_nothing(table, record, moved)
        if version != previous:
            flags |= DETOUR
    record.flags = flags | BY_POSITION if state.watermarks else flags
    record.version = version
    record.changed_at = event.at
    record.partition = event.partition
    record.offset = event.offset
    record.position = event.position
    record.muted_until = 0

    if starts_age or moved:
        record.first_offset = event.offset
    if starts_age:
        record.verdict = IN_FLIGHT
        record.since = record.due = event.at
        record.cause = record.backoff = 0
        record.queue = _first_queue(table, record) if plan.lookups else DEADLINE
    elif record.queue == REJUDGE:
        record.due, record.backoff = min(record.due, event.at + plan.lookup_every_us), 0
    if record.probe is not None:
        _stir(plan, record.probe, version, event.at)
    if version == ABSENT and plan.ignore_deletes:
        record.probe = None
        settle(table, record, event.at, loaded=False)
    elif state.truncate is not None:
        _apply_truncate(table, record, state.truncate)


def acknowledge(table: Watch, record: Record, ack: Ack) -> None:
    state = table.state
    if ack.offset < 0:
        state.plain_ack_at = ack.at
    else:
        state.offset_ack_at = ack.at
    if record.probe is not None:
        _hasten(table.plan, record.probe, ack.at)
    if not record.verdict:
        return
    if ack.error is not None:
        record.error = ack.error[:MAX_ERROR_CHARACTERS]
        return
    at = ack.at - ACK_WAIT_US
    if ack.offset >= record.offset and ack.partition in (record.partition, -1) and not record.flags & TRUNCATED:
        settle(table, record, at, loaded=True)
    elif ack.version != record.version and not same(ack.version, record.version, table.plan.unit_us):
        if not record.flags & CLAIMED:
            restart_age(table, record, ack.version, at)
    elif not record.flags & TIE:
        settle(table, record, at, loaded=True)
    elif offsets_to_be_had(table, record):
        restart_age(table, record, ack.version, at)
    elif _reads_can_settle_tie(table.plan, record):
        restart_age(table, record, ack.version, at)
        record.flags |= CLAIMED
    else:
        settle_by_version(table, record, at)


def revisit(table: Watch, record: Record) -> None:
    """Applies to a key what was learned about its whole table: a truncate, and the loader's watermarks."""
    state = table.state
    if state.truncate is not None:
        _apply_truncate(table, record, state.truncate)
    if record.verdict and state.watermarks:
        _apply_watermark(table, record)


def _apply_watermark(table: Watch, record: Record) -> None:
    state = table.state
    if record.changed_at < state.restarted_at:
        record.flags &= ~BY_POSITION
        return
    record.flags |= BY_POSITION
    through = state.watermarks.get(record.partition, -1)
    if through >= record.offset:
        if record.probe is not None:
            _hasten(table.plan, record.probe, state.watermark_at)
        settle(table, record, state.watermark_at, loaded=False)
    elif through >= record.first_offset:
        restart_age(table, record, max(record.seen, UNKNOWN), state.watermark_at)


def judge_on_acks(table: Watch, record: Record, key: keys.Key, at: int) -> None:
    """For a key that cannot be looked up. Acknowledgements have been folded up to `at`."""
    plan = table.plan
    if not is_overdue(plan, record, at):
        record.verdict, record.queue, record.due = IN_FLIGHT, DEADLINE, record.since
    elif not plan.acks or _ack_may_be_lost(table, record) or keys.has_null(key):
        pronounce(table, record, UNVERIFIED, at)
    elif not same(record.version, record.seen, plan.unit_us):
        pronounce(table, record, mismatch(record.version, record.seen), at)
    elif record.version != ABSENT and offsets_to_be_had(table, record):
        pronounce(table, record, STALE, at)
    else:
        pronounce(table, record, UNVERIFIED, at)


def pronounce(table: Watch, record: Record, verdict: int, at: int) -> None:
    """A verdict that an acknowledgement can heal."""
    record.verdict = verdict
    record.cause = cause_of(table, record, verdict, at) if verdict >= MISSING else UNKNOWN_CAUSE
    record.backoff = next_backoff(table.plan, record.backoff)
    record.queue, record.due = REJUDGE, at + record.backoff


def settle(table: Watch, record: Record, at: int, loaded: bool) -> None:
    latency = at - record.since if at > record.since else 0
    table.latency_counts[bisect_left(LATENCY_BOUNDS_US, latency)] += 1
    table.latency_sum_us += latency
    record.seen = record.version
    record.flags = record.flags & _OUTLIVE_SETTLING | (LOADED if loaded else 0)
    record.verdict = SYNCED
    record.since = record.first_offset = record.cause = record.backoff = 0
    record.error = None
    if record.probe is not None:
        record.probe.settled_at = max(record.probe.settled_at, at + ACK_WAIT_US)
    if record.version == ABSENT:
        record.queue, record.due = FORGET, record.changed_at
    else:
        record.queue = record.due = IDLE


def settle_by_version(table: Watch, record: Record, at: int) -> None:
    """For a tie, where no better evidence is to be had. Counted, so that the blind spot shows."""
    table.state.ties += 1
    settle(table, record, at, loaded=not record.flags & (RECURRED | DETOUR))


def restart_age(table: Watch, record: Record, seen: Version, at: int) -> None:
    """The loader is at work on this key, so only its latest change can be late."""
    record.seen = seen
    record.since, record.first_offset = record.changed_at, record.offset
    record.flags &= ~RECURRED
    if same(seen, record.version, table.plan.unit_us):
        record.flags |= RECURRED
    if record.verdict > IN_FLIGHT and is_overdue(table.plan, record, at):
        record.due = min(record.due, at)
    else:
        record.verdict, record.cause, record.backoff = IN_FLIGHT, UNKNOWN_CAUSE, 0
        record.queue, record.due = _first_queue(table, record), record.since


def is_overdue(plan: Plan, record: Record, at: int) -> bool:
    return record.since + plan.grace_us <= at


def mismatch(source: Version, warehouse: Version) -> int:
    return EXTRA if source == ABSENT else MISSING if warehouse == ABSENT else STALE


def next_backoff(plan: Plan, backoff: int) -> int:
    every = plan.lookup_every_us
    return min(max(backoff * 3 // 2, every), max(plan.grace_us, 4 * every))


def offsets_to_be_had(table: Watch, record: Record) -> bool:
    """Whether this key's latest change will be acknowledged by offset. A loader may stop naming offsets."""
    state = table.state
    recent = state.offset_ack_at + max(table.plan.grace_us, 60 * SECOND) >= state.plain_ack_at
    return table.plan.acks and state.offset_ack_at > 0 and recent and not _ack_may_be_lost(table, record)


def _ack_may_be_lost(table: Watch, record: Record) -> bool:
    state = table.state
    if record.flags & TRUNCATED and not state.watermarks:
        return True
    return record.changed_at <= state.blind_until


def _age_proves_nothing(table: Watch, record: Record, moved: bool) -> bool:
    """Whether the unsettled changes may all be loaded, with no acknowledgement to come that would say so."""
    state = table.state
    if record.changed_at <= state.blind_until or record.flags & CLAIMED:
        return True
    if state.watermarks:
        return moved
    return table.plan.acks and bool(record.flags & TRUNCATED) and record.since == record.changed_at


def _reads_can_settle_tie(plan: Plan, record: Record) -> bool:
    return plan.lookups and (record.version == ABSENT or plan.compares_columns)


def _first_queue(table: Watch, record: Record) -> int:
    """A key is looked up before its deadline only if no acknowledgement can settle it."""
    plan = table.plan
    if plan.acks and not (record.flags & TIE and _reads_can_settle_tie(plan, record)):
        return DEADLINE
    return FRESH if plan.lookups and not offsets_to_be_had(table, record) else DEADLINE


def _apply_truncate(table: Watch, record: Record, truncate: Truncate) -> None:
    if record.version == ABSENT or not record.changed_at:
        return
    # Positions start again after a failover, so they decide only where record times could be out of order.
    if record.position and truncate.position and abs(record.changed_at - truncate.at) < _REORDER_US:
        precedes = record.position < truncate.position
    elif record.partition == truncate.partition and record.changed_at == truncate.at:
        precedes = record.offset < truncate.offset
    else:
        precedes = record.changed_at < truncate.at
    if precedes:
        at, position = max(record.changed_at, truncate.at), max(record.position, truncate.position)
        deletion = Change(at, truncate.table, b"", ABSENT, truncate.partition, truncate.offset, position)
        change(table, record, deletion, truncating=True)
        record.flags |= TRUNCATED


def _stir(plan: Plan, probe: Probe, version: Version, at: int) -> None:
    """A change between two reads can leave a side looking as if it had not moved."""
    probe.source_recurred = True
    probe.warehouse_recurred |= same(version, probe.warehouse.version, plan.unit_us)
    _hasten(plan, probe, at)


def _hasten(plan: Plan, probe: Probe, at: int) -> None:
    """A finding that may just have healed is read again soon."""
    if probe.verdict >= MISSING:
        probe.wake, probe.backoff = min(probe.wake, at + plan.lookup_every_us), 0
