"""A shard's ledger as a copy of its changelog.

Invariants:
- The ledger is the changelog's entries up to `position.offset`, applied in order. Both are stored in one write.
- An entry counts only if it landed at the offset that it names, so of two writers at most one gets on.
- The changelog starts at offset 0 or with a re-emission of the whole ledger that has ended.
"""

import logging
import secrets
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from reconciler.ledger import layout
from reconciler.ledger.store import RocksStore, Writes
from reconciler.ledger.tables import TableLedger, encode
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.messages import MAX_MESSAGE_BYTES, ClusterError, Entry
from reconciler.runtime.cluster.topics import Sender, Topics

log = logging.getLogger(__name__)

MIN_WRITES_TO_REEMIT = 2_000
# The changelog is longest just before a trim: the ledger twice, and 0.6 + 1/4 of it in writes.
_WRITES_PER_ENTRY = 0.6
_SLICE_PER_WRITE = 4
_MIN_SLICE = 5_000
_LEDGER_BYTES = (16 * 2**20, 12 * 2**20)


class Commit(Struct, array_like=True):
    """What an entry's parts hold."""

    writes: Writes
    begins: bool = False
    """A re-emission of the ledger."""
    reemitted: list[tuple[bytes, bytes]] = []
    """A slice of the ledger, as it was before `writes`."""
    ends: bool = False


class Position(Struct):
    changelog_id: str
    offset: int = 0
    """Of the next entry."""
    whole: bool = True
    """False from a gap until a re-emission has ended."""
    began_at: int | None = None
    """The offset of a re-emission that has not ended."""
    needed_from: int = 0
    written: int = 0
    """Keys, since the last re-emission began."""


_ENTRY = msgspec.msgpack.Decoder(Entry)
_COMMIT = msgspec.msgpack.Decoder(Commit)


class Replica:
    """Follows the changelog, unless an `Author` has it."""

    def __init__(self, number: int, directory: Path, topics: Topics) -> None:
        self.number, self.topics = number, topics
        self.store = RocksStore(directory / str(number), *_LEDGER_BYTES)
        stored = self.store.get([layout.POSITION_KEY])[0]
        self.position = msgspec.msgpack.decode(stored, type=Position) if stored else Position(topics.changelog_id)
        self._parts: list[Entry] = []
        if self.position.changelog_id != topics.changelog_id:
            self._wipe(Position(topics.changelog_id))

    def follow(self, offset: int, data: bytes) -> None:
        """Faust skips trimmed offsets without a word, and drops queued messages whenever it resumes."""
        if offset > self.position.offset + len(self._parts):
            self._catch_up(offset + 1)
        else:
            self._take(offset, data)

    def complete(self) -> None:
        """Before its first step. Raises ClusterError if the changelog does not give a whole ledger."""
        end = self.topics.changelog_end(self.number)
        if self.position.offset > end:
            self._wipe(Position(self.topics.changelog_id))
        self._catch_up(end)
        # A writer died between two parts.
        self.position.offset += len(self._parts)
        self._parts = []
        if not self.position.whole:
            raise ClusterError(
                f"{self.topics.changelog} partition {self.number} has lost records that no worker trimmed; stop all "
                "workers and delete both internal topics, to have the ledger rebuilt from the topics and a sweep"
            )

    def apply(self, commit: Commit, parts: int) -> None:
        position, writes = self.position, commit.writes
        if commit.begins:
            position.began_at, position.written = position.offset, 0
        position.offset += parts
        position.written += len(writes.keys)
        if commit.reemitted and not position.whole:
            # Writing these twice after a crash does no harm.
            self.store.write(Writes([], [key for key, _ in commit.reemitted], [v for _, v in commit.reemitted]))
        if commit.ends and position.began_at is not None:
            position.whole, position.needed_from, position.began_at = True, position.began_at, None
        writes.put(layout.POSITION_KEY, encode(position))
        self.store.write(writes)

    def _catch_up(self, end: int) -> None:
        if (start := self.position.offset + len(self._parts)) < end:
            for offset, data in self.topics.read_changelog(self.number, start, end):
                self._take(offset, data)

    def _take(self, offset: int, data: bytes) -> None:
        awaited = self.position.offset + len(self._parts)
        if offset < awaited:
            return
        if offset > awaited:
            log.info("shard %d is recovered from the start of its changelog, at offset %d", self.number, offset)
            self._wipe(Position(self.topics.changelog_id, offset, whole=False))
        entry = messages.decode(data, _ENTRY, f"{self.topics.changelog} partition {self.number} offset {offset}")
        follows = self._parts and (entry.writer, entry.part) == (self._parts[0].writer, len(self._parts))
        if entry.expects != offset or not follows:
            self.position.offset, self._parts = offset, []
        if entry.expects != offset or entry.part != len(self._parts):
            self.position.offset += 1
            return
        self._parts.append(entry)
        if len(self._parts) == entry.parts:
            commit, self._parts = _COMMIT.decode(b"".join(part.data for part in self._parts)), []
            self.apply(commit, entry.parts)

    def _wipe(self, position: Position) -> None:
        self.position, self._parts = position, []
        keys = [layout.VERSION_KEY, layout.POSITION_KEY]
        self.store.write(Writes([(b"\0", b"\xff")], keys, [b"%d" % layout.FORMAT_VERSION, encode(position)]))


