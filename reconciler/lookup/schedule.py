"""Decides which of the ledger's wanted keys are read when, and shares the look-ups fairly among tables. No I/O."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple, Protocol

from reconciler.core.errors import MissingTableError, ReconcilerError
from reconciler.core.keys import Key
from reconciler.core.plan import UNINDEXED_SHARE, Plan
from reconciler.core.versions import SECOND
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import KeyBudget, OverBudgetError
from reconciler.lookup.reader import KEYS_PER_READ, Answer
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Reading

READS_AT_ONCE = 2
"""Slow reads do not count, so that a locked table keeps no other waiting."""
MAX_READS_AT_ONCE = 16
"""Slow ones included. Each has a connection to both databases."""
SLOW_US = 2 * SECOND
MAX_UNDER_WAY = 50_000
"""Keys that are being read, or whose readings await their turn in the timeline."""

_MAX_UNDER_WAY_FOR_ONE_TABLE = MAX_UNDER_WAY - 2 * KEYS_PER_READ
_MAX_RETRY_US = 30 * SECOND


class Outcome(NamedTuple):
    plan: Plan
    wanted: list[Wanted]
    answer: Answer | ReconcilerError


class Readers(Protocol):
    """The engine's port for look-ups."""

    @property
    def billed(self) -> bool:
        """Whether each read of the warehouse costs money, so that keys are better gathered for a while."""

    def start(self, plan: Plan, wanted: list[Wanted]) -> None: ...

    def finished(self) -> Iterable[Outcome]:
        """Each read that was started, once."""


class WantedKeys(Protocol):
    def wanted(self, table: str, limit: int, taken: Collection[Key], early: bool, again: bool) -> list[Wanted]: ...


class TableLookups:
    """One table's look-ups since this process started."""

    def __init__(self) -> None:
        self.taken: set[Key] = set()
        """The keys that are under way."""
        self.started_at = self.next_at = self.early_at = 0
        self.slow = False
        """Its last read took longer than SLOW_US."""
        self.error: str | None = None
        self.error_at = self.retry_us = 0
        self.unreadable = False
        """Its keys are judged on acknowledgements until the next try."""
        self.keys = self.failures = 0


