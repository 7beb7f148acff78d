"""A look-up that finds a key on neither side proves nothing until a scan agrees."""

from reconciler.core.versions import SECOND
from reconciler.verdict.observations import Reading, RowImage, SweepWanted
from tests.core.scenario import Scenario, encoded, version


class Blind(Scenario):
    """Look-ups find no row while `blind`. Scans see all."""

    blind = True

    def __init__(self, **settings):
        super().__init__(source=True, warehouse=True, sweep_every_us=86_400 * SECOND, **settings)

    def hold(self, observation):
        if self.blind and isinstance(observation, Reading) and not observation.scanned:
            observation.warehouse, observation.source = RowImage(), observation.source and RowImage()
        super().hold(observation)

    def scan_again(self):
        """As the engine does for a shard that asks."""
        assert self.table.state.unfound_at
        self.tell(SweepWanted, second_scan=True)
        self.sweep()
        self.wait(20)

    def shown(self):
        status = self.status()
        return status.suspects, status.unverified, [gap.kind for gap in status.gaps]


def suspected(**settings):
    s = Blind(**settings)
    s.source[1] = 1
    s.sweep()
    s.wait(80)
    assert (s.findings(), s.shown()) == ({}, (1, 0, []))
    return s


def test_a_loss_that_only_scans_can_see_is_a_finding_and_a_gap_until_a_scan_heals_it():
    s = suspected()
    s.scan_again()
    s.wait(300)
    assert (list(s.findings()), s.shown()) == ([1], (0, 0, ["unreadable_keys"]))
    s.load(1)
    s.sweep()
    s.wait(6)
    assert (s.findings(), s.shown()) == ({}, (0, 0, []))


def test_an_unreadable_key_that_keeps_changing_is_unverified():
    s = suspected()
    s.source[1] = 2
    s.scan_again()
    assert (s.findings(), s.shown()) == ({}, (0, 1, ["unreadable_keys"]))


def test_a_suspect_that_was_really_deleted_costs_one_more_scan_and_no_third():
    s = suspected()
    s.source = {2: 1}
    s.scan_again()
    s.source = {}
    s.wait(80)
    assert (s.ever_found, s.shown(), s.table.state.unfound_at) == (set(), (0, 0, []), 0)


def test_a_scan_that_began_before_the_row_was_deleted_is_no_second_scan():
    s = Blind()
    s.source[1] = 1
    s.sweep()
    began = s.now + 10 * SECOND
    s.wait(80)
    s.fold(Reading(began, s.plan.id, encoded(1), s.now, RowImage(), RowImage(version(1), 1), scanned=True))
    s.wait(300)
    assert (s.ever_found, s.shown()) == (set(), (1, 0, []))


def test_a_look_up_that_began_before_the_row_came_back_does_not_contradict_the_second_scan():
    s = suspected()
    began, s.blind, s.budget = s.now, False, 0
    s.wait(1)
    s.scan_again()
    s.fold(Reading(began, s.plan.id, encoded(1), s.now, RowImage(), RowImage()))
    assert (s.findings(), s.shown()) == ({}, (1, 0, []))


def test_the_event_of_a_delete_spares_the_second_scan():
    s = Blind()
    s.source[1] = 1
    s.sweep()
    s.wait(10)
    s.change(1, None)
    s.wait(80)
    assert (s.shown(), s.table.state.unfound_at) == ((0, 0, []), 0)


def test_an_old_delete_does_not_explain_a_row_that_a_scan_still_sees():
    s = Blind()
    s.warehouse[1] = 1
    s.change(1, None)
    s.wait(100)
    s.sweep()
    s.wait(80)
    s.scan_again()
    assert s.state(1) == "extra"


def test_a_key_that_only_events_know_is_unverified_until_a_sweep():
    s = Blind()
    s.blind = False
    s.change(1, 1)
    del s.source[1]
    s.wait(50)
    assert (s.state(1), s.shown()) == ("in_flight", (0, 0, []))
    s.wait(30)
    assert s.shown() == (0, 1, ["unreadable_keys"])
    s.scan_again()
    assert (s.state(1), s.shown()) == ("synced", (0, 0, []))
