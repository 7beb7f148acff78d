"""Runs a daemon's sweeps in a process that a thread of ours waits for."""

import logging
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from queue import Full, Queue

from reconciler.config import Config
from reconciler.core.errors import ReconcilerError
from reconciler.lookup.budget import ByteBudget
from reconciler.sweep.background import in_background
from reconciler.sweep.jobs import make_job
from reconciler.sweep.process import ScanProcess
from reconciler.sweep.schedule import Order, ScanResult, Task
from reconciler.verdict.observations import Swept

log = logging.getLogger(__name__)

_POLL_S = 0.2
_IDLE_S = 5.0


class BackgroundScanner:
    """Belongs to the thread that folds, but for `keep_sweeping`."""

    def __init__(self, config: Config, work_dir: Path, budget: ByteBudget) -> None:
        self._config, self._work_dir, self._budget = config, work_dir, budget
        self._process = ScanProcess(work_dir)
        self._names: dict[Task, str] = {}
        self._results: Queue[tuple[Task, ScanResult]] = Queue(8)

    def start(self, order: Order) -> None:
        self._names[order.task] = order.plan.name
        if order.resume:
            log.info("%s: its sweep goes on from where it was cut short", order.plan.name)
        # A database that bills by the byte is asked for its estimate first, which blocks.
        job = in_background(make_job, self._config, order, self._work_dir, self._budget)
        job.add_done_callback(lambda made: self._process.start(order.task, made))

    def take(self) -> tuple[Task, ScanResult] | None:
        return None if self._results.empty() else self._results.get()

    def keep_sweeping(self, stop: threading.Event) -> None:
        with closing(self._process) as process:
            busy_at = time.monotonic()
            while not stop.is_set():
                for task, found in process.results(_POLL_S):
                    self._log(task, found)
                    self._hand_over(task, found, stop)
                    busy_at = time.monotonic()
                if time.monotonic() - busy_at > _IDLE_S:
                    process.end_if_idle()

    def _log(self, task: Task, found: ScanResult) -> None:
        name = self._names[task]
        if isinstance(found, ReconcilerError):
            log.warning("%s: a sweep failed, and is tried again: %s", name, found)
        elif isinstance(found, Swept):
            level = logging.DEBUG if task.recent and not found.suspects else logging.INFO
            rows = f"{found.source_rows} {'recent ' * task.recent}source rows and {found.warehouse_rows} warehouse rows"
            log.log(level, "%s: swept %s; %d suspects", name, rows, found.suspects)

    def _hand_over(self, task: Task, result: ScanResult, stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(Full):
                self._results.put((task, result), timeout=_POLL_S)
                return
