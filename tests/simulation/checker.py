"""Judges what the daemon reported against what really happened. It imports nothing from the product."""

from bisect import bisect_right
from collections import Counter
from itertools import pairwise

from tests.simulation.facts import FINDINGS, WAIT, KeyFacts
from tests.simulation.oracle import TableOracle, VerdictError
from tests.simulation.setup import (
    END,
    GRACE,
    KEY_FAULTS,
    LAST_SWEEP,
    LOOKUP_EVERY,
    MAX_READ,
    MAX_SKEW,
    MAX_TICK,
    REPAIR,
    S,
)

ROUND = MAX_READ + WAIT + MAX_TICK
"""From wanting a read to folding it."""
SLACK = 2 * ROUND + MAX_TICK + MAX_SKEW
"""A read may have to wait for one that is under way."""
HEALING = max(GRACE, 4 * LOOKUP_EVERY) + SLACK
"""The longest back-off, and then a read."""


def check(world, reports, verdicts, sweeps, counters):
    """Returns counts for the summary.

    `reports` has each key's changes of state, as (time, state, cause), `verdicts` the table's, and `counters` the
    table's at the repair.
    """
    setup, table = world.setup, TableOracle(world, verdicts)
    table.gaps_are_true()
    if "misrouted" in setup.features:
        if false := next((report for shown in reports for report in shown if report[1] in FINDINGS), None):
            raise VerdictError(f"false alarm: {false[1]} at {false[0] / S}, and the loader has every event")
        return Counter({"misrouted connectors shown": int(table.silence_is_shown())})
    if not setup.features.isdisjoint(KEY_FAULTS):
        judges = [Judge(KeyFacts(world, key), reports[key], sweeps, table) for key in world.keys]
        return Counter({"losses shown despite unreadable keys": sum(judge.loss_is_never_ok() for judge in judges)})
    tally = Counter({"runs": 1, "healthy runs": int(setup.healthy)})
    for key in world.keys:
        judge = Judge(KeyFacts(world, key), reports[key], sweeps, table)
        judge.findings_are_true()
        judge.findings_of_reads_last()
        judge.stalls_are_found()
        tally.update(judge.loss_is_found(counters))
        judge.all_is_healed()
    if "stopped" in setup.features:
        return Counter({"stopped connectors shown": int(table.silence_is_shown())})
    if setup.healthy and not world.removed and all(shown[-1][1] == "synced" for shown in reports):
        table.ends_ok()
    return tally


