"""What is particular to a route of several source tables. Rule 1.

Each member's changes have partitions of their own, so the log orders them only within a member.
"""

from reconciler.core.plan import Plan
from reconciler.core.routes import member_number
from reconciler.core.versions import ABSENT
from reconciler.verdict.observations import Change, Truncate
from reconciler.verdict.records import LatestChange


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


def empties_holder(plan: Plan, change: LatestChange, truncate: Truncate) -> bool:
    """A truncate deletes only its own member's rows."""
    return len(plan.members) == 1 or member_number(change.partition) == member_number(truncate.partition)
