"""What is particular to a route of several source tables. Rule 1.

Each member's changes have partitions of their own, so the log orders them only within a member.
"""

from collections.abc import Sequence

from reconciler.core.plan import Plan
from reconciler.core.routes import Member, member_number
from reconciler.core.versions import ABSENT, same
from reconciler.verdict.observations import Change, Truncate
from reconciler.verdict.records import LatestChange, Record


def is_overtaken(plan: Plan, latest: LatestChange, event: Change) -> bool:
    """Whether a change from another partition, which came about the same time, is older than the latest.

    A row that moves is deleted in one member and inserted in another. If the delete comes second, the row still exists.
    """
    if member_number(event.partition) != member_number(latest.partition):
        if event.version == ABSENT != latest.version:
            return True
        one, other = plan.member_of(event.partition), plan.member_of(latest.partition)
        if one and other and one.server != other.server:
            return False  # Positions in two servers' logs cannot be compared.
    return 0 < event.position < latest.position


def note_passing_state(plan: Plan, record: Record, event: Change) -> None:
    """Another member's overtaken change is still loaded, so a warehouse that shows it has not stood still."""
    if member_number(event.partition) != member_number(record.change.partition):
        if record.pending:
            record.pending.repeats_seen |= same(event.version, record.seen, plan.unit_us)
        if record.difference:
            baseline = record.difference.baseline
            baseline.warehouse_touched |= same(event.version, baseline.warehouse.version, plan.unit_us)


def may_be_out_of_order(members: Sequence[Member]) -> bool:
    """Whether a row can move between servers, whose events nothing orders."""
    on_servers = {(member.origin, member.server) for member in members}
    return len(on_servers) > len({origin for origin, _ in on_servers})


def empties_holder(plan: Plan, change: LatestChange, truncate: Truncate) -> bool:
    """A truncate deletes only its own member's rows."""
    return len(plan.members) == 1 or member_number(change.partition) == member_number(truncate.partition)
