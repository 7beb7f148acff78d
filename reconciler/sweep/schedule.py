"""Which of a pipeline's tables is swept when. No I/O: what survives a restart is in the ledger's table state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from msgspec.structs import replace

from reconciler.core.errors import ReconcilerError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.stream.timeline import Timeline
from reconciler.sweep import due
from reconciler.sweep.windows import Window
from reconciler.verdict.observations import Checkpoint, Observation, Reading, Swept, SweptRecent
from reconciler.verdict.records import TableState

MAX_HELD = 100_000
"""Suspects that await their turn in the timeline. Past this, the sweep's process waits."""
SWEEPS_AT_ONCE = 2
"""A sweep of a far larger table does not count, and nor does one that has stalled, so neither keeps another waiting."""
MAX_SWEEPS_AT_ONCE = 8
"""Those included."""
STALLED_US = 3 * SECOND

_FAR_LARGER = 10
_SMALL_ROWS = 10_000
_FIRST_RETRY_US = 5 * SECOND
_MAX_RETRY_US = 1800 * SECOND


class Task(NamedTuple):
    """A table may have one sweep of each kind under way."""

    table: str
    recent: bool = False


class Order(NamedTuple):
    plan: Plan
    recent: Window | None = None
    """Set for a sweep of only the rows that were updated in that time."""
    resume: bytes = b""
    last_suspect_share: float | None = None

    @property
    def task(self) -> Task:
        return Task(self.plan.id, self.recent is not None)


class Moving(NamedTuple):
    """A sweep has read more rows."""

    share: float


ScanResult: TypeAlias = list[Reading] | Moving | Checkpoint | Swept | ReconcilerError


class Scanner(Protocol):
    """The engine's port for sweeps."""

    def start(self, order: Order) -> None: ...

    def take(self) -> tuple[Task, ScanResult] | None:
        """The next result of any sweep, if one is ready. A sweep ends with its counts, or with an error."""


class Attempts:
    """One task's sweeps since this process started."""

    def __init__(self) -> None:
        self.asked_at = 0
        self.began = 0
        """Of a sweep that is running, or whose results are not yet folded."""
        self.error: str | None = None
        self.retry_at = self.retry_us = self.failures = 0


@dataclass
class _Run:
    order: Order
    rows: int
    started_at: int
    moved_at: int
    first_share: float
    resumable: bool


