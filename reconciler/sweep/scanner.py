"""Runs a daemon's sweeps, one at a time, in a process that a thread of ours waits for."""

import logging
import shutil
import threading
from contextlib import closing, suppress
from pathlib import Path
from queue import Empty, Full, Queue, SimpleQueue

from reconciler.config import Config
from reconciler.core.errors import ReconcilerError
from reconciler.core.plan import Plan
from reconciler.lookup.budget import ByteBudget
from reconciler.sweep.jobs import make_job
from reconciler.sweep.process import ScanProcess
from reconciler.sweep.schedule import ScanResult
from reconciler.verdict.observations import Swept

log = logging.getLogger(__name__)

_IDLE_S = 5.0


class BackgroundScanner:
    """Belongs to the thread that folds, but for `keep_sweeping`."""

    def __init__(self, config: Config, work_dir: Path, budget: ByteBudget) -> None:
        self._config, self._work_dir, self._budget = config, work_dir, budget
        self._jobs: SimpleQueue[Plan] = SimpleQueue()
        self._results: Queue[ScanResult] = Queue(4)

    def start(self, plan: Plan) -> None:
        self._jobs.put(plan)

    def take(self) -> ScanResult | None:
        return None if self._results.empty() else self._results.get()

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

    def _sweep(self, process: ScanProcess, plan: Plan, stop: threading.Event) -> None:
        try:
            # A process that was killed leaves its files behind.
            shutil.rmtree(self._work_dir, ignore_errors=True)
            self._work_dir.mkdir(parents=True)
            for found in process.scan(make_job(self._config, plan, self._work_dir, self._budget), stop):
                if isinstance(found, Swept):
                    counts = (found.source_rows, found.warehouse_rows, found.suspects)
                    log.info("%s: swept %d source rows and %d warehouse rows; %d suspects", plan.name, *counts)
                self._hand_over(found, stop)
        except (ReconcilerError, OSError) as error:
            log.warning("%s: a sweep failed, and is tried again: %s", plan.name, error)
            self._hand_over(ReconcilerError(str(error)), stop)

    def _hand_over(self, result: ScanResult, stop: threading.Event) -> None:
        while not stop.is_set():
            with suppress(Full):
                self._results.put(result, timeout=0.2)
                return
