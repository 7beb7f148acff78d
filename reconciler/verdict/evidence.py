"""What evidence about a key is to be had. The rules ask this before they trust the lack of any."""

from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, SECOND, Version
from reconciler.verdict.records import LatestChange, WatchedTable


def ack_may_be_lost(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 6: whether this change may be loaded, with no acknowledgement that could have reached us."""
    return (change.truncate and not table.state.watermarks) or may_precede_acks(table, change)


def may_precede_acks(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 6: whether its acknowledgement may have come before the first that reached us."""
    return change.at <= table.state.blind_until + table.state.ack_lead_us


def later_change_may_be_lost(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 6: whether the source may have moved on by a change that vanished unread."""
    return change.at <= table.state.lost_until


def highest_missed_version(table: WatchedTable) -> Version:
    """A change that never reached us may have had any version up to its own time."""
    return max(table.state.covered_from, table.state.missed_versions_to)


def offset_will_be_acked(table: WatchedTable, change: LatestChange) -> bool:
    """Rule 9. A loader may stop naming offsets, so only its recent acknowledgements count."""
    state = table.state
    recent = state.offset_ack_at + max(table.plan.grace_us, 60 * SECOND) >= state.plain_ack_at
    return table.plan.acks and state.offset_ack_at > 0 and recent and not ack_may_be_lost(table, change)


def read_can_settle_tie(plan: Plan, change: LatestChange) -> bool:
    """Rule 9: a read can show that a row is gone, or that its compared columns are equal."""
    return plan.lookups and (change.version == ABSENT or plan.compares_columns)
