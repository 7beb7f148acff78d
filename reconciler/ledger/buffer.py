"""Keeps the records of keys that await an acknowledgement in memory, so that a healthy key is written only once.

A step writes all of its newly buffered records as one journal entry, in the same write as its offsets (rule 11). A
record leaves the buffer when anything next happens to its key, or after BUFFERED_US, and is then written and indexed
like any other. After a restart, the buffer is filled again from the journal.
"""

import sys
from collections import deque
from operator import attrgetter
from typing import Final, NamedTuple

import msgspec

from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.ledger import layout, migration
from reconciler.ledger.store import Store, Writes
from reconciler.verdict.records import DEADLINE, Pending, Record, Schedule

BUFFERED_US: Final = 15 * SECOND

_CHANGED_AT = attrgetter("change.at")
_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(dict[bytes, Record] | list[bytes]).decode


class Capacity:
    """What the buffers of a shard's tables share."""

    def __init__(self, keys_per_step: int) -> None:
        self.free = 20 * keys_per_step
        """It counts the keys of every journal entry that is open, since those are held in memory too."""
        self.smallest_entry = keys_per_step // 200


class _Entry(NamedTuple):
    name: bytes
    earliest: int
    keys: list[Key]


def in_full(record: Record) -> Record:
    """A buffered record, as the rules know it."""
    change = record.change
    return (
        record
        if record.pending
        else Record(change, record.seen, False, Pending(change.at, change.offset, Schedule(DEADLINE, change.at)))
    )


class WriteBuffer:
    def __init__(self, store: Store, records: bytes, indexes: bytes, capacity: Capacity) -> None:
        self.records: dict[Key, Record] = {}
        """Newer than what the store holds for these keys. Whoever takes a record out must write it.

        All are pending, but the fast path leaves `pending` out where it follows from the change; see `in_full`.
        """
        self.added: dict[Key, Record] = {}
        """Those of `records` that came in this step."""
        self._capacity, self._lane = capacity, layout.lane_prefix(indexes, layout.JOURNAL)
        self._entries: deque[_Entry] = deque()
        self._closed: list[bytes] = []
        self._number = 0
        for name, value in store.scan(self._lane, layout.after(self._lane), sys.maxsize):
            self._recover(store, records, name, value)

    def room_for(self, plan: Plan, keys: int) -> int:
        """How many more records may be buffered in a step that touches this many keys."""
        pays = plan.acks and plan.grace_us > BUFFERED_US and keys >= self._capacity.smallest_entry
        return max(self._capacity.free - len(self.added), 0) if pays else 0

    def write_journal(self, writes: Writes) -> None:
        """At the end of each step."""
        while self._closed:
            writes.put(self._closed.pop(), None)
        added, self.added = self.added, {}
        if added:
            earliest = min(map(_CHANGED_AT, added.values()))
            name = self._lane + layout.stamp(self._number) + layout.stamp(earliest)
            self._open(_Entry(name, earliest, list(added)))
            writes.put(name, _encode(added))

    def close_oldest(self, through: int) -> list[Key] | None:
        """Ends the oldest journal entry, if any has a change up to this time or none of its keys is left.

        Returns its keys that are still buffered. They must be written in this step.
        """
        if not self._entries:
            return None
        oldest, records = self._entries[0], self.records
        # Keys mostly leave in the order in which they came, so the search starts from the last.
        is_empty = records.keys().isdisjoint(reversed(oldest.keys))
        if not is_empty and min(entry.earliest for entry in self._entries) > through:
            return None
        self._entries.popleft()
        self._closed.append(oldest.name)
        self._capacity.free += len(oldest.keys)
        return [] if is_empty else list(filter(records.__contains__, oldest.keys))

    def discard(self) -> None:
        """For a table that is dropped."""
        self._capacity.free += sum(len(entry.keys) for entry in self._entries)

    def _open(self, entry: _Entry) -> None:
        self._entries.append(entry)
        self._number = int.from_bytes(entry.name[-16:-8]) + 1
        self._capacity.free -= len(entry.keys)

    def _recover(self, store: Store, prefix: bytes, name: bytes, value: bytes) -> None:
        entry = _decode_entry(value)
        keys = list(entry)
        for key, stored in zip(keys, store.get([prefix + key for key in keys]), strict=True):
            if isinstance(entry, list):
                if record := migration.unindexed_record(stored):
                    self.records[key] = record
            # A record is buffered only with a change that is later than the stored one. So it was not written since.
            elif stored is None or migration.decode_record(stored).change.at < entry[key].change.at:
                self.records[key] = entry[key]
        self._open(_Entry(name, int.from_bytes(name[-8:]), keys))