class Author:
    """The owner's end of a changelog. `send`, wait for the sender, and then `apply`."""

    def __init__(self, replica: Replica, sender: Sender) -> None:
        replica.complete()
        self._replica, self._sender = replica, sender
        self._writer = secrets.randbits(63)
        self._cursor: bytes | None = None
        self._sent: tuple[Commit, int] | None = None
        self._misplaced = False

    def send(self, writes: Writes, tables: Iterable[TableLedger]) -> None:
        commit = self._with_slice(writes, tables)
        if not (writes.keys or writes.drops or commit.reemitted or commit.ends):
            return
        replica, data = self._replica, encode(commit)
        starts = range(0, len(data), MAX_MESSAGE_BYTES)
        for part, start in enumerate(starts):
            expects = replica.position.offset + part
            entry = Entry(expects, self._writer, part, len(starts), data[start : start + MAX_MESSAGE_BYTES])
            landed = partial(self._landed, expects)
            self._sender.send(replica.topics.changelog, replica.number, messages.encode(entry), landed)
        self._sent = commit, len(starts)

    def apply(self) -> None:
        if self._misplaced:
            raise ClusterError(
                f"another worker has written to shard {self._replica.number}, so this write does not count; "
                "start this worker again, and it recovers"
            )
        if self._sent:
            self._replica.apply(*self._sent)
            self._sent = None

    def _landed(self, expected: int, offset: int) -> None:
        self._misplaced |= offset != expected

    def _with_slice(self, writes: Writes, tables: Iterable[TableLedger]) -> Commit:
        position, commit = self._replica.position, Commit(writes)
        if self._cursor is None:
            overgrown = position.written > MIN_WRITES_TO_REEMIT and position.written > _WRITES_PER_ENTRY * _size(tables)
            # A former owner may have left one unfinished.
            if not overgrown and position.began_at is None:
                return commit
            commit.begins, self._cursor = True, b"\0"
        limit = max(_SLICE_PER_WRITE * len(writes.keys), _MIN_SLICE)
        commit.reemitted = self._replica.store.scan(self._cursor, layout.POSITION_KEY, limit)
        commit.ends = len(commit.reemitted) < limit
        self._cursor = None if commit.ends else commit.reemitted[-1][0] + b"\0"
        return commit


def _size(tables: Iterable[TableLedger]) -> int:
    """About how many entries the ledger has."""
    uncounted = (layout.FLYING, layout.CONFIRMING, layout.UNREADABLE)
    return sum(2 + sum(n for lane, n in table.state.counts.items() if lane not in uncounted) for table in tables)
