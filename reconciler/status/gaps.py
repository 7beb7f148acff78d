"""Which of a table's gaps stand, and which the config has accepted."""

from collections.abc import Iterable

from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.verdict.records import TableState


def gaps_and_blind_spots(plan: Plan, found: Iterable[Gap] = ()) -> tuple[list[Gap], list[str]]:
    """`found` are the gaps that only a sweep or the stream can show. The plan's own come first."""
    gaps = list(dict.fromkeys((*plan.gaps, *found)))
    accepted = [f"{gap.detail} (accepted: {gap.kind})" for gap in gaps if gap.kind in plan.accept_gaps]
    return [gap for gap in gaps if gap.kind not in plan.accept_gaps], [*plan.blind_spots, *accepted]


def unreadable_gaps(plan: Plan, keys: int) -> list[Gap]:
    detail = (
        f"{keys:,} of its keys cannot be read again, or do not name one row, so changes to them are not followed; "
        f"check the pipeline's debezium settings, or set tables.{plan.table}.key to other columns"
    )
    return [Gap("unreadable_keys", detail)] if keys else []


def stored_gaps(state: TableState) -> list[Gap]:
    """Those that the last sweep met, and events that were refused since it began."""
    sweep = state.sweep
    gaps = list(sweep.gaps) if sweep else []
    if state.rejected_at > (sweep.at if sweep else 0):
        detail = (
            "events were refused, so their rows are not watched until a sweep has run; the log has each cause, "
            "which is most often the pipeline's format or debezium settings"
        )
        gaps.append(Gap("rejected_events", detail))
    return gaps
