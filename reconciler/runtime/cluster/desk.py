"""Answers questions about this worker's own shards, for any thread, from snapshots and the ledgers' indexes."""

import time
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.config.settings import Cluster
from reconciler.core.errors import UnavailableError
from reconciler.ledger.store import Store
from reconciler.ledger.tables import TableLedger
from reconciler.runtime.cluster.outbox import shard_of
from reconciler.runtime.cluster.peers import AskKey, AskMute, AskReport, AskStuck, AskSweep, Request
from reconciler.runtime.cluster.reports import Report
from reconciler.runtime.service import Command, await_command, count_mutable
from reconciler.status import queries
from reconciler.status.types import KeyStory, StuckKey
from reconciler.verdict.observations import Mute

_STALE_AFTER_S = 15.0


class View(NamedTuple):
    report: Report
    ledgers: dict[int, tuple[Store, dict[str, TableLedger]]]
    """By shard, and then by the table's name."""
    taken_at: float


class Desk:
    def __init__(self, cluster: Cluster) -> None:
        self.view: View | None = None
        """None between terms."""
        self.commands: SimpleQueue[Command] = SimpleQueue()
        self._cluster = cluster

    def answer(self, request: Request) -> object:
        view, question = self.view, request.question
        if request.cluster != self._cluster.name:
            raise UnavailableError(f"it belongs to the cluster {self._cluster.name}; check cluster.advertise")
        if view is None or view.report.shards != request.shards:
            raise UnavailableError("the shards are being handed over or recovered")
        if time.monotonic() > view.taken_at + _STALE_AFTER_S:
            raise UnavailableError("their worker is making no progress; see its log, and whether Kafka answers")
        match question:
            case AskReport():
                return (
                    replace(view.report, plans=None) if question.catalogues == view.report.catalogues else view.report
                )
            case AskStuck():
                return self._stuck(view, question)
            case AskKey():
                return self._story(view, question)
            case AskMute():
                return self._mute(view, question.mute)
            case AskSweep():
                await_command(self.commands, Command(_ledger(view, 0, question.table).plan, Future()))
        return None

    def _stuck(self, view: View, asked: AskStuck) -> list[tuple[queries.Place, StuckKey]]:
        query = asked.query
        ledgers = [
            (store, table)
            for shard, (store, tables) in view.ledgers.items()
            for table in ([_ledger(view, shard, query.table)] if query.table else tables.values())
        ]
        return queries.stuck(ledgers, query, asked.now)

    def _story(self, view: View, asked: AskKey) -> KeyStory | None:
        return queries.story(_ledger(view, shard_of(asked.key, self._cluster.shards), asked.table), asked.key)

    def _mute(self, view: View, mute: Mute) -> int:
        """Returns how many of the keys that it names it changes."""
        count = 0
        for shard, (_, tables) in view.ledgers.items():
            keys = [key for key in mute.keys or () if shard_of(key, self._cluster.shards) == shard]
            count += sum(count_mutable(table, keys, mute.until) for table in tables.values() if table.id == mute.table)
        await_command(self.commands, Command(mute, Future()))
        return count


def _ledger(view: View, shard: int, table: str) -> TableLedger:
    if (ledger := view.ledgers[shard][1].get(table)) is None:
        raise UnavailableError(f"shard {shard} has not heard of {table} yet")
    return ledger
