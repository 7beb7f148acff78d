"""Answers questions about this process's own shards, from snapshots and the ledger's indexes."""

import logging
import threading
from typing import Any

from msgspec.structs import replace

from reconciler.core.errors import DatabaseError, UnavailableError
from reconciler.core.keys import Key
from reconciler.durations import now_us
from reconciler.engine.pipeline import RunningPipeline
from reconciler.history.trend import TrendStore
from reconciler.ledger.tables import TableLedger
from reconciler.lookup.budget import OverBudgetError
from reconciler.lookup.live import read_live
from reconciler.runtime.host import Host, Snapshot
from reconciler.runtime.requests import (
    AskForget,
    AskKey,
    AskLive,
    AskMute,
    AskReport,
    AskStuck,
    AskSweep,
    AskTrend,
    Question,
)
from reconciler.status import queries
from reconciler.status.live import live_story
from reconciler.status.types import BadRequestError, KeyStory
from reconciler.verdict.observations import Mute, Note, TableDropped
from reconciler.verdict.records import FINDINGS

log = logging.getLogger(__name__)

LIVE_READS_AT_ONCE = 2

_LIVE_WAIT_S = 2.0


class ShardAnswers:
    """For any thread but the one that folds."""

    def __init__(self, host: Host) -> None:
        self._host, self._engine = host, host.engine
        self._live_reads = threading.Semaphore(LIVE_READS_AT_ONCE)

    @property
    def snapshot(self) -> Snapshot:
        return self._host.snapshot

    def answer(self, question: Question) -> Any:
        snapshot = self.snapshot
        match question:
            case AskReport(catalogues):
                return (
                    replace(snapshot.report, plans=[]) if catalogues == snapshot.report.catalogues else snapshot.report
                )
            case AskStuck(query, now):
                asked = [self._parts_of(query.table)] if query.table else snapshot.tables.values()
                return queries.stuck(((part.store, part) for parts in asked for part in parts), query, now)
            case AskKey(table, key):
                return self._story(table, key)
            case AskLive(table, key):
                return self._live_story(table, key)
            case AskTrend(slots):
                return TrendStore(self._host.pipelines.config.state_dir).rows(slots)
            case AskMute(mute):
                return self._mute(mute)
            case AskSweep(table):
                plan = self._parts_of(table)[0].plan
                self._host.run_on_loop(lambda: self._engine.pipelines[plan.pipeline].sweeps.ask(plan, now_us()))
            case AskForget(pipeline):
                self._host.run_on_loop(lambda: self._forget(pipeline))
        return None

    def _parts_of(self, table: str) -> list[TableLedger]:
        if (parts := self.snapshot.tables.get(table)) is None:
            raise UnavailableError(f"these shards have not heard of {table} yet")
        return parts

    def _story(self, table: str, key: Key) -> KeyStory | None:
        return next(filter(None, (queries.story(part, key) for part in self._parts_of(table))), None)

    def _live_story(self, table: str, key: Key) -> KeyStory:
        """The databases are read on the caller's thread, so a slow one holds up nothing else."""
        plan, allowed = self._parts_of(table)[0].plan, list[RunningPipeline]()

        def charge() -> None:
            if (pipeline := self._engine.pipelines.get(plan.pipeline)) and pipeline.lookups.spend_one(now_us()):
                allowed.append(pipeline)

        if not self._live_reads.acquire(timeout=_LIVE_WAIT_S):
            raise UnavailableError(f"{LIVE_READS_AT_ONCE} live reads are waiting for the databases; try again")
        try:
            self._host.run_on_loop(charge)
            if not allowed:
                raise UnavailableError("lookups.max_keys_per_minute is spent; try again in a few seconds, or raise it")
            read = read_live(plan, key, allowed[0].settings, allowed[0].ports.bytes)
        except (DatabaseError, OverBudgetError) as error:
            raise UnavailableError(f"{plan.name} cannot be read: {error}") from None
        finally:
            self._live_reads.release()
        return live_story(plan, self._story(table, key), read)

    def _mute(self, mute: Mute) -> int:
        """Returns how many of the keys that it names it changes."""
        parts = [part for parts in self.snapshot.tables.values() for part in parts if part.id == mute.table]
        records = (record for part in parts for record in part.peek(list(mute.keys))) if mute.keys else ()
        count = sum(1 for r in records if r and r.outcome()[0] in FINDINGS and (mute.until or r.muted))
        self._host.run_on_loop(lambda: self._engine.ledger.tell([mute]))
        return count

    def _forget(self, pipeline: str) -> None:
        ledger, now = self._engine.ledger, now_us()
        if pipeline in self._engine.pipelines:
            raise BadRequestError(f"pipeline: {pipeline} is in the config; remove it there, and reload, first")
        for number, shard in ledger.shards.items():
            ledger.tell([TableDropped(now, t.id) for t in shard.tables.values() if t.plan.pipeline == pipeline], number)
            ledger.tell([Note(now, name, None) for name in shard.notes(f"{pipeline}/")], number)
        log.info("the pipeline %s is dropped from the ledger, as asked", pipeline)
