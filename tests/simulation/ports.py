"""The engine's ports, with the world in place of Kafka and the databases."""

from bisect import bisect_left, bisect_right

import msgspec

from reconciler.core.errors import DatabaseError
from reconciler.core.versions import ABSENT, NULL, same
from reconciler.discovery import Discovery
from reconciler.lookup.budget import OverBudgetError
from reconciler.lookup.reader import Answer
from reconciler.lookup.schedule import Outcome
from reconciler.stream.health import StreamHealth
from reconciler.stream.partitions import Bookmark, PartitionLane
from reconciler.verdict.observations import (
    ACK_WAIT_US,
    Ack,
    Change,
    LoadedThrough,
    MissedRecords,
    Note,
    Reading,
    RowImage,
    SinkOffsets,
    Swept,
    Truncate,
)
from tests.core.scenario import encoded
from tests.simulation.setup import MAX_READ, QUIET, S
from tests.simulation.world import AT


class Catalogue:
    def __init__(self, plan):
        self.latest = Discovery([plan])

    def refresh(self, reason):
        """The world's table never changes."""


class Partition:
    """A log, and the tailer's place in it."""

    def __init__(self, topic, number, log, notes):
        self.topic, self.log = topic, log
        name = f"shop/{topic}/orders/{number}"
        stored = msgspec.msgpack.decode(notes[name], type=Bookmark) if name in notes else None
        self.lane = PartitionLane(name, stored or Bookmark(0, 0, ""), ACK_WAIT_US if topic == "acks" else 0)
        self.stored = stored and stored.offset
        self.skipped, self.first_at = None, 0


class Stream:
    saturated = False

    def __init__(self, world, table, notes, now):
        self._world, self._setup, self._id = world, world.setup, table
        self._keys = [encoded(key) for key in world.keys]
        self._sink = None
        self.acks_from = int(notes.get("shop/stream", 0))
        self.partitions = []
        for topic, logs in (("changes", world.topic), ("acks", world.ack_topic)):
            for number, log in enumerate(logs):
                partition = Partition(topic, number, log, notes)
                removed = world.removed.get(topic, 0)
                first = bisect_left(log, removed, key=AT) if removed <= now else 0
                if first > partition.lane.next_offset:
                    partition.skipped = first - partition.lane.next_offset if partition.stored is not None else 0
                    partition.lane.next_offset = first
                self.partitions.append(partition)

    def watch(self, plans, added, now):
        return [MissedRecords(now, plan.id, acks=True) for plan in added if self.acks_from]

    def health(self):
        return StreamHealth()

    def turn(self, timeline, now):
        batch = self._tail(now)
        ready, frontier = timeline.release([partition.lane for partition in self.partitions], now)
        batch += ready
        for partition in self.partitions:
            lane = partition.lane
            if partition.stored != lane.resume_offset and partition.skipped is None:
                partition.stored = lane.resume_offset
                bookmark = Bookmark(partition.stored, max(min(lane.read_to, frontier - lane.wait_us), 0), "")
                batch.append(Note(frontier, lane.name, msgspec.msgpack.encode(bookmark)))
        return batch, frontier

    def _tail(self, now):
        told = []
        for partition in self.partitions:
            if now < QUIET and self._setup.is_out(partition.topic, now):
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
            if partition.skipped is not None:
                told.append(
                    MissedRecords(partition.first_at - 1, self._id, partition.topic == "acks", partition.skipped)
                )
                partition.skipped = None
        if self._setup.acks and not self.acks_from:
            self.acks_from = min(partition.first_at for partition in self.partitions if partition.topic == "acks")
            if self.acks_from:
                told.append(Note(now, "shop/stream", b"%d" % self.acks_from))
                # A cluster's shards work this out from the workers' marks.
                told += [MissedRecords(self.acks_from - 1, self._id, acks=True)] * (self._setup.shards == 1)
        if self._setup.sink_group:
            sink = {number: self._world.committed(number, now) for number in range(self._setup.partitions)}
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
        if self._setup.acks == "watermark":
            return LoadedThrough(at, self._id, event.partition, event.offset)
        version = (receipt.version or NULL) if event.write.row else ABSENT
        named = (event.partition, event.offset) if self._setup.acks == "offset" else (-1, -1)
        return Ack(at, self._id, self._keys[event.write.key], version, *named, "rejected" if receipt.error else None)


