"""A source, a connector, a loader and a warehouse. The daemon only reads, so their whole history is made up front."""

from bisect import bisect_right, insort
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from tests.simulation.setup import BEGIN, END, MAX_SKEW, QUIET, REPAIR, S

AT = attrgetter("at")
ACK_PARTITIONS = 2


class Row(NamedTuple):
    version: int | None
    note: int
    """No two writes share one."""
    copies: int = 1


@dataclass
class Write:
    at: int
    key: int | None
    """None truncates."""
    row: Row | None
    position: int = 0
    captured: bool = True
    member: int = 0


@dataclass
class Event:
    at: int
    """When it was on the topic."""
    sent: int
    stamp: int
    write: Write
    order: int
    partition: int
    offset: int
    replayed: bool
    handled: int = 0
    loaded: bool = False


@dataclass
class Receipt:
    """An acknowledgement on its topic."""

    at: int
    stamp: int
    event: Event
    version: int | None
    error: bool


class Held(NamedTuple):
    """What the warehouse holds for a key from this time on, and the event or the accident that put it there."""

    at: int
    row: Row | None
    order: int
    accident: str | None = None


class Clock:
    """Another machine's."""

    def __init__(self, skew, features, random):
        self._random, self._wild = random, "wild" in features
        self._skews = [(0, self._error() if "skewed" in features and random.random() < 0.7 else skew)]
        for _ in range(random.randint(0, 3) if "stepping" in features else 0):
            insort(self._skews, (random.randrange(BEGIN, QUIET), random.choice((skew, self._error()))))

    def read(self, at):
        skew = next(skew for start, skew in reversed(self._skews) if start <= at)
        return at + (self._error() if self._wild and self._random.random() < 0.1 else skew)

    def _error(self):
        """From 3 seconds to 10 hours, either way."""
        return self._random.choice((-1, 1)) * round(3 * S * 12_000 ** self._random.random())


