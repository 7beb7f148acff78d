"""Runs the engine that ships, on one machine or as a cluster's worker, and notes all that it reports."""

from collections import defaultdict
from random import Random

import msgspec

from reconciler.config import Pipeline
from reconciler.core.routes import Member
from reconciler.engine.loop import TICK_US, Engine
from reconciler.engine.ports import Ports
from reconciler.engine.single import SingleLedger
from reconciler.ledger import layout
from reconciler.ledger.shard import Shard
from reconciler.lookup.budget import ByteBudget
from reconciler.runtime.cluster.ledger import ClusterLedger
from reconciler.runtime.cluster.messages import Batch
from reconciler.runtime.cluster.outbox import shard_of
from reconciler.status.reports import Reporter, Statuses
from reconciler.verdict.observations import Note, Progress, TableFound
from reconciler.verdict.records import CAUSES, FORGET, STATES
from tests.core.scenario import audit, encoded, make_plan
from tests.simulation.ports import TOPIC, Catalogue, Readers, Scanner, SourceReader, Stream
from tests.simulation.setup import (
    BEGIN,
    DISCOVER_EVERY,
    END,
    GRACE,
    LAST_SWEEP,
    LOOKUP_EVERY,
    MAX_TICK,
    QUIET,
    REPAIR,
    S,
)

SETTINGS = Pipeline.model_construct(discover_every=DISCOVER_EVERY)
BATCH = msgspec.msgpack.Decoder(Batch)


class CrashError(Exception):
    pass


class CrashingShard(Shard):
    """Dies now and then between a step and its write."""

    def __init__(self, store, keys_per_step, daemon):
        super().__init__(store, keys_per_step)
        self._daemon = daemon

    def step(self, batch):
        self._daemon.note_folded(batch)
        return super().step(batch)

    def apply(self, writes):
        self._daemon.crash_perhaps()
        super().apply(writes)


class Transport:
    """A cluster's batches topic in memory. It outlives a crash, and so do the shards' stores."""

    def __init__(self, shards, topic):
        self._shards, self._topic = shards, topic

    def resume(self, offsets):
        self._offsets = dict(offsets)

    def send(self, shard, batch):
        self._topic[shard].append(msgspec.msgpack.encode(batch))

    def receive(self, deliver):
        for shard, start in self._offsets.items():
            for offset, data in enumerate(self._topic[shard][start:], start):
                deliver(shard, offset, BATCH.decode(data))
            self._offsets[shard] = len(self._topic[shard])
        return False

    def commit(self, steps, needed_from):
        for number, writes in steps.items():
            self._shards[number].apply(writes)


