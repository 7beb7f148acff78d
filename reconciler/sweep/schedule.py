"""Which of a pipeline's tables is swept when. What survives a restart is in the ledger's table state."""

import logging
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, Full, Queue, SimpleQueue

from reconciler.config import Config
from reconciler.core.errors import ReconcilerError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.lookup.budget import ByteBudget
from reconciler.stream.timeline import Timeline
from reconciler.sweep.jobs import MANY_SUSPECTS, confirm_wait_us, make_job
from reconciler.sweep.process import ScanProcess
from reconciler.verdict.observations import Reading, Swept
from reconciler.verdict.records import TableState

log = logging.getLogger(__name__)

MAX_HELD = 100_000
"""Suspects that await their turn in the timeline. Past this, the sweep's process waits."""

_FIRST_RETRY_US = 5 * SECOND
_MAX_RETRY_US = 1800 * SECOND
_IDLE_S = 5.0


class Attempts:
    """One table's sweeps since this process started."""

    def __init__(self) -> None:
        self.asked_at = 0
        self.started_at = 0
        """Of a sweep that is running, or whose results are not yet folded."""
        self.error: str | None = None
        self.retry_at = self.retry_us = self.failures = 0


class Sweeps:
    """Runs one at a time. Belongs to the thread that folds, but for `keep_sweeping`."""

    def __init__(self, config: Config, work_dir: Path, budget: ByteBudget, wait_us: int) -> None:
        self.attempts: defaultdict[str, Attempts] = defaultdict(Attempts)
        """By the plan's id."""
        self._config, self._work_dir, self._budget, self._wait_us = config, work_dir, budget, wait_us
        self._jobs: SimpleQueue[Plan] = SimpleQueue()
        self._found: Queue[list[Reading] | Swept | ReconcilerError] = Queue(4)
        self._running: Plan | None = None
        self._until = 0

    def ask(self, plan: Plan, now: int) -> None:
        """For a sweep that begins after now."""
        attempts = self.attempts[plan.id]
        attempts.asked_at, attempts.retry_at = now, 0

    def is_sweeping(self, plan: Plan) -> bool:
        attempts = self.attempts[plan.id]
        return bool(attempts.asked_at or attempts.started_at)

    def keep_sweeping(self, stop: threading.Event) -> None:
        with closing(ScanProcess()) as process:
            idle_s = 0.0
            while not stop.is_set():
                try:
                    plan = self._jobs.get(timeout=0.2)
                except Empty:
                    idle_s += 0.2
                    if idle_s >= _IDLE_S:
                        process.close()
                else:
                    idle_s = 0.0
                    self._sweep(process, plan, stop)
        shutil.rmtree(self._work_dir, ignore_errors=True)

    def collect(self, timeline: Timeline, now: int) -> None:
        while self._running and timeline.held < MAX_HELD and not self._found.empty():
            found, plan = self._found.get(), self._running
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
                counts = (found.source_rows, found.warehouse_rows, found.suspects)
                log.info("%s: swept %d source rows and %d warehouse rows; %d suspects", plan.name, *counts)

    def dispatch(self, tables: Iterable[tuple[Plan, TableState, int]], now: int, may_start: bool) -> None:
        """After a step. Each table comes with its number of suspects."""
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
            self._jobs.put(plan_due)

    def _sweep(self, process: ScanProcess, plan: Plan, stop: threading.Event) -> None:
        try:
            # A process that was killed leaves its files behind.
            shutil.rmtree(self._work_dir, ignore_errors=True)
            self._work_dir.mkdir(parents=True)
            for found in process.scan(make_job(self._config, plan, self._work_dir, self._budget), stop):
                self._hand_over(found, stop)
        except (ReconcilerError, OSError) as error:
            self._hand_over(ReconcilerError(str(error)), stop)

    def _hand_over(self, found: list[Reading] | Swept | ReconcilerError, stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(Full):
                self._found.put(found, timeout=0.2)
                return

    def _fail(self, plan: Plan, error: ReconcilerError, now: int) -> None:
        attempts, self._running = self.attempts[plan.id], None
        attempts.error, attempts.started_at = f"the last sweep failed: {error}", 0
        attempts.failures += 1
        attempts.retry_us = min(2 * attempts.retry_us or _FIRST_RETRY_US, _MAX_RETRY_US, plan.sweep_every_us or now)
        attempts.retry_at = now + attempts.retry_us
        log.warning("%s: a sweep failed, and is tried again: %s", plan.name, error)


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
