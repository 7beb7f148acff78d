"""When a table's next sweep is due, and what it should read, by what the ledger holds."""

from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.sweep.windows import Window
from reconciler.verdict.observations import Checkpoint
from reconciler.verdict.records import LastSweep, TableState

MANY_SUSPECTS = 100_000

_MOST_ROWS_FOR_EACH_SUSPECT = 10
_RESTS_PER_SWEEP = 4
_MAX_OVERLAP_US = 60 * SECOND
_ALWAYS_RESUMED_US = 3600 * SECOND
_RECENT_ROWS_IN = 100


def confirm_wait_us(plan: Plan) -> int:
    return plan.confirm_us + plan.lag_us


def full_sweep_at(plan: Plan, state: TableState, suspects: int) -> int | None:
    """A table that was never swept, or whose sweep was cut short, goes first."""
    last, times = state.sweep, []
    if last is not None and _is_confirmed_by_scan(plan, last, suspects):
        times.append(last.ended + confirm_wait_us(plan))
    if state.checkpoint is not None:
        times.append(1)
    if state.second_scan_from:
        times.append(state.second_scan_from)
    if plan.sweep_every_us is None:
        return min(times, default=None)
    if last is None:
        return 1
    # From its end, so that a sweep that takes longer than its period leaves the databases some rest.
    times.append(last.ended + plan.sweep_every_us)
    if state.sweep_wanted_at:
        # Doubts, such as refused events, may keep coming.
        rest_us = max(plan.grace_us, _RESTS_PER_SWEEP * (last.ended - last.at))
        times.append(max(state.sweep_wanted_at, last.ended + rest_us))
    return min(times)


def resumable(plan: Plan, state: TableState, now: int) -> Checkpoint | None:
    """After a pause longer than the sweeps' period, the ranges that were done are due again themselves."""
    checkpoint = state.checkpoint
    if checkpoint is None or not checkpoint.resume or checkpoint.at < state.replanned_at:
        return None
    return checkpoint if now - checkpoint.ended <= max(plan.sweep_every_us or 0, _ALWAYS_RESUMED_US) else None


def recent_sweep_at(plan: Plan, state: TableState, last_began: int) -> int:
    """`last_began` is that of a sweep of recent rows that may not be folded yet."""
    assert plan.sweep_recent_us is not None
    return max(last_began, _recent_from(plan, state) + _settling_us(plan)) + plan.sweep_recent_us


def recent_window(plan: Plan, state: TableState, now: int) -> Window:
    """Windows overlap a little, since a row is dated before its transaction commits."""
    assert plan.sweep_recent_us is not None
    overlap_us = min(plan.sweep_recent_us, _MAX_OVERLAP_US) + plan.unit_us
    return Window(_recent_from(plan, state) - overlap_us, now - _settling_us(plan))


def size(plan: Plan, state: TableState, recent: bool) -> int:
    """About how many rows the sweep will read of the source."""
    estimates = (side.table.estimated_rows or 0 for side in (plan.source, plan.warehouse) if side)
    rows = max(state.sweep.source_rows if state.sweep else 0, *estimates)
    return rows // _RECENT_ROWS_IN if recent else rows


def suspect_share(state: TableState) -> float | None:
    last = state.sweep
    if last is None or last.suspects is None:
        return None
    return last.suspects / max(last.source_rows, last.suspects, 1)


def _is_confirmed_by_scan(plan: Plan, last: LastSweep, suspects: int) -> bool:
    """Suspects are looked up by key, unless that would cost the databases more than a scan does."""
    if not plan.key:
        return suspects > 0
    most_of_the_table = suspects * _MOST_ROWS_FOR_EACH_SUSPECT > last.source_rows
    return suspects > MANY_SUSPECTS and (most_of_the_table or not last.indexed)


def _settling_us(plan: Plan) -> int:
    """A row that changed within this time is likely to be on its way, and is left to the next sweep."""
    return min(plan.grace_us, plan.confirm_us) + plan.lag_us


def _recent_from(plan: Plan, state: TableState) -> int:
    full_began = state.sweep.at if state.sweep else state.found_at
    return max(state.recent_until, full_began - _settling_us(plan))
