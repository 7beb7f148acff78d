"""The balance of changes: a table that changed in the source had events in that time. Otherwise it has a gap.

No clocks of two machines are compared. The source is read twice, and the events are counted in between.
"""

from msgspec import Struct

from reconciler.core.versions import Version


class SourceSummary(Struct, frozen=True, array_like=True):
    """What one read showed of a source table. Fields are stored: append, and never reorder."""

    began: int
    ended: int
    basis: int
    """Stands for what was read: the members, their filters and the columns. Only like summaries are compared."""
    digest: int
    """Of the number of rows, and of the newest versions or the rows themselves."""
    newest: Version


class SourceActivity(Struct, array_like=True):
    """What is stored for each table and source. Append fields, and never reorder."""

    events: int = 0
    """A number that changes with each event."""
    baseline: SourceSummary | None = None
    quiet: bool = False
    """No event has come since before the baseline was read."""
    silent_since: int = 0
    """The source has changed since this time, and no event has come. It is 0 while there is no such gap."""
    awaits_event: SourceSummary | None = None
    """A read that showed a change, whose event may still come."""


def needs_an_event(activity: SourceActivity, summary: SourceSummary, highest_event: Version, unit_us: int) -> bool:
    """Whether the source shows a change since the baseline that no event so far can have told of."""
    baseline = activity.baseline
    if baseline is None or baseline.basis != summary.basis:
        return False
    if activity.quiet:
        return summary.digest != baseline.digest
    # Events did come. But a version that is newer than all of theirs, and that was not there before, has had none.
    return highest_event > 0 and summary.newest > max(baseline.newest, highest_event + unit_us)
