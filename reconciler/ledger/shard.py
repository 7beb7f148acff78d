"""A shard is one fold and its ledger. One machine, the cluster and the simulation all drive `step` and `apply`."""

import sys
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec

from reconciler.core.keys import Key
from reconciler.ledger import layout, migration
from reconciler.ledger.parking import Room
from reconciler.ledger.store import Store, Writes
from reconciler.ledger.tables import TableLedger, encode
from reconciler.ledger.timers import Wanted, do_chores, wanted_reads
from reconciler.verdict import fold, reads, table_fold
from reconciler.verdict.observations import (
    Ack,
    Change,
    LoadedThrough,
    MissedRecords,
    Mute,
    Note,
    Observation,
    Progress,
    Reading,
    SinkOffsets,
    Swept,
    TableDropped,
    TableFound,
    Truncate,
)
from reconciler.verdict.records import TableState

KEYS_PER_STEP = 10_000
"""Of chores, so that a truncate or a million deadlines cannot stall the stream."""

_KEYED = (Change, Ack, Reading)


class Shard:
    """Belongs to one thread. Each `step` must be followed by `apply`, or the shard be thrown away."""

    def __init__(self, store: Store, keys_per_step: int = KEYS_PER_STEP) -> None:
        self.store = store
        self.tables: dict[str, TableLedger] = {}
        """By the plan's id."""
        self.clocks = {name: int(value) for name, value in self._named(layout.CLOCKS)}
        """By pipeline: the time up to which everything has been folded."""
        self.behind = False
        """Whether the last step had more chores than it could do."""
        self._keys_per_step, self._room = keys_per_step, Room(keys_per_step)
        for name, value in store.scan(layout.PLANS, layout.after(layout.PLANS), sys.maxsize):
            plan, stored_as = migration.decode_plan(value), name[len(layout.PLANS) :].hex()
            state = msgspec.msgpack.decode(
                store.get([layout.prefix(layout.STATES, stored_as)])[0] or b"", type=TableState
            )
            self.tables[plan.id] = TableLedger(store, plan, state, self._room, stored_as)
        self._awake = dict.fromkeys(self.tables)
        self._touched: set[TableLedger] = set()

    @property
    def busy(self) -> bool:
        """Whether a step has chores to look for, even without observations."""
        return bool(self._awake)

    def notes(self, prefix: str = "") -> dict[str, bytes]:
        return dict(self._named(layout.NOTES, prefix))

    def step(self, batch: Sequence[Observation]) -> Writes:
        """Does the chores that earlier steps made due, then folds the batch, which is in order of time."""
        writes = Writes()
        self._do_chores()
        keys = self._take(batch)
        tables = self.tables
        change, acknowledge = fold.change, fold.acknowledge
        event: Any
        for event in batch:
            kind = type(event)
            if kind is Change:
                if table := tables.get(event.table):
                    state = table.state
                    if event.offset > state.offsets.get(event.partition, -1):
                        state.offsets[event.partition] = event.offset
                        if event.at > state.last_change_at:
                            state.last_change_at = event.at
                        change(table, table.in_hand[event.key], event)
            elif kind is Ack:
                if table := tables.get(event.table):
                    acknowledge(table, table.in_hand[event.key], event)
            elif kind is TableFound:
                self._find(event, writes).take(keys.get(event.plan.id, ()))
            else:
                self._fold_rare(event, writes)
        for table in self._touched:
            table.put_back(writes)
            self._awake[table.id] = None
        self._touched.clear()
        return writes

    def apply(self, writes: Writes) -> None:
        if writes.keys or writes.drops:
            self.store.write(writes)

    def wanted(
        self, table: str, limit: int, taken: Collection[Key] = (), early: bool = True, again: bool = True
    ) -> list[Wanted]:
        """The keys to read now: the overdue, those due an `early` look-up, and those due to be read `again`.

        Each stays wanted until its Reading is folded, so name those under way in `taken`.
        """
        ledger = self.tables[table]
        return wanted_reads(ledger, self.clocks.get(ledger.plan.pipeline, 0), limit, taken, early, again)

    def _do_chores(self) -> None:
        allowance = self._keys_per_step
        waiting = deque(self._awake)
        while waiting and allowance > 0:
            table = self.tables[waiting.popleft()]
            used = do_chores(table, self.clocks.get(table.plan.pipeline, 0), allowance)
            if used:
                allowance -= used
                self._touched.add(table)
        # A table that was worked on goes to the back when its records are put back.
        self._awake = dict.fromkeys(waiting)
        self.behind = allowance <= 0

    def _take(self, batch: Sequence[Any]) -> dict[str, list[Key]]:
        keys: defaultdict[str, list[Key]] = defaultdict(list)
        for event in batch:
            if type(event) in _KEYED:
                keys[event.table].append(event.key)
        for table_id, wanted in keys.items():
            if table := self.tables.get(table_id):
                table.take(wanted)
                self._touched.add(table)
        return keys

    def _fold_rare(self, event: Any, writes: Writes) -> None:
        if isinstance(event, Note):
            writes.put(layout.NOTES + event.name.encode(), event.value)
        elif isinstance(event, Progress):
            self._advance(event, writes)
        elif table := self.tables.get(event.table):
            self._touched.add(table)
            self._fold_on_table(table, event, writes)

    def _fold_on_table(self, table: TableLedger, event: Observation, writes: Writes) -> None:
        match event:
            case Reading():
                reads.read(table, table.in_hand[event.key], event)
            case Truncate() if event.offset > table.state.offsets.get(event.partition, -1):
                table.state.offsets[event.partition] = event.offset
                table_fold.truncate(table, event)
            case LoadedThrough():
                table_fold.loaded_through(table, event)
            case SinkOffsets():
                table_fold.sink_moved(table, event)
            case MissedRecords():
                table_fold.gap(table, event)
            case Swept():
                table_fold.swept(table, event)
            case Mute(keys=None):
                table_fold.mute_all(table, event)
            case Mute(keys=tuple(keys)):
                table.take(keys)
                for key in keys:
                    table_fold.mute(table.in_hand[key], event.until, event.reason)
            case TableDropped():
                self._drop(table, writes)

    def _advance(self, progress: Progress, writes: Writes) -> None:
        if progress.at > self.clocks.get(progress.pipeline, 0):
            self.clocks[progress.pipeline] = progress.at
            writes.put(layout.CLOCKS + progress.pipeline.encode(), b"%d" % progress.at)
            self._awake.update({id_: None for id_, t in self.tables.items() if t.plan.pipeline == progress.pipeline})

    def _find(self, found: TableFound, writes: Writes) -> TableLedger:
        plan, table_id = found.plan, found.plan.id
        if table_id not in self.tables:
            state = TableState(found_at=found.at, new=found.new, sweep_wanted_at=found.at)
            for former in [t for t in self.tables.values() if t.plan.table == plan.table and t.plan.name == plan.name]:
                state.found_at, state.new = former.state.found_at, former.state.new
                state.covered_from = state.blind_until = found.at
                self._drop(former, writes)
            self.tables[table_id] = TableLedger(self.store, plan, state, self._room, table_id)
        table = self.tables[table_id]
        table.plan = plan
        self._touched.add(table)
        writes.put(layout.prefix(layout.PLANS, table.stored_as), encode(plan))
        return table

    def _drop(self, table: TableLedger, writes: Writes) -> None:
        del self.tables[table.id]
        table.parking.vacate()
        self._touched.discard(table)
        self._awake.pop(table.id, None)
        writes.drops += [(start, layout.after(start)) for start in (table.records, table.indexes)]
        writes.put(layout.prefix(layout.PLANS, table.stored_as), None)
        writes.put(layout.prefix(layout.STATES, table.stored_as), None)

    def _named(self, kind: bytes, prefix: str = "") -> Iterator[tuple[str, bytes]]:
        start = kind + prefix.encode()
        for key, value in self.store.scan(start, layout.after(start), sys.maxsize):
            yield key[1:].decode(), value
