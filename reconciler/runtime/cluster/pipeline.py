"""One worker's part of a pipeline: it tails its slots' partitions for all shards, and looks up its own shards' keys.

The owner of shard 0 also discovers and sweeps. It tells the shards its tables as a numbered catalogue, and every
worker tails what its own first shard was told.
"""

from collections.abc import Callable, Mapping

from reconciler.config import Config, Pipeline
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.discovery import Discovery
from reconciler.engine.pipeline import RunningPipeline
from reconciler.ledger.tables import TableLedger
from reconciler.runtime.cluster.holding import Holding
from reconciler.runtime.cluster.messages import Batch, Listing, Mark
from reconciler.runtime.cluster.outbox import Outbox, OwnTimelines, slot_of
from reconciler.stream.survey import Survey
from reconciler.stream.tailer import Tailer
from reconciler.verdict.observations import Note, Observation, TableFound

MAX_AHEAD = 300_000
"""Observations that wait in the shards for a slower worker. Past this, we wait too."""

_TICK_US = SECOND // 2
_REPEAT_US = 2 * SECOND


class _SlotTailer(Tailer):
    def __init__(
        self, name: str, pipeline: Pipeline, kafka: Mapping[str, str], notes: Mapping[str, bytes], holding: Holding
    ) -> None:
        super().__init__(name, pipeline, kafka, notes)
        self._leading = 0 in holding.shards
        for partitions in filter(None, (self._changes, self._acks)):
            partitions.owns = lambda partition: slot_of(partition, holding.count) in holding.shards

    def _sink_moves(self, survey: Survey) -> list[Observation]:
        return super()._sink_moves(survey) if self._leading else []

    def _before_acks(self) -> list[Observation]:
        """The shards work it out, from all workers' marks."""
        return []


class WorkerPipeline(RunningPipeline):
    def __init__(self, name: str, config: Config, holding: Holding, suspects: Callable[[str], int]) -> None:
        """`suspects` counts a table's in the whole cluster."""
        self._holding, self._all_suspects = holding, suspects
        super().__init__(name, config, holding)
        self.leading = 0 in holding.shards
        self.catalogue = 0
        budget = self.lookups.budget
        budget.per_minute = max(budget.per_minute * len(holding.shards) // holding.count, 1)
        timelines = {number: own.inbox.of(name).timeline for number, own in holding.shards.items()}
        self._timeline = OwnTimelines(timelines, holding.count)
        self._outbox = Outbox(holding.count)
        self._watched = holding.notes(f"{name}/").get(f"{name}/watched", b"").decode().split()
        self._announced: tuple[int, list[Plan]] | None = None
        self._latest: Discovery | None = None
        self._notes: list[Note] = []
        self._tailed_to = self._marked_to = self._marked_at = 0

    def gather(self, now: int) -> list[tuple[int, Batch]]:
        """The batches to send, each with its shard. They must have landed before the next call."""
        # A bookmark is stored only once every shard has been sent what comes before it.
        for note in self._notes:
            self._holding.keep(note)
        self._notes = []
        self.frontier = self._holding.clock(self.name)
        self._outbox.folded(self.frontier)
        batches = self._announce(now) if self.leading else []
        self._adopt_catalogue(now)
        if self.discovery is None:
            return batches
        self.lookups.collect(self._timeline, now)
        self.sweeps.collect(self._outbox, now)
        self._tail(now)
        if (billed := self.bytes.stored()) != self._billed:
            self._billed = billed
            self._notes.append(Note(now, f"{self.name}/billed", billed))
        # A shard that has just been recovered knows no marks, so they are repeated even while we wait.
        moved = abs(self._tailed_to - self._marked_to) >= _TICK_US
        if moved or not self._outbox.empty or now >= self._marked_at + _REPEAT_US:
            self._marked_to, self._marked_at = self._tailed_to, now
            acks_from = self.tailer.memory.acks_from if self.tailer else 0
            self._outbox.broadcast(Mark(list(self._holding.shards), self._tailed_to, acks_from))
        return batches + self._batches(self._outbox, self.catalogue)

    def _open_tailer(self, config: Config, notes: dict[str, bytes]) -> Tailer:
        return _SlotTailer(self.name, self.settings, config.kafka, notes, self._holding)

    def _suspects(self, table: TableLedger) -> int:
        return self._all_suspects(table.plan.name)

    def _announce(self, now: int) -> list[tuple[int, Batch]]:
        """A new leader always does, since the last may have died before it had told every shard."""
        latest = self.watcher.latest
        if latest is None or latest is self._latest:
            return []
        self._latest, outbox = latest, Outbox(self._holding.count)
        if self.discovery is not None:
            self.discovery = Discovery(self.discovery.plans, latest.errors)
        if self._announced is None or self._announced[1] != latest.plans:
            self._log_changes(latest.plans)
            former = self._announced[0] if self._announced else self._holding.first.inbox.of(self.name).catalogue
            self._announced = max(now, former + 1), latest.plans
            outbox.hold([TableFound(now, plan, new=self._discovered) for plan in latest.plans], 0)
            outbox.broadcast(Listing([plan.id for plan in latest.plans]))
        self._notes += self._note_first_discovery(latest, now)
        return self._batches(outbox, self._announced[0])

    def _adopt_catalogue(self, now: int) -> None:
        catalogue = self._holding.first.inbox.of(self.name).catalogue
        if catalogue == self.catalogue:
            return
        plans = [table.plan for table in self.tables]
        self.catalogue, self._tailed_to = catalogue, 0
        self.discovery = Discovery(plans, self._latest.errors if self._latest else {})
        if self.tailer:
            watched, self._watched = set(self._watched), [plan.id for plan in plans]
            self._pass_on(self.tailer.watch(plans, [plan for plan in plans if plan.id not in watched], now))
            self._notes.append(Note(now, f"{self.name}/watched", " ".join(self._watched).encode()))

    def _tail(self, now: int) -> None:
        if self.tailer is None:
            self._tailed_to = now
        elif self._outbox.ahead < MAX_AHEAD or self._is_set_back():
            observations, self._tailed_to = self.tailer.turn(self._outbox, now)
            self._pass_on(observations)
        else:
            self.tailer.saturated = False

    def _is_set_back(self) -> bool:
        """A new topic's backlog sets our frontier back, and then what we sent before waits for us."""
        return self._outbox.sent_to > self._tailed_to

    def _pass_on(self, observations: list[Observation]) -> None:
        self._notes += [observation for observation in observations if isinstance(observation, Note)]
        self._outbox.hold([observation for observation in observations if not isinstance(observation, Note)], 0)

    def _batches(self, outbox: Outbox, catalogue: int) -> list[tuple[int, Batch]]:
        return [(shard, Batch(self.name, catalogue, items)) for shard, items in outbox.take().items()]
