"""Drives the real fold and shard on a store in memory, so that a scenario takes a few lines. Times are seconds."""

from bisect import bisect_left, insort
from collections import Counter

from reconciler.core import keys
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.plan import Plan, Side
from reconciler.core.versions import ABSENT, SECOND
from reconciler.ledger import layout
from reconciler.ledger.buffer import in_full
from reconciler.ledger.migration import decode_record
from reconciler.ledger.shard import Shard
from reconciler.status import queries
from reconciler.status.summary import Tally, oldest_findings, summarise
from reconciler.verdict.observations import (
    ACK_WAIT_US,
    Ack,
    Change,
    LoadedThrough,
    Progress,
    Reading,
    RowImage,
    Swept,
    TableFound,
)

START = 1_800_000_000 * SECOND
ID, UPDATED_AT, NOTE = Column("id", Kind.INT), Column("updated_at", Kind.TIMESTAMP), Column("note", Kind.TEXT)


class MemoryStore:
    def __init__(self):
        self.values, self.order = {}, []

    def get(self, wanted):
        return [self.values.get(key) for key in wanted]

    def scan(self, start, stop, limit):
        first = bisect_left(self.order, start)
        last = min(bisect_left(self.order, stop), first + limit)
        return [(key, self.values[key]) for key in self.order[first:last]]

    def write(self, writes):
        dropped = [(key, None) for start, stop in writes.drops for key, _ in self.scan(start, stop, len(self.order))]
        for key, value in [*dropped, *zip(writes.keys, writes.values, strict=True)]:
            if value is not None:
                if key not in self.values:
                    insort(self.order, key)
                self.values[key] = value
            elif self.values.pop(key, None) is not None:
                del self.order[bisect_left(self.order, key)]


def audit(shard):
    """The stored counts and index entries are exactly what the records call for, and a restart loses no record."""
    for table in shard.tables.values():
        counts, entries = Counter(), set()
        stored = dict(shard.store.scan(table.indexes, layout.after(table.indexes), 10**9))
        journal = {entry for entry in stored if entry[layout.TIME_AT - 1] == layout.JOURNAL}
        for key, record in records_of(table).items():
            for lane, place in layout.places(record, indexed=key not in table.buffer.records):
                counts[lane] += 1
                if place:
                    entries.add(layout.lane_prefix(table.indexes, lane) + place + key)
        assert table.state.counts == counts
        assert stored.keys() - journal == entries
        if journal or table.buffer.records:
            assert Shard(shard.store).tables[table.id].buffer.records == table.buffer.records


def records_of(table):
    stored = table.store.scan(table.records, layout.after(table.records), 10**9)
    return {name[len(table.records) :]: decode_record(value) for name, value in stored} | buffered(table)


def buffered(table):
    return {key: in_full(record) for key, record in table.buffer.records.items()}


def make_plan(source=False, warehouse=False, columns=False, grace=60, **settings):
    side = Side(Table("shop", "orders"), (ID,), UPDATED_AT, (NOTE,) if columns else ())
    defaults = {
        "pipeline": "shop",
        "table": "orders",
        "key": (ID,),
        "updated_at": UPDATED_AT,
        "topic": "cdc.shop.orders",
        "source": side if source else None,
        "warehouse": side if warehouse else None,
        "acks": not warehouse,
        "lookups": warehouse,
        "grace_us": grace * SECOND,
        "confirm_us": grace * SECOND,
        "lookup_every_us": 10 * SECOND,
    }
    return Plan(**defaults | settings)


def version(v):
    """Small numbers stand for seconds after START, 0 for a NULL `updated_at`, and None for no row."""
    return ABSENT if v is None else START + round(v * SECOND) if v else 0


def encoded(key):
    return keys.encode([None if key is None else str(key)])


