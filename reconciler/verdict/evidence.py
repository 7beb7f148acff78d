"""What evidence about a key is to be had. The rules ask this before they trust the lack of any."""

from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, SECOND
from reconciler.verdict.records import LatestChange, WatchedTable


def ack_may_be_lost(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 6: whether this change may be loaded, with no acknowledgement that could have reached us."""
    state = table.state
    return (change.truncate and not state.watermarks) or change.at <= state.blind_until


def later_change_may_be_lost(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 6: whether the source may have moved on by a change that vanished unread."""
    return change.at <= table.state.lost_until


def offset_will_be_acked(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 9. A loader may stop naming offsets, so only its recent acknowledgements count."""
    state = table.state
    recent = state.offset_ack_at + max(table.plan.grace_us, 60 * SECOND) >= state.plain_ack_at
    return table.plan.acks and state.offset_ack_at > 0 and recent and not ack_may_be_lost(table, change)


def read_can_settle_tie(plan: Plan, change: LatestChange) -> bool:
    """Rule 9: a read can show that a row is gone, or that its compared columns are equal."""
    return plan.lookups and (change.version == ABSENT or plan.compares_columns)
