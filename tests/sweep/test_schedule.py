"""The scheduler, with no process and no clock."""

import pytest
from msgspec.structs import replace

from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError
from reconciler.core.plan import Plan, Side
from reconciler.core.versions import SECOND
from reconciler.stream.timeline import Timeline
from reconciler.sweep.schedule import Moving, Sweeps
from reconciler.sweep.windows import Window
from reconciler.verdict.observations import Checkpoint, Reading, RowImage, Swept, SweptRecent
from reconciler.verdict.records import LastSweep, TableState

HOUR = 3600 * SECOND
NOW = 1000 * HOUR
KEY = (Column("id", Kind.INT),)


def planned(name, rows=0, **settings):
    side = Side(Table("shop", name, estimated_rows=rows), KEY)
    return Plan(pipeline="shop", table=name, key=KEY, source=side, warehouse=side, sweep_every_us=6 * HOUR, **settings)


class Scheduled:
    def __init__(self):
        self.orders, self.results, self.timeline = [], [], Timeline()
        self.sweeps = Sweeps(self, 0)

    def start(self, order):
        self.orders.append(order)

    def take(self):
        return self.results.pop(0) if self.results else None

    def dispatch(self, *plans, state=None, suspects=0, now=NOW):
        """Returns the tables whose sweeps begin."""
        before = len(self.orders)
        self.sweeps.dispatch([(plan, state or TableState(), suspects) for plan in plans], now, True)
        return [order.plan.table for order in self.orders[before:]]

    def answer(self, *results, now=NOW):
        """For the last order. Returns what is then folded."""
        self.results += [(self.orders[-1].task, result) for result in results]
        self.sweeps.collect(self.timeline, now)
        return self.timeline.release((), now)[0]


def test_a_table_waits_only_for_those_that_are_not_far_larger():
    scheduled = Scheduled()
    assert scheduled.dispatch(*(planned(name, 10**9) for name in "abc")) == ["a", "b"]
    assert scheduled.dispatch(*(planned(name, 10**6) for name in "def")) == ["d", "e"]
    assert scheduled.dispatch(planned("g", 10)) == ["g"]


def test_stalled_sweeps_make_room_up_to_a_limit():
    scheduled, plans = Scheduled(), [planned(f"t{number}") for number in range(20)]
    begun = [len(scheduled.dispatch(*plans, now=NOW + seconds * SECOND)) for seconds in (0, 1, 5, 10, 15, 20)]
    assert begun == [2, 0, 2, 2, 2, 0]


@pytest.mark.parametrize(
    ("suspects", "indexed", "scans"),
    [(200_000, True, False), (100_000, False, False), (200_000, False, True), (15_000_000, True, True)],
)
def test_suspects_are_confirmed_by_a_scan_only_where_that_is_cheaper_than_looking_them_up(suspects, indexed, scans):
    state = TableState(sweep=LastSweep(NOW - 2 * HOUR, NOW - HOUR, 20_000_000, 20_000_000, indexed=indexed))
    assert bool(Scheduled().dispatch(planned("a"), state=state, suspects=suspects)) == scans


def test_doubts_that_keep_coming_leave_the_databases_some_rest():
    state = TableState(sweep=LastSweep(NOW - HOUR, NOW, 1, 1), sweep_wanted_at=NOW)
    assert Scheduled().dispatch(planned("a"), state=state, now=NOW + 3 * HOUR) == []
    assert Scheduled().dispatch(planned("a"), state=state, now=NOW + 4 * HOUR) == ["a"]


@pytest.mark.parametrize(
    ("paused_us", "replanned_at", "resume"), [(HOUR, 0, b"here"), (7 * HOUR, 0, b""), (HOUR, NOW - HOUR, b"")]
)
def test_a_sweep_goes_on_unless_what_it_read_is_out_of_date(paused_us, replanned_at, resume):
    scheduled, plan = Scheduled(), planned("a")
    checkpoint = Checkpoint(NOW - 8 * HOUR, plan.id, NOW - paused_us, 0.5, b"here")
    scheduled.dispatch(plan, state=TableState(checkpoint=checkpoint, replanned_at=replanned_at))
    assert scheduled.orders[0].resume == resume


def test_a_sweep_that_began_before_it_was_asked_for_is_followed_by_another():
    scheduled, plan = Scheduled(), planned("a")
    scheduled.sweeps.ask(plan, NOW)
    scheduled.dispatch(plan, state=TableState(checkpoint=Checkpoint(NOW - HOUR, plan.id, NOW, 0.5, b"here")))
    scheduled.answer(Swept(NOW - HOUR, plan.id, NOW, 1, 1))
    assert scheduled.dispatch(plan, state=TableState(sweep=LastSweep(NOW - HOUR, NOW, 1, 1))) == ["a"]


def test_the_time_left_is_by_the_pace_since_the_restart():
    scheduled, plan = Scheduled(), planned("a")
    checkpoint = Checkpoint(NOW - HOUR, plan.id, NOW, 0.5, b"here")
    scheduled.dispatch(plan, state=TableState(checkpoint=checkpoint))
    (told,) = scheduled.answer(Moving(0.1), replace(checkpoint, share=0.75), now=NOW + 10 * SECOND)
    assert (told.share, told.left_us) == (0.75, 10 * SECOND)


def test_a_recent_sweep_leaves_young_rows_to_the_next_and_a_failed_one_loses_none():
    scheduled, plan = Scheduled(), planned("a", sweep_recent_us=60 * SECOND)
    settled = NOW - plan.grace_us
    state = TableState(sweep=LastSweep(NOW - HOUR, NOW - HOUR, 1, 1), recent_until=settled - 90 * SECOND)
    scheduled.dispatch(plan, state=state, now=NOW - 10 * SECOND)
    scheduled.answer(DatabaseError("down"), now=NOW - 10 * SECOND)
    assert scheduled.sweeps.error(plan) == "the last sweep of recent rows failed: down"
    scheduled.dispatch(plan, state=state)
    assert scheduled.orders[-1].recent == Window(settled - 150 * SECOND - 1, settled)
    old, young = (Reading(NOW, plan.id, b"1", NOW, RowImage(), RowImage(at, 1)) for at in (settled - 1, settled))
    assert scheduled.answer([old, young], Swept(NOW, plan.id, NOW, 2, 0)) == [
        old,
        SweptRecent(NOW, plan.id, NOW, settled),
    ]
    assert not scheduled.sweeps.is_sweeping(plan)
