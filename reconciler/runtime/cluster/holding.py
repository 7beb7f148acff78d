"""The shards that one worker owns, seen as one ledger."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, zip_longest

from reconciler.core.keys import Key
from reconciler.ledger.shard import KEYS_PER_STEP, Shard
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import add_stored
from reconciler.runtime.cluster.changelog import Author, Replica
from reconciler.runtime.cluster.inbox import Inbox
from reconciler.runtime.cluster.outbox import shard_of, slot_of
from reconciler.runtime.cluster.topics import Sender
from reconciler.verdict.observations import Note, Observation


class OwnShard:
    def __init__(self, replica: Replica, sender: Sender, shards: int, owned: int) -> None:
        self.replica, self.author = replica, Author(replica, sender)
        self.shard = Shard(replica.store, max(KEYS_PER_STEP // owned, 100))
        self.inbox = Inbox(self.shard, shards)
        self.waiting: list[Observation] = []
        """For the next step, from this worker itself."""


class Holding:
    def __init__(self, replicas: Mapping[int, Replica], sender: Sender, shards: int) -> None:
        self.count = shards
        """Of the whole cluster."""
        self.shards = {n: OwnShard(replica, sender, shards, len(replicas)) for n, replica in sorted(replicas.items())}
        self.first = next(iter(self.shards.values()))

    @property
    def tables(self) -> dict[str, TableLedger]:
        return self.first.shard.tables

    def notes(self, prefix: str = "") -> dict[str, bytes]:
        """As `keep` stored them, though the shards may have had several owners."""
        stored: defaultdict[str, list[bytes]] = defaultdict(list)
        for own in self.shards.values():
            for name, value in own.shard.notes(prefix).items():
                stored[name].append(value)
        notes = {}
        for name, values in stored.items():
            kind = name.split("/")[1]
            if kind == "billed":
                notes[name] = add_stored(values)
            elif kind == "watched" and len(values) == len(self.shards):
                notes[name] = b" ".join(set.intersection(*(set(value.split()) for value in values)))
            elif kind in ("changes", "acks", "discovered") or (kind == "stream" and len(values) == len(self.shards)):
                notes[name] = values[0]
        return notes

    def keep(self, note: Note) -> None:
        """A bookmark moves with its partition's slot, spending is counted once, and every shard has the rest."""
        _, kind, *partition = note.name.split("/")
        if partition:
            self.shards[slot_of((partition[0], int(partition[1])), self.count)].waiting.append(note)
            return
        for own in self.shards.values():
            own.waiting.append(Note(note.at, note.name, None) if kind == "billed" and own is not self.first else note)

    def wanted(
        self, table: str, limit: int, taken: Collection[Key] = (), early: bool = True, again: bool = True
    ) -> list[Wanted]:
        taken_from: defaultdict[int, set[Key]] = defaultdict(set)
        for key in taken:
            taken_from[shard_of(key, self.count)].add(key)
        shards = {n: own.shard for n, own in self.shards.items() if table in own.shard.tables}
        share = -(-limit // max(len(shards), 1))
        found = [shard.wanted(table, share, taken_from[n], early, again) for n, shard in shards.items()]
        return [want for want in chain(*zip_longest(*found)) if want is not None][:limit]

    def clock(self, pipeline: str) -> int:
        return min(own.shard.clocks.get(pipeline, 0) for own in self.shards.values())
