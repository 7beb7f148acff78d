"""Ways to break rules 1 to 10 on purpose. Each takes `patch`, which sets an attribute for the length of a test."""

import sys

from msgspec.structs import replace

from reconciler.core.versions import ABSENT, same
from reconciler.engine import changes as balance_of_changes
from reconciler.ledger.buffer import WriteBuffer
from reconciler.status import reports
from reconciler.stream.dating import Dating
from reconciler.stream.partitions import SkippedRecords
from reconciler.stream.timeline import Timeline
from reconciler.verdict import absence, acks, changes, clocks, differences, evidence, pending, reads
from reconciler.verdict.records import DEADLINE, MISSING, Pending, Schedule


def instead(patch, owner, name):
    """Replaces a function, wherever the product has imported it, with the decorated one. That is given the real one."""
    real = getattr(owner, name)
    importers = [m for n, m in sys.modules.items() if n.startswith("reconciler.") and vars(m).get(name) is real]

    def replace(broken):
        # The fast path would go round the broken rule.
        patch(WriteBuffer, "room_for", lambda *_: 0)
        for place in {owner, *importers}:
            patch(place, name, lambda *args, **named: broken(real, *args, **named))

    return replace


def updated_at_decides_the_order(patch):
    @instead(patch, changes, "fold_change")
    def _(change, table, record, event):
        if event.version == ABSENT or event.version >= record.change.version:
            change(table, record, event)


def an_early_ack_is_dropped(patch):
    patch(acks, "_may_be_early", lambda *_: False)


def an_early_ack_of_a_tie_is_dropped(patch):
    @instead(patch, acks, "_may_be_early")
    def _(may_be_early, table, record, ack):
        return (ack.offset >= 0 or ack.version > record.change.highest) and may_be_early(table, record, ack)


def timestamps_decide_deadlines_in_a_backlog(patch):
    patch(clocks, "known_through", lambda table, at: at)


def timestamps_decide_where_lost_acks_end(patch):
    patch(SkippedRecords, "_by_any_clock", lambda skipped, until: until)


def a_read_overtakes_the_changes_that_it_saw(patch):
    @instead(patch, Timeline, "hold")
    def _(hold, timeline, observations, until):
        hold(timeline, observations, 0)


def a_silent_partition_stops_the_clock(patch):
    patch(Dating, "note_end", lambda *_: None)


def an_older_ack_is_no_sign_of_life(patch):
    @instead(patch, acks, "fold_ack")
    def _(acknowledge, table, record, ack):
        if same(ack.version, record.change.version, table.plan.unit_us):
            acknowledge(table, record, ack)


def a_late_ack_unsettles(patch):
    @instead(patch, acks, "fold_ack")
    def _(acknowledge, table, record, ack):
        change = record.change
        if change.at and not same(ack.version, change.version, table.plan.unit_us):
            record.pending = record.pending or Pending(change.at, change.offset, Schedule(DEADLINE, change.at))
        acknowledge(table, record, ack)


def a_key_is_as_old_as_its_latest_change(patch):
    patch(changes, "_may_be_loaded_unannounced", lambda *_: True)


def deadlines_go_by_our_own_clock(patch):
    @instead(patch, Timeline, "release")
    def _(release, timeline, lanes, known_at):
        return release(timeline, lanes, known_at)[0], known_at


def an_overdue_key_is_counted_without_a_look(patch):
    @instead(patch, reads, "_look_up")
    def _(look_up, table, record, waiting, reading, warehouse):
        if table.plan.acks and waiting.state < MISSING:
            pending.judge_on_acks(table, record, waiting, reading.key, reading.at)
        else:
            look_up(table, record, waiting, reading, warehouse)


def an_ack_that_retention_removed_counts_as_never_sent(patch):
    patch(evidence, "ack_may_be_lost", lambda *_: False)


def a_suspect_is_confirmed_at_once(patch):
    patch(differences, "_confirm_after", lambda *_: 0)


def an_absent_row_counts_as_not_moved(patch):
    patch(differences, "READS_TO_TRUST_ABSENCE", 2)


def an_ack_heals_what_a_read_found(patch):
    @instead(patch, acks, "fold_ack")
    def _(acknowledge, table, record, ack):
        acknowledge(table, record, ack)
        if not record.pending:
            record.difference = None


def a_finding_heals_by_age(patch):
    @instead(patch, pending, "set_verdict")
    def _(set_verdict, table, record, waiting, verdict, at):
        if at > waiting.since + 3 * table.plan.grace_us:
            pending.settle(table, record, waiting, at, loaded=False)
        else:
            set_verdict(table, record, waiting, verdict, at)


def a_finding_is_not_read_again(patch):
    @instead(patch, differences, "_give_verdict")
    def _(give_verdict, plan, difference, state, reading):
        give_verdict(plan, difference, state, reading)
        difference.schedule.due = reading.ended + 1000 * plan.grace_us


def a_tie_is_settled_by_version(patch):
    patch(changes, "_is_tie", lambda *_: False)


def a_tie_is_not_counted(patch):
    @instead(patch, pending, "settle_by_version")
    def _(settle_by_version, table, record, waiting, at):
        pending.settle(table, record, waiting, at, loaded=False)


def a_change_with_no_event_goes_unnoticed(patch):
    patch(balance_of_changes, "needs_an_event", lambda *_: False)


def a_hint_is_taken_for_a_change(patch):
    patch(balance_of_changes, "needs_an_event", lambda activity, *_: activity.quiet)


def a_suspect_that_no_look_up_finds_is_healed(patch):
    patch(absence, "fold_later_read", differences.read_again)


def a_key_that_neither_side_has_is_settled(patch):
    patch(absence, "is_unknown_to_both", lambda *_: False)


def a_table_with_findings_is_ok(patch):
    @instead(patch, reports, "status_of")
    def _(status_of, *arguments):
        return replace(status_of(*arguments), diff_count=0)


BY_RULE = {
    1: [updated_at_decides_the_order],
    2: [
        an_early_ack_is_dropped,
        an_early_ack_of_a_tie_is_dropped,
        timestamps_decide_deadlines_in_a_backlog,
        timestamps_decide_where_lost_acks_end,
        a_read_overtakes_the_changes_that_it_saw,
        a_silent_partition_stops_the_clock,
    ],
    3: [an_older_ack_is_no_sign_of_life, a_late_ack_unsettles],
    4: [a_key_is_as_old_as_its_latest_change],
    5: [deadlines_go_by_our_own_clock],
    6: [an_overdue_key_is_counted_without_a_look, an_ack_that_retention_removed_counts_as_never_sent],
    7: [a_suspect_is_confirmed_at_once, an_absent_row_counts_as_not_moved],
    8: [an_ack_heals_what_a_read_found, a_finding_heals_by_age, a_finding_is_not_read_again],
    9: [a_tie_is_settled_by_version, a_tie_is_not_counted],
    10: [
        a_change_with_no_event_goes_unnoticed,
        a_hint_is_taken_for_a_change,
        a_suspect_that_no_look_up_finds_is_healed,
        a_key_that_neither_side_has_is_settled,
        a_table_with_findings_is_ok,
    ],
}
