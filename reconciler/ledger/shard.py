"""A shard is one fold and its ledger. One machine, the cluster and the simulation all drive `step` and `apply`."""

import sys
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.ledger import fast_path, layout
from reconciler.ledger.buffer import Capacity
from reconciler.ledger.store import Store, Writes
from reconciler.ledger.tables import TableLedger, encode
from reconciler.ledger.timers import Wanted, run_timers, wanted_reads
from reconciler.verdict import clocks, reads, table_fold
from reconciler.verdict.observations import (
    Ack,
    Backlog,
    Change,
    Checkpoint,
    LoadedThrough,
    MissedRecords,
    Mute,
    Note,
    Observation,
    Progress,
    Reading,
    SinkOffsets,
    SweepWanted,
    Swept,
    SweptRecent,
    TableDropped,
    TableFound,
    Truncate,
)
from reconciler.verdict.records import TableState

KEYS_PER_STEP = 10_000
"""That timers work on, so that a truncate or a million deadlines cannot stall the stream."""

_STRUCTURAL = {Note, Progress, TableFound, TableDropped}
_STREAMED = {Change, Ack}
_KEYED = {Change, Ack, Reading}
_KEY = attrgetter("key")


class Shard:
    """Belongs to one thread. Each `step` must be followed by `apply`, or the shard be thrown away."""

    def __init__(self, store: Store, keys_per_step: int = KEYS_PER_STEP) -> None:
        self.store = store
        self.tables: dict[str, TableLedger] = {}
        """By the plan's id."""
        self.clocks = {name: int(value) for name, value in self._named(layout.CLOCKS)}
        """By pipeline: the time up to which everything has been folded."""
        self.behind = False
        """Whether the last step had more timers due than it could run."""
        self._keys_per_step, self._capacity = keys_per_step, Capacity(keys_per_step)
        for _, value in store.scan(layout.PLANS, layout.after(layout.PLANS), sys.maxsize):
            plan = msgspec.msgpack.decode(value, type=Plan)
            state = msgspec.msgpack.decode(
                store.get([layout.prefix(layout.STATES, plan.id)])[0] or b"", type=TableState
            )
            self.tables[plan.id] = TableLedger(store, plan, state, self._capacity)
        self._awake = dict.fromkeys(self.tables)
        self._touched: set[TableLedger] = set()

    @property
    def busy(self) -> bool:
        """Whether a step has timers to look at, even without observations."""
        return bool(self._awake)

    def notes(self, prefix: str = "") -> dict[str, bytes]:
        return dict(self._named(layout.NOTES, prefix))

    def step(self, batch: Sequence[Observation]) -> Writes:
        """Runs the timers that earlier steps made due, then folds the batch, which is in order of time."""
        writes = Writes()
        self._run_timers()
        # Tables do not depend on each other, so each table's events are folded together.
        waiting: defaultdict[str, list[Any]] = defaultdict(list)
        progress: list[Progress] = []
        event: Any
        for event in batch:
            if type(event) not in _STRUCTURAL:
                waiting[event.table].append(event)
            elif type(event) is Note:
                writes.put(layout.NOTES + event.name.encode(), event.value)
            elif type(event) is Progress:
                progress.append(event)
            else:
                self._fold_tables(waiting)
                self._add_or_drop(event, writes)
        self._fold_tables(waiting)
        for event in progress:
            self._advance(event, writes)
        for table in self._touched:
            table.flush(writes, self._clock(table))
            self._awake[table.id] = None
        self._touched.clear()
        return writes

    def apply(self, writes: Writes) -> None:
        if writes.keys or writes.drops:
            self.store.write(writes)

    def wanted(
        self, table: str, limit: int, taken: Collection[Key] = (), early: bool = True, again: bool = True
    ) -> list[Wanted]:
        """The keys to read now: the overdue, suspects, those due an `early` look-up, and findings to read `again`.

        Each stays wanted until its Reading is folded, so name those under way in `taken`.
        """
        ledger = self.tables[table]
        return wanted_reads(ledger, self._clock(ledger), limit, taken, early, again)

    def _run_timers(self) -> None:
        allowance = self._keys_per_step
        waiting = deque(self._awake)
        while waiting and allowance > 0:
            table = self.tables[waiting.popleft()]
            used = run_timers(table, self._clock(table), allowance)
            if used:
                allowance -= used
                self._touched.add(table)
        # A table that was worked on goes to the back when it is flushed.
        self._awake = dict.fromkeys(waiting)
        self.behind = allowance <= 0

    def _clock(self, table: TableLedger) -> int:
        return self.clocks.get(table.plan.pipeline, 0)

    def _fold_tables(self, waiting: dict[str, list[Any]]) -> None:
        for table_id, events in waiting.items():
            if table := self.tables.get(table_id):
                self._touched.add(table)
                self._fold_table(table, events)
        waiting.clear()

    def _fold_table(self, table: TableLedger, events: list[Any]) -> None:
        if _STREAMED.issuperset(map(type, events)):
            table.prefetch(map(_KEY, events))
            fast_path.fold_stream(table, events, table.buffer.room_for(table.plan, len(events)))
            return
        table.prefetch(event.key for event in events if type(event) in _KEYED)
        for streamed, run in groupby(events, lambda event: type(event) in _STREAMED):
            if streamed:
                fast_path.fold_stream(table, run, table.buffer.room_for(table.plan, len(events)))
            else:
                for event in run:
                    self._fold_other(table, event)

    def _fold_other(self, table: TableLedger, event: Observation) -> None:
        match event:
            case Reading():
                reads.fold_reading(table, table.edit(event.key), event)
            case Truncate() if event.offset > table.state.offsets.get(event.partition, -1):
                table.state.offsets[event.partition] = event.offset
                table_fold.truncate(table, event)
            case LoadedThrough():
                table_fold.loaded_through(table, event)
            case SinkOffsets():
                table_fold.sink_moved(table, event)
            case MissedRecords():
                table_fold.missed_records(table, event)
            case Backlog():
                clocks.note_backlog(table, event, self._clock(table))
            case Checkpoint():
                table.state.checkpoint = event
            case SweptRecent():
                table.state.recent_until = max(table.state.recent_until, event.until)
            case Swept():
                table_fold.swept(table, event, table.state.counts.get(layout.LIVE, 0))
            case SweepWanted():
                table_fold.sweep_wanted(table, event)
            case Mute(keys=None):
                table_fold.mute_all(table, event)
            case Mute(keys=tuple(keys)):
                for record in table.edit_all(list(keys)):
                    table_fold.mute(record, event.until, event.reason)

    def _add_or_drop(self, event: TableFound | TableDropped, writes: Writes) -> None:
        if isinstance(event, TableFound):
            self._find(event, writes)
        elif table := self.tables.get(event.table):
            self._drop(table, writes)

    def _advance(self, progress: Progress, writes: Writes) -> None:
        if progress.at > self.clocks.get(progress.pipeline, 0):
            self.clocks[progress.pipeline] = progress.at
            writes.put(layout.CLOCKS + progress.pipeline.encode(), b"%d" % progress.at)
            self._awake.update({id_: None for id_, t in self.tables.items() if t.plan.pipeline == progress.pipeline})

    def _find(self, found: TableFound, writes: Writes) -> None:
        plan, table_id = found.plan, found.plan.id
        if table_id not in self.tables:
            state = TableState(found_at=found.at, new=found.new, sweep_wanted_at=found.at)
            for former in [t for t in self.tables.values() if t.plan.table == plan.table and t.plan.name == plan.name]:
                state.found_at, state.new = former.state.found_at, former.state.new
                state.covered_from = state.blind_until = found.at
                self._drop(former, writes)
            self.tables[table_id] = TableLedger(self.store, plan, state, self._capacity)
        table = self.tables[table_id]
        table_fold.replan(table, found)
        self._touched.add(table)
        writes.put(layout.prefix(layout.PLANS, table_id), encode(plan))

    def _drop(self, table: TableLedger, writes: Writes) -> None:
        del self.tables[table.id]
        table.buffer.discard()
        self._touched.discard(table)
        self._awake.pop(table.id, None)
        writes.drops += [(start, layout.after(start)) for start in (table.records, table.indexes)]
        writes.put(layout.prefix(layout.PLANS, table.id), None)
        writes.put(layout.prefix(layout.STATES, table.id), None)

    def _named(self, kind: bytes, prefix: str = "") -> Iterator[tuple[str, bytes]]:
        start = kind + prefix.encode()
        for key, value in self.store.scan(start, layout.after(start), sys.maxsize):
            yield key[1:].decode(), value
