"""One table's part of a ledger: the records that a step has in hand, and the writes that they come to."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import compress, count, filterfalse
from operator import not_

import msgspec

from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT
from reconciler.ledger import layout
from reconciler.ledger.parking import Parking, Room
from reconciler.ledger.store import Store, Writes
from reconciler.verdict.records import (
    BY_POSITION,
    DEADLINE,
    FORGET,
    FRESH,
    IN_FLIGHT,
    MISSING,
    PARKED,
    REJUDGE,
    Record,
    TableState,
    Watch,
)

encode = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Record).decode

_BLANK = Record()
_copy = Record.__copy__  # type: ignore[attr-defined]
_QUEUES = (FRESH, DEADLINE, FORGET, REJUDGE)


class TableLedger(Watch):
    def __init__(self, store: Store, plan: Plan, state: TableState, room: Room, stored_as: str) -> None:
        super().__init__(plan, state)
        self.id = plan.id
        self.stored_as = stored_as
        """The id in this table's entries. It differs from `id` in a ledger of a release that had other ids."""
        self.records = layout.prefix(layout.RECORDS, stored_as)
        self.indexes = layout.prefix(layout.INDEXES, stored_as)
        self.in_hand: dict[Key, Record] = {}
        self.revision = 0
        """Rises with each step that touches the table."""
        self.listed = 0
        """Rises with each step that adds or removes a finding."""
        self.parking = Parking(store, self.indexes, room)
        self.store = store
        self._stored: list[Record] = []
        """What the ledger holds for the keys in hand, in their order."""
        self._queues = [layout.lane_prefix(self.indexes, lane) for lane in range(REJUDGE + 1)]
        # A queue fills with deleted entries from its front, so each scan starts where the last found its first.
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
        first = self.peek(self.due(layout.REREAD, 2**62, 1))
        return first[0].probe.wake if first and first[0] and first[0].probe else 0

    def take(self, keys: Iterable[Key]) -> None:
        """Brings records in hand with one multi-get. A key that the ledger lacks gets a blank one."""
        wanted = list(dict.fromkeys(filterfalse(self.in_hand.__contains__, keys) if self.in_hand else keys))
        if not wanted:
            return
        values = self.parking.take(wanted)
        unread = list(compress(count(), map(not_, values)))
        if unread:
            records = self.records
            read = self.store.get([records + wanted[index] for index in unread])
            for index, value in compress(zip(unread, read, strict=True), read):
                values[index] = value
        stored = [decode_record(value) if value else _BLANK for value in values]
        self._stored += stored
        self.in_hand.update(
            zip(wanted, [decode_record(encode(r)) if r.probe else _copy(r) for r in stored], strict=True)
        )

    def peek(self, keys: list[Key]) -> list[Record | None]:
        """Stored records, for any thread."""
        return [decode_record(value) if value else None for value in self.store.get([self.records + k for k in keys])]

    def due(self, lane: int, through: int, limit: int, partition: int | None = None) -> list[Key]:
        """A lane's first keys, up to and including a time or an offset."""
        if not self.state.counts.get(lane):
            return []
        start = layout.lane_prefix(self.indexes, lane, partition)
        head, stop = self._heads.get(start, start), start + layout.stamp(through + 1)
        if head >= stop:
            return []
        entries = self.store.scan(head, stop, limit)
        self._heads[start] = entries[0][0] if entries else stop
        return [layout.key_of(entry) for entry, _ in entries]

    def put_back(self, writes: Writes) -> None:
        """Adds the changed records, their index entries and the table's state to one atomic write."""
        added: list[bytes] = []
        removed: list[bytes] = []
        counts = Counter(self.state.counts)
        self._diff_records(writes, added, removed, counts)
        # Entries in order are inserted about twice as fast.
        added.sort()
        removed.sort()
        writes.keys += removed
        writes.keys += added
        writes.values += [None] * len(removed) + [b""] * len(added)
        for start, head in self._heads.items():
            first = bisect_left(added, start)
            if first < len(added) and added[first] < head:
                self._heads[start] = added[first]
        self.state.counts = dict(+counts)
        writes.put(layout.prefix(layout.STATES, self.stored_as), encode(self.state))
        self.in_hand, self._stored = {}, []
        self.revision += 1

    def _diff_records(self, writes: Writes, added: list[bytes], removed: list[bytes], counts: Counter[int]) -> None:
        records, queues, parking = self.records, self._queues, self.parking
        add_key, add_value = writes.keys.append, writes.values.append
        queued, live, flying = [0] * len(queues), 0, 0
        places, parked, earliest = parking.places_for(self.plan, len(self.in_hand)), {}, 2**63
        for (key, new), old in zip(self.in_hand.items(), self._stored, strict=True):
            flags = old.flags
            if flags & PARKED:
                new.flags &= ~PARKED
            if (
                new.verdict | old.verdict <= IN_FLIGHT
                and new.probe is old.probe is None
                and new.changed_at
                and not (new.flags | flags) & BY_POSITION
            ):
                # What `_diff_places` does, several times faster, for nearly all keys of a healthy stream.
                queue, former = new.queue, old.queue
                if places and queue == DEADLINE and not former:
                    new.flags |= PARKED
                    value = parked[key] = encode(new)
                    places -= 1
                    if new.due < earliest:
                        earliest = new.due
                else:
                    if queue != former or new.due != old.due or flags & PARKED:
                        if former and not flags & PARKED:
                            removed.append(queues[former] + old.due.to_bytes(8) + key)
                        if queue:
                            added.append(queues[queue] + new.due.to_bytes(8) + key)
                    elif new == old:
                        continue
                    value = encode(new)
                queued[former] -= 1
                queued[queue] += 1
                flying += new.verdict - old.verdict
                live += (new.version != ABSENT) - (old.version != ABSENT and old is not _BLANK)
            else:
                if new.outcome()[0] < MISSING or not new.muted_until:
                    new.muted_until, new.mute_reason = 0, ""
                if new == old:
                    continue
                self._diff_places(key, old, new, added, removed, counts)
                value = encode(new) if new.changed_at or new.probe else b""
            add_key(records + key)
            add_value(value or None)
        parking.park(parked, earliest, writes)
        counts.update({lane: queued[lane] for lane in _QUEUES} | {layout.LIVE: live, layout.FLYING: flying})

    def _diff_places(
        self, key: Key, old: Record, new: Record, added: list[bytes], removed: list[bytes], counts: Counter[int]
    ) -> None:
        before, now = layout.places(old).items(), layout.places(new).items()
        for places, entries, step in ((before - now, removed, -1), (now - before, added, 1)):
            for lane, place in places:
                counts[lane] += step
                if place is not None:
                    entries.append(layout.lane_prefix(self.indexes, lane) + place + key)
                if layout.listed(lane):
                    self.listed += 1