class Sweeps:
    def __init__(self, scanner: Scanner, wait_us: int) -> None:
        self._attempts: defaultdict[Task, Attempts] = defaultdict(Attempts)
        self._scanner, self._wait_us = scanner, wait_us
        self._running: dict[Task, _Run] = {}
        self._until = 0

    def ask(self, plan: Plan, now: int) -> None:
        """For a sweep that begins after now."""
        attempts = self._attempts[Task(plan.id)]
        attempts.asked_at, attempts.retry_at = now, 0

    def is_sweeping(self, plan: Plan) -> bool:
        attempts = self._attempts[Task(plan.id)]
        return bool(attempts.asked_at or attempts.began)

    def error(self, plan: Plan) -> str | None:
        return self._attempts[Task(plan.id)].error or self._attempts[Task(plan.id, recent=True)].error

    def failures(self, plan: Plan) -> int:
        return self._attempts[Task(plan.id)].failures + self._attempts[Task(plan.id, recent=True)].failures

    def collect(self, timeline: Timeline, now: int) -> bool:
        """Before a step. Returns whether the scanner had anything."""
        any_found = False
        while self._running and timeline.held < MAX_HELD and (taken := self._scanner.take()) is not None:
            any_found, (task, found) = True, taken
            run = self._running[task]
            run.moved_at = now
            if isinstance(found, ReconcilerError):
                self._fail(task, found, now)
            elif observations := self._recent(run, found) if task.recent else self._full(run, found, now):
                # A scan on a cluster is dated by other clocks, and its counts must not overtake its suspects.
                ended = found[0].ended if isinstance(found, list) else getattr(found, "ended", now)
                self._until = max(self._until, min(ended, now) + self._wait_us)
                timeline.hold(observations, self._until)
            if isinstance(found, Swept):
                del self._running[task]
                self._attempts[task].error, self._attempts[task].retry_us = None, 0
        if timeline.held >= MAX_HELD:
            # It is we who keep them waiting, and more sweeps would not help.
            for run in self._running.values():
                run.moved_at = now
        return any_found

    def dispatch(self, tables: Iterable[tuple[Plan, TableState, int]], now: int, may_start: bool) -> bool:
        """After a step. Each table comes with its number of suspects. Returns whether a sweep has started."""
        waiting = [
            (at, due.size(plan, state, task.recent), task, plan, state)
            for plan, state, suspects in tables
            for at, task in self._due(plan, state, suspects)
            if at <= now
        ]
        running = len(self._running)
        for _, rows, task, plan, state in sorted(waiting, key=lambda item: item[:2]) if may_start else ():
            if self._has_room(task, rows, now):
                self._start(task, plan, state, rows, now)
        return len(self._running) > running

    def _due(self, plan: Plan, state: TableState, suspects: int) -> Iterator[tuple[int, Task]]:
        """A table that someone asked for goes first."""
        task = Task(plan.id)
        attempts = self._attempts[task]
        if state.sweep is not None and state.sweep.at >= attempts.began:
            attempts.began = 0
        if plan.error or plan.source is None or plan.warehouse is None:
            attempts.asked_at = 0
            return
        at = 0 if attempts.asked_at or attempts.error else due.full_sweep_at(plan, state, suspects)
        if at is not None and not attempts.began and task not in self._running:
            yield max(at, attempts.retry_at), task
        if plan.sweep_recent_us is not None and (task := Task(plan.id, recent=True)) not in self._running:
            attempts = self._attempts[task]
            at = due.recent_sweep_at(plan, state, attempts.began)
            yield attempts.retry_at if attempts.error else at, task

    def _has_room(self, task: Task, rows: int, now: int) -> bool:
        """A table whose last sweep failed may be locked, so such tables leave some room to the rest."""
        if len(self._running) >= MAX_SWEEPS_AT_ONCE - (SWEEPS_AT_ONCE if self._attempts[task].error else 0):
            return False
        far_larger = _FAR_LARGER * max(rows, _SMALL_ROWS)
        counted = (run.rows < far_larger and now - run.moved_at < STALLED_US for run in self._running.values())
        return sum(counted) < SWEEPS_AT_ONCE

    def _start(self, task: Task, plan: Plan, state: TableState, rows: int, now: int) -> None:
        attempts, resumed = self._attempts[task], None if task.recent else due.resumable(plan, state, now)
        if task.recent:
            order = Order(plan, due.recent_window(plan, state, now))
        else:
            order = Order(plan, None, resumed.resume if resumed else b"", due.suspect_share(state))
        attempts.began = resumed.at if resumed else now
        if attempts.asked_at <= attempts.began:
            attempts.asked_at = 0
        self._running[task] = _Run(order, rows, now, now, resumed.share if resumed else 0.0, resumed is not None)
        self._scanner.start(order)

    def _full(self, run: _Run, found: list[Reading] | Moving | Checkpoint | Swept, now: int) -> list[Observation]:
        if isinstance(found, list):
            return [*found]
        if isinstance(found, Swept):
            return [found]
        if isinstance(found, Checkpoint):
            run.resumable = True
        elif run.resumable:
            return []
        else:
            found = Checkpoint(run.started_at, run.order.plan.id, now, found.share)
        gained = found.share - run.first_share
        return [replace(found, left_us=round((now - run.started_at) * (1 - found.share) / gained) if gained > 0 else 0)]

    def _recent(self, run: _Run, found: list[Reading] | Moving | Checkpoint | Swept) -> list[Observation]:
        until = (run.order.recent or Window()).until_us or 0
        if isinstance(found, list):
            # A row that has changed again since then may be on its way, and falls to a later sweep.
            return [one for one in found if not (one.source and until <= one.source.version <= one.ended)]
        return [SweptRecent(found.at, found.table, found.ended, until)] if isinstance(found, Swept) else []

    def _fail(self, task: Task, error: ReconcilerError, now: int) -> None:
        attempts, plan = self._attempts[task], self._running.pop(task).order.plan
        attempts.error, attempts.began = f"the last sweep{' of recent rows' * task.recent} failed: {error}", 0
        attempts.failures += 1
        attempts.retry_us = min(2 * attempts.retry_us or _FIRST_RETRY_US, _MAX_RETRY_US, plan.sweep_every_us or now)
        attempts.retry_at = now + attempts.retry_us