class Scenario:
    """`source` and `warehouse` map a key to a version, a (version, note) pair, or a list of them."""

    def __init__(self, store=None, **settings):
        self.plan = make_plan(**settings)
        self.shard = Shard(store or MemoryStore())
        self.now = START
        self.source, self.warehouse = {}, {}
        self.source_up = self.warehouse_up = True
        self.budget = 1000
        self.reads = 0
        self.offset = -1
        self.ever_found = set()
        self._held = []
        self.fold(TableFound(self.now, self.plan))

    @property
    def table(self):
        return self.shard.tables[self.plan.id]

    def fold(self, *batch):
        self.shard.apply(self.shard.step(batch))
        while self.shard.busy:
            self.shard.apply(self.shard.step([]))
        audit(self.shard)

    def tell(self, kind, *fields, **named):
        """Folds an observation about the table, dated now."""
        self.fold(kind(self.now, self.plan.id, *fields, **named))

    def restart(self):
        self.shard = Shard(self.shard.store)

    def change(self, key, v, note=None, partition=0, position=0):
        self.offset += 1
        self.source[key] = None if v is None else (v, note)
        self.fold(Change(self.now, self.plan.id, encoded(key), version(v), partition, self.offset, position))
        return self.offset

    def load(self, *loaded):
        self.warehouse |= {key: self.source[key] for key in loaded}

    def ack(self, key, v, offset=-1, error=None):
        self.hold(Ack(self.now + ACK_WAIT_US, self.plan.id, encoded(key), version(v), -1, offset, error))

    def deliver(self, key, v, note=None):
        """A change that the loader loads, and acknowledges if it has a topic for that."""
        self.change(key, v, note)
        self.load(key)
        if self.plan.acks:
            self.ack(key, v)

    def loaded_through(self, offset, partition=0):
        self.hold(LoadedThrough(self.now + ACK_WAIT_US, self.plan.id, partition, offset))

    def hold(self, observation):
        self._held.append((self.now + ACK_WAIT_US, observation))

    def wait(self, seconds):
        """Lets time pass, answering the look-ups that the shard wants."""
        for _ in range(seconds):
            self.now += SECOND
            ripe = [observation for at, observation in self._held if at <= self.now]
            self._held = [(at, observation) for at, observation in self._held if at > self.now]
            self.fold(*ripe, Progress(self.now, "shop"))
            taken = {observation.key for _, observation in self._held if isinstance(observation, Reading)}
            for wanted in self.shard.wanted(self.plan.id, self.budget, taken) if self.budget else ():
                self.reads += 1
                self.hold(self._read(wanted.key, wanted.source_always or wanted.source_on_mismatch))
            self.ever_found |= self.findings().keys()

    def sweep(self, ordered=True):
        for key in self.source | self.warehouse if self.plan.key else ():
            reading = self._read(encoded(key), True)
            if reading.source.version != reading.warehouse.version or reading.differing or reading.warehouse.rows > 1:
                reading.scanned, reading.ordered = True, ordered
                self.hold(reading)
        counts = (sum(row is not None for row in side.values()) for side in (self.source, self.warehouse))
        self.hold(Swept(self.now, self.plan.id, self.now, *counts))

    def story(self, key):
        return queries.story(self.table, encoded(key))

    def state(self, key):
        story = self.story(key)
        return story.state if story else "synced"

    def findings(self):
        """Each finding's state and cause."""
        matches = queries.stuck([(self.shard.store, self.table)], queries.StuckQuery(limit=1000), self.now)
        return {int(found.key[0]): f"{found.state} {found.cause}" for _, found in matches}

    def status(self):
        return summarise(self.plan, [Tally(self.table.state, oldest_findings(self.table))])

    def _read(self, key, both):
        part = keys.decode(key)[0]
        source, warehouse = (self._sight(side.get(part and int(part))) for side in (self.source, self.warehouse))
        both = both and self.source_up and self.warehouse_up and self.plan.source is not None
        differing = ("note",) if both and source.rows and warehouse.rows and source.digest != warehouse.digest else ()
        seen = warehouse if self.warehouse_up else None
        return Reading(self.now, self.plan.id, key, self.now, seen, source if both else None, differing)

    def _sight(self, row):
        if row is None:
            return RowImage()
        rows = row if isinstance(row, list) else [row]
        v, note = rows[0] if isinstance(rows[0], tuple) else (rows[0], None)
        return RowImage(version(v), len(rows), hash(note) % 2**31 if self.plan.compares_columns else 0)
