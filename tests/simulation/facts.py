"""What was true of one key, and what evidence of it there was. It imports nothing from the product."""

from functools import cached_property
from itertools import takewhile

from tests.simulation.setup import BEGIN, GRACE, MAX_READ, MAX_TICK, REPAIR, S

FINDINGS = ("missing", "stale", "extra", "differs", "duplicate")
WAIT = 5 * S
"""That rule 2 gives acknowledgements."""
NO_ROW = "no row"


def version_of(row):
    return row.version if row else NO_ROW


class KeyFacts:
    def __init__(self, world, key):
        self.world, self.setup, self.key = world, world.setup, key
        self.events = [event for event in world.events if event.write.key in (key, None)]
        self.skew = self.setup.dating_error
        self.held = world.warehouse[key]
        self.receipts = sorted((receipt for log in world.ack_topic for receipt in log), key=lambda r: r.at)
        self.claims = [r for r in self.receipts if r.event.write.key == key and not r.error]
        self.down_from = next((start for start, _, what in self.setup.outages if what == "daemon"), None)

    @cached_property
    def moments(self):
        """The last instant of every stretch in which the facts stay the same."""
        times = [item.at for item in (*self.world.source[self.key], *self.held, *self.events, *self.receipts)]
        times += [event.handled for event in self.events] + [stop for _, stop, _ in self.setup.outages]
        return sorted({at - 1 for at in times if at})

    def true_state(self, at):
        source, held = self.world.source_at(self.key, at).row, self.world.warehouse_at(self.key, at).row
        if source is None or held is None:
            return "missing" if source else "extra" if held else None
        if held.copies > 1:
            return "duplicate"
        if not self._alike(source.version, held.version):
            return "stale"
        return "differs" if source.note != held.note else None

    def fair_states(self):
        truth = self.true_state(REPAIR)
        fair = {truth}
        if truth == "differs" and self.setup.acks in ("offset", "watermark"):
            fair.add("stale")
        if not self.setup.lookups and self.setup.acks:
            fair |= self._states_on_acks()
        return fair

    def deserves_finding(self, at):
        return self._is_late(at) or (self._is_judged_on_acks(at) and self._is_unacknowledged(at))

    def bears_out(self, cause, at):
        source, held = self.world.source_at(self.key, at), self.world.warehouse_at(self.key, at)
        waiting = [event for event in self.events if event.at <= at and event.order > held.order]
        if self._is_judged_on_acks(at):
            waiting += [event for event in self.events if event.at <= at and not self._is_acknowledged(event, at)]
        match cause:
            case "not_captured":
                return not source.captured or all(event.at > at for event in self.events if event.write is source)
            case "loader_behind":
                return any(event.handled > at for event in waiting)
            case "not_loaded":
                passed = any(event.handled <= at or not self.setup.sink_group for event in waiting)
                unseen = bool(held.accident) and not self._load_was_acknowledged_by_key(held)
                return passed or unseen or (not source.captured and self._tie_was_loaded_unannounced(held, at))
            case "lost_after_load":
                return self._was_claimed_and_is_gone(at)
        return True

    def stalls(self):
        """Stretches in which events waited and the loader did nothing on this key, and none was a tie."""
        if not self.setup.lookups and (not self.setup.acks or self._acks_from() > BEGIN):
            return
        if not self.setup.stream or "retention" in self.setup.features or "uncaptured" in self.setup.features:
            return
        life = [held.at for held in self.held] + [r.at for r in self.claims]
        if self.setup.acks == "watermark":
            partitions = {event.partition for event in self.events if event.write.key is not None}
            life += [r.at for r in self.receipts if r.event.partition in partitions]
        for event in self.events:
            if event.at < REPAIR and not self.is_tie(event):
                ends = [at for at in life if at > event.at - WAIT - 2 * self.skew - MAX_TICK]
                ends += [later.sent for later in self.events if later.order > event.order and self.is_tie(later)]
                if self.world.warehouse_at(self.key, event.at).order < event.order:
                    yield event.at, min([REPAIR, *ends])

    def first_read_may_show_a_move(self, at):
        """Whether acknowledgements leave it open what the warehouse held when the loader stopped."""
        if not self.setup.acks:
            return True
        held = self.world.warehouse_at(self.key, at)
        ties = any(self.is_tie(event) for event in self.events if held.order < event.order and event.at <= at)
        misled = any(not self._alike(version_of(held.row), claimed) for claimed in self._last_acknowledged(at))
        return (self.setup.lookups or self.setup.sweeps) and (ties or misled)

    def last_event(self):
        return next((event for event in reversed(self.events) if event.at < REPAIR), None)

    def last_move(self):
        return max(item.at for item in (*self.world.source[self.key], *self.held) if item.at < REPAIR)

    def is_tie(self, event):
        version, setup = version_of(event.write.row), self.setup
        if version in (None, NO_ROW):
            return True
        margin = 2 * setup.unit if setup.unit > setup.source_unit else 1
        earlier = [e.write.row.version for e in self.events if e.order < event.order and e.write.row]
        return any(other and version < other + margin for other in earlier)

    def why_the_stream_is_blind(self):
        """None if events, acknowledgements and look-ups are enough to show that the key is wrong."""
        last, setup, held = self.last_event(), self.setup, self.world.warehouse_at(self.key, REPAIR)
        source = self.world.source_at(self.key, REPAIR)
        if not setup.stream or last is None or not source.captured or held.accident or held.order >= last.order:
            return "silent"
        if any(r.at < REPAIR and self._covers(r, last) for r in self.receipts):
            return "silent"
        if self._was_removed("changes", last.at) or (last.write.key is None and self._changes_were_removed()):
            return "rule 6: the change was removed by retention"
        acks_whole = setup.acks and last.sent - self.skew > self._acks_from()
        acks_whole = acks_whole and (last.write.key is not None or setup.acks == "watermark")
        if tie := self.is_tie(last) and self._why_a_tie_is_blind(last, acks_whole):
            return tie
        if not (setup.lookups and setup.sweeps) and self._changes_were_removed() and last.at < self._up_again():
            return "rule 6: a later change may have been removed by retention"
        if setup.lookups:
            return None
        if not acks_whole:
            return "rule 6: no acknowledgement could have reached us"
        if last.write.row is None and self._may_be_last_acknowledged(NO_ROW):
            return "rule 6: no news, as the row was last acknowledged absent"
        if setup.acks == "plain" and self._may_be_last_acknowledged(version_of(last.write.row)):
            return "rule 6: no news, as this version was the last acknowledged"
        return None

    def may_stay_unverified(self):
        if not self.events:
            return False
        last = self.events[-1]
        if self.setup.lookups:
            return not self.setup.sweeps and self._changes_were_removed() and last.at < REPAIR
        if self.setup.sweeps:
            return False
        return (
            last.write.key is None or self._was_removed("changes", last.at) or last.sent < self._acks_from() + self.skew
        )

    def _why_a_tie_is_blind(self, last, acks_whole):
        setup, version = self.setup, version_of(last.write.row)
        later = [self.world.warehouse_at(self.key, last.sent - self.skew)]
        later += [held for held in self.held if last.sent - self.skew < held.at < REPAIR]
        if setup.lookups and version == NO_ROW:
            due = last.sent + GRACE - self.skew
            gone = self.world.warehouse_at(self.key, due).row is None or any(h.at > due and not h.row for h in later)
            return gone and "rule 9: the row was gone at its deadline, and came back"
        if setup.lookups and setup.columns:
            return None
        named = any(r.at < last.sent - self.skew and not self._was_removed("acks", r.at) for r in self.receipts)
        if setup.acks in ("offset", "watermark") and acks_whole and named:
            return None
        # A delete that is sent again is no new change.
        deletes = takewhile(lambda event: event.write.row is None, reversed(self.events[: self.events.index(last)]))
        *_, first = last, *(deletes if version == NO_ROW and setup.has_wrong_clocks else ())
        recent = [r for r in self.claims if self._taken_for_it_from(first.sent) < r.at < REPAIR]
        if setup.acks != "watermark" and any(self._alike(version, self._claimed(r)) for r in recent):
            return "rule 9: a tie, and another change with its version was acknowledged"
        if (setup.lookups or setup.sweeps) and any(self._alike(version, version_of(held.row)) for held in later):
            return "rule 9: a tie, and the warehouse showed its version"
        return None

    def _is_late(self, at):
        held, source, setup = self.world.warehouse_at(self.key, at), self.world.source[self.key], self.setup
        if held.accident:
            return True
        for event in self.events:
            due = event.sent + GRACE - self.skew
            if setup.sweeps:
                due = min(due, (event.sent if event.replayed else event.write.at) + setup.confirm)
            if event.order > held.order and due <= at:
                return True
        loaded = self.world.events[held.order].write.at if 0 <= held.order < len(self.world.events) else 0
        loaded = REPAIR if held.at > REPAIR and held.row == self.world.stored(source[-1].row) else loaded
        return any(not write.captured and loaded < write.at <= at - setup.confirm for write in source)

    def _is_judged_on_acks(self, at):
        setup = self.setup
        if not setup.acks:
            return False
        if not setup.lookups or setup.is_out("warehouse", at) or setup.is_out("warehouse", at + MAX_READ):
            return True
        return setup.acks != "plain" and any(event.sent <= at and self.is_tie(event) for event in self.events)

    def _is_unacknowledged(self, at):
        overdue = [event for event in self.events if event.sent + GRACE - 2 * self.skew <= at]
        if self.setup.acks != "watermark":
            overdue = [event for event in overdue if event.write.key is not None]
        keyed = [event for event in overdue if event.write.key is not None]
        # A truncate adds nothing to a delete, so the delete still needs its own acknowledgement.
        latest = overdue[-1:] + [event for event in keyed[-1:] if event.write.row is None]
        return any(not self._is_acknowledged(event, at) for event in latest)

    def _is_acknowledged(self, event, at):
        return any(r.at <= at and self._covers(r, event) for r in self.receipts)

    def _covers(self, receipt, event):
        named = receipt.event
        if self.setup.acks == "watermark":
            return named.partition == event.partition and named.offset >= event.offset
        return named.write.key == self.key and named.order >= event.order and not receipt.error

    def _load_was_acknowledged_by_key(self, held):
        """If not, a row that is gone before anyone looks cannot be told from one that never came."""
        event = self.world.events[held.order]
        if self.setup.acks == "watermark" or self.is_tie(event):
            return False
        return any(r.event is event and r.at < held.at and not self._was_removed("acks", r.at) for r in self.claims)

    def _tie_was_loaded_unannounced(self, held, at):
        """If the source then changes by a tie that is not captured, nothing tells that load from none."""
        event = next((event for event in self.events if event.order == held.order), None)
        tied = event is not None and self.is_tie(event) and self.true_state(at) == "differs"
        return tied and not self._is_acknowledged(event, at)

    def _was_claimed_and_is_gone(self, at):
        """The version of the latest event was acknowledged by key or in the warehouse, and the row is not there."""
        now = self.world.warehouse_at(self.key, at)
        latest = next((event for event in reversed(self.events) if event.at <= at), None)
        if latest is None or (now.order >= latest.order and not now.accident):
            return False
        version = version_of(latest.write.row)
        if any(held.at <= at and held.order >= latest.order for held in self.held):
            return True
        past = reversed([event for event in self.events if event.at <= at])
        *_, first = takewhile(lambda event: self._alike(version, version_of(event.write.row)), past)
        recent = [r for r in self.claims if self._taken_for_it_from(first.sent) < r.at <= at]
        claimed = self.setup.acks != "watermark" and any(self._alike(version, self._claimed(r)) for r in recent)
        seen = [self._claimed(r) for r in self.claims if r.at <= at] + [
            version_of(h.row) for h in self.held if h.at <= at
        ]
        return claimed or (bool(now.accident) and any(self._alike(version, other) for other in seen))

    def _states_on_acks(self):
        """Without a read, `missing` and `stale` are as right as the last word from the loader."""
        if self.world.source_at(self.key, REPAIR).row is None:
            return {"extra"}
        if self.setup.members > 1:
            return {"missing", "stale"}  # The loader's last word may have been about the member that the row has left.
        if self.setup.acks == "watermark":
            passed = any(event.handled < REPAIR for event in self.events)
            absent = self._may_be_last_acknowledged(NO_ROW)
            return ({"stale"} if passed else set()) | ({"missing"} if absent else set())
        return {"missing" if version == NO_ROW else "stale" for version in self._last_acknowledged()}

    def _last_acknowledged(self, at=REPAIR):
        """The version in the acknowledgement that came last, and in the one for the latest change that has one."""
        claims = [r for r in self.claims if r.at < at and not self._was_removed("acks", r.at)]
        if self.setup.has_wrong_clocks and (sent := [r for r in self.claims if r.at < at]):
            # The dates of a backlog say neither which came last, nor which were read before their removal.
            earliest = self._taken_for_it_from((claims or sent)[-1].at)
            unsure = [self._claimed(r) for r in sent if r.at > earliest]
            return unsure + self._last_of(claims)
        return self._last_of(claims)

    def _last_of(self, claims):
        if not claims:
            return [NO_ROW]
        last = [r for r in claims if r.at > claims[-1].at - MAX_TICK - self.skew]
        versions = [self._claimed(r) for r in (*last, max(claims, key=lambda r: r.event.order))]
        return versions + [NO_ROW] * any(self._was_removed("changes", r.event.at) for r in claims)

    def _may_be_last_acknowledged(self, version):
        if self.setup.acks != "watermark":
            return any(self._alike(version, claimed) for claimed in self._last_acknowledged())
        if self.setup.has_wrong_clocks and any(event.write.key is None for event in self.events):
            return True  # A watermark that is read after a truncate cannot be matched to the key's earlier changes.
        passed = [event for event in self.events if self._is_acknowledged(event, REPAIR)]
        return not passed or passed[-1].write.row is None or passed[-1].sent - self.skew <= self._acks_from()

    def _taken_for_it_from(self, at):
        """Rule 2: a record after this time cannot be told to have come before one that was sent `at`."""
        margin = WAIT + 2 * self.skew + MAX_TICK
        unread = [(began, ended) for began, ended, what in self.setup.outages if what in ("daemon", "changes", "acks")]
        return min([at, *(began for began, ended in unread if began - margin <= at <= ended + margin)]) - margin

    def _claimed(self, receipt):
        return receipt.version if receipt.event.write.row else NO_ROW

    def _acks_from(self):
        """Rule 6: the acknowledgement of a change before this time may never have reached us."""
        first_run = BEGIN
        for start, stop, what in self.setup.outages:
            if start <= first_run + MAX_TICK and what in ("daemon", "acks"):
                first_run = max(first_run, stop + MAX_TICK)
        if self._changes_were_removed() or any(self._was_removed("acks", r.at) for r in self.receipts):
            return self._up_again()
        return (
            min(first_run, self.receipts[0].at + self.skew)
            if self.receipts and not self.setup.has_wrong_clocks
            else first_run
        )

    def _up_again(self):
        """When every topic could be read again after the removal."""
        at = 0
        for _, stop, what in self.setup.outages:
            if what in ("daemon", "changes", "acks"):
                at = max(at, stop + MAX_TICK)
        return at

    def _changes_were_removed(self):
        return any(self._was_removed("changes", event.at) for event in self.world.events)

    def _was_removed(self, topic, at):
        """Whether a record of this time may have been removed before it was folded."""
        if at >= self.world.removed.get(topic, 0):
            return False
        unread_from = self.down_from
        for start, stop, what in reversed(self.setup.outages):
            if what in ("changes", "acks") and start < unread_from <= stop + 2 * MAX_TICK:
                unread_from = start
        return at > unread_from - WAIT - self.skew - 2 * MAX_TICK

    def _alike(self, a, b):
        """Whether one could be the other after a cut or a rounding."""
        if a in (None, NO_ROW) or b in (None, NO_ROW):
            return a == b
        unit = self.setup.unit
        return a // unit == b // unit or any((x + unit // 2) // unit * unit == y for x, y in ((a, b), (b, a)))