class Databases:
    """Each read is worked out when it starts, and handed over once its time has passed."""

    def __init__(self, world, random, clock):
        self._world, self._setup, self._random, self._clock = world, world.setup, random, clock
        self._keys = [encoded(key) for key in world.keys]

    def _add_source(self, reading, key, at):
        reading.source = source = self._image(self._world.source_at(key, at - self._setup.lag).row)
        if source.rows and reading.warehouse.rows and source.digest != reading.warehouse.digest:
            reading.differing = ("note",)

    def _image(self, row):
        return RowImage(row.version or NULL, row.copies, row.note if self._setup.columns else 0) if row else RowImage()

    def _shows(self, image, version):
        return image.rows <= 1 and same(image.version, version, self._setup.unit)


class Readers(Databases):
    billed = False

    def __init__(self, world, random, clock):
        super().__init__(world, random, clock)
        self.under_way = []

    def start(self, plan, wanted):
        now = self._clock()
        first, ended = sorted(now + self._random.randrange(MAX_READ) for _ in range(2))
        if self._setup.is_out("budget", now):
            answer, ended = OverBudgetError("the day's bytes are spent"), now
        elif self._setup.is_out("warehouse", first):
            answer, ended = DatabaseError("the warehouse is down"), first
        else:
            answer = Answer([])
            for want in wanted:
                self._read(plan, want, answer, (now, first, ended))
        self.under_way.append((ended, Outcome(plan, wanted, answer)))

    def finished(self):
        now = self._clock()
        done = [outcome for ended, outcome in self.under_way if ended <= now]
        self.under_way = [read for read in self.under_way if read[0] > now]
        return done

    def _read(self, plan, want, answer, times):
        (began, first, ended), key = times, self._keys.index(want.key)
        held = self._image(self._world.warehouse_at(key, first).row)
        answer.readings.append(Reading(began, plan.id, want.key, ended, held))
        if plan.source and (want.source_always or (want.source_on_mismatch and not self._shows(held, want.version))):
            if self._setup.is_out("source", ended):
                answer.source_error = "the source is down"
            else:
                self._add_source(answer.readings[-1], key, ended)


class Scanner(Databases):
    def __init__(self, world, random, clock):
        super().__init__(world, random, clock)
        self._results, self._ends_at = [], 0

    def start(self, plan):
        now, random, ordered = self._clock(), self._random, self._setup.ordered
        if self._setup.is_out("warehouse", now) or self._setup.is_out("source", now):
            self._results, self._ends_at = [DatabaseError("a database is down")], now
            return
        ended = now + random.randrange(2, 25 * S if now < QUIET - 10 * S else 5 * S)
        middle = random.randrange(now + 1, ended)
        suspects, rows = [], [0, 0]
        for key in self._world.keys:
            held = self._image(self._world.warehouse_at(key, random.randrange(now, middle if ordered else ended)).row)
            reading = Reading(now, plan.id, self._keys[key], ended, held, scanned=True, ordered=ordered)
            self._add_source(reading, key, random.randrange(middle if ordered else now, ended))
            rows = [rows[0] + reading.source.rows, rows[1] + held.rows]
            if reading.differing or not self._shows(held, reading.source.version):
                suspects.append(reading)
        self._results = [*([suspects] if suspects else []), Swept(now, plan.id, ended, *rows, len(suspects))]
        self._ends_at = ended

    def take(self):
        return self._results.pop(0) if self._results and self._ends_at <= self._clock() else None
