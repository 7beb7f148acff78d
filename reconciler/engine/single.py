"""The ledger of a process that works alone: one shard, written directly."""

from collections.abc import Mapping, Sequence

from reconciler.core.plan import Plan
from reconciler.engine.ledger import Ledger
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import Writes
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Observation, Progress, TableDropped, TableFound


class SingleLedger(Ledger):
    def __init__(self, shard: Shard, tick_us: int) -> None:
        """While nothing happens, a pipeline's clock moves in steps of `tick_us`."""
        super().__init__({0: shard}, 1)
        self._tick_us = tick_us
        self._channels: dict[str, DirectChannel] = {}

    def open_channel(self, pipeline: str) -> "DirectChannel":
        self._channels[pipeline] = DirectChannel(pipeline, self.first, self._tick_us)
        return self._channels[pipeline]

    def close_channel(self, pipeline: str) -> None:
        del self._channels[pipeline]

    def exchange(self, now: int) -> dict[int, list[Observation]]:
        batch: list[Observation] = []
        for channel in self._channels.values():
            batch += channel.take()
        return {0: batch}

    def commit(self, steps: Mapping[int, Writes]) -> None:
        for writes in steps.values():
            self.first.apply(writes)

    def notes(self, prefix: str) -> dict[str, bytes]:
        return self.first.notes(prefix)


class DirectChannel:
    """All that one turn sends is folded in one step, so offsets and state are one write (rule 11)."""

    has_room = True

    def __init__(self, pipeline: str, shard: Shard, tick_us: int) -> None:
        self.timeline = self.lookup_timeline = Timeline()
        self.catalogue = 0
        self._pipeline, self._shard, self._tick_us = pipeline, shard, tick_us
        self._batch: list[Observation] = []
        self._announced = self._frontier = 0

    def announce(self, plans: Sequence[Plan], new: bool, now: int) -> None:
        known = {t.id: t.plan for t in self._shard.tables.values() if t.plan.pipeline == self._pipeline}
        self._batch += [TableFound(now, plan, new) for plan in plans if plan != known.get(plan.id)]
        self._batch += [TableDropped(now, table) for table in known.keys() - {plan.id for plan in plans}]
        self._announced += 1

    def send(self, observations: list[Observation]) -> None:
        self._batch += observations

    def advance(self, frontier: int, acks_from: int, now: int) -> None:
        if frontier > self._frontier and (self._batch or frontier >= self._frontier + self._tick_us):
            self._frontier = frontier
            self._batch.append(Progress(frontier, self._pipeline))

    def take(self) -> list[Observation]:
        batch, self._batch, self.catalogue = self._batch, [], self._announced
        return batch
