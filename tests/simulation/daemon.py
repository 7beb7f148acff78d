"""Drives the real timeline, shards and fold as the daemon does, with the world in place of Kafka and the databases."""

from bisect import bisect_left, bisect_right
from random import Random
from zlib import crc32

import msgspec

from reconciler.core.versions import ABSENT, NULL, same
from reconciler.ledger import layout
from reconciler.ledger.shard import Shard
from reconciler.stream.timeline import Lane, Timeline
from reconciler.verdict.observations import (
    ACK_WAIT_US,
    Ack,
    Change,
    LoadedThrough,
    MissedRecords,
    Note,
    Progress,
    Reading,
    RowImage,
    SinkOffsets,
    Swept,
    TableFound,
    Truncate,
)
from reconciler.verdict.records import CAUSES, FORGET, STATES
from tests.core.scenario import audit, encoded, make_plan
from tests.simulation.setup import BEGIN, END, GRACE, LAST_SWEEP, LOOKUP_EVERY, MAX_READ, MAX_TICK, QUIET, REPAIR, S
from tests.simulation.world import AT


class CrashError(Exception):
    pass


class Partition:
    """A log, and the tailer's place in it."""

    def __init__(self, topic, number, log, bookmark):
        self.topic, self.name, self.log = topic, f"{topic}/{number}", log
        self.lane = Lane(*bookmark or (0, 0), ACK_WAIT_US if topic == "acks" else 0)
        self.stored = bookmark and bookmark[0]
        self.hole, self.first_at = None, 0


