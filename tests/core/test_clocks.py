"""Rules 2 and 6: no verdict depends on another machine's clock, or on a read that waited for a lock."""

from itertools import combinations

import pytest

from reconciler.core.versions import SECOND
from reconciler.ledger.timers import grace_ends_at
from reconciler.verdict.acks import MAX_EARLY_ACKS
from reconciler.verdict.clocks import MAX_SKEW_US
from reconciler.verdict.observations import Backlog, MissedRecords, Progress, Reading, RowImage
from tests.core.scenario import Scenario, encoded, records_of, version


def backlog(shop, seconds):
    """The daemon has been away for this long, and the records that follow were written meanwhile."""
    shop.wait(1)
    shop.fold(Backlog(shop.now + seconds * SECOND, shop.plan.id, shop.now))


@pytest.mark.parametrize("by_offset", [False, True])
@pytest.mark.parametrize("versions", [(1, 2, 3), (1, None, 2), (2, 1, 2), (1, 1, 1), (0, 0, None)])
def test_every_interleaving_of_changes_and_acknowledgements_settles_the_key(versions, by_offset):
    for ack_turns in combinations(range(6), 3):
        shop = Scenario(grace=10)
        backlog(shop, 60)
        changes, acks = iter(versions), enumerate(versions)
        for turn in range(6):
            if turn in ack_turns:
                offset, v = next(acks)
                shop.ack(7, v, offset if by_offset else -1)
            else:
                shop.change(7, next(changes))
            shop.wait(6)
            shop.restart()
        shop.wait(45)
        assert (shop.ever_found, shop.state(7)) == (set(), "synced"), ack_turns


def test_a_new_version_may_be_acknowledged_long_before_its_change_outside_a_backlog():
    shop = Scenario()
    shop.deliver(7, 1)
    shop.ack(7, 2)
    shop.ack(8, 2, error="too long")
    shop.wait(200)
    shop.change(7, 2)
    shop.change(8, 2)
    shop.wait(70)
    assert (shop.findings(), shop.story(8).error) == ({8: "missing not_loaded"}, "too long")


def test_one_early_acknowledgement_settles_two_changes_of_its_version_as_a_late_one_would():
    shop = Scenario(grace=10)
    backlog(shop, 60)
    shop.ack(7, 1)
    shop.wait(6)
    shop.change(7, 1)
    shop.change(7, 1)
    assert (shop.state(7), shop.status().ties) == ("synced", 1)


def test_an_unverified_key_gives_its_next_change_a_whole_grace():
    shop = Scenario(grace=30)
    shop.deliver(7, 1)
    shop.wait(6)
    shop.change(7, 1)
    shop.wait(60)
    assert shop.state(7) == "unverified"
    shop.change(7, 2)
    shop.wait(30)
    assert shop.ever_found == set()
    shop.wait(6)
    assert shop.findings() == {7: "stale not_loaded"}


def test_a_repeated_acknowledgement_does_not_hide_a_later_loss():
    shop = Scenario()
    for v in (1, None, 2):
        shop.deliver(7, v)
        shop.wait(6)
    shop.ack(7, None)
    shop.wait(6)
    shop.change(7, None)
    shop.wait(70)
    assert shop.findings() == {7: "extra not_loaded"}


def test_early_acknowledgements_are_bounded_in_number_and_in_time():
    shop = Scenario()
    for v in range(1, 100):
        shop.ack(7, v)
    shop.wait(6)
    assert [len(record.early_acks) for record in records_of(shop.table).values()] == [MAX_EARLY_ACKS]
    assert (shop.story(7), shop.status().tracked_keys) == (None, 0)
    shop.fold(Progress(shop.now + MAX_SKEW_US, "shop"))
    assert records_of(shop.table) == {}


def test_a_change_in_a_backlog_gets_its_grace_from_the_end_and_an_older_one_keeps_its_deadline():
    shop = Scenario(grace=30)
    shop.change(1, 1)
    backlog(shop, 100)
    shop.change(2, 1)
    ends_at = shop.now + 135 * SECOND
    shop.wait(104)
    assert shop.ever_found == set()
    shop.wait(2)
    assert (shop.ever_found, grace_ends_at(shop.table, shop.now)) == ({1}, ends_at)
    shop.wait(30)
    assert (shop.ever_found, grace_ends_at(shop.table, shop.now)) == ({1, 2}, None)


def test_backlogs_that_follow_each_other_for_ever_only_delay_a_verdict():
    shop = Scenario(grace=300)
    shop.change(1, 1)
    for _ in range(120):
        backlog(shop, 3)
        shop.wait(2)
    assert shop.ever_found == {1} and len(shop.table.state.backlogs) == 32


def test_a_change_from_before_the_first_acknowledgement_is_not_accused_by_a_fast_clock():
    shop = Scenario(grace=10)
    backlog(shop, 100)
    shop.tell(MissedRecords, acks=True)
    shop.ack(2, 1)
    shop.wait(19)
    shop.change(1, 1)
    shop.wait(1)
    shop.change(2, 1)
    shop.wait(1)
    shop.change(3, 1)
    shop.wait(100)
    assert [shop.state(key) for key in (1, 2, 3)] == ["unverified", "synced", "missing"]


def slow_read(shop, seconds):
    """It began now, and shows an empty warehouse."""
    source = RowImage(version(1), 1)
    reading = Reading(shop.now, shop.plan.id, encoded(7), shop.now + seconds * SECOND, RowImage(), source)
    shop.wait(seconds + 5)
    shop.fold(reading)


@pytest.mark.parametrize("found_by", ["the stream", "a sweep"])
@pytest.mark.parametrize("loaded", [True, False])
def test_a_slow_read_makes_a_finding_only_with_a_second_read(found_by, loaded):
    shop = Scenario(source=True, warehouse=True, grace=10)
    shop.budget, shop.source = 0, {7: 1}
    shop.change(7, 1) if found_by == "the stream" else shop.sweep()
    shop.wait(20)
    slow_read(shop, 70)
    assert shop.findings() == {}
    if loaded:
        shop.load(7)
        shop.budget = 10
        shop.wait(7)
        assert (shop.ever_found, shop.state(7)) == (set(), "synced")
    else:
        slow_read(shop, 70)
        assert list(shop.findings()) == [7]
