"""Joins one pipeline's discovery, stream, look-ups and sweeps to a shard."""

import logging
from collections.abc import Collection
from typing import Protocol

from reconciler.config import Config
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.discovery import Discovery
from reconciler.discovery.watcher import CatalogueWatcher
from reconciler.engine.threads import Threads
from reconciler.ledger.tables import TableLedger
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.rounds import THREADS, Lookups, Wanting
from reconciler.stream.tailer import Tailer
from reconciler.stream.timeline import Timeline
from reconciler.sweep.schedule import Sweeps
from reconciler.verdict.observations import ACK_WAIT_US, Note, Observation, Progress, TableDropped, TableFound

log = logging.getLogger(__name__)

_TICK_US = SECOND // 4
_MAX_LAG_TO_READ_US = 60 * SECOND


class Ledger(Wanting, Protocol):
    """A shard, or all the shards of a cluster's worker."""

    @property
    def tables(self) -> dict[str, TableLedger]: ...

    def notes(self, prefix: str = "") -> dict[str, bytes]: ...


class RunningPipeline:
    def __init__(self, name: str, config: Config, shard: Ledger) -> None:
        self.name, self.settings, self._shard = name, config.pipelines[name], shard
        notes = shard.notes(f"{name}/")
        wait_us = ACK_WAIT_US if self.settings.changes else 0
        self.watcher = CatalogueWatcher(name, self.settings, [table.plan for table in self.tables])
        self.tailer = self._open_tailer(config, notes) if self.settings.changes else None
        self.bytes = ByteBudget(self.settings.lookups.max_bytes_per_day, notes.get(f"{name}/billed"))
        self.lookups = Lookups(self.settings, self.bytes, wait_us, self.watcher.hurry)
        self.sweeps = Sweeps(config, config.state_dir / "sweeps" / name, self.bytes, wait_us)
        self.discovery: Discovery | None = None
        self.frontier = 0
        """The time up to which this process has folded everything."""
        self.leading = True
        """Whether this process discovers and sweeps."""
        self._timeline = Timeline()
        self._discovered = f"{name}/discovered" in notes
        self._billed = self.bytes.stored()
        self._dispatched_at = self._swept_for_silence_at = self._rejected = 0

    @property
    def tables(self) -> list[TableLedger]:
        return [table for table in self._shard.tables.values() if table.plan.pipeline == self.name]

    def start(self, threads: Threads) -> None:
        if self.leading:
            threads.start(f"{self.name} discovery", self.watcher.keep_discovering)
        if self.tailer:
            threads.start(f"{self.name} survey", self.tailer.surveyor.keep_surveying)
        for _ in range(THREADS if self.settings.warehouse else 0):
            threads.start(f"{self.name} look-ups", self.lookups.keep_reading)
        if self.leading and self.settings.source and self.settings.warehouse:
            threads.start(f"{self.name} sweeps", self.sweeps.keep_sweeping)

    def observe(self, now: int) -> list[Observation]:
        """All that is ready to be folded."""
        batch = self._adopt_tables(now)
        if self.discovery is None:
            return batch
        self.lookups.collect(self._timeline, now)
        self.sweeps.collect(self._timeline, now)
        ready, frontier = self.tailer.turn(self._timeline, now) if self.tailer else self._timeline.release((), now)
        batch += ready
        if frontier > self.frontier and (ready or frontier >= self.frontier + _TICK_US):
            self.frontier = frontier
            batch.append(Progress(frontier, self.name))
        if (billed := self.bytes.stored()) != self._billed:
            self._billed = billed
            batch.append(Note(now, f"{self.name}/billed", billed))
        return batch

    def dispatch(self, now: int) -> None:
        """After a step: starts the reads that are due. While we are far behind, they would only have to wait."""
        if self.discovery is None or now < self._dispatched_at + _TICK_US // 2:
            return
        self._dispatched_at, tables = now, self.tables
        keeping_up = now - self.frontier < _MAX_LAG_TO_READ_US
        if keeping_up and self.settings.warehouse:
            self.lookups.dispatch(self._shard, tables, self._timeline, self.frontier, now)
        if not self.leading:
            return
        self._sweep_if_silent(tables, now)
        facts = ((table.plan, table.state, self._suspects(table)) for table in tables)
        self.sweeps.dispatch(facts, now, may_start=keeping_up and not self.discovery.errors)
        if self.tailer:
            rejected = sum(counts.total() for counts in self.tailer.rejections.counts.values())
            if rejected != self._rejected:
                self._rejected = rejected
                self.watcher.hurry()

    def silent_since(self) -> int | None:
        """The last sign of the connector's life, if that is longer ago than `max_silence`."""
        limit, tailer = self.settings.max_silence, self.tailer
        if limit is None or tailer is None or tailer.survey is None:
            return None
        return tailer.memory.alive_at if tailer.survey.at - tailer.memory.alive_at > limit else None

    def close(self) -> None:
        if self.tailer:
            self.tailer.close()

    def _open_tailer(self, config: Config, notes: dict[str, bytes]) -> Tailer:
        return Tailer(self.name, self.settings, config.kafka, notes)

    def _suspects(self, table: TableLedger) -> int:
        return table.suspects

    def _adopt_tables(self, now: int) -> list[Observation]:
        discovery = self.watcher.latest
        if discovery is None or discovery is self.discovery:
            return []
        self.discovery = discovery
        known = {table.plan.name: table.plan for table in self.tables}
        plans = {plan.name: plan for plan in discovery.plans}
        added = self._log_changes(discovery.plans)
        batch: list[Observation] = [TableDropped(now, known[name].id) for name in known.keys() - plans.keys()]
        batch += [
            TableFound(now, plan, new=self._discovered) for name, plan in plans.items() if plan != known.get(name)
        ]
        if self.tailer:
            batch += self.tailer.watch(discovery.plans, added, now)
        return batch + self._note_first_discovery(discovery, now)

    def _log_changes(self, plans: Collection[Plan]) -> list[Plan]:
        """Returns the plans that the ledger does not have."""
        for name in {table.plan.name for table in self.tables} - {plan.name for plan in plans}:
            log.info("%s is gone from the source or the config, and is no longer watched", name)
        added = [plan for plan in plans if plan.id not in self._shard.tables]
        for plan in added:
            log.info("%s is watched%s", plan.name, f", but cannot be judged: {plan.error}" if plan.error else "")
        return added

    def _note_first_discovery(self, discovery: Discovery, now: int) -> list[Note]:
        if self._discovered or "source" in discovery.errors:
            return []
        self._discovered = True
        return [Note(now, f"{self.name}/discovered", b"1")]

    def _sweep_if_silent(self, tables: list[TableLedger], now: int) -> None:
        """When silence begins, and again each time that it has doubled."""
        since = self.silent_since()
        if since is not None and now - since >= 2 * (self._swept_for_silence_at - since):
            if self._swept_for_silence_at < since:
                log.warning("%s: no change and no heartbeat within max_silence; check the connector", self.name)
            self._swept_for_silence_at = now
            for table in tables:
                if table.plan.sweep_every_us is not None:
                    self.sweeps.ask(table.plan, now)
