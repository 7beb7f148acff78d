"""Rule 2: our own clock dates a record, as closely as the brokers' answers allow."""

import pytest

from reconciler.core.versions import SECOND
from reconciler.stream.backlogs import Backlogs
from reconciler.stream.dating import Dating, Skew
from reconciler.stream.partitions import Partitions
from reconciler.stream.survey import Survey
from reconciler.verdict.observations import ACK_WAIT_US
from tests.simulation.ports import Consumer

START, HOUR = 1_800_000_000 * SECOND, 3600 * SECOND


def at(second):
    return START + second * SECOND


@pytest.mark.parametrize(("skew", "expected"), [(HOUR, [1, 2, 3]), (-HOUR, [0, 1, 2])])
def test_a_record_is_dated_between_two_answers_however_late_it_is_read(skew, expected):
    measured = Skew()
    dating = Dating(0, at(0), measured)
    assert [dating.note_end(n, at(n), at(n), 0) for n in (1, 2, 3)] == [None] * 3
    assert dating.dates([0, 1, 2], [at(n) + skew for n in (1, 2, 3)], at(100)) == list(map(at, expected))
    assert abs(measured.micros - skew) <= SECOND


def test_records_that_came_while_nobody_asked_are_a_backlog():
    dating = Dating(0, at(0), Skew())
    assert dating.note_end(0, at(30), at(30), 0) is None
    assert dating.note_end(5, at(60), at(60), 0) == at(30)
    assert dating.note_end(5, at(90), at(90), 0) is None


def test_one_wild_timestamp_moves_neither_later_records_nor_the_skew():
    skew = Skew()
    dating = Dating(0, at(0), skew)
    dating.note_end(4, at(60), at(60), 0)
    assert dating.dates([0, 1, 2, 3], [at(1), at(1800), at(3), at(4)], at(60)) == [at(1), at(3), at(3), at(4)]
    for n, timestamp in enumerate((at(61), at(9000), at(63)), 4):
        dating.dates([n], [timestamp], at(57 + n))
    assert skew.micros == 0


def test_a_reader_that_falls_far_behind_keeps_a_bounded_number_of_answers():
    dating = Dating(0, at(0), Skew())
    backlogs = [dating.note_end(n, at(n), at(n), 0) for n in range(1, 3000)]
    assert len(dating._unread) == 1000
    assert set(backlogs[:1000]) == {None} and backlogs[-1] == at(999)


class Pipeline:
    """Two change topics of one partition, each with one table, and a topic of acknowledgements."""

    def __init__(self):
        self.changes, self.acks = Partitions(Consumer(), "c/", {}), Partitions(Consumer(), "a/", {}, ACK_WAIT_US)
        self.backlogs, self.ends = Backlogs(self.changes, self.acks), dict.fromkeys(("one", "two", "acks"), 0)
        self.survey(0)

    def survey(self, second, **behind_a_transaction):
        spans = {(topic, 0): (0, end) for topic, end in self.ends.items()}
        written = {(topic, 0): end + behind_a_transaction.get(topic, 0) for topic, end in self.ends.items()}
        self.latest = Survey(at(second), frozenset(self.ends), dict.fromkeys(self.ends, ""), {}, spans, written)
        told = self.backlogs.follow(self.latest, {"one": ["1"], "two": ["2"]}, "acks", False, at(second))
        return {backlog.table: (backlog.since - START) // SECOND for backlog in told}

    def read(self, topic, second, skew):
        lane = (self.acks if topic == "acks" else self.changes).lanes[topic, 0]
        lane.take([self.ends[topic]], [at(second) + skew], at(second))
        self.ends[topic] += 1


def test_an_open_transaction_holds_back_only_the_tables_that_depend_on_it():
    shop = Pipeline()
    assert [shop.survey(second, one=100) for second in (1, 2, 3, 11)] == [{}, {}, {"1": 0}, {"1": 0}]
    assert (list(shop.backlogs.why_topics_are_not_judged(at(11))), shop.changes.lag(shop.latest)) == (["one"], 100)
    assert shop.backlogs.why_no_table_is_judged(at(11)) is None
    assert [shop.survey(second, acks=1) for second in (12, 30)] == [{}, {"1": 11, "2": 11}]
    assert "acks have waited 19s" in shop.backlogs.why_no_table_is_judged(at(30))


def test_past_a_day_of_skew_no_table_is_judged_until_the_clocks_are_set():
    shop = Pipeline()
    for second in range(1, 5):
        shop.read("one", second, 20 * HOUR)
        shop.read("acks", second, -5 * HOUR)
        told = shop.survey(second)
    assert told == {"1": 3, "2": 3}
    assert "ahead of the loader's" in shop.backlogs.why_no_table_is_judged(at(4))
    for second in range(5, 8):
        shop.read("one", second, 0)
        told = shop.survey(second)
    assert (told, shop.backlogs.why_no_table_is_judged(at(7))) == ({}, None)