class Daemon:
    def __init__(self, world, random, stores):
        self.world, self.setup, self._random, self._stores = world, world.setup, random, stores
        setup = self.setup
        self.plan = make_plan(
            source=setup.sweeps,
            warehouse=setup.sweeps or setup.lookups,
            columns=setup.columns,
            topic="cdc.shop.orders" if setup.stream else None,
            acks=setup.acks is not None,
            lookups=setup.lookups,
            grace_us=GRACE,
            confirm_us=setup.confirm,
            lookup_every_us=LOOKUP_EVERY,
            lag_us=setup.lag,
            unit_us=setup.unit,
            loses_precision=setup.unit > setup.source_unit,
        )
        self.reports = [[(0, "synced", "unknown")] for _ in world.keys]
        """For each key, every change of its state or cause."""
        self.sweeps = []
        """When each sweep that reached all shards began and ended."""
        self.counters = None
        """Those that show a blind spot, when the repair begins."""
        self.trace = None
        # Crashes draw from their own source, so that a change in the number of steps leaves a seed's story alone.
        self._crashes = Random(random.random())
        self._id = self.plan.id
        self._keys = [encoded(key) for key in world.keys]
        self._shard_of = {key: crc32(key) % setup.shards for key in self._keys}
        self._keys_per_step = random.choice((2, 10_000))
        self._schedule = sorted([LAST_SWEEP, *(random.randrange(BEGIN, QUIET) for _ in range(random.randint(0, 4)))])
        self._schedule += [REPAIR + 45 * S] * (setup.stream and not setup.lookups)
        self.shards = None

    def run(self):
        now, shortest = BEGIN, self._random.choice((S // 4, 2 * S, 2 * S))
        while now < END:
            if now >= REPAIR and self.counters is None:
                self.counters = self._count()
            if self.setup.is_out("daemon", now):
                self.shards = None
            else:
                try:
                    self._turn(now)
                except CrashError:
                    self._report(now, [Shard(store) for store in self._stores])
                    self.shards = None
            now += self._random.randrange(shortest if now < QUIET else MAX_TICK - 1, MAX_TICK)
            if now > QUIET and self._is_idle():
                now = max(now, self._next_news(now - MAX_TICK))
        self.counters = self.counters or self._count()
        for shard in self.shards:
            audit(shard)

    def _count(self):
        states = [shard.tables[self._id].state for shard in self.shards]
        return {"ties": sum(s.ties for s in states), "gaps": any(s.lost_offsets or s.covered_from for s in states)}

    def _is_idle(self):
        if self.shards is None or self._timeline.held or any(p.lane.observations for p in self._partitions):
            return False
        states = [shard.tables[self._id].state for shard in self.shards]
        return all(state.counts.keys() <= {layout.LIVE, FORGET} and not state.sweep_wanted_at for state in states)

    def _next_news(self, after):
        """Skipping the turns in which nothing can happen halves the cost of a seed."""
        records = [p.log[p.lane.next_offset].at for p in self._partitions if p.lane.next_offset < len(p.log)]
        last = self.sweeps[-1][0] if self.sweeps else after
        return min([END, *records, *(at for at in self._schedule if at > last and self.setup.sweeps)])

    def _start(self, now):
        self.shards = [Shard(store, self._keys_per_step) for store in self._stores]
        self._timeline, self._taken, self._sweeping, self._sink = Timeline(), set(), False, None
        self._revisions = [None] * len(self.shards)
        notes = [{name: msgspec.msgpack.decode(value) for name, value in s.notes().items()} for s in self.shards]
        self._acks_known = all("acks_from" in stored for stored in notes)
        self._partitions = []
        for topic, logs in (("changes", self.world.topic if self.setup.stream else ()), ("acks", self.world.ack_topic)):
            for number, log in enumerate(logs):
                # A crash between two shards' writes leaves one of them to see some records twice.
                bookmark = min(stored.get(f"{topic}/{number}", []) for stored in notes)
                partition = Partition(topic, number, log, bookmark)
                removed = self.world.removed.get(topic, 0)
                first = bisect_left(log, removed, key=AT) if removed <= now else 0
                if first > partition.lane.next_offset:
                    partition.hole = first - partition.lane.next_offset if bookmark else 0
                    partition.lane.next_offset = first
                self._partitions.append(partition)
        self._fold([TableFound(now, self.plan)], now, may_crash=False)

    def _turn(self, now):
        if self.shards is None:
            self._start(now)
        batch = self._tail(now)
        ready, frontier = self._timeline.release([partition.lane for partition in self._partitions], now)
        batch += ready
        for partition in self._partitions:
            lane = partition.lane
            if partition.stored != lane.resume_offset and partition.hole is None:
                partition.stored = lane.resume_offset
                bookmark = (partition.stored, max(min(lane.read_to, frontier - lane.wait_us), 0))
                batch.append(Note(frontier, partition.name, msgspec.msgpack.encode(bookmark)))
        self._fold([*batch, Progress(frontier, "shop")], now, "crashes" in self.setup.features and now < QUIET)
        for observation in ready:
            if type(observation) is Reading and not observation.scanned:
                self._taken.discard(observation.key)
            elif type(observation) is Swept:
                self._sweeping = False
                self.sweeps.append((observation.at, observation.ended))
        self._report(now, self.shards)
        if self.plan.warehouse and not self.setup.is_out("budget", now):
            self._look_up(now)
        if self.setup.sweeps and not self._sweeping:
            self._sweep_if_due(now)

    def _tail(self, now):
        told = []
        for partition in self._partitions:
            if now < QUIET and self.setup.is_out(partition.topic, now):
                continue
            lane, end = partition.lane, bisect_right(partition.log, now, key=AT)
            for offset in range(lane.next_offset, end):
                record = partition.log[offset]
                [at] = lane.dates([record.stamp], now)
                partition.first_at = partition.first_at or lane.read_to
                lane.observations.append((self._ack if partition.topic == "acks" else self._change)(record, at))
                lane.offsets.append(offset)
                lane.next_offset = offset + 1
            lane.confirm_end(end, now)
            partition.first_at = partition.first_at or now
            if partition.hole is not None:
                told.append(MissedRecords(partition.first_at - 1, self._id, partition.topic == "acks", partition.hole))
                partition.hole = None
        if self.setup.acks and not self._acks_known:
            first_at = min(partition.first_at for partition in self._partitions if partition.topic == "acks")
            if first_at:
                self._acks_known = True
                told += [MissedRecords(first_at - 1, self._id, acks=True), Note(now, "acks_from", b"\x01")]
        if self.setup.sink_group:
            sink = {number: self.world.committed(number, now) for number in range(self.setup.partitions)}
            if sink != self._sink:
                self._sink = sink
                told.append(SinkOffsets(now, self._id, sink))
        return told

    def _change(self, event, at):
        write = event.write
        if write.key is None:
            return Truncate(at, self._id, event.partition, event.offset, write.position)
        version = (write.row.version or NULL) if write.row else ABSENT
        return Change(at, self._id, self._keys[write.key], version, event.partition, event.offset, write.position)

    def _ack(self, receipt, at):
        event = receipt.event
        if self.setup.acks == "watermark":
            return LoadedThrough(at, self._id, event.partition, event.offset)
        version = (receipt.version or NULL) if event.write.row else ABSENT
        named = (event.partition, event.offset) if self.setup.acks == "offset" else (-1, -1)
        return Ack(at, self._id, self._keys[event.write.key], version, *named, "rejected" if receipt.error else None)

    def _fold(self, batch, now, may_crash):
        if self.trace is not None:
            self.trace += [(now, o) for o in batch if not isinstance(o, Note | Progress | TableFound)]
        for number, shard in enumerate(self.shards):
            part = [o for o in batch if not hasattr(o, "key") or self._shard_of[o.key] == number]
            while part or shard.busy:
                writes = shard.step(part)
                if may_crash and self._crashes.random() < 0.01:
                    raise CrashError
                shard.apply(writes)
                part = []

    def _report(self, now, shards):
        for number, shard in enumerate(shards):
            table = shard.tables[self._id]
            if self._revisions[number] == (table, table.revision):
                continue
            self._revisions[number] = (table, table.revision)
            for key, reports, record in zip(self._keys, self.reports, table.peek(self._keys), strict=True):
                if self._shard_of[key] == number:
                    state, cause, _ = record.outcome() if record else (0, 0, 0)
                    if (STATES[state], CAUSES[cause]) != reports[-1][1:]:
                        reports.append((now, STATES[state], CAUSES[cause]))

    def _look_up(self, now):
        for shard in self.shards:
            for wanted in shard.wanted(self._id, 100, self._taken):
                key = self._keys.index(wanted.key)
                first, ended = sorted(now + self._random.randrange(MAX_READ) for _ in range(2))
                reading = Reading(now, self._id, wanted.key, ended, None)
                if not self.setup.is_out("warehouse", first):
                    reading.warehouse = self._sight(self.world.warehouse_at(key, first).row)
                    mismatch = reading.warehouse.rows > 1 or not self._same(reading.warehouse.version, wanted.version)
                    both = wanted.source_always or (wanted.source_on_mismatch and mismatch)
                    if both and self.plan.source and not self.setup.is_out("source", ended):
                        self._add_source(reading, key, ended)
                self._taken.add(wanted.key)
                self._hold([reading], ended)

    def _sweep_if_due(self, now):
        states = [shard.tables[self._id].state for shard in self.shards]
        last = min(state.sweep.at if state.sweep else 0 for state in states)
        due = any(state.sweep_wanted_at for state in states) or any(last < at <= now for at in self._schedule)
        if not due or self.setup.is_out("warehouse", now) or self.setup.is_out("source", now):
            return
        random, ordered = self._random, self.setup.ordered
        ended = now + random.randrange(2, 25 * S if now < QUIET - 10 * S else 5 * S)
        middle = random.randrange(now + 1, ended)
        suspects, rows = [], [0, 0]
        for key in self.world.keys:
            held = self.world.warehouse_at(key, random.randrange(now, middle if ordered else ended))
            reading = Reading(
                now, self._id, self._keys[key], ended, self._sight(held.row), scanned=True, ordered=ordered
            )
            self._add_source(reading, key, random.randrange(middle if ordered else now, ended))
            source, warehouse = reading.source, reading.warehouse
            rows = [rows[0] + source.rows, rows[1] + warehouse.rows]
            if reading.differing or warehouse.rows > 1 or not self._same(source.version, warehouse.version):
                suspects.append(reading)
        self._sweeping = True
        self._hold([*suspects, Swept(now, self._id, ended, *rows, len(suspects))], ended)

    def _hold(self, observations, ended):
        self._timeline.hold(observations, ended + (ACK_WAIT_US if self.setup.stream else 0))

    def _add_source(self, reading, key, at):
        reading.source = source = self._sight(self.world.source_at(key, at - self.setup.lag).row)
        if source.rows and reading.warehouse.rows and source.digest != reading.warehouse.digest:
            reading.differing = ("note",)

    def _sight(self, row):
        return RowImage(row.version or NULL, row.copies, row.note if self.setup.columns else 0) if row else RowImage()

    def _same(self, a, b):
        return same(a, b, self.setup.unit)
