"""Ways to break rules 1 to 9 on purpose. Each takes `patch`, which sets an attribute for the length of a test."""

from reconciler.core.versions import ABSENT, same
from reconciler.stream.timeline import Lane, Timeline
from reconciler.verdict import fold, reads
from reconciler.verdict.records import MISSING
from tests.simulation import ports


def instead(patch, owner, name):
    """Replaces a function with the decorated one, which is given the real one first."""
    real = getattr(owner, name)
    return lambda broken: patch(owner, name, lambda *args, **named: broken(real, *args, **named))


def updated_at_decides_the_order(patch):
    @instead(patch, fold, "change")
    def _(change, table, record, event, **named):
        if event.version == ABSENT or event.version >= record.version:
            change(table, record, event, **named)


def acks_do_not_wait_for_clock_skew(patch):
    @instead(patch, ports, "PartitionLane")
    def _(lane, name, bookmark, wait_us):
        return lane(name, bookmark, 0)


def a_read_overtakes_the_changes_that_it_saw(patch):
    @instead(patch, Timeline, "hold")
    def _(hold, timeline, observations, until):
        hold(timeline, observations, 0)


def a_silent_partition_stops_the_clock(patch):
    patch(Lane, "confirm_end", lambda *_: None)


def an_older_ack_is_no_sign_of_life(patch):
    @instead(patch, fold, "acknowledge")
    def _(acknowledge, table, record, ack):
        if same(ack.version, record.version, table.plan.unit_us):
            acknowledge(table, record, ack)


def a_late_ack_unsettles(patch):
    @instead(patch, fold, "acknowledge")
    def _(acknowledge, table, record, ack):
        if record.changed_at and not same(ack.version, record.version, table.plan.unit_us):
            fold.restart_age(table, record, ack.version, ack.at)
        acknowledge(table, record, ack)


def a_key_is_as_old_as_its_latest_change(patch):
    patch(fold, "_age_proves_nothing", lambda *_: True)


def deadlines_go_by_our_own_clock(patch):
    @instead(patch, Timeline, "release")
    def _(release, timeline, lanes, known_at):
        return release(timeline, lanes, known_at)[0], known_at


def an_overdue_key_is_counted_without_a_look(patch):
    @instead(patch, reads, "_look_up")
    def _(look_up, table, record, reading, warehouse):
        if table.plan.acks and record.verdict < MISSING:
            fold.judge_on_acks(table, record, reading.key, reading.at)
        else:
            look_up(table, record, reading, warehouse)


def an_ack_that_retention_removed_counts_as_never_sent(patch):
    patch(fold, "_ack_may_be_lost", lambda *_: False)


def a_suspect_is_confirmed_at_once(patch):
    patch(reads, "_confirm_after", lambda *_: 0)


def an_absent_row_counts_as_not_moved(patch):
    patch(reads, "READS_TO_TRUST_ABSENCE", 2)


def an_ack_heals_what_a_read_found(patch):
    @instead(patch, fold, "acknowledge")
    def _(acknowledge, table, record, ack):
        acknowledge(table, record, ack)
        if not record.verdict:
            record.probe = None


def a_finding_heals_by_age(patch):
    @instead(patch, fold, "pronounce")
    def _(pronounce, table, record, verdict, at):
        if at > record.since + 3 * table.plan.grace_us:
            fold.settle(table, record, at, loaded=False)
        else:
            pronounce(table, record, verdict, at)


def a_finding_is_not_read_again(patch):
    @instead(patch, reads, "_back_off")
    def _(back_off, plan, probe, reading):
        probe.wake = reading.ended + 1000 * plan.grace_us


def a_tie_is_settled_by_version(patch):
    patch(fold, "TIE", 0)


def a_tie_is_not_counted(patch):
    patch(fold, "settle_by_version", lambda table, record, at: fold.settle(table, record, at, loaded=False))


BY_RULE = {
    1: [updated_at_decides_the_order],
    2: [acks_do_not_wait_for_clock_skew, a_read_overtakes_the_changes_that_it_saw, a_silent_partition_stops_the_clock],
    3: [an_older_ack_is_no_sign_of_life, a_late_ack_unsettles],
    4: [a_key_is_as_old_as_its_latest_change],
    5: [deadlines_go_by_our_own_clock],
    6: [an_overdue_key_is_counted_without_a_look, an_ack_that_retention_removed_counts_as_never_sent],
    7: [a_suspect_is_confirmed_at_once, an_absent_row_counts_as_not_moved],
    8: [an_ack_heals_what_a_read_found, a_finding_heals_by_age, a_finding_is_not_read_again],
    9: [a_tie_is_settled_by_version, a_tie_is_not_counted],
}
