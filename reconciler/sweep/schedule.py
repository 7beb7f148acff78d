"""Which of a pipeline's tables is swept when. No I/O: what survives a restart is in the ledger's table state."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, TypeAlias

from reconciler.core.errors import ReconcilerError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.stream.timeline import Timeline
from reconciler.sweep.jobs import MANY_SUSPECTS, confirm_wait_us
from reconciler.verdict.observations import Reading, Swept
from reconciler.verdict.records import TableState

MAX_HELD = 100_000
"""Suspects that await their turn in the timeline. Past this, the sweep's process waits."""

_FIRST_RETRY_US = 5 * SECOND
_MAX_RETRY_US = 1800 * SECOND

ScanResult: TypeAlias = list[Reading] | Swept | ReconcilerError


class Scanner(Protocol):
    """The engine's port for sweeps."""

    def start(self, plan: Plan) -> None:
        """Only after the last sweep has ended."""

    def take(self) -> ScanResult | None:
        """The next suspects, if any are ready. A sweep ends with its counts, or with an error."""


class Attempts:
    """One table's sweeps since this process started."""

    def __init__(self) -> None:
        self.asked_at = 0
        self.started_at = 0
        """Of a sweep that is running, or whose results are not yet folded."""
        self.error: str | None = None
        self.retry_at = self.retry_us = self.failures = 0


class Sweeps:
    """Runs one at a time."""

    def __init__(self, scanner: Scanner, wait_us: int) -> None:
        self.attempts: defaultdict[str, Attempts] = defaultdict(Attempts)
        """By the plan's id."""
        self._scanner, self._wait_us = scanner, wait_us
        self._running: Plan | None = None
        self._until = 0

    def ask(self, plan: Plan, now: int) -> None:
        """For a sweep that begins after now."""
        attempts = self.attempts[plan.id]
        attempts.asked_at, attempts.retry_at = now, 0

    def is_sweeping(self, plan: Plan) -> bool:
        attempts = self.attempts[plan.id]
        return bool(attempts.asked_at or attempts.started_at)

    def collect(self, timeline: Timeline, now: int) -> bool:
        """Before a step. Returns whether the scanner had anything."""
        any_found = False
        while self._running and timeline.held < MAX_HELD and (found := self._scanner.take()) is not None:
            any_found, plan = True, self._running
            if isinstance(found, ReconcilerError):
                self._fail(plan, found, now)
                continue
            observations = [found] if isinstance(found, Swept) else found
            # A scan on a cluster is dated by other clocks, and its counts must not overtake its suspects.
            self._until = max(self._until, min(observations[0].ended, now) + self._wait_us)
            timeline.hold(observations, self._until)
            if isinstance(found, Swept):
                attempts, self._running = self.attempts[plan.id], None
                attempts.error, attempts.retry_us = None, 0
        return any_found

    def dispatch(self, tables: Iterable[tuple[Plan, TableState, int]], now: int, may_start: bool) -> bool:
        """After a step. Each table comes with its number of suspects. Returns whether a sweep has started."""
        due = []
        for plan, state, suspects in tables:
            attempts = self.attempts[plan.id]
            if state.sweep is not None and state.sweep.at >= attempts.started_at:
                attempts.started_at = 0
            if plan.error or plan.source is None or plan.warehouse is None:
                attempts.asked_at = 0
            elif not attempts.started_at and (at := _due_at(plan, state, suspects, attempts)) is not None:
                due.append((max(at, attempts.retry_at), plan))
        at, plan_due = min(due, key=lambda item: item[0], default=(0, None))
        if may_start and self._running is None and plan_due is not None and at <= now:
            attempts = self.attempts[plan_due.id]
            attempts.started_at, attempts.asked_at, self._running = now, 0, plan_due
            self._scanner.start(plan_due)
            return True
        return False

    def _fail(self, plan: Plan, error: ReconcilerError, now: int) -> None:
        attempts, self._running = self.attempts[plan.id], None
        attempts.error, attempts.started_at = f"the last sweep failed: {error}", 0
        attempts.failures += 1
        attempts.retry_us = min(2 * attempts.retry_us or _FIRST_RETRY_US, _MAX_RETRY_US, plan.sweep_every_us or now)
        attempts.retry_at = now + attempts.retry_us


def _due_at(plan: Plan, state: TableState, suspects: int, attempts: Attempts) -> int | None:
    """A table that someone asked for, or that was never swept, goes first."""
    if attempts.asked_at or attempts.error:
        return 0
    last, times = state.sweep, []
    if last is not None and suspects > (MANY_SUSPECTS if plan.key else 0):
        times.append(last.ended + confirm_wait_us(plan))
    if plan.sweep_every_us is not None:
        # From its end, so that a sweep that takes longer than its period leaves the databases some rest.
        times.append(last.ended + plan.sweep_every_us if last else 1)
        times += [state.sweep_wanted_at] if state.sweep_wanted_at else []
    return min(times, default=None)
