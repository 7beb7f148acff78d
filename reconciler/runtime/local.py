"""The one thread that tails, folds and writes."""

import gc
import threading
import time
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Self

from reconciler.config import Config
from reconciler.durations import now_us
from reconciler.engine.pipeline import RunningPipeline
from reconciler.engine.threads import Threads
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import RocksStore
from reconciler.runtime.service import Command, LocalService, Snapshot
from reconciler.runtime.snapshots import Snapshots
from reconciler.runtime.state_dir import own_state_dir
from reconciler.status.types import Service, Vitals
from reconciler.stream.kafka import check_settings
from reconciler.verdict.observations import Mute, Observation

_IDLE_S = 0.05
_SNAPSHOT_S = 0.25


class Daemon:
    """Entering opens the ledger, and raises ReconcilerError. `service` answers from then on, for any thread."""

    service: Service

    def __init__(self, config: Config) -> None:
        self._config = config
        self._commands: SimpleQueue[Command] = SimpleQueue()
        self._unanswered: list[Command] = []

    def __enter__(self) -> Self:
        config, now = self._config, now_us()
        if any(pipeline.changes for pipeline in config.pipelines.values()):
            check_settings(config.kafka)
        with ExitStack() as stack:
            stack.enter_context(own_state_dir(config.state_dir))
            self._store = stack.enter_context(closing(RocksStore(config.state_dir / "ledger")))
            self._shard = Shard(self._store)
            self._pipelines = {
                name: stack.enter_context(closing(RunningPipeline(name, config, self._shard)))
                for name in config.pipelines
            }
            self._snapshots = {name: Snapshots(p, self._store, now) for name, p in self._pipelines.items()}
            self._publish(now)
            self.service = LocalService(self._store, lambda: self._snapshot, self._commands)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set. A failed write, or a thread that dies, ends it with that error."""
        # A batch allocates many objects that live briefly and form no cycles.
        gc.set_threshold(100_000)
        with closing(Threads()) as threads:
            for pipeline in self._pipelines.values():
                pipeline.start(threads)
            while not stop.is_set():
                threads.check()
                if not self._turn():
                    time.sleep(_IDLE_S)

    def _turn(self) -> bool:
        """Returns whether there is more to do at once."""
        now, shard, pipelines = now_us(), self._shard, self._pipelines.values()
        batch = self._take_commands(now)
        for pipeline in pipelines:
            batch += pipeline.observe(now)
        if batch or shard.busy:
            shard.apply(shard.step(batch))
        now = now_us()
        for pipeline in pipelines:
            pipeline.dispatch(now)
        if self._unanswered or time.monotonic() >= self._snapshot.taken_at + _SNAPSHOT_S:
            self._publish(now)
        return shard.behind or any(pipeline.tailer and pipeline.tailer.saturated for pipeline in pipelines)

    def _take_commands(self, now: int) -> list[Observation]:
        batch: list[Observation] = []
        while not self._commands.empty():
            command = self._commands.get()
            self._unanswered.append(command)
            if isinstance(command.what, Mute):
                batch.append(command.what)
            else:
                self._pipelines[command.what.pipeline].sweeps.ask(command.what, now)
        return batch

    def _publish(self, now: int) -> None:
        snapshots = self._snapshots
        statuses = sorted((s for pipeline in snapshots.values() for s in pipeline.statuses(now)), key=lambda s: s.table)
        vitals = Vitals(
            healthy=True,
            ready=all(pipeline.discovery is not None for pipeline in self._pipelines.values()),
            pipelines={name: pipeline.vitals(now) for name, pipeline in snapshots.items()},
            tables={
                name: counters
                for pipeline in snapshots.values()
                for name, counters in pipeline.counters([self._shard]).items()
            },
            ledger_bytes=self._store.size_bytes(),
        )
        ledgers = {table.plan.name: table for pipeline in self._pipelines.values() for table in pipeline.tables}
        self._snapshot = Snapshot(statuses, vitals, ledgers, time.monotonic())
        if not any(walk.purpose == "mute" for table in ledgers.values() for walk in table.state.walks):
            while self._unanswered:
                self._unanswered.pop().done.set_result(None)