class Daemon:
    def __init__(self, world, random, stores):
        self.world, self.setup, self._random, self._stores = world, world.setup, random, stores
        setup = self.setup
        self.plan = make_plan(
            source=setup.sweeps,
            warehouse=setup.sweeps or setup.lookups,
            columns=setup.columns,
            topic=TOPIC if setup.stream else None,
            acks=setup.acks is not None,
            lookups=setup.lookups,
            grace_us=GRACE,
            confirm_us=setup.confirm,
            lookup_every_us=LOOKUP_EVERY,
            lag_us=setup.lag,
            unit_us=setup.unit,
            loses_precision=setup.unit > setup.source_unit,
            sweep_every_us=END if setup.sweeps else None,
            needs_source=setup.servers > 1,
            route=tuple(
                Member(f"orders_{n}", "shop", f"orders_{n}", TOPIC, n, server=str(n % setup.servers))
                for n in range(setup.members if setup.members > 1 else 0)
            ),
        )
        self.reports = [[(0, "synced", "unknown")] for _ in world.keys]
        """For each key, every change of its state or cause."""
        self.verdicts = []
        """Every change of the table's verdict or gaps. The verdict is None while the daemon is down."""
        self.sweeps = []
        """When each sweep that reached all shards began and ended."""
        self.counters = None
        """Those that show a blind spot, when the repair begins."""
        self.trace = None
        self.now = BEGIN
        # Crashes draw from their own source, so that a change in the number of steps leaves a seed's story alone.
        self._crashes = Random(random.random())
        self._hints = Random(world.source[0][-1].at)
        self._id = self.plan.id
        self._keys = [encoded(key) for key in world.keys]
        self._keys_per_step = random.choice((2, 10_000))
        self._rechecks = sorted([LAST_SWEEP, *(random.randrange(BEGIN, QUIET) for _ in range(random.randint(0, 4)))])
        self._rechecks += [REPAIR + 45 * S] * (setup.stream and not setup.lookups)
        self._batches = defaultdict(list)
        self._engine = None

    def run(self):
        shortest = self._random.choice((S // 4, 2 * S, 2 * S))
        while (now := self.now) < END:
            if now >= REPAIR and self.counters is None:
                self.counters = self._count()
            if self.setup.is_out("daemon", now):
                self._engine = None
            else:
                self._turn()
            self._note_verdict()
            self.now += self._random.randrange(shortest if now < QUIET else MAX_TICK - 1, MAX_TICK)
            if self.now > QUIET and self._is_idle():
                self.now = max(self.now, self._next_news())
        self.counters = self.counters or self._count()
        for shard in self._engine.ledger.shards.values():
            audit(shard)

    def note_folded(self, batch):
        if self.trace is not None:
            self.trace += [(self.now, o) for o in batch if not isinstance(o, Note | Progress | TableFound)]

    def crash_perhaps(self):
        if "crashes" in self.setup.features and self.now < QUIET and self._crashes.random() < 0.01:
            raise CrashError

    def _turn(self):
        """The daemon turns many times between two of our ticks."""
        if self._engine is None:
            self._start()
        try:
            self._recheck_if_due()
            while self._engine.turn() or any(shard.busy for shard in self._engine.ledger.shards.values()):
                pass
        except CrashError:
            self._report([Shard(store) for store in self._stores])
            self._engine = None
        else:
            self._report(self._engine.ledger.shards.values())

    def _start(self):
        shards = dict(enumerate(CrashingShard(store, self._keys_per_step, self) for store in self._stores))
        if len(shards) == 1:
            ledger = SingleLedger(shards[0], TICK_US)
        else:
            ledger = ClusterLedger(shards, len(shards), Transport(shards, self._batches), lambda table: [])
        self._engine = engine = Engine(lambda: self.now, ledger)
        stream = Stream(self.world, self._id, ledger.notes("shop/")) if self.setup.stream else None
        reads = (port(self.world, self._random, engine.clock) for port in (Readers, Scanner))
        source = SourceReader(self.world, self._hints, engine.clock) if stream and self.plan.source else None
        engine.start("shop", SETTINGS, Ports(Catalogue(self.plan), stream, *reads, ByteBudget(0), source))
        self._reporter, self._statuses = Reporter(engine), Statuses()
        self._pipeline, self._revisions = engine.pipelines["shop"], [None] * len(shards)

    def _note_verdict(self):
        shown = None, ()
        if self._engine is not None:
            report = self._reporter.report()
            self._statuses.update(report.plans, [report], None, self.now)
            if status := self._statuses.by_name.get(self.plan.name):
                shown = status.verdict, tuple(gap.kind for gap in status.gaps)
        if not self.verdicts or self.verdicts[-1][1:] != shown:
            self.verdicts.append((self.now, *shown))

    def _recheck_if_due(self):
        """As a user would, who asks again after a crash."""
        if self.setup.sweeps and self._next_recheck() <= self.now and not self._pipeline.sweeps.is_sweeping(self.plan):
            self._pipeline.sweeps.ask(self.plan, self.now)

    def _next_recheck(self):
        last = self.sweeps[-1][0] if self.sweeps else 0
        return next((at for at in self._rechecks if at > last and self.setup.sweeps), END)

    def _states(self):
        return [part.state for part in self._engine.ledger.parts_of(self._id)]

    def _count(self):
        states = self._states()
        return {"ties": sum(s.ties for s in states), "gaps": any(s.lost_offsets or s.covered_from for s in states)}

    def _lanes(self):
        return self._pipeline.ports.stream.lanes() if self.setup.stream else []

    def _is_idle(self):
        if self._engine is None or self._pipeline.sweeps.is_sweeping(self.plan):
            return False
        if self.verdicts[-1][1] != "ok" or self.setup.connector_fails_at < END:
            return False
        if self._pipeline.lookups.tables[self._id].taken or any(lane.observations for lane, _, _ in self._lanes()):
            return False
        states = self._states()
        return states and all(
            s.counts.keys() <= {layout.LIVE, layout.EARLY_ACKS, FORGET} and not s.sweep_wanted_at for s in states
        )

    def _next_news(self):
        """Skipping the turns in which nothing can happen halves the cost of a seed."""
        records = [log[lane.next_offset].at for lane, _, log in self._lanes() if lane.next_offset < len(log)]
        return min([END, self._next_recheck(), *records])

    def _report(self, shards):
        tables = [shard.tables.get(self._id) for shard in shards]
        sweeps = {table and table.state.sweep and (table.state.sweep.at, table.state.sweep.ended) for table in tables}
        if len(sweeps) == 1 and (sweep := sweeps.pop()) and sweep not in self.sweeps[-1:]:
            self.sweeps.append(sweep)
        for number, table in enumerate(tables):
            if table is None or self._revisions[number] == (table, table.revision):
                continue
            self._revisions[number] = (table, table.revision)
            for key, reports, record in zip(self._keys, self.reports, table.peek(self._keys), strict=True):
                if shard_of(key, len(tables)) == number:
                    state, cause, _ = record.outcome() if record else (0, 0, 0)
                    if (STATES[state], CAUSES[cause]) != reports[-1][1:]:
                        reports.append((self.now, STATES[state], CAUSES[cause]))
