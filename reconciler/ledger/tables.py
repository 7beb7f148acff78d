"""One table's part of a ledger: the records that a step edits, and the writes that they come to."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import filterfalse

import msgspec

from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.ledger import layout
from reconciler.ledger.buffer import Capacity, WriteBuffer, in_full
from reconciler.ledger.layout import Places
from reconciler.ledger.migration import decode_record
from reconciler.ledger.store import Store, Writes
from reconciler.verdict.records import (
    CONFIRM,
    DEADLINE,
    FRESH,
    IN_FLIGHT,
    MISSING,
    Record,
    TableState,
    WatchedTable,
)

encode = msgspec.msgpack.Encoder().encode

_NOWHERE: Places = frozenset()
_NOT_STORED = b"?"


class TableLedger(WatchedTable):
    def __init__(self, store: Store, plan: Plan, state: TableState, capacity: Capacity) -> None:
        super().__init__(plan, state)
        self.id, self.store = plan.id, store
        self.records = layout.prefix(layout.RECORDS, self.id)
        self.indexes = layout.prefix(layout.INDEXES, self.id)
        self.revision = 0
        """Rises with each step that touches the table."""
        self.listed = 0
        """Rises with each step that adds or removes a finding."""
        self.buffer = WriteBuffer(store, self.records, self.indexes, capacity)
        self.fetched: dict[Key, bytes | None] = {}
        """What the store holds for keys that this step will use, until it does."""
        self.settled: dict[Key, Record] = {}
        """Records that this step's fast path has taken from the buffer. They are counted, and yet to be written."""
        self._edits: dict[Key, tuple[Record, bytes | None, Places, int]] = {}
        """Each record, and its value, places and latest change's time before this step."""
        self._moves: Counter[int] = Counter()
        # A lane fills with deleted entries from its front, so each scan starts where the last found its first.
        self._heads: dict[bytes, bytes] = {}

    @property
    def waits(self) -> bool:
        """Whether any key awaits its first verdict."""
        return FRESH in self.state.counts or DEADLINE in self.state.counts

    @property
    def suspects(self) -> int:
        """Keys that await confirmation. A table with no key has one while its counts differ."""
        row_gap = self.state.row_gap
        return self.state.counts.get(layout.CONFIRMING, 0) + bool(row_gap and row_gap.confirming)

    def next_confirmation_at(self) -> int:
        """When the first suspect is due to be read again; 0 if there is none."""
        first = self.first_entries(CONFIRM, 1)
        return layout.time_of(first[0]) if first else 0

    def prefetch(self, keys: Iterable[Key]) -> None:
        """Reads the records that this step will use, with one multi-get."""
        in_memory: Mapping[Key, object]
        for in_memory in (self.buffer.records, self.settled, self._edits):
            keys = filterfalse(in_memory.__contains__, keys) if in_memory else keys
        if wanted := list(dict.fromkeys(keys)):
            self.fetched.update(zip(wanted, self.store.get(list(map(self.records.__add__, wanted))), strict=True))

    def edit(self, key: Key) -> Record:
        """The key's record, or a blank one. What is done to it is written at the end of this step."""
        if edit := self._edits.get(key):
            return edit[0]
        value: bytes | None = _NOT_STORED
        if record := self.buffer.records.pop(key, None):
            record = in_full(record)
            places = layout.places(record, indexed=False)
        elif record := self.settled.pop(key, None):
            places = layout.places(record)
        else:
            value = self.fetched.pop(key) if key in self.fetched else self.store.get([self.records + key])[0]
            record = decode_record(value) if value else Record()
            places = layout.places(record) if value else _NOWHERE
        self._edits[key] = record, value, places, record.change.at
        return record

    def edit_all(self, keys: list[Key]) -> list[Record]:
        self.prefetch(keys)
        return list(map(self.edit, keys))

    def peek(self, keys: list[Key]) -> list[Record | None]:
        """Records as the last step left them, for any thread. They must not be changed."""
        buffered = list(map(self.buffer.records.get, keys))
        stored = self.store.get([self.records + key for key in keys])
        return [
            in_full(new) if new else decode_record(old) if old else None
            for new, old in zip(buffered, stored, strict=True)
        ]

    def due(self, lane: int, through: int, limit: int, partition: int | None = None) -> list[Key]:
        """A lane's first keys, up to and including a time or an offset."""
        return [layout.key_of(entry) for entry in self.first_entries(lane, limit, through, partition)]

    def first_entries(self, lane: int, limit: int, through: int = 2**62, partition: int | None = None) -> list[bytes]:
        """For the thread that folds."""
        if not self.state.counts.get(lane):
            return []
        start = layout.lane_prefix(self.indexes, lane, partition)
        head, stop = self._heads.get(start, start), start + layout.stamp(through + 1)
        if head >= stop:
            return []
        entries = self.store.scan(head, stop, limit)
        self._heads[start] = entries[0][0] if entries else stop
        return [entry for entry, _ in entries]

    def count(self, moves: dict[int, int]) -> None:
        """Adds to the number of keys in some lanes, for records that change without `edit`."""
        self._moves.update(moves)

    def flush(self, writes: Writes, clock: int) -> None:
        """Adds the changed records, their index entries and the table's state to one atomic write."""
        counts, self._moves = self._moves, Counter()
        counts.update(self.state.counts)
        added, removed = self._write_edits(writes, counts, clock)
        # Entries in order are inserted about twice as fast.
        added.sort()
        removed.sort()
        settled = sorted(self.settled)
        writes.keys += [*map(self.records.__add__, settled), *removed, *added]
        writes.values += map(encode, map(self.settled.__getitem__, settled))
        writes.values += [None] * len(removed) + [b""] * len(added)
        self.buffer.write_journal(writes)
        for start, head in self._heads.items():
            first = bisect_left(added, start)
            if first < len(added) and added[first] < head:
                self._heads[start] = added[first]
        self.state.counts = dict(+counts)
        writes.put(layout.prefix(layout.STATES, self.id), encode(self.state))
        self._edits, self.fetched, self.settled = {}, {}, {}
        self.revision += 1

    def _write_edits(self, writes: Writes, counts: Counter[int], clock: int) -> tuple[list[bytes], list[bytes]]:
        """Returns the index entries to add and to remove."""
        added: list[bytes] = []
        removed: list[bytes] = []
        indexes, buffer = self.indexes, self.buffer
        room = buffer.room_for(self.plan, len(self._edits) + len(buffer.added))
        for key, (record, stored, before, changed_at) in self._edits.items():
            _note_finding(record, clock)
            if room and stored is not _NOT_STORED and record.change.at > changed_at and _may_wait(record, before):
                buffer.records[key] = buffer.added[key] = record
                room -= 1
                now = layout.places(record, indexed=False)
            else:
                value = encode(record) if record.change.at or record.difference or record.early_acks else None
                if value == stored:
                    continue
                writes.put(self.records + key, value)
                now = layout.places(record)
            for changed, entries, step in ((before - now, removed, -1), (now - before, added, 1)):
                for lane, place in changed:
                    counts[lane] += step
                    if place:
                        entries.append(b"%b%c%b%b" % (indexes, lane, place, key))
        self.listed += any(entry[layout.TIME_AT - 1] >= layout.LISTINGS for entry in (*added, *removed))
        return added, removed


def _note_finding(record: Record, clock: int) -> None:
    """A mute ends with its finding."""
    if record.outcome()[0] < MISSING:
        record.muted, record.found_at = None, 0
    elif not record.found_at:
        record.found_at = clock


def _may_wait(record: Record, before: Places) -> bool:
    """Whether a record only awaits its acknowledgement, and its stored value is in no index."""
    pending = record.pending
    if pending is None or record.difference or record.early_acks or pending.by_offset:
        return False
    return pending.state == IN_FLIGHT and pending.schedule.queue == DEADLINE and not any(place for _, place in before)
