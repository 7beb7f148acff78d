"""Mutes, watermarks, forgetting, and tables without a key."""

from reconciler.core.versions import SECOND
from reconciler.verdict.observations import Mute, Progress
from reconciler.verdict.records import FORGET_AFTER_US
from tests.core.scenario import Scenario, encoded


def with_findings(*lost):
    s = Scenario()
    for key in lost:
        s.change(key, 1)
    s.wait(70)
    return s


def test_a_mute_ends_on_time():
    s = with_findings(1, 2)
    s.tell(Mute, (encoded(1),), s.now + 30 * SECOND, "known")
    assert (s.status().muted, s.status().diff_count, s.story(1).mute_reason) == (1, 1, "known")
    s.wait(31)
    assert (s.status().muted, s.status().diff_count) == (0, 2)


def test_a_keys_mute_ends_when_it_changes():
    s = with_findings(1)
    s.tell(Mute, (encoded(1),), s.now + 1000 * SECOND)
    s.change(1, 2)
    assert (s.status().muted, s.status().diff_count) == (0, 1)


def test_muting_all_covers_only_the_present_findings_and_can_be_cleared():
    s = with_findings(1, 2)
    s.change(3, 1)
    s.tell(Mute, None, s.now + 1000 * SECOND)
    s.wait(70)
    assert (s.status().muted, list(s.findings())) == (2, [3])
    s.tell(Mute, None, 0)
    assert (s.status().muted, s.status().diff_count) == (0, 3)


def test_a_watermark_settles_its_own_partition_up_to_its_offset():
    s = Scenario()
    s.change(1, 1, partition=1)
    through = s.change(2, 1)
    s.change(3, 1)
    s.loaded_through(through)
    s.wait(70)
    assert set(s.findings()) == {1, 3}
    s.loaded_through(10)
    s.loaded_through(0)
    s.wait(6)
    assert set(s.findings()) == {1}


def test_a_hot_key_behind_a_moving_watermark_is_never_a_finding():
    s = Scenario()
    for v in range(1, 60):
        s.loaded_through(s.change(1, v) - 5)
        s.wait(3)
    assert not s.ever_found


def test_a_settled_delete_leaves_the_ledger_and_a_lost_one_stays():
    s = Scenario()
    s.deliver(1, 1)
    s.deliver(2, 1)
    s.wait(10)
    s.deliver(1, None)
    s.change(2, None)
    s.wait(10)
    s.fold(Progress(s.now + FORGET_AFTER_US, "shop"))
    assert (s.story(1), s.state(2)) == (None, "extra")


def counted(s, source, warehouse):
    s.source, s.warehouse = dict.fromkeys(range(source), 1), dict.fromkeys(range(warehouse), 1)
    s.sweep()
    s.wait(6)
    status = s.status()
    return status.missing, status.extra, status.unverified


def test_row_counts_are_a_finding_only_as_far_as_two_sweeps_agree():
    s = Scenario(source=True, warehouse=True, key=(), lookups=False)
    assert counted(s, 10, 5) == (0, 0, 0)
    assert counted(s, 12, 7) == (3, 0, 0)
    assert counted(s, 12, 12) == (0, 0, 0)
    assert counted(s, 12, 14) == (0, 0, 0)
    assert counted(s, 12, 14) == (0, 2, 0)


def test_row_counts_that_race_with_writes_are_unverified():
    s = Scenario(source=True, warehouse=True, key=(), lookups=False)
    counted(s, 10, 8)
    assert counted(s, 20, 18) == (0, 0, 2)
