"""The rules of docs/verdicts.md, a scenario or a few for each. Grace is 60 s, and look-ups are 10 s apart."""

import pytest

from reconciler.core.versions import SECOND
from reconciler.verdict.observations import Change, MissedRecords, Progress, Reading, RowImage, Truncate
from tests.core.scenario import Scenario, encoded, version

BOTH = {"source": True, "warehouse": True}
EVIDENCE = pytest.mark.parametrize("setup", [{}, {"warehouse": True}, BOTH, BOTH | {"acks": True}], ids=str)


def sweeps_only(**settings):
    return Scenario(**BOTH, topic=None, lookups=False, **settings)


@EVIDENCE
def test_log_order_decides_when_updated_at_moves_backwards(setup):
    s = Scenario(**setup)
    s.deliver(1, 20)
    s.deliver(2, 20)
    s.wait(20)
    s.deliver(1, 10)
    s.change(2, 10)
    s.wait(80)
    assert s.findings() == {2: "stale not_loaded"}
    assert s.ever_found == {2}


def test_a_tombstone_is_not_a_second_delete():
    s = Scenario()
    s.deliver(1, 1)
    s.deliver(1, None)
    s.wait(10)
    s.change(1, None)
    assert s.state(1) == "synced"


def test_an_ack_stamped_before_its_change_still_settles_it():
    s = Scenario()
    s.ack(1, 1)
    s.wait(4)
    s.change(1, 1)
    s.wait(2)
    assert s.state(1) == "synced"


@EVIDENCE
def test_a_silent_loader_is_caught_after_grace(setup):
    s = Scenario(**setup)
    s.change(1, 1)
    s.wait(59)
    assert s.state(1) == "in_flight"
    s.wait(11)
    assert s.findings() == {1: "missing not_loaded"}


def test_late_and_repeated_acks_unsettle_nothing():
    s = Scenario()
    s.change(1, 1)
    s.deliver(1, 2)
    s.wait(10)
    s.ack(1, 1)
    s.ack(1, 2)
    s.ack(1, None)
    s.wait(100)
    assert (s.state(1), s.ever_found) == ("synced", set())


def test_a_rejection_settles_nothing_and_is_shown():
    s = Scenario()
    s.change(1, 1)
    s.ack(1, 1, error="value too long")
    s.wait(70)
    assert (s.state(1), s.story(1).error) == ("missing", "value too long")
    s.ack(1, 1)
    s.wait(6)
    assert (s.state(1), s.story(1).error) == ("synced", None)


@EVIDENCE
def test_a_hot_key_behind_a_healthy_loader_is_never_a_finding(setup):
    s = Scenario(**setup)
    for v in range(1, 100):
        s.change(1, v)
        if v > 10:
            s.warehouse[1] = v - 10
            if s.plan.acks:
                s.ack(1, v - 10)
        s.wait(3)
    assert not s.ever_found


@EVIDENCE
def test_a_hot_key_behind_a_dead_loader_is_found_on_time(setup):
    s = Scenario(**setup)
    s.deliver(1, 1)
    s.wait(20)
    for v in range(2, 26):
        s.change(1, v)
        s.wait(3)
    assert s.findings() == {1: "stale not_loaded"}


def test_our_own_lag_is_never_a_finding():
    s = Scenario()
    s.change(1, 1)
    s.fold(Progress(s.now + 64 * SECOND, "shop"))
    assert s.state(1) == "in_flight"
    s.fold(Progress(s.now + 65 * SECOND, "shop"))
    assert s.state(1) == "missing"


def test_a_lost_ack_is_no_finding_where_the_warehouse_can_be_read():
    s = Scenario(warehouse=True, acks=True)
    s.change(1, 1)
    s.load(1)
    s.wait(70)
    assert (s.state(1), s.ever_found, s.reads) == ("synced", set(), 1)


def test_over_the_budget_an_overdue_key_waits():
    s = Scenario(warehouse=True, acks=True)
    s.budget = 0
    s.change(1, 1)
    s.wait(200)
    assert s.state(1) == "in_flight"
    s.budget = 1
    s.wait(6)
    assert s.state(1) == "missing"


@pytest.mark.parametrize(("acks", "state"), [(True, "missing"), (False, "unverified")])
def test_with_the_warehouse_down_a_key_is_judged_on_acks(acks, state):
    s = Scenario(warehouse=True, acks=acks)
    s.warehouse_up = False
    s.change(1, 1)
    s.wait(75)
    assert s.state(1) == state
    s.load(1)
    s.warehouse_up = True
    s.wait(40)
    assert s.state(1) == "synced"


def test_a_version_equal_to_the_last_acknowledged_is_unverified():
    s = Scenario()
    s.change(1, 1)
    s.change(1, None)
    s.wait(70)
    assert s.state(1) == "unverified"


def test_a_change_whose_ack_may_be_gone_is_unverified():
    s = Scenario()
    s.change(1, 1)
    s.wait(1)
    s.tell(MissedRecords, acks=True, lost_offsets=3)
    s.wait(1)
    s.change(2, 1)
    s.wait(70)
    assert (s.state(1), s.state(2)) == ("unverified", "missing")


@pytest.mark.parametrize(
    ("source", "warehouse", "state"),
    [(2, 1, "stale"), (1, None, "missing"), (None, 1, "extra"), (1, [1, 1], "duplicate")],
)
def test_a_sweep_suspects_then_confirms(source, warehouse, state):
    s = sweeps_only()
    s.source[1], s.warehouse[1] = source, warehouse
    s.sweep()
    s.wait(59)
    assert (s.findings(), s.status().suspects) == ({}, 1)
    s.wait(7)
    assert (s.findings(), s.status().suspects) == ({1: f"{state} unknown"}, 0)


