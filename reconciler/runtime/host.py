"""Runs the engine on real Kafka and databases, and lets other threads ask about this process's own shards."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeAlias

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.core.errors import DatabaseError, UnavailableError
from reconciler.core.keys import Key
from reconciler.discovery.connect.watcher import ConnectWatcher
from reconciler.discovery.watcher import CatalogueWatcher
from reconciler.durations import now_us
from reconciler.engine.ledger import Ledger
from reconciler.engine.loop import Engine
from reconciler.engine.pipeline import RunningPipeline
from reconciler.engine.ports import Ports, Stream
from reconciler.history.trend import TrendStore
from reconciler.ledger.tables import TableLedger
from reconciler.lookup.budget import ByteBudget, OverBudgetError
from reconciler.lookup.live import read_live
from reconciler.lookup.pool import ReaderPool
from reconciler.lookup.source_thread import BackgroundSourceReader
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
from reconciler.runtime.threads import Threads
from reconciler.status import queries
from reconciler.status.live import live_story
from reconciler.status.reports import Report, Reporter
from reconciler.status.types import BadRequestError, KeyStory, Vitals
from reconciler.status.verdicts import leftover_notice
from reconciler.status.vitals import vitals_of
from reconciler.stream.tailer import Tailer
from reconciler.stream.waiting import WaitingStream
from reconciler.sweep.scanner import BackgroundScanner
from reconciler.verdict.observations import Mute, Note, TableDropped
from reconciler.verdict.records import FINDINGS

log = logging.getLogger(__name__)

IDLE_S = 0.05
"""The pause after a turn that left nothing to do."""
STALLED_AFTER_S = 60.0
LIVE_READS_AT_ONCE = 2

_LIVE_WAIT_S = 2.0
_SNAPSHOT_S = 0.25
_COMMAND_S = 30.0

OpenTailer: TypeAlias = Callable[..., Tailer]


class Snapshot(NamedTuple):
    report: Report
    vitals: Vitals
    tables: dict[str, list[TableLedger]]
    """By name, each with its part in each of our shards."""
    taken_at: float


class Host:
    """`answer`, `run_on_loop` and `snapshot` are for any thread. The rest belongs to the thread that folds."""

    def __init__(
        self, config: Config, ledger: Ledger, ledger_bytes: Callable[[], int], open_tailer: OpenTailer = Tailer
    ) -> None:
        """Connects to nothing until `turn` is called."""
        self.config, self.engine = config, Engine(now_us, ledger)
        self._ledger_bytes, self._open_tailer = ledger_bytes, open_tailer
        self._reporter = Reporter(self.engine)
        self._running: dict[str, tuple[ExitStack, Threads]] = {}
        self._connect: dict[str, ConnectWatcher] = {}
        self._commands: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._unanswered: list[Future[None]] = []
        self._live_reads = threading.Semaphore(LIVE_READS_AT_ONCE)
        self._closed = False
        try:
            for name in config.pipelines:
                self._start(name)
        except BaseException:
            self.close()
            raise
        self.snapshot = self._take_snapshot()
        self._warn_of_leftovers()

    def turn(self, published: Callable[[], None] = lambda: None) -> bool:
        """Returns whether there is more to do at once. `published` is called after each new snapshot."""
        for _, threads in self._running.values():
            threads.keep_running()
        self._run_commands()
        self._follow_connectors()
        more = self.engine.turn()
        shares = len(self.engine.ledger.tables) * len(self.engine.ledger.shards)
        if self._unanswered or time.monotonic() >= self.snapshot.taken_at + _SNAPSHOT_S + shares / 10_000:
            self.snapshot = self._take_snapshot()
            published()
            self._answer_commands()
        return more

    def reconfigure(self, config: Config) -> None:
        """A pipeline whose settings have changed goes on from the ledger, as after a restart. Others are left alone."""
        former, self.config = self.config, config
        shared_changed = (config.kafka, config.spark) != (former.kafka, former.spark)
        for name in former.pipelines.keys() - config.pipelines.keys():
            self._stop(name)
        for name, settings in config.pipelines.items():
            if name not in former.pipelines:
                self._start(name)
            elif shared_changed or settings != former.pipelines[name]:
                self.restart(name)
        self._warn_of_leftovers()

    def restart(self, name: str) -> None:
        self._stop(name)
        self._start(name)

    def close(self) -> None:
        self._closed = True
        while not self._commands.empty():
            self._unanswered.append(self._commands.get()[1])
        while self._unanswered:
            self._unanswered.pop().set_exception(UnavailableError("the shards were handed over or closed; ask again"))
        for _, threads in self._running.values():
            threads.ask_to_stop()
        for name in list(self._running):
            self._stop(name)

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
                return TrendStore(self.config.state_dir).rows(slots)
            case AskMute(mute):
                return self._mute(mute)
            case AskSweep(table):
                plan = self._parts_of(table)[0].plan
                self.run_on_loop(lambda: self.engine.pipelines[plan.pipeline].sweeps.ask(plan, now_us()))
            case AskForget(pipeline):
                self.run_on_loop(lambda: self._forget(pipeline))
        return None

    def run_on_loop(self, command: Callable[[], None]) -> None:
        """Has the thread that folds call it between two turns. Returns once a snapshot shows what it did."""
        if self._closed:
            raise UnavailableError("the shards were handed over or closed; ask again")
        done: Future[None] = Future()
        self._commands.put((command, done))
        try:
            done.result(_COMMAND_S)
        except TimeoutError:
            raise UnavailableError("the daemon has taken this, but not finished it; see `reconciler status`") from None

    def _start(self, name: str) -> None:
        config, ledger = self.config, self.engine.ledger
        notes = ledger.notes(f"{name}/")
        with ExitStack() as stack:
            watcher = self._open_catalogue(name)
            connect = watcher if isinstance(watcher, ConnectWatcher) else None
            settings, tailer = connect.settings if connect else config.pipelines[name], None
            stream: Stream | None = None
            if connect and not connect.has_settings:
                stream = WaitingStream(lambda: connect.error)
            elif settings.streams:
                stream = tailer = stack.enter_context(closing(self._open_tailer(name, settings, config.kafka, notes)))
            threads = stack.enter_context(closing(Threads(name)))
            if connect:
                threads.add(connect.keep_asking)
            billed = ByteBudget(settings.lookups.max_bytes_per_day, notes.get(f"{name}/billed"))
            scanner = BackgroundScanner(config, config.state_dir / "sweeps" / name, billed)
            if tailer:
                threads.add(tailer.topic_watcher.keep_watching)
            source = BackgroundSourceReader(settings.source) if tailer and settings.source and ledger.leading else None
            if source:
                threads.add(source.keep_reading)
            if ledger.leading:
                threads.add(watcher.keep_discovering)
                threads.add(scanner.keep_sweeping)
            readers = ReaderPool(settings, billed, threads.add)
            self.engine.start(name, settings, Ports(watcher, stream, readers, scanner, billed, source))
            self._running[name] = stack.pop_all(), threads

    def _open_catalogue(self, name: str) -> CatalogueWatcher | ConnectWatcher:
        settings, former = self.config.pipelines[name], self._connect.pop(name, None)
        known = [table.plan for table in self.engine.ledger.tables.values() if table.plan.pipeline == name]
        if settings.connect is None:
            return CatalogueWatcher(name, settings, known)
        self._connect[name] = ConnectWatcher(name, settings, self.config.state_dir, known, former)
        return self._connect[name]

    def _follow_connectors(self) -> None:
        for name in [name for name, connect in self._connect.items() if connect.outdated and name in self._running]:
            log.info("%s: starting with its connectors' present settings", name)
            self.restart(name)

    def _stop(self, name: str) -> None:
        self.engine.stop(name)
        self._running.pop(name)[0].close()

    def _warn_of_leftovers(self) -> None:
        for name in self.engine.leftover_pipelines():
            log.warning("%s", leftover_notice(name))

    def _run_commands(self) -> None:
        while not self._commands.empty():
            command, done = self._commands.get()
            try:
                command()
            except BadRequestError as error:
                done.set_exception(error)
            else:
                self._unanswered.append(done)

    def _answer_commands(self) -> None:
        parts = (part for parts in self.snapshot.tables.values() for part in parts)
        if self._unanswered and not any(walk.purpose == "mute" for part in parts for walk in part.state.walks):
            while self._unanswered:
                self._unanswered.pop().set_result(None)

    def _take_snapshot(self) -> Snapshot:
        engine = self.engine
        tables = {t.plan.name: engine.ledger.parts_of(t.id) for p in engine.pipelines.values() for t in p.tables}
        return Snapshot(self._reporter.report(), vitals_of(engine, self._ledger_bytes()), tables, time.monotonic())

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
            if (pipeline := self.engine.pipelines.get(plan.pipeline)) and pipeline.lookups.spend_one(now_us()):
                allowed.append(pipeline)

        if not self._live_reads.acquire(timeout=_LIVE_WAIT_S):
            raise UnavailableError(f"{LIVE_READS_AT_ONCE} live reads are waiting for the databases; try again")
        try:
            self.run_on_loop(charge)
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
        self.run_on_loop(lambda: self.engine.ledger.tell([mute]))
        return count

    def _forget(self, pipeline: str) -> None:
        ledger, now = self.engine.ledger, now_us()
        if pipeline in self.engine.pipelines:
            raise BadRequestError(f"pipeline: {pipeline} is in the config; remove it there, and reload, first")
        for number, shard in ledger.shards.items():
            ledger.tell([TableDropped(now, t.id) for t in shard.tables.values() if t.plan.pipeline == pipeline], number)
            ledger.tell([Note(now, name, None) for name in shard.notes(f"{pipeline}/")], number)
        log.info("the pipeline %s is dropped from the ledger, as asked", pipeline)
