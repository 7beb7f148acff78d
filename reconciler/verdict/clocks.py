"""Rules 2 and 5: when a key is overdue, whatever the connector's and the loader's clocks say.

While we follow the topics, our own clock says when each record came. In a backlog, such as after a restart, only the
records' timestamps say so, and they may be hours off. So they put a backlog in order, and decide no deadline.
"""

from typing import Final

from reconciler.core.versions import SECOND
from reconciler.verdict.observations import ACK_WAIT_US, Backlog
from reconciler.verdict.records import Pending, WatchedTable

MAX_SKEW_US: Final = 86_400 * SECOND
"""How far the connector's clock may be ahead of the loader's."""

_MAX_BACKLOGS: Final = 32
_READS_LAG_US: Final = 600 * SECOND


def note_backlog(table: WatchedTable, backlog: Backlog, clock: int) -> None:
    """`clock` is the time up to which everything has been folded."""
    since, until = min(backlog.since, clock), backlog.at
    needed_from = clock - table.plan.grace_us - _READS_LAG_US
    ends = {start: end for start, end in table.state.backlogs if end >= needed_from}
    ends[since] = max(until, ends.get(since, 0))
    stretches = sorted(ends.items())
    if len(stretches) > _MAX_BACKLOGS:
        # Joining the shortest pair delays verdicts least.
        n = min(range(_MAX_BACKLOGS), key=lambda n: stretches[n + 1][1] - stretches[n][0])
        stretches[n : n + 2] = [(stretches[n][0], max(stretches[n][1], stretches[n + 1][1]))]
    table.state.backlogs = stretches


def note_ack_lead(table: WatchedTable, changed_at: int, acked_at: int) -> None:
    """Rule 2: the loader's clock says where acknowledgements begin, so changes are compared with that less the skew."""
    state = table.state
    if changed_at <= state.blind_backlog_end:
        lead = min(changed_at - acked_at, state.blind_backlog_end - state.blind_until)
        state.ack_lead_us = max(state.ack_lead_us, lead)


def end_of_backlog(table: WatchedTable, at: int) -> int:
    """0 if this date is in no backlog."""
    return max((until for since, until in table.state.backlogs if since <= at < until), default=0)


def known_through(table: WatchedTable, at: int) -> int:
    """Rule 2: the time up to which all that happened is dated before `at`. In a backlog, that is its start."""
    for since, until in table.state.backlogs:
        if since <= at < until:
            return since - 1
    return at


def overdue_through(table: WatchedTable, at: int) -> int:
    """Rules 4 and 5: the latest `since` that is overdue at `at`. A backlog's changes get their grace from its end."""
    return known_through(table, known_through(table, at) - table.plan.grace_us)


def is_overdue(table: WatchedTable, pending: Pending, at: int) -> bool:
    return pending.since <= overdue_through(table, at)


def in_one_backlog(table: WatchedTable, one: int, other: int) -> bool:
    """Whether two records with these dates may have been written in either order."""
    first, last = min(one, other), max(one, other)
    return any(since <= first and last <= until + ACK_WAIT_US for since, until in table.state.backlogs)
