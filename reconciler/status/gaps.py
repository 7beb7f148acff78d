"""Which of a table's gaps stand, and which the config has accepted."""

from collections.abc import Iterable

from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan


def gaps_and_blind_spots(plan: Plan, found: Iterable[Gap] = ()) -> tuple[list[Gap], list[str]]:
    """`found` are the gaps that only a sweep or the stream can show. The plan's own come first."""
    gaps = list(dict.fromkeys((*plan.gaps, *found)))
    accepted = [f"{gap.detail} (accepted: {gap.kind})" for gap in gaps if gap.kind in plan.accept_gaps]
    return [gap for gap in gaps if gap.kind not in plan.accept_gaps], [*plan.blind_spots, *accepted]
