"""Answers other threads from snapshots and the ledger's indexes, and passes their commands to the one that folds."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue

from msgspec import Struct
from msgspec.structs import replace

from reconciler.core.errors import UnavailableError
from reconciler.core.keys import Key, Parts
from reconciler.core.plan import Plan
from reconciler.durations import now_us
from reconciler.ledger.store import Store
from reconciler.ledger.tables import TableLedger
from reconciler.spelling import nearest
from reconciler.status import queries
from reconciler.status.types import (
    BadRequestError,
    KeyStory,
    StuckPage,
    StuckQuery,
    TableStatus,
    UnknownTableError,
    Vitals,
)
from reconciler.verdict.observations import Mute
from reconciler.verdict.records import FINDINGS

STALLED_AFTER_S = 60.0
_COMMAND_S = 30.0


class Snapshot(Struct):
    statuses: list[TableStatus]
    vitals: Vitals
    ledgers: dict[str, TableLedger]
    """By name."""
    taken_at: float


class Command(Struct):
    """A mute, or a table to sweep."""

    what: Mute | Plan
    done: Future[None]
    """Once a snapshot shows it."""


class LocalService:
    def __init__(self, store: Store, snapshot: Callable[[], Snapshot], commands: SimpleQueue[Command]) -> None:
        self._store, self._snapshot, self._commands = store, snapshot, commands

    def tables(self) -> list[TableStatus]:
        if self.vitals().healthy:
            return self._snapshot().statuses
        stalled = "the daemon's main loop has stopped"
        return [replace(status, judging=False, not_judging_because=stalled) for status in self._snapshot().statuses]

    def vitals(self) -> Vitals:
        snapshot = self._snapshot()
        stalled = time.monotonic() - snapshot.taken_at > STALLED_AFTER_S
        return replace(snapshot.vitals, healthy=False, ready=False) if stalled else snapshot.vitals

    def plan(self, table: str) -> Plan:
        return self._ledger(table).plan

    def stuck(self, query: StuckQuery) -> StuckPage:
        tables = [self._ledger(query.table)] if query.table else self._snapshot().ledgers.values()
        return queries.page(queries.stuck(((self._store, t) for t in tables), query, now_us()), query.limit)

    def key(self, table: str, parts: Parts) -> KeyStory | None:
        ledger = self._ledger(table)
        return queries.story(ledger, queries.typed_key(ledger.plan, parts))

    def mute(self, table: str, keys: list[Parts] | None, for_us: int, reason: str) -> int:
        ledger = self._ledger(table)
        mute = mute_of(ledger.plan, keys, for_us, reason)
        if mute.keys is None:
            count = count_muted_by_all(next(status for status in self.tables() if status.table == table), for_us)
        else:
            count = count_mutable(ledger, list(mute.keys), mute.until)
        await_command(self._commands, Command(mute, Future()))
        return count

    def recheck(self, table: str) -> None:
        check_sweepable(plan := self.plan(table))
        await_command(self._commands, Command(plan, Future()))

    def _ledger(self, name: str) -> TableLedger:
        ledgers = self._snapshot().ledgers
        if name not in ledgers:
            raise UnknownTableError(f"there is no table {name[:200]}; {nearest(name, ledgers)}")
        return ledgers[name]


def mute_of(plan: Plan, keys: list[Parts] | None, for_us: int, reason: str) -> Mute:
    now = now_us()
    typed = None if keys is None else tuple({queries.typed_key(plan, parts) for parts in keys})
    return Mute(now, plan.id, typed, now + for_us if for_us else 0, reason)


def count_muted_by_all(status: TableStatus, for_us: int) -> int:
    return status.muted + (status.diff_count if for_us else 0)


def count_mutable(table: TableLedger, keys: list[Key], until: int) -> int:
    """How many of these keys a mute, or its clearing, changes."""
    records = table.peek(keys) if keys else []
    return sum(1 for record in records if record and record.outcome()[0] in FINDINGS and (until or record.muted_until))


def check_sweepable(plan: Plan) -> None:
    if plan.error or plan.source is None or plan.warehouse is None:
        why = plan.error or "a sweep needs a source and a warehouse that answer"
        raise BadRequestError(f"table: {plan.name} cannot be swept: {why}")


def await_command(commands: SimpleQueue[Command], command: Command) -> None:
    commands.put(command)
    try:
        command.done.result(_COMMAND_S)
    except TimeoutError:
        raise UnavailableError("the daemon has taken this, but not finished it; see `reconciler status`") from None
