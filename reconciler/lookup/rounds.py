"""Decides which of a shard's wanted keys are read when, and has threads read them."""

import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from queue import Empty, SimpleQueue
from typing import Protocol

from reconciler.config import Pipeline
from reconciler.core.errors import MissingTableError, ReconcilerError
from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.protocols import Billed
from reconciler.core.versions import SECOND
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import ByteBudget, KeyBudget, OverBudgetError
from reconciler.lookup.reader import KEYS_PER_READ, Answer, Reader
from reconciler.plugins import open_database
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Reading

log = logging.getLogger(__name__)

THREADS = 2
MAX_UNDER_WAY = 50_000
"""Keys that are being read, or whose readings await their turn in the timeline."""

_PAUSE_US = SECOND // 2
_MAX_RETRY_US = 30 * SECOND
_MAX_JOBS = 64


class Wanting(Protocol):
    def wanted(
        self, table: str, limit: int, taken: Collection[Key] = (), early: bool = True, again: bool = True
    ) -> list[Wanted]: ...


class Round:
    """One table's look-ups."""

    def __init__(self) -> None:
        self.taken: set[Key] = set()
        self.reading = False
        self.next_at = self.early_at = 0
        self.error: str | None = None
        self.error_at = self.retry_us = 0
        self.unreadable = False
        """Its keys are judged on acknowledgements until the next try."""
        self.keys = self.failures = 0


class Lookups:
    """Belongs to the thread that folds, but for `keep_reading`, which THREADS others run."""

    def __init__(self, pipeline: Pipeline, bytes_: ByteBudget, wait_us: int, table_changed: Callable[[], None]) -> None:
        self.rounds: defaultdict[str, Round] = defaultdict(Round)
        """By the plan's id."""
        self._pipeline, self._bytes, self._wait_us, self._table_changed = pipeline, bytes_, wait_us, table_changed
        self.budget = KeyBudget(pipeline.lookups.max_keys_per_minute)
        self._billed = pipeline.warehouse is not None and isinstance(open_database(pipeline.warehouse.address), Billed)
        self._jobs: SimpleQueue[tuple[Plan, list[Wanted]]] = SimpleQueue()
        self._answers: SimpleQueue[tuple[Plan, list[Wanted], Answer | ReconcilerError]] = SimpleQueue()
        self._held: deque[tuple[int, Round, list[Key]]] = deque()
        self._open_jobs = self._under_way = 0

    def keep_reading(self, stop: threading.Event) -> None:
        with closing(Reader(self._pipeline, self._bytes)) as reader:
            while not stop.is_set():
                try:
                    plan, wanted = self._jobs.get(timeout=0.2)
                except Empty:
                    continue
                answer: Answer | ReconcilerError
                try:
                    answer = reader.read(plan, wanted)
                except ReconcilerError as error:
                    answer = error
                except Exception as error:  # One table's odd value must stop no other.
                    log.exception("%s: a look-up failed", plan.name)
                    answer = ReconcilerError(f"a fault in cdc-reconciler ({type(error).__name__}); see its log")
                self._answers.put((plan, wanted, answer))

    def collect(self, timeline: Timeline, now: int) -> None:
        while not self._answers.empty():
            plan, wanted, answer = self._answers.get()
            self._open_jobs -= 1
            round_ = self.rounds[plan.id]
            round_.reading = False
            if isinstance(answer, Answer):
                round_.keys += len(wanted)
                self._note_error(plan, round_, answer.source_error, now)
                round_.unreadable = False
                self._hold(timeline, round_, answer.readings, now)
                continue
            self._note_error(plan, round_, str(answer), now)
            round_.unreadable = not isinstance(answer, MissingTableError | OverBudgetError)
            if round_.unreadable:
                self._hold(timeline, round_, _unread(plan, wanted, now), now)
            else:
                round_.next_at = now + round_.retry_us
                self._release(round_, [want.key for want in wanted])

    def dispatch(self, shard: Wanting, tables: Iterable[TableLedger], timeline: Timeline, clock: int, now: int) -> None:
        """After a step. The table that has waited longest goes first."""
        while self._held and self._held[0][0] <= clock:
            self._release(*self._held.popleft()[1:])
        ready = [(round_, table) for table in tables if (round_ := self.rounds[table.id]).next_at <= now]
        for round_, table in sorted(ready, key=lambda item: item[0].next_at):
            left = self.budget.left(now)
            limit = min(KEYS_PER_READ, MAX_UNDER_WAY - self._under_way)
            if round_.unreadable and now < round_.error_at + round_.retry_us and limit > 0:
                wanted = self._take(round_, shard.wanted(table.id, limit, round_.taken, early=False))
                self._hold(timeline, round_, _unread(table.plan, wanted, now), now)
                round_.next_at = now + _PAUSE_US
            elif not round_.reading and min(limit, left) > 0 and self._open_jobs < _MAX_JOBS:
                self._start(shard, table.plan, round_, min(limit, left), 2 * left > self.budget.per_minute, now)

    def error(self, plan: Plan, now: int) -> str | None:
        """A failure is forgotten once nothing has needed a read for a while."""
        round_ = self.rounds.get(plan.id)
        if round_ is None or now > round_.error_at + plan.grace_us + 4 * plan.lookup_every_us + 2 * _MAX_RETRY_US:
            return None
        return round_.error

    def _start(self, shard: Wanting, plan: Plan, round_: Round, limit: int, again: bool, now: int) -> None:
        """Findings are read `again` only from the first half of the budget, so that they cannot hide new loss."""
        early = now >= round_.early_at
        wanted = self._take(round_, shard.wanted(plan.id, limit, round_.taken, early, again))
        full = len(wanted) == limit
        round_.next_at = now + (0 if full else plan.lookup_every_us if wanted and self._billed else _PAUSE_US)
        if wanted:
            round_.reading = True
            if early and not full:
                round_.early_at = now + plan.lookup_every_us
            self.budget.spend(len(wanted), now)
            self._open_jobs += 1
            self._jobs.put((plan, wanted))

    def _take(self, round_: Round, wanted: list[Wanted]) -> list[Wanted]:
        round_.taken.update(want.key for want in wanted)
        self._under_way += len(wanted)
        return wanted

    def _release(self, round_: Round, keys: list[Key]) -> None:
        round_.taken.difference_update(keys)
        self._under_way -= len(keys)

    def _hold(self, timeline: Timeline, round_: Round, readings: list[Reading], now: int) -> None:
        if readings:
            timeline.hold(readings, now + self._wait_us)
            self._held.append((now + self._wait_us, round_, [reading.key for reading in readings]))

    def _note_error(self, plan: Plan, round_: Round, error: str | None, now: int) -> None:
        if error is None:
            round_.error, round_.retry_us = None, 0
            return
        if round_.error is None:
            log.warning("%s: a look-up failed, and is tried again: %s", plan.name, error)
        round_.failures += 1
        round_.error, round_.error_at = f"a look-up failed: {error}", now
        round_.retry_us = min(2 * round_.retry_us or SECOND, _MAX_RETRY_US)
        self._table_changed()


def _unread(plan: Plan, wanted: list[Wanted], now: int) -> list[Reading]:
    table = plan.id
    return [Reading(now, table, want.key, now, None) for want in wanted]
