"""The engine's store: the shards that this process owns, and the way by which observations reach them.

On one machine there is one shard, and the way is a list. In a cluster it leads through Kafka to other workers.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Protocol

from msgspec.structs import replace

from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import Writes
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import Wanted
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Observation
from reconciler.verdict.records import TableState


class Channel(Protocol):
    """Takes what this process learns of one pipeline to the shards that must fold it."""

    @property
    def timeline(self) -> Timeline:
        """Puts the stream and the sweeps in order of time."""

    @property
    def lookup_timeline(self) -> Timeline:
        """The same for look-ups, which concern this process's own shards only."""

    @property
    def catalogue(self) -> int:
        """Changes when our own shards have folded another list of tables. It is 0 before the first."""

    @property
    def has_room(self) -> bool:
        """Whether more of the stream may be read."""

    def announce(self, plans: Sequence[Plan], new: bool, now: int) -> None:
        """These are all the pipeline's tables. Those that the shards lack are marked `new`, or not."""

    def send(self, observations: list[Observation]) -> None: ...

    def advance(self, frontier: int, acks_from: int, now: int) -> None:
        """All that our own input holds up to `frontier` has been sent."""


class Ledger(ABC):
    def __init__(self, shards: Mapping[int, Shard], count: int) -> None:
        self.shards, self.count = shards, count
        """Our own by their numbers, and how many there are in all."""
        self.first = next(iter(shards.values()))
        self.backlog = False
        """Whether `exchange` left something for the next call."""
        self._told: dict[int, list[Observation]] = {number: [] for number in shards}

    @abstractmethod
    def open_channel(self, pipeline: str) -> Channel: ...

    @abstractmethod
    def close_channel(self, pipeline: str) -> None:
        """What it has not delivered is read again by the next, as after a crash."""

    @abstractmethod
    def exchange(self, now: int) -> Mapping[int, list[Observation]]:
        """Delivers what the channels were sent. Returns, for each of our shards, all that is ready to be folded."""

    @abstractmethod
    def commit(self, steps: Mapping[int, Writes]) -> None:
        """Stores one step of each of these shards. A failure ends the process (rule 11)."""

    @abstractmethod
    def notes(self, prefix: str) -> dict[str, bytes]:
        """The notes that channels were sent, by name."""

    @property
    def leading(self) -> bool:
        """Whether this process discovers tables and sweeps them."""
        return 0 in self.shards

    @property
    def tables(self) -> dict[str, TableLedger]:
        """By the plan's id. Every shard has every table, and these are the first's parts of them."""
        return self.first.tables

    def parts_of(self, table: str) -> list[TableLedger]:
        return [shard.tables[table] for shard in self.shards.values() if table in shard.tables]

    def whole_state(self, table: TableLedger) -> TableState | None:
        """The table's state over all shards, ours or not. None while some cannot be reached."""
        return table.state

    def clock(self, pipeline: str) -> int:
        """The time up to which our shards have folded everything."""
        return min(shard.clocks.get(pipeline, 0) for shard in self.shards.values())

    def tell(self, observations: Sequence[Observation], shard: int | None = None) -> None:
        """For the next step of one of our own shards, or of each."""
        for number in self.shards if shard is None else (shard,):
            self._told[number] += observations

    def receive(self, now: int) -> dict[int, list[Observation]]:
        ready = self.exchange(now)
        told, self._told = self._told, {number: [] for number in self.shards}
        return {number: ready[number] + told[number] if told[number] else ready[number] for number in self.shards}

    def wanted(self, table: str, limit: int, taken: Collection[Key], early: bool, again: bool) -> list[Wanted]:
        """As `Shard.wanted`, with an equal share for each shard."""
        shards = [shard for shard in self.shards.values() if table in shard.tables]
        share = -(-limit // max(len(shards), 1))
        found = [shard.wanted(table, share, taken, early, again) for shard in shards]
        return [want for want in chain(*zip_longest(*found)) if want is not None][:limit]


def merge_states(states: Sequence[TableState]) -> TableState:
    """One table's, from several shards. What does not depend on a shard's keys is taken from the first."""
    if len(states) == 1:
        return states[0]
    counts: Counter[int] = Counter()
    for state in states:
        counts.update(state.counts)
    return replace(
        states[0],
        counts=dict(counts),
        offsets=dict(sorted(item for state in states for item in state.offsets.items())),
        last_change_at=max(state.last_change_at for state in states),
        highest_version=max(state.highest_version for state in states),
        ties=sum(state.ties for state in states),
    )
