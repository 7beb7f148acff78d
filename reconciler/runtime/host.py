"""Turns the engine of a daemon, and publishes snapshots and takes commands for other threads."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

from reconciler.config import Config
from reconciler.core.errors import UnavailableError
from reconciler.durations import now_us
from reconciler.engine.ledger import Ledger
from reconciler.engine.loop import Engine
from reconciler.ledger.tables import TableLedger
from reconciler.runtime.wiring import OpenTailer, Pipelines
from reconciler.status.reports import Report, Reporter
from reconciler.status.types import BadRequestError, Vitals
from reconciler.status.vitals import vitals_of
from reconciler.stream.tailer import Tailer

IDLE_S = 0.05
"""The pause after a turn that left nothing to do."""
STALLED_AFTER_S = 60.0

_SNAPSHOT_S = 0.25
_COMMAND_S = 30.0


class Snapshot(NamedTuple):
    report: Report
    vitals: Vitals
    tables: dict[str, list[TableLedger]]
    """By name, each with its part in each of our shards."""
    taken_at: float


class Host:
    """`run_on_loop` and `snapshot` are for any thread. The rest belongs to the thread that folds."""

    def __init__(
        self, config: Config, ledger: Ledger, ledger_bytes: Callable[[], int], open_tailer: OpenTailer = Tailer
    ) -> None:
        """Connects to nothing until `turn` is called."""
        self.engine = Engine(now_us, ledger)
        self.pipelines = Pipelines(config, self.engine, open_tailer)
        self._ledger_bytes, self._reporter = ledger_bytes, Reporter(self.engine)
        self._commands: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._unanswered: list[Future[None]] = []
        self._closed = False
        self.snapshot = self._take_snapshot()

    def turn(self, published: Callable[[], None] = lambda: None) -> bool:
        """Returns whether there is more to do at once. `published` is called after each new snapshot."""
        self._run_commands()
        self.pipelines.keep_running()
        more = self.engine.turn()
        shares = len(self.engine.ledger.tables) * len(self.engine.ledger.shards)
        if self._unanswered or time.monotonic() >= self.snapshot.taken_at + _SNAPSHOT_S + shares / 10_000:
            self.snapshot = self._take_snapshot()
            published()
            self._answer_commands()
        return more

    def close(self) -> None:
        self._closed = True
        while not self._commands.empty():
            self._unanswered.append(self._commands.get()[1])
        while self._unanswered:
            self._unanswered.pop().set_exception(UnavailableError("the shards were handed over or closed; ask again"))
        self.pipelines.close()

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
