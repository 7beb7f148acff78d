"""Lost, late and ghost rows, and which hop is named for each."""

import pytest

from reconciler.verdict.observations import MissedRecords, SinkOffsets
from tests.core.scenario import Scenario

BOTH = {"source": True, "warehouse": True}


@pytest.mark.parametrize(("committed", "cause"), [(10, "not_loaded"), (4, "loader_behind")])
def test_the_sinks_offset_tells_late_from_lost(committed, cause):
    s = Scenario(**BOTH)
    for key in range(1, 11):
        s.change(key, 1)
    s.load(1, 2, 3, 4)
    s.tell(SinkOffsets, {0: committed})
    s.wait(59)
    assert (s.status().in_flight, s.status().diff_count) == (6, 0)
    s.wait(10)
    assert s.findings() == dict.fromkeys(range(5, 11), f"missing {cause}")


@pytest.mark.parametrize("setup", [{}, BOTH], ids=str)
def test_a_cause_is_worked_out_again(setup):
    s = Scenario(**setup)
    s.change(1, 1)
    s.tell(SinkOffsets, {0: 0})
    s.wait(70)
    assert s.findings() == {1: "missing loader_behind"}
    s.tell(SinkOffsets, {0: 1})
    s.wait(30)
    assert s.findings() == {1: "missing not_loaded"}


def test_a_few_lost_inserts_among_many_are_named_by_position():
    s = Scenario()
    for key in range(100):
        s.change(key, 1, partition=key % 2)
        if key not in (7, 8, 90):
            s.ack(key, 1)
    s.wait(70)
    assert [(s.story(key).change.partition, s.story(key).change.offset) for key in s.findings()] == [
        (1, 7),
        (0, 8),
        (0, 90),
    ]
    assert (s.status().diff_count, s.status().diff_percent) == (3, 3)


@pytest.mark.parametrize("acks", [True, False])
def test_a_synced_row_that_vanishes_is_lost_after_load(acks):
    s = Scenario(**BOTH, acks=acks)
    s.deliver(1, 1)
    s.wait(20)
    s.warehouse[1] = None
    s.sweep()
    s.wait(70)
    assert s.findings() == {1: "missing lost_after_load"}


def test_a_cascaded_delete_is_not_captured():
    s = Scenario(**BOTH)
    s.deliver(1, 1)
    s.deliver(2, 1)
    s.wait(20)
    s.source |= {1: None, 2: None}
    s.sweep()
    s.wait(70)
    assert s.findings() == {1: "extra not_captured", 2: "extra not_captured"}


def test_a_row_from_before_the_ledgers_time_has_no_known_cause():
    s = Scenario(**BOTH)
    s.wait(10)
    s.tell(MissedRecords)
    s.source |= {1: 5, 2: 15}
    s.sweep()
    s.wait(70)
    assert s.findings() == {1: "missing unknown", 2: "missing not_captured"}


@pytest.mark.parametrize(("ignored", "findings"), [(False, {1: "extra not_loaded"}), (True, {})])
def test_a_sink_that_ignores_deletes(ignored, findings):
    s = Scenario(**BOTH, ignore_deletes=ignored)
    s.deliver(1, 1)
    s.wait(20)
    s.change(1, None)
    s.sweep()
    s.wait(59)
    assert not s.ever_found
    s.wait(10)
    assert s.findings() == findings


def test_a_changed_key_leaves_its_old_row_extra():
    s = Scenario(**BOTH)
    s.deliver(30, 1)
    s.wait(20)
    s.change(30, None)
    s.deliver(31, 2)
    s.wait(70)
    assert (s.state(30), s.state(31)) == ("extra", "synced")


@pytest.mark.parametrize("setup", [{}, BOTH], ids=str)
def test_a_key_with_a_null_part_is_never_a_finding(setup):
    s = Scenario(**setup)
    s.change(None, 1)
    if setup:
        s.sweep()
    s.wait(200)
    assert (s.state(None), s.status().diff_count) == ("unverified", 0)


@pytest.mark.parametrize(
    ("source", "warehouse", "expected"), [(2, 0, (2, 0, 100)), (0, 2, (0, 2, 100)), (0, 0, (0, 0, 0))]
)
def test_the_percent_of_an_empty_side(source, warehouse, expected):
    s = Scenario(**BOTH, topic=None, lookups=False)
    s.source, s.warehouse = dict.fromkeys(range(source), 1), dict.fromkeys(range(warehouse), 1)
    s.sweep()
    s.wait(70)
    assert (s.status().missing, s.status().extra, s.status().diff_percent) == expected


def with_old_rows(swept):
    """Rows from before the daemon's time, for which the topic has no event."""
    s = Scenario(**BOTH)
    s.source, s.warehouse = {1: -100, 2: -100}, {1: -100, 2: -100}
    s.wait(10)
    if swept:
        s.sweep()
    s.wait(10)
    return s


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize(("swept", "cause"), [(True, "lost_after_load"), (False, "unknown")])
def test_an_old_row_that_is_deleted_from_the_warehouse_does_not_blame_the_connector(swept, cause, busy):
    s = with_old_rows(swept)
    if busy:
        s.deliver(3, 20)
    s.warehouse[1] = None
    for _ in range(2):
        s.sweep()
        s.wait(70)
        assert s.findings() == {1: f"missing {cause}"}


@pytest.mark.parametrize(
    ("side", "row", "busy", "finding"),
    [
        ("source", {9: -100}, False, "missing not_captured"),
        ("source", {9: -100}, True, "missing unknown"),
        ("source", {9: 15}, True, "missing not_captured"),
        ("source", {1: 15}, False, "stale not_captured"),
        ("source", {1: None}, False, "extra not_captured"),
        ("warehouse", {1: -200}, False, "stale unknown"),
        ("warehouse", {9: -100}, False, "extra unknown"),
    ],
)
def test_the_connector_is_blamed_only_where_the_source_is_shown_to_have_moved(side, row, busy, finding):
    s = with_old_rows(swept=True)
    if busy:
        s.deliver(3, 20)
    getattr(s, side).update(row)
    s.sweep()
    s.wait(70)
    assert s.findings() == dict.fromkeys(row, finding)


def test_a_loader_that_resumes_just_after_the_read_was_behind():
    s = Scenario(**BOTH)
    s.tell(SinkOffsets, {0: 0})
    s.change(1, 1)
    s.wait(59)
    reads = s.reads
    while s.reads == reads:
        s.wait(1)
    s.wait(1)
    s.load(1)
    s.tell(SinkOffsets, {0: 1})
    s.wait(5)
    assert s.findings() == {1: "missing loader_behind"}
