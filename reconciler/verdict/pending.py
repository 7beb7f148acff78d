"""What can happen to a pending change: it is settled, its age restarts, or it gets a verdict. Rules 3 to 6.

Nothing here makes a settled key pending again; only a change does.
"""

from bisect import bisect_left

from reconciler.core import keys
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, Version, same
from reconciler.verdict import clocks, evidence
from reconciler.verdict.causes import cause_of_unacknowledged
from reconciler.verdict.observations import ACK_WAIT_US
from reconciler.verdict.records import (
    DEADLINE,
    EXTRA,
    FRESH,
    IN_FLIGHT,
    LATENCY_BOUNDS_US,
    MISSING,
    REJUDGE,
    STALE,
    UNKNOWN_CAUSE,
    UNVERIFIED,
    LatestChange,
    Pending,
    Record,
    Schedule,
    WatchedTable,
)


def settle(table: WatchedTable, record: Record, pending: Pending, at: int, loaded: bool) -> None:
    """Rule 3: the latest change has arrived. `loaded` says that the evidence named this key and version."""
    latency = max(at - pending.since, 0)
    table.latency_counts[bisect_left(LATENCY_BOUNDS_US, latency)] += 1
    table.latency_sum_us += latency
    record.pending, record.seen, record.loaded = None, record.change.version, loaded
    if record.difference:
        record.difference.settled_at = max(record.difference.settled_at, at + ACK_WAIT_US)
    if record.change.version == ABSENT:
        record.forget_from = record.change.at


def settle_by_version(table: WatchedTable, record: Record, pending: Pending, at: int) -> None:
    """Rule 9: a tie for which no better evidence is to be had. It is counted, so that the blind spot shows."""
    table.state.ties += 1
    settle(table, record, pending, at, loaded=not (pending.repeats_seen or pending.several_versions))


def restart_age(table: WatchedTable, record: Record, pending: Pending, seen: Version, at: int) -> None:
    """Rule 3: the loader is at work on this key, so only its latest change can be late."""
    change = record.change
    record.seen = seen
    pending.since, pending.first_offset = change.at, change.offset
    pending.repeats_seen = same(seen, change.version, table.plan.unit_us)
    if pending.state > IN_FLIGHT and clocks.is_overdue(table, pending, at):
        pending.schedule.due = min(pending.schedule.due, at)
    else:
        pending.state, pending.cause = IN_FLIGHT, UNKNOWN_CAUSE
        pending.schedule = Schedule(first_queue(table, change), change.at)


def first_queue(table: WatchedTable, change: LatestChange) -> int:
    """A key is looked up before its deadline only if no acknowledgement can settle it."""
    plan = table.plan
    if plan.acks and not (change.tie and evidence.read_can_settle_tie(plan, change)):
        return DEADLINE
    return FRESH if plan.lookups and not evidence.offset_will_be_acked(table, change) else DEADLINE


def await_deadline(pending: Pending) -> None:
    pending.state = IN_FLIGHT
    pending.schedule.queue, pending.schedule.due = DEADLINE, pending.since


def judge_on_acks(table: WatchedTable, record: Record, pending: Pending, key: keys.Key, at: int) -> None:
    """Rule 6: acknowledgements decide for a key that cannot be looked up. They have been folded up to `at`."""
    if pending.state == IN_FLIGHT and not clocks.is_overdue(table, pending, at):
        await_deadline(pending)
    else:
        set_verdict(table, record, pending, _state_on_acks(table, record, key), at)


def set_verdict(table: WatchedTable, record: Record, pending: Pending, state: int, at: int) -> None:
    """Rule 8: a verdict that no read has proved, so an acknowledgement can heal it."""
    pending.state, pending.unreadable = state, False
    pending.cause = cause_of_unacknowledged(table, record, at) if state >= MISSING else UNKNOWN_CAUSE
    pending.schedule.queue = REJUDGE
    back_off(table.plan, pending.schedule, at)


def back_off(plan: Plan, schedule: Schedule, at: int) -> None:
    """Each wait is half as long again as the last, from `lookups.every` up to `grace`."""
    every = plan.lookup_every_us
    schedule.backoff = min(max(schedule.backoff * 3 // 2, every), max(plan.grace_us, 4 * every))
    schedule.due, schedule.had_slow_read = at + schedule.backoff, False


def look_again_soon(plan: Plan, schedule: Schedule, at: int) -> None:
    schedule.due, schedule.backoff = min(schedule.due, at + plan.lookup_every_us), 0


def reread_finding_soon(plan: Plan, record: Record, at: int) -> None:
    """Rule 8: a finding that a read made heals only by a read, so news of the key brings that read forward."""
    if record.difference and record.difference.state >= MISSING:
        look_again_soon(plan, record.difference.schedule, at)


def mismatch(source: Version, warehouse: Version) -> int:
    return EXTRA if source == ABSENT else MISSING if warehouse == ABSENT else STALE


def _state_on_acks(table: WatchedTable, record: Record, key: keys.Key) -> int:
    change = record.change
    if not table.plan.acks or table.plan.needs_source or evidence.ack_may_be_lost(table, change) or keys.has_null(key):
        return UNVERIFIED
    if not same(change.version, record.seen, table.plan.unit_us):
        return mismatch(change.version, record.seen)
    return STALE if change.version != ABSENT and evidence.offset_will_be_acked(table, change) else UNVERIFIED