def test_a_suspect_that_was_only_in_flight_is_dropped():
    s = sweeps_only()
    s.source |= {1: 1, 2: 2}
    s.warehouse[2] = 1
    s.sweep()
    s.wait(30)
    s.load(1, 2)
    s.source[2] = 3
    s.wait(200)
    assert (s.ever_found, s.story(1), s.story(2)) == (set(), None, None)


def test_an_absent_row_beside_a_moving_one_needs_four_reads():
    s = sweeps_only()
    s.source[1] = 1
    s.sweep()
    states = []
    for v in (2, 3, 4):
        s.wait(7)
        s.source[1] = v
        s.wait(59)
        states.append(s.state(1))
    assert states == ["unverified", "unverified", "missing"]


def test_a_finding_made_by_a_read_heals_only_by_a_read():
    s = Scenario(**BOTH, acks=True)
    s.change(1, 1)
    s.wait(70)
    s.ack(1, 1)
    s.wait(300)
    assert s.state(1) == "missing"
    s.load(1)
    s.source_up = False
    s.wait(100)
    assert s.state(1) == "missing"
    s.source_up = True
    s.wait(70)
    assert s.state(1) == "synced"


def test_a_finding_is_read_again_with_back_off():
    s = Scenario(warehouse=True)
    s.change(1, 1)
    s.wait(1200)
    assert s.state(1) == "missing"
    assert 15 < s.reads < 30


def test_any_other_finding_heals_on_an_ack_and_never_by_age():
    s = Scenario()
    s.change(1, 1)
    s.fold(Progress(s.now + 10**7 * SECOND, "shop"))
    assert s.state(1) == "missing"
    s.ack(1, 1)
    s.wait(6)
    assert s.state(1) == "synced"


def test_a_tie_is_stale_by_offset():
    s = Scenario()
    first = s.change(1, 1, "a")
    second = s.change(1, 1, "b")
    s.ack(1, 1, first)
    s.wait(70)
    assert s.findings() == {1: "stale not_loaded"}
    s.ack(1, 1, second)
    s.wait(6)
    assert (s.state(1), s.status().ties) == ("synced", 0)


def test_a_tie_differs_by_column():
    s = Scenario(**BOTH, columns=True, acks=True)
    s.deliver(1, 1, "a")
    s.wait(10)
    s.change(1, 1, "b")
    s.ack(1, 1)
    s.wait(90)
    assert s.findings() == {1: "differs unknown"}
    s.load(1)
    s.wait(40)
    assert s.state(1) == "synced"


@pytest.mark.parametrize("v", [1, 0], ids=["repeated", "null"])
@EVIDENCE
def test_elsewhere_a_tie_is_settled_by_version_and_counted(setup, v):
    s = Scenario(**setup)
    s.change(1, 1)
    s.deliver(1, v)
    s.wait(90)
    assert (s.state(1), s.status().ties) == ("synced", 1)


def test_an_acknowledged_delete_is_looked_up_all_the_same():
    s = Scenario(warehouse=True, acks=True)
    s.deliver(1, 1)
    s.wait(10)
    s.change(1, None)
    s.ack(1, None)
    s.wait(70)
    assert s.findings() == {1: "extra not_loaded"}


def test_lost_offsets_are_counted_and_ask_for_a_sweep():
    s = Scenario(**BOTH)
    s.sweep()
    s.wait(6)
    assert not s.table.state.sweep_wanted_at
    s.tell(MissedRecords, lost_offsets=7)
    assert (s.status().lost_offsets, s.table.state.sweep_wanted_at) == (7, s.now)


def test_a_truncate_deletes_the_keys_that_precede_it_in_the_log():
    s = Scenario(warehouse=True)
    s.change(1, 1, position=10)
    s.change(2, 1, partition=1, position=30)
    s.load(1, 2)
    s.wait(1)
    s.tell(Truncate, 0, 5, 20)
    s.change(3, 1, partition=1, position=15)
    s.load(3)
    s.wait(150)
    assert s.findings() == {1: "extra not_loaded", 3: "extra not_loaded"}
    assert s.table.state.sweep_wanted_at
    s.warehouse |= {1: None, 3: None}
    s.wait(70)
    assert (s.findings(), s.status().tracked_keys) == ({}, 1)


def test_offsets_seen_before_a_restart_are_dropped():
    s = Scenario()
    s.change(1, 1)
    s.deliver(1, 2)
    s.change(2, 1)
    s.wait(10)
    s.restart()
    s.fold(Change(s.now, s.plan.id, encoded(1), version(1), 0, 0))
    s.wait(60)
    assert (s.state(1), s.findings()) == ("synced", {2: "missing not_loaded"})


@pytest.mark.parametrize(
    ("held", "state"), [(86_399.999, "synced"), (86_400, "synced"), (86_399.997, "stale"), (86_400.001, "stale")]
)
def test_a_cut_or_a_rounding_is_the_same_version(held, state):
    s = Scenario(warehouse=True, unit_us=1000, loses_precision=True)
    s.change(1, 86_399.9996)
    s.warehouse[1] = held
    s.wait(90)
    assert s.state(1) == state


def test_a_row_deleted_and_loaded_during_a_look_up_is_no_finding():
    s = Scenario(warehouse=True, acks=True)
    s.change(1, 1)
    s.budget = 0
    s.wait(61)
    s.hold(Reading(s.now, s.plan.id, encoded(1), s.now + SECOND, RowImage()))
    s.wait(1)
    s.change(1, None)
    s.wait(10)
    assert not s.ever_found
