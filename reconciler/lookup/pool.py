"""Runs look-ups on threads, each with its own connections. There are as many as there are reads under way."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from queue import Empty, SimpleQueue

from reconciler.config import Pipeline
from reconciler.core.errors import ReconcilerError
from reconciler.core.plan import Plan
from reconciler.core.protocols import Billed
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.reader import Answer, Reader
from reconciler.lookup.schedule import Outcome
from reconciler.plugins import open_database

log = logging.getLogger(__name__)

_IDLE_S = 30.0
"""A thread that has had no read for this long closes its connections."""


class ReaderPool:
    """Belongs to the thread that folds."""

    def __init__(
        self, pipeline: Pipeline, budget: ByteBudget, spawn: Callable[[Callable[[threading.Event], None]], None]
    ) -> None:
        self.billed = pipeline.warehouse is not None and isinstance(open_database(pipeline.warehouse.address), Billed)
        self._pipeline, self._budget, self._spawn = pipeline, budget, spawn
        self._idle: list[SimpleQueue[tuple[Plan, list[Wanted]]]] = []
        """The job queue of each thread that has no read. The last is used first, so that spare ones stay idle."""
        self._outcomes: SimpleQueue[tuple[SimpleQueue[tuple[Plan, list[Wanted]]], Outcome]] = SimpleQueue()
        self._failing: set[str] = set()

    def start(self, plan: Plan, wanted: list[Wanted]) -> None:
        if self._idle:
            jobs = self._idle.pop()
        else:
            jobs = SimpleQueue()

            def keep_reading(stop: threading.Event) -> None:
                self._keep_reading(jobs, stop)

            self._spawn(keep_reading)
        jobs.put((plan, wanted))

    def finished(self) -> Iterator[Outcome]:
        while not self._outcomes.empty():
            jobs, outcome = self._outcomes.get()
            self._idle.append(jobs)
            self._log(outcome)
            yield outcome

    def _keep_reading(self, jobs: SimpleQueue[tuple[Plan, list[Wanted]]], stop: threading.Event) -> None:
        with closing(Reader(self._pipeline, self._budget)) as reader:
            close_at = float("inf")
            while not stop.is_set():
                try:
                    plan, wanted = jobs.get(timeout=0.2)
                except Empty:
                    if time.monotonic() > close_at:
                        reader.close()
                        close_at = float("inf")
                else:
                    self._outcomes.put((jobs, Outcome(plan, wanted, _try_reading(reader, plan, wanted))))
                    close_at = time.monotonic() + _IDLE_S

    def _log(self, outcome: Outcome) -> None:
        """When a table's look-ups begin to fail, and when they work again."""
        name, answer = outcome.plan.name, outcome.answer
        error = answer.source_error if isinstance(answer, Answer) else str(answer)
        if error and name not in self._failing:
            self._failing.add(name)
            log.warning("%s: a look-up failed, and is tried again: %s", name, error)
        elif not error and name in self._failing:
            self._failing.remove(name)
            log.info("%s: look-ups work again", name)


def _try_reading(reader: Reader, plan: Plan, wanted: list[Wanted]) -> Answer | ReconcilerError:
    try:
        return reader.read(plan, wanted)
    except ReconcilerError as error:
        return error
    except Exception as error:  # One table's odd value must stop no other.
        log.exception("%s: a look-up failed", plan.name)
        return ReconcilerError(f"a fault in cdc-reconciler ({type(error).__name__}); see its log")
