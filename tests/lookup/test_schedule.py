"""How look-ups are shared, on a clock of the test's own."""

import random
from bisect import bisect_left
from types import SimpleNamespace

import pytest

from reconciler.core.versions import SECOND
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import KeyBudget
from reconciler.lookup.reader import Answer
from reconciler.lookup.schedule import MAX_READS_AT_ONCE, Lookups, Outcome
from reconciler.stream.timeline import Timeline
from reconciler.verdict.observations import Reading, RowImage
from tests.core.scenario import START, make_plan

TICK = SECOND // 8


class Pipeline:
    """Each table has a number of keys that it wants read, and a time that a read of it takes."""

    billed = False

    def __init__(self, per_minute=120_000):
        self.now, self.tables, self.backlog, self.takes = START, [], {}, {}
        self.reads, self._under_way, self._timeline = [], [], Timeline()
        self._lookups = Lookups(self, KeyBudget(per_minute), 5 * SECOND, SECOND // 2, lambda reason: None)

    def add(self, name, keys, takes_s=0.05, **settings):
        plan = make_plan(table=name, warehouse=True, **settings)
        self.tables.append(SimpleNamespace(id=plan.id, plan=plan))
        self.backlog[plan.id], self.takes[plan.id] = keys, int(takes_s * SECOND)

    def run(self, seconds):
        for _ in range(seconds * SECOND // TICK):
            self.now += TICK
            self._lookups.collect(self._timeline, self.now)
            self._timeline.release((), self.now)
            self._lookups.dispatch(self, self.tables, self._timeline, self.now, self.now)
            assert len(self._under_way) <= MAX_READS_AT_ONCE

    def keys_read(self, name):
        return sum(keys for table, _, keys in self.reads if table == name)

    def wanted(self, table, limit, taken, early, again):
        count, self.backlog[table] = min(limit, self.backlog[table]), max(self.backlog[table] - limit, 0)
        return [Wanted(b"%d" % (self.backlog[table] + n), 1, False, False) for n in range(count)]

    def start(self, plan, wanted):
        ended = self.now + self.takes[plan.id]
        readings = [Reading(self.now, plan.id, want.key, ended, RowImage()) for want in wanted]
        self._under_way.append((ended, Outcome(plan, wanted, Answer(readings))))
        self.reads.append((plan.table, self.now, len(wanted)))

    def finished(self):
        done = [outcome for ended, outcome in self._under_way if ended <= self.now]
        self._under_way = [read for read in self._under_way if read[0] > self.now]
        return done


@pytest.mark.parametrize("late_s", [1, 20, 45])
def test_half_a_million_keys_of_one_table_delay_another_s_by_seconds(late_s):
    pipeline = Pipeline()
    pipeline.add("bulk", 500_000)
    pipeline.run(late_s)
    pipeline.add("orders", 10)
    pipeline.run(3)
    assert pipeline.keys_read("orders") == 10


def test_one_table_alone_can_use_the_whole_budget():
    pipeline = Pipeline(per_minute=6_000)
    pipeline.add("bulk", 500_000)
    pipeline.run(179)
    assert 0.95 * 18_000 < pipeline.keys_read("bulk") <= 18_000


@pytest.mark.parametrize("locked", [2, 40])
def test_locked_tables_leave_connections_to_the_rest(locked):
    """Until each has been slow once, more of them than there are connections do take them all."""
    pipeline = Pipeline()
    for number in range(locked):
        pipeline.add(f"locked{number}", 1, takes_s=100 if locked == 2 else 20)
    for _ in range(1 if locked == 2 else 100):
        pipeline.run(1)
        pipeline.backlog = dict.fromkeys(pipeline.backlog, 1)
    pipeline.add("orders", 10)
    pipeline.run(3)
    assert pipeline.keys_read("orders") == 10


def test_a_table_with_no_index_gets_a_tenth_of_the_time():
    pipeline = Pipeline(per_minute=10**7)
    pipeline.add("orders", 10**7, takes_s=2.5, unindexed=("add one",))
    pipeline.run(100)
    assert len(pipeline.reads) == 4


@pytest.mark.parametrize("per_minute", [1, 2, 7, 59, 61, 1000])
def test_no_minute_has_more_keys_than_the_budget(per_minute):
    rng, budget, now, spent = random.Random(per_minute), KeyBudget(per_minute), START, []
    for _ in range(2_000):
        now += rng.randrange(SECOND)
        keys = rng.choice((budget.left(now), rng.randint(0, budget.left(now))))
        budget.spend(keys, now)
        spent += [now] * keys
    assert max(index + 1 - bisect_left(spent, at - 60 * SECOND + 1) for index, at in enumerate(spent)) <= per_minute
    assert len(spent) > 10 * per_minute