class World:
    def __init__(self, setup, random, weather):
        self.setup, self._random, self._has = setup, random, setup.features.__contains__
        self.keys = range(setup.keys)
        self.source = [[Write(0, key, None)] for key in self.keys]
        self.warehouse = [[Held(0, None, -1)] for _ in self.keys]
        self.events = []
        self.topic = [[] for _ in range(setup.partitions)]
        self.ack_topic = [[] for _ in range(ACK_PARTITIONS if setup.acks else 0)]
        self._notes = count(1)
        self._connector_clock, self._loader_clock = (
            Clock(random.randint(-MAX_SKEW, MAX_SKEW), setup.features, weather) for _ in range(2)
        )
        self._stalls = self._plan_stalls()
        self._capture(self._write())
        self._load(self.events)
        self._fill_warehouse()
        self._repair()
        self.heard_topic = [[event for event in log if self.is_heard(event.write)] for log in self.topic]
        self.heard_acks = [[r for r in log if self.is_heard(r.event.write)] for log in self.ack_topic]
        """What is on the topics that the daemon reads."""
        self.removed = self._expire()
        """By topic: records before this time were removed while the daemon was down."""

    def source_at(self, key, at):
        return self.source[key][bisect_right(self.source[key], at, key=AT) - 1]

    def warehouse_at(self, key, at):
        return self.warehouse[key][bisect_right(self.warehouse[key], at, key=AT) - 1]

    def is_heard(self, write):
        return write.captured and not (self._has("misrouted") and write.at >= self.setup.connector_fails_at)

    def committed(self, partition, at):
        return bisect_right(self.topic[partition], at, key=attrgetter("handled"))

    def stored(self, row):
        """The row at the warehouse's precision."""
        if row is None or row.version is None:
            return row
        unit = self.setup.unit
        return row._replace(version=(row.version + (unit // 2 if self.setup.rounds else 0)) // unit * unit)

    def _chance(self, feature, p):
        return self._has(feature) and self._random.random() < p

    def _write(self):
        random = self._random
        moments = [(random.randrange(BEGIN, QUIET), key) for key in self.keys for _ in range(random.randint(1, 4))]
        moments += [(at + random.randrange(1, 3 * S), key) for at, key in moments if random.random() < 0.25]
        if self._has("hot"):
            moments += [(random.randrange(BEGIN, QUIET), 0) for _ in range(random.randint(15, 45))]
        if self._has("truncates"):
            moments += [(random.randrange(BEGIN, QUIET), None) for _ in range(random.randint(1, 2))]
        writes, members = [], self.setup.members
        for at, key in sorted(dict(moments).items()):
            if at >= QUIET:
                break
            row, last = None if key is None else self._next_row(key, at), self.source[key or 0][-1]
            captured = not self._chance("uncaptured", 0.15)
            captured &= not (self._has("stopped") and at >= self.setup.connector_fails_at)
            member = random.randrange(members) if members > 1 and row and random.random() < 0.4 else last.member
            # A row that moves is deleted in one member and inserted in the other, in one transaction.
            steps = [(None, last.member)] * (last.row is not None and member != last.member) + [(row, member)]
            for written, holder in steps:
                writes.append(write := Write(at, key, written, len(writes) + 1, captured, holder))
                for touched in self.keys if key is None else (key,):
                    self.source[touched].append(write)
        return writes

    def _next_row(self, key, at):
        past, random = [write.row for write in self.source[key]], self._random
        # With no stream, nothing can tell a state that came back from one that never left. The docs say so.
        free = self.setup.stream
        if past[-1] and self._chance("deletes", 0.3) and (free or past.count(None) + 2 * self._has("truncates") < 3):
            return None
        versions = [row.version for row in past if row]
        version = at
        if past[-1] and self._chance("tied", 0.3):
            return Row(past[-1].version, next(self._notes))
        if self._chance("backward", 0.3):
            version = random.choice([at - random.randrange(100 * S), *versions[-3:]])
        elif self._chance("null", 0.3):
            version = None
        if not free and any(
            v == version or (v and version and abs(v - version) < 2 * self.setup.unit) for v in versions
        ):
            version = max([at, *(v + 2 * self.setup.unit for v in versions if v)])
        return Row(version and version // self.setup.source_unit * self.setup.source_unit, next(self._notes))

    def _capture(self, writes):
        sent, done = 0, []
        for write in writes:
            if write.captured:
                sent = max(sent + 1000, write.at + self._random.randrange(self.setup.capture_delay))
                if self._chance("replay", 0.08) and write.at < self.setup.connector_fails_at:
                    for again in done[-self._random.randint(1, 6) :]:
                        self._send(again, sent, replayed=True)
                        sent += 1000
                self._send(write, sent)
                done.append(write)

    def _send(self, write, sent, replayed=False):
        each = self.setup.partitions // self.setup.members
        partition = write.member * each + (write.key or 0) % each
        log = self.topic[partition]
        at = max(sent + self._random.randrange(S), log[-1].at if log else 0)
        log.append(
            Event(at, sent, self._connector_clock.read(sent), write, len(self.events), partition, len(log), replayed)
        )
        self.events.append(log[-1])

    def _plan_stalls(self):
        """For each partition, the stretches in which the loader does nothing."""
        random, stalls = self._random, [[] for _ in self.topic]
        for fault in ("slow", "dead"):
            if self._has(fault):
                start = random.randrange(BEGIN, QUIET - 20 * S)
                stop = REPAIR if fault == "dead" else min(start + random.randrange(20 * S, 80 * S), QUIET)
                for partition in random.choice((stalls, [random.choice(stalls)])):
                    partition.append((start, stop))
        return stalls

    def _load(self, events):
        for event in events:
            at = event.at + self._random.randrange(1, self.setup.load_delay)
            for start, stop in self._stalls[event.partition]:
                if start <= at < stop:
                    at = stop + self._random.randrange(1, S)
            event.handled = max(at, self.topic[event.partition][event.offset - 1].handled + 1 if event.offset else 0)
            faults = ("dropped", "rejected", "lied") if event.handled < REPAIR else ()
            fate = next((fault for fault in faults if self._chance(fault, 0.2)), None)
            event.loaded = fate is None
            if self.setup.acks == "watermark" or (
                self.setup.acks and fate != "dropped" and event.write.key is not None
            ):
                self._acknowledge(event, fate == "rejected" and self.setup.acks != "watermark")

    def _acknowledge(self, event, error):
        random, stormy = self._random, event.handled < QUIET
        if stormy and self._chance("lost_acks", 0.2):
            return
        times = [event.handled + random.randrange(7 * S if self._has("reordered_acks") else 1000)]
        if stormy and self._chance("late_acks", 0.2):
            times[0] = min(times[0] + random.randrange(60 * S), QUIET + 7 * S)
        if stormy and self._chance("repeated_acks", 0.3):
            times.append(random.randint(times[0], QUIET + 7 * S))
        row = random.choice((event.write.row, self.stored(event.write.row)))
        for at in times:
            partition = random.randrange(ACK_PARTITIONS) if self._has("reordered_acks") else event.partition
            receipt = Receipt(at, self._loader_clock.read(at), event, row and row.version, error)
            insort(self.ack_topic[partition % ACK_PARTITIONS], receipt, key=AT)

    def _fill_warehouse(self):
        """The loader keeps each key's events in order, even against a truncate in another partition."""
        random = self._random
        steps = [(event.handled, event) for event in self.events if event.loaded]
        for accident in ("vanished", "ghost", "doubled", "corrupted"):
            steps += [(random.randrange(BEGIN, QUIET), accident) for _ in range(2 * self._has(accident))]
        for at, step in sorted(steps, key=lambda step: step[0]):
            if isinstance(step, str):
                self._tamper(random.choice(self.warehouse), at, step)
                continue
            for key in self.keys if step.write.key is None else (step.write.key,):
                if step.order > self.warehouse[key][-1].order:
                    self.warehouse[key].append(Held(at, self.stored(step.write.row), step.order))

    def _tamper(self, history, at, accident):
        row = history[-1].row
        if (accident == "ghost") == (row is None):
            after = {
                "vanished": None,
                "ghost": self.stored(Row(at - 200 * S, next(self._notes))),
                "doubled": row and row._replace(copies=2),
                "corrupted": row and row._replace(note=next(self._notes)),
            }
            history.append(Held(at, after[accident], history[-1].order, accident))

    def _repair(self):
        """Rows that are wrong are sent again, or put right by hand where a read can show that."""
        by_hand = self.setup.acks in (None, "plain") and self.setup.lookups and self._random.random() < 0.5
        for key in self.keys:
            latest = self.source[key][-1]
            if self.warehouse[key][-1].row == self.stored(latest.row) and not self._ack_is_lost(key):
                continue
            if by_hand and latest.captured and not self._has("dead") and not self._has("uncaptured"):
                self.warehouse[key].append(Held(REPAIR + 1, self.stored(latest.row), len(self.events)))
                continue
            again = Write(REPAIR, key, latest.row, latest.position + 1000, member=latest.member)
            self._send(again, REPAIR + 2 * S + key, replayed=True)
            event = self.events[-1]
            self._load([event])
            at = max(event.handled, self.warehouse[key][-1].at + 1)
            self.warehouse[key].append(Held(at, self.stored(latest.row), event.order))
        assert all(history[-1].at < END for history in self.warehouse)

    def _ack_is_lost(self, key):
        events = [event for event in self.events if event.write.key in (key, None)]
        acked = {receipt.event.order for log in self.ack_topic for receipt in log if not receipt.error}
        return bool(self.setup.acks and events) and events[-1].order not in acked

    def _expire(self):
        if not self._has("retention"):
            return {}
        start, stop = next(outage[:2] for outage in self.setup.outages if outage[2] == "daemon")
        topics = self._random.choice((("changes",), ("acks",), ("changes", "acks")))
        return {topic: self._random.randrange(start, stop) for topic in topics}