class Judge:
    def __init__(self, facts, reports, sweeps, table):
        self.facts, self.setup, self.reports, self.sweeps = facts, facts.setup, reports, sweeps
        self.table = table

    def findings_are_true(self):
        """Each finding and its cause were true a moment ago, for as long as they are shown."""
        for (start, state, cause), (stop, _, _) in pairwise([*self.reports, (END, None, None)]):
            if state not in FINDINGS:
                continue
            if self.setup.healthy:
                self._fail("false alarm", f"{state} at {start / S} in a healthy run")
            if at := self._unfounded(self.facts.deserves_finding, start, stop):
                self._fail("false alarm" if at == start else "not healed", f"{state} at {at / S}")
            if at := self._unfounded(lambda at, cause=cause: self.facts.bears_out(cause, at), start, stop):
                self._fail(f"wrong cause {cause}", f"{state} at {at / S}")

    def findings_of_reads_last(self):
        """Rule 8: a finding with a cause that only a read can tell stays for as long as neither database moves."""
        facts = self.facts
        moves = [item.at for item in (*facts.world.source[facts.key], *facts.held)]
        for (start, was, cause), (at, state, _) in pairwise(self.reports):
            if self.setup.sweeps and cause in ("lost_after_load", "not_captured") and state == "synced":
                stood_still = not any(start - ROUND - self.setup.lag < move <= at for move in moves)
                if stood_still and facts.true_state(at) in ("missing", "stale", "extra"):
                    self._fail("healed without evidence", f"{was} until {at / S}")

    def stalls_are_found(self):
        """However hot the key, a loader that leaves it alone is noticed."""
        for since, until in self.facts.stalls():
            deadline = self._after(since, (1 + self.facts.first_read_may_show_a_move(since)) * GRACE + SLACK)
            if deadline < until and self._shown(deadline)[1] not in FINDINGS:
                self._fail("stall missed", f"stuck since {since / S}, and no finding at {deadline / S}")
            if deadline < until:
                self.table.is_never_ok(deadline, deadline + 1, f"key {self.facts.key} stuck since {since / S}")

    def loss_is_found(self, counters):
        """For a key that is wrong when the repair begins."""
        facts, truth = self.facts, self.facts.true_state(REPAIR)
        if truth is None:
            return []
        _, state, cause = self._shown(REPAIR)
        excuse = facts.why_the_stream_is_blind()
        deadlines = [] if excuse else [self._stream_deadline()]
        if self.setup.sweeps and (truth != "differs" or self.setup.columns):
            deadlines.append(self._sweep_deadline())
        if deadlines and min(deadlines) > REPAIR:
            self._fail("run too short", f"the bound is {min(deadlines) / S}")
        if deadlines:
            self.table.is_never_ok(min(deadlines), REPAIR, f"key {facts.key} {truth}")
        if state in FINDINGS:
            if state not in facts.fair_states():
                self._fail("wrong state", f"{state}, and is {truth}")
            last_clean = max(
                at for (_, was, _), (at, _, _) in pairwise(self.reports) if at <= REPAIR and was not in FINDINGS
            )
            if deadlines and last_clean > min(deadlines):
                self._fail("found late", f"at {last_clean / S}, and the bound is {min(deadlines) / S}")
            return ["planted losses", "found", f"found, {cause}"]
        if deadlines:
            self._fail("loss missed", f"{state}, and is {truth}")
        if excuse.startswith("rule 9: a tie") and state == "synced" and not counters["ties"]:
            self._fail("blind spot hidden", f"no tie was counted, under {excuse}")
        if excuse.endswith("removed by retention") and not counters["gaps"]:
            self._fail("blind spot hidden", f"no gap was noted, under {excuse}")
        if excuse == "silent":
            if truth != "differs":
                self._fail("loss missed", f"{state}, and is {truth}, with no sweep to find it")
            excuse = "rule 9: same version, and no column compared"
        if excuse.startswith("rule 6: no") and state != "unverified":
            self._fail("unknown shown as clean", f"{state}, under {excuse}")
        return ["planted losses", "blind spots", f"blind, {excuse}"]

    def loss_is_never_ok(self):
        """With unreadable keys a loss may be a finding, unverified or a gap. Returns whether there was a loss."""
        facts, truth = self.facts, self.facts.true_state(REPAIR)
        if truth is None or (truth == "differs" and not self.setup.columns):
            return False
        if (
            truth == "extra"
            and facts.last_event()
            and facts.last_event().at + GRACE + self.setup.lag + WAIT >= LAST_SWEEP
        ):
            return False  # The last sweep took its delete to be on its way. The next one would not.
        deadline = self._sweep_deadline() if truth != "extra" else max(self._sweep_deadline(), LAST_SWEEP + SLACK)
        if self.setup.lookups and truth == "missing" and not facts.why_the_stream_is_blind():
            deadline = min(deadline, self._stream_deadline())
        self.table.is_never_ok(deadline, REPAIR, f"key {facts.key} {truth}, and unreadable")
        return True

    def all_is_healed(self):
        state = self.reports[-1][1]
        if state != "synced" and not (state == "unverified" and self.facts.may_stay_unverified()):
            self._fail("not healed", f"{state} at the end")

    def _stream_deadline(self):
        last = self.facts.last_event()
        # Columns that differ are a suspect first.
        confirming = self.setup.columns and self.facts.is_tie(last)
        wait = GRACE + SLACK + confirming * (GRACE + self.setup.lag + SLACK)
        return self._after(max(last.at, self.facts.last_move() - GRACE), wait)

    def _sweep_deadline(self):
        still_from = self.facts.last_move() + self.setup.lag
        ended = next((ended for began, ended in self.sweeps if began > still_from), None)
        if ended is None:
            self._fail("sweep missed", f"none has been folded since {still_from / S}")
        rounds = 1 if self.setup.ordered and not self.setup.lag else 2
        one_round = max(self.setup.confirm + self.setup.lag, GRACE) + ROUND
        deadline = self._after(ended, rounds * one_round + MAX_TICK + ROUND)
        # An earlier sweep may have left a suspect from before the last move, which takes a round to be replaced.
        earlier = [sweep for sweep in self.sweeps if ended - 4 * one_round < sweep[1] < ended]
        if deadline < REPAIR and any(self.facts.true_state(at) for sweep in earlier for at in sweep):
            return min(deadline + one_round, REPAIR - 1)
        return deadline

    def _unfounded(self, is_true, start, stop):
        """The first moment from `start` at which the claim has been untrue for longer than healing takes."""
        at, moments = start, self.facts.moments
        while at < stop:
            true_at = next((m for m in (at, *reversed(moments[: bisect_right(moments, at)])) if is_true(m)), None)
            until = true_at and self._after(true_at, HEALING + self.setup.lag)
            if not until or until <= at:
                return at
            at = until
        return None

    def _after(self, at, wait):
        """`wait` after `at`, counted again from the end of each outage on the way."""
        deadline = at + wait
        for start, stop, _ in self.setup.outages:
            if start < deadline and stop + HEALING > at:
                # A read that failed backs off.
                deadline = max(deadline, stop + wait)
        return deadline

    def _shown(self, at):
        return next(report for report in reversed(self.reports) if report[0] <= at)

    def _fail(self, kind, detail):
        raise VerdictError(f"{kind}: key {self.facts.key}, {detail}")
