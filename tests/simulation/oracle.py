"""Judges the table's verdict and its gaps against what really happened. It imports nothing from the product."""

from itertools import pairwise

from tests.simulation.setup import BEGIN, DISCOVER_EVERY, END, GRACE, MAX_READ, MAX_TICK, QUIET, REPAIR, S

HINT_SLACK = 3 * (MAX_READ + 2 * MAX_TICK)
"""A hint, the read that it asks for, and the verdict each wait for a tick."""


class VerdictError(AssertionError):
    pass


class TableOracle:
    """`verdicts` has each change of what the table showed, as (time, verdict, kinds of gap)."""

    def __init__(self, world, verdicts):
        self.world, self.setup = world, world.setup
        self.stretches = [(a, b, verdict, gaps) for (a, verdict, gaps), (b, _, _) in pairwise([*verdicts, (END, 0, 0)])]
        self.unheard = sorted(w.at for writes in world.source for w in writes[1:] if not world.is_heard(w))
        """When the source changed with no event that the daemon could read."""

    def is_never_ok(self, start, stop, why):
        for since, until, verdict, _ in self.stretches:
            if verdict == "ok" and since < stop and until > start:
                raise VerdictError(f"false all clear: ok at {max(since, start) / S}, with {why}")

    def gaps_are_true(self):
        for since, _, _, gaps in self.stretches:
            if "no_events" in gaps and not (self.world.removed or any(at < since for at in self.unheard)):
                raise VerdictError(f"false gap: no_events at {since / S}, and every change had its event")
            if gaps and self.setup.healthy and not self.world.removed:
                raise VerdictError(f"false gap: {gaps} at {since / S} in a healthy run")

    def ends_ok(self):
        if (verdict := self.stretches[-1][2]) != "ok":
            raise VerdictError(f"false doubt: {verdict} at the end of a healthy run")

    def silence_is_shown(self):
        """For a connector that stops, or sends its events elsewhere. Returns whether it left a change to see."""
        setup = self.setup
        disturbed = setup.outages or "crashes" in setup.features
        last_heard = max([BEGIN, *(e.at for log in self.world.heard_topic for e in log if e.at < REPAIR)])
        last_heard = max([last_heard, *(stop for _, stop, _ in setup.outages)])
        # The first read after the last event is what later reads are compared with.
        visible = [at + setup.lag for at in self.unheard]
        change = next((at for at in visible if at > last_heard + DISCOVER_EVERY + setup.lag + HINT_SLACK), None)
        if change is None or "crashes" in setup.features:
            return False
        bound = max(change, QUIET if disturbed else 0) + DISCOVER_EVERY + GRACE + HINT_SLACK
        for since, until, _, gaps in self.stretches:
            if since < REPAIR and until > bound and "no_events" not in gaps:
                raise VerdictError(f"silence missed: a change at {change / S}, and no gap at {max(since, bound) / S}")
        return True
