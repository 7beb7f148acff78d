"""Rows that move between a route's members or out of its filter, and a truncate of one member."""

import pytest

from reconciler.core.routes import Member, route_partition
from reconciler.verdict.observations import Truncate
from tests.core.scenario import Scenario

LOW, HIGH = route_partition(0, 0), route_partition(1, 0)


def route(*servers):
    return tuple(Member(f"t{n}", "shop", f"t{n}", f"cdc.t{n}", n, server=name) for n, name in enumerate(servers))


@pytest.mark.parametrize(("deleted_at", "inserted_at"), [(0, 0), (10, 11), (11, 10)])
@pytest.mark.parametrize("loaded", [True, False])
def test_a_delete_that_comes_after_the_rows_insert_elsewhere_leaves_it_alive(deleted_at, inserted_at, loaded):
    s = Scenario(route=route("", ""))
    s.change(1, 2, partition=HIGH, position=inserted_at)
    s.change(1, None, partition=LOW, position=deleted_at)
    s.change(1, None, partition=LOW)  # The tombstone.
    if loaded:
        s.ack(1, None)
        s.ack(1, 2)
    s.wait(80)
    assert s.findings() == ({} if loaded else {1: "missing not_loaded"})


def test_positions_in_two_servers_logs_order_nothing():
    s = Scenario(route=route("eu", "us"))
    s.change(1, None, partition=LOW, position=900)
    s.ack(1, None)
    s.change(1, 2, partition=HIGH, position=5)
    s.wait(80)
    assert s.findings() == {1: "missing not_loaded"}


def test_a_truncate_deletes_only_its_own_members_rows():
    s = Scenario(warehouse=True, route=route("", ""))
    for key, partition in ((1, LOW), (2, HIGH)):
        s.change(key, 1, partition=partition)
        s.load(key)
    s.wait(30)
    s.tell(Truncate, LOW, 100)
    s.wait(80)
    assert s.findings() == {1: "extra not_loaded"}


def test_a_row_outside_the_filter_settles_at_its_first_look_up():
    s = Scenario(source=True, warehouse=True, needs_source=True)
    s.change(1, 1)
    s.change(2, 1)
    del s.source[1]
    s.wait(20)
    assert s.state(1) == "synced"
    s.wait(60)
    assert s.ever_found == {2}


@pytest.mark.parametrize("down", ["source_up", "warehouse_up"])
def test_under_a_filter_nothing_is_found_without_both_databases(down):
    s = Scenario(source=True, warehouse=True, acks=True, needs_source=True)
    s.change(1, 1)
    del s.source[1]
    setattr(s, down, False)
    s.wait(80)
    assert s.state(1) == "unverified"
    setattr(s, down, True)
    s.wait(80)
    assert (s.state(1), s.ever_found) == ("synced", set())