class Lookups:
    def __init__(
        self, readers: Readers, budget: KeyBudget, wait_us: int, pause_us: int, failed: Callable[[Hashable], None]
    ) -> None:
        """A reading is folded `wait_us` after its end. An idle table is asked every `pause_us` for wanted keys."""
        self.tables: defaultdict[str, TableLookups] = defaultdict(TableLookups)
        """By the plan's id."""
        self._readers, self._budget, self._failed = readers, budget, failed
        self._wait_us, self._pause_us = wait_us, pause_us
        self._reading: dict[str, Plan] = {}
        self._held: deque[tuple[int, TableLookups, list[Key]]] = deque()
        self._under_way = 0

    def collect(self, timeline: Timeline, now: int) -> bool:
        """Before a step. Returns whether a read has ended."""
        outcomes = list(self._readers.finished())
        for plan, wanted, answer in outcomes:
            del self._reading[plan.id]
            table = self.tables[plan.id]
            table.slow = now - table.started_at > SLOW_US
            if plan.unindexed:
                table.next_at = max(table.next_at, table.started_at + int((now - table.started_at) / UNINDEXED_SHARE))
            if isinstance(answer, Answer):
                table.keys += len(wanted)
                table.unreadable = False
                self._note_error(plan, table, answer.source_error, now)
                self._hold(timeline, table, answer.readings, now)
            else:
                self._note_error(plan, table, str(answer), now)
                table.unreadable = not isinstance(answer, MissingTableError | OverBudgetError)
                if table.unreadable:
                    self._hold(timeline, table, _unread(plan, wanted, now), now)
                else:
                    table.next_at = now + table.retry_us
                    self._release(table, [want.key for want in wanted])
        return bool(outcomes)

    def dispatch(
        self, ledger: WantedKeys, tables: Iterable[TableLedger], timeline: Timeline, clock: int, now: int
    ) -> bool:
        """After a step. The table whose last read is the oldest goes first. Returns whether a read has started."""
        while self._held and self._held[0][0] <= clock:
            self._release(*self._held.popleft()[1:])
        reads = len(self._reading)
        ready = [(own, table.plan) for table in tables if (own := self.tables[table.id]).next_at <= now]
        for table, plan in sorted(ready, key=lambda item: item[0].started_at):
            room = min(KEYS_PER_READ, MAX_UNDER_WAY - self._under_way, _MAX_UNDER_WAY_FOR_ONE_TABLE - len(table.taken))
            if table.unreadable and now < table.error_at + table.retry_us and room > 0:
                wanted = self._take(table, ledger.wanted(plan.id, room, table.taken, False, True))
                self._hold(timeline, table, _unread(plan, wanted, now), now)
                table.next_at = now + self._pause_us
            elif (limit := min(room, self._budget.left(now))) > 0 and self._may_read(plan, table, now):
                self._start(ledger, plan, table, limit, now)
        return len(self._reading) > reads

    def spend_one(self, now: int) -> bool:
        """For a read that a person asks for. False if the budget has no room for it."""
        if allowed := self._budget.left(now) > 0:
            self._budget.spend(1, now)
        return allowed

    def error(self, plan: Plan, now: int) -> str | None:
        """A failure is forgotten once nothing has needed a read for a while."""
        table = self.tables.get(plan.id)
        if table is None or now > table.error_at + plan.grace_us + 4 * plan.lookup_every_us + 2 * _MAX_RETRY_US:
            return None
        return table.error

    def reading_for_us(self, plan: Plan, now: int) -> int:
        """How long the table's read has been under way; 0 if it has none."""
        return now - self.tables[plan.id].started_at if plan.id in self._reading else 0

    def blocking(self) -> list[Plan]:
        """The tables that hold the connections, if none is free."""
        return list(self._reading.values()) if len(self._reading) >= MAX_READS_AT_ONCE - READS_AT_ONCE else []

    def _may_read(self, plan: Plan, table: TableLookups, now: int) -> bool:
        """Tables that are known to be slow leave some connections to the rest."""
        reads = len(self._reading)
        if plan.id in self._reading or reads >= MAX_READS_AT_ONCE - READS_AT_ONCE * table.slow:
            return False
        return sum(now - self.tables[other].started_at <= SLOW_US for other in self._reading) < READS_AT_ONCE

    def _start(self, ledger: WantedKeys, plan: Plan, table: TableLookups, limit: int, now: int) -> None:
        """Findings are read again only while the budget is not tight, so that they cannot hide new loss."""
        early = now >= table.early_at
        wanted = self._take(table, ledger.wanted(plan.id, limit, table.taken, early, not self._budget.is_tight(now)))
        full = len(wanted) == limit
        pause_us = plan.lookup_every_us if wanted and self._readers.billed else self._pause_us
        if together := plan.lookups and plan.lookups_together:
            pause_us = plan.lookup_every_us - now % plan.lookup_every_us
        table.next_at = now if full else now + pause_us
        if wanted:
            if early and not full:
                table.early_at = table.next_at if together else now + plan.lookup_every_us
            table.started_at, self._reading[plan.id] = now, plan
            self._budget.spend(len(wanted), now)
            self._readers.start(plan, wanted)

    def _take(self, table: TableLookups, wanted: list[Wanted]) -> list[Wanted]:
        table.taken.update(want.key for want in wanted)
        self._under_way += len(wanted)
        return wanted

    def _release(self, table: TableLookups, keys: list[Key]) -> None:
        table.taken.difference_update(keys)
        self._under_way -= len(keys)

    def _hold(self, timeline: Timeline, table: TableLookups, readings: list[Reading], now: int) -> None:
        if readings:
            until = min(readings[0].ended, now) + self._wait_us
            timeline.hold(readings, until)
            self._held.append((until, table, [reading.key for reading in readings]))

    def _note_error(self, plan: Plan, table: TableLookups, error: str | None, now: int) -> None:
        if error is None:
            table.error, table.retry_us = None, 0
            return
        table.failures += 1
        table.error, table.error_at = f"a look-up failed: {error}", now
        table.retry_us = min(2 * table.retry_us or SECOND, plan.lookup_every_us, _MAX_RETRY_US)
        self._failed((plan.id, error))


def _unread(plan: Plan, wanted: list[Wanted], now: int) -> list[Reading]:
    table = plan.id
    return [Reading(now, table, want.key, now, None) for want in wanted]
