"""The engine's store in a cluster: the shards that one worker owns, and the log through which workers reach them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol, TypeAlias

from reconciler.engine.ledger import Ledger, merge_states
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import Writes
from reconciler.ledger.tables import TableLedger
from reconciler.lookup.budget import add_stored
from reconciler.runtime.cluster.channel import ClusterChannel
from reconciler.runtime.cluster.inbox import Inbox
from reconciler.runtime.cluster.messages import Batch
from reconciler.runtime.cluster.outbox import slot_of
from reconciler.verdict.observations import Note, Observation
from reconciler.verdict.records import TableState

Elsewhere: TypeAlias = Callable[[str], list[TableState] | None]
"""A table's states on the other workers, by its id; None while one of them cannot be reached."""


class Transport(Protocol):
    """The two internal topics."""

    def resume(self, offsets: Mapping[int, int]) -> None:
        """Where to go on in the batches of each of our shards."""

    def send(self, shard: int, batch: Batch) -> None:
        """It has landed by the end of the next `commit`."""

    def receive(self, deliver: Callable[[int, int, Batch], None]) -> bool:
        """Calls `deliver` with each batch's shard and offset. Returns whether more may be waiting."""

    def commit(self, steps: Mapping[int, Writes], needed_from: Mapping[int, int]) -> None:
        """Stores each shard's step. Its batches before `needed_from` may then be deleted."""


class ClusterLedger(Ledger):
    def __init__(self, shards: Mapping[int, Shard], count: int, transport: Transport, elsewhere: Elsewhere) -> None:
        super().__init__(shards, count)
        self._transport, self._elsewhere = transport, elsewhere
        self._inboxes = {number: Inbox(shard, count) for number, shard in shards.items()}
        self._channels: dict[str, ClusterChannel] = {}
        transport.resume({number: inbox.next_batch for number, inbox in self._inboxes.items()})

    def open_channel(self, pipeline: str) -> ClusterChannel:
        inboxes = {number: inbox.of(pipeline) for number, inbox in self._inboxes.items()}
        self._channels[pipeline] = ClusterChannel(pipeline, inboxes, self.count)
        return self._channels[pipeline]

    def close_channel(self, pipeline: str) -> None:
        del self._channels[pipeline]

    def exchange(self, now: int) -> dict[int, list[Observation]]:
        for name, channel in self._channels.items():
            self._keep(channel.take_notes())
            channel.timeline.folded(self.clock(name))
            for shard, batch in channel.take_batches(now):
                self._transport.send(shard, batch)
        inboxes = self._inboxes
        self.backlog = self._transport.receive(lambda shard, offset, batch: inboxes[shard].receive(offset, batch, now))
        return {number: inbox.release(self._channels, now) for number, inbox in inboxes.items()}

    def commit(self, steps: Mapping[int, Writes]) -> None:
        self._transport.commit(steps, {number: inbox.needed_from for number, inbox in self._inboxes.items()})

    def whole_state(self, table: TableLedger) -> TableState | None:
        own, others = self.parts_of(table.id), self._elsewhere(table.id)
        if others is None or len(own) < len(self.shards):
            return None
        return merge_states([*(part.state for part in own), *others])

    def notes(self, prefix: str) -> dict[str, bytes]:
        """As `_keep` stored them, though the shards may have had several owners."""
        stored: defaultdict[str, list[bytes]] = defaultdict(list)
        for shard in self.shards.values():
            for name, value in shard.notes(prefix).items():
                stored[name].append(value)
        notes = {}
        for name, values in stored.items():
            kind, in_every_shard = name.partition("/")[2], len(values) == len(self.shards)
            if kind in ("changes", "acks"):
                # How far each former owner had read its partitions. A later time would postdate another's records.
                notes[name] = min(values, key=int) if in_every_shard else b"0"
            elif kind == "billed":
                notes[name] = add_stored(values)
            elif kind == "watched":
                notes[name] = b" ".join(set.intersection(*(set(v.split()) for v in values))) if in_every_shard else b""
            elif not kind.startswith("inbox") and (kind != "stream" or in_every_shard):
                notes[name] = values[0]
        return notes

    def _keep(self, notes: Iterable[Note]) -> None:
        """A bookmark moves with its partition's slot, spending is counted once, and every shard has the rest."""
        for note in notes:
            _, kind, *partition = note.name.split("/")
            if partition:
                self.tell([note], slot_of((partition[0], int(partition[1])), self.count))
            elif kind == "billed":
                self.tell([Note(note.at, note.name, None)])
                self.tell([note], min(self.shards))
            else:
                self.tell([note])
