"""The engine's ports, with the world in place of Kafka and the databases."""

from bisect import bisect_left, bisect_right

from reconciler.core.errors import DatabaseError
from reconciler.core.routes import route_partition
from reconciler.core.versions import ABSENT, NULL, same
from reconciler.discovery import Discovery
from reconciler.lookup.budget import OverBudgetError
from reconciler.lookup.reader import Answer
from reconciler.lookup.schedule import Outcome
from reconciler.lookup.source import Hints, Summarised, sources_of
from reconciler.stream.backlogs import Backlogs
from reconciler.stream.health import StreamHealth
from reconciler.stream.partitions import Partitions
from reconciler.stream.survey import Survey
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
from reconciler.verdict.source_changes import SourceSummary
from tests.core.scenario import encoded
from tests.simulation.setup import MAX_READ, QUIET, S
from tests.simulation.world import AT

TOPIC = "changes"
MISSPELT = b"?"


class Catalogue:
    def __init__(self, plan):
        self.latest = Discovery([plan])

    def refresh(self, reason):
        """The world's table never changes."""


class Consumer:
    """Stands in for Kafka's. The stream below reads the world's logs itself."""

    def incremental_assign(self, partitions):
        pass


class Stream:
    """The product's own partitions, bookmarks and dating, around the world's logs."""

    saturated = False

    def __init__(self, world, table, notes):
        self._world, self._setup, self._id = world, world.setup, table
        self._keys = [encoded(key) + MISSPELT * ("misspelt" in world.setup.features) for key in world.keys]
        self._sink, self._surveyed_at, self._uncommitted = None, 0, False
        self.acks_from = int(notes.get("shop/stream", 0))
        self._logs = {("changes", n): log for n, log in enumerate(world.heard_topic)}
        self._logs |= {("acks", n): log for n, log in enumerate(world.heard_acks)}
        changes = Partitions(Consumer(), "shop/changes/", notes)
        acks = Partitions(Consumer(), "shop/acks/", notes, ACK_WAIT_US) if self._setup.acks else None
        self._sides, self._backlogs = (
            list(filter(None, (changes, acks))),
            Backlogs(changes, acks, max_in_wait=2 if self._setup.keys % 2 else 1000),
        )

    def lanes(self):
        """Each with its topic and its log."""
        return [(lane, name[0], self._logs[name]) for side in self._sides for name, lane in side.lanes.items()]

    def watch(self, plans, added, now):
        return [MissedRecords(now, plan.id, acks=True) for plan in added if self.acks_from]

    def health(self):
        return StreamHealth(
            paused=self._backlogs.why_no_table_is_judged(self._surveyed_at),
            held_back=self._backlogs.why_topics_are_not_judged(self._surveyed_at),
            uncommitted=[TOPIC] * self._uncommitted,
        )

    def turn(self, timeline, now):
        if self._is_unreadable("acks", now) and "brokers_down" in self._setup.features:
            return [], 0
        # The real consumer may be ahead of the survey, or behind it.
        self._read(now)
        batch = self._survey(now) if now > self._surveyed_at else []
        self._read(now)
        batch += self._missed(now)
        ready, frontier = timeline.release([lane for lane, _, _ in self.lanes()], now)
        self._backlogs.note_released(len(ready), frontier)
        return batch + ready + [note for side in self._sides for note in side.bookmarks(frontier)], frontier

    def _survey(self, now):
        self._surveyed_at = now
        survey = Survey(now, frozenset(("changes", "acks")), {"changes": "", "acks": ""})
        for (topic, number), log in self._logs.items():
            removed = self._world.removed.get(topic, 0)
            first = bisect_left(log, removed, key=AT) if removed <= now else 0
            survey.written[topic, number] = end = bisect_right(log, now, key=AT)
            if topic == "changes" and "open_transaction" in self._setup.features and self._is_unreadable(topic, now):
                began = next(start for start, _, what in self._setup.outages if what == topic)
                end = max(bisect_left(log, began, key=AT), first)
            survey.spans[topic, number] = first, end
        self._uncommitted = "changes" in survey.uncommitted()
        told = self._backlogs.follow(survey, {"changes": [self._id]}, "acks", False, now)
        if self._setup.sink_group:
            sink = {
                self._partition(number): self._world.committed(number, now) for number in range(self._setup.partitions)
            }
            if sink != self._sink:
                self._sink = sink
                told.append(SinkOffsets(now, self._id, sink))
        return told

    def _read(self, now):
        for lane, topic, log in self.lanes():
            if lane.next_offset == len(log) or log[lane.next_offset].at > now:
                continue
            if self._is_unreadable(topic, now):
                continue
            offsets = list(range(lane.next_offset, bisect_right(log, now, key=AT)))
            records = log[offsets[0] : offsets[-1] + 1]
            dates = lane.take(offsets, [record.stamp for record in records], now)
            lane.observations += map(self._ack if topic == "acks" else self._change, records, dates)
            lane.offsets += offsets

    def _is_unreadable(self, topic, now):
        return now < QUIET and self._setup.is_out(topic, now)

    def _missed(self, now):
        told = [
            (skipped.of_acks if topic == "acks" else skipped.of_changes)(self._id, until)
            for side in self._sides
            for (topic, _), skipped, until in side.take_skipped()
        ]
        if self._setup.acks and not self.acks_from:
            self.acks_from = min(lane.first_at for lane, topic, _ in self.lanes() if topic == "acks")
            if self.acks_from:
                told.append(Note(now, "shop/stream", b"%d" % self.acks_from))
                # A cluster's shards work this out from the workers' marks.
                told += [MissedRecords(self.acks_from - 1, self._id, acks=True)] * (self._setup.shards == 1)
        return told

    def _partition(self, number):
        return route_partition(*divmod(number, self._setup.partitions // self._setup.members))

    def _change(self, event, at):
        write, partition = event.write, self._partition(event.partition)
        # Each server's log has positions of its own.
        position = write.position + 10_000 * (write.member % self._setup.servers)
        if write.key is None:
            return Truncate(at, self._id, partition, event.offset, position)
        version = (write.row.version or NULL) if write.row else ABSENT
        return Change(at, self._id, self._keys[write.key], version, partition, event.offset, position)

    def _ack(self, receipt, at):
        event = receipt.event
        if self._setup.acks == "watermark":
            return LoadedThrough(at, self._id, self._partition(event.partition), event.offset)
        version = (receipt.version or NULL) if event.write.row else ABSENT
        named = (self._partition(event.partition), event.offset) if self._setup.acks == "offset" else (-1, -1)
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
        began, first, ended = times
        if want.key.endswith(MISSPELT) or "unfindable" in self._setup.features:
            reads_source = plan.source and (want.source_always or want.source_on_mismatch)
            answer.readings.append(
                Reading(began, plan.id, want.key, ended, RowImage(), RowImage() if reads_source else None)
            )
            return
        key = self._keys.index(want.key)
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

    def start(self, order):
        now, random, ordered = self._clock(), self._random, self._setup.ordered
        plan, self._task = order.plan, order.task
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
        return (self._task, self._results.pop(0)) if self._results and self._ends_at <= self._clock() else None


class SourceReader(Databases):
    """Its hint counts the writes, and now and then a rollback."""

    def __init__(self, world, random, clock):
        super().__init__(world, random, clock)
        self._answer, self._ends_at, self._rollbacks = None, 0, 0

    def ask_for_hints(self, plans):
        now = self._ends_at = self._clock()
        self._rollbacks += self._random.random() < 0.2
        writes = sum(bisect_right(writes, now - self._setup.lag, key=AT) for writes in self._world.source)
        sources = [source for plan in plans for source in sources_of(plan)]
        self._answer = Hints(
            {} if self._setup.is_out("source", now) else dict.fromkeys(sources, writes + self._rollbacks)
        )

    def ask_for_summary(self, plan, source):
        now = self._clock()
        seen_at, self._ends_at = sorted(now + self._random.randrange(MAX_READ // 10) for _ in range(2))
        writes = [self._world.source_at(key, seen_at - self._setup.lag) for key in self._world.keys]
        rows = [write.row for write in writes if write.member % self._setup.servers == int(source.server or 0)]
        versions = sorted(row.version or NULL for row in rows if row)
        summary = SourceSummary(now, self._ends_at, 0, hash(tuple(versions)), max(versions, default=0))
        # The pauses between reads follow from this time, and are kept short of a tick.
        self._answer = Summarised(source, None if self._setup.is_out("source", now) else summary, 1000)

    def take(self):
        answer = self._answer if self._ends_at <= self._clock() else None
        self._answer = None if answer else self._answer
        return answer
