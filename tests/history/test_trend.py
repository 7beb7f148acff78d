import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from reconciler.core.errors import DatabaseError
from reconciler.core.versions import SECOND, from_text, iso
from reconciler.history.trend import SLOTS, SPANS_US, TrendStore
from tests.history.recorded import clean, diverged

START = from_text("2026-03-01T00:00:00Z")
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND


def orders(count):
    return diverged("shop.orders", count, oldest_divergence_at=iso(START)) if count else clean("shop.orders")


def counts(store, status, since, now):
    return [point.diff_count for point in store.trend(status, since, now).points]


def test_a_short_spike_shows_for_seven_days_and_storage_is_bounded(tmp_path):
    store = TrendStore(tmp_path)
    store.record([orders(9), clean("shop.dropped")], START)
    store.record([orders(0)], START + SECOND)
    for hour in range(1, 9 * 24):
        store.record([orders(0)], now := START + hour * HOUR)
        if hour in (1, 30, 167, 171):
            assert (9 in counts(store, orders(0), 0, now)) == (hour < 170)
    with closing(sqlite3.connect(tmp_path / "trend.db")) as db:
        rows = db.execute("SELECT name, count(*) FROM samples GROUP BY name, step").fetchall()
    assert {name for name, _ in rows} == {b"shop.orders"} and max(count for _, count in rows) == SLOTS + 1


def test_a_table_that_cannot_be_checked_has_no_points(tmp_path):
    store, blind = TrendStore(tmp_path), clean("shop.orders", error="the warehouse is down")
    store.record([blind], START)
    assert counts(store, blind, 0, START + MINUTE) == []
    assert store.sentence(blind, START + MINUTE) == "Findings cannot be counted now."


@pytest.mark.parametrize(
    ("earlier", "now", "words"),
    [
        (0, 5, "are growing: from 0 to 5 in the last 10m."),
        (5, 5, "are steady: 5 now"),
        (8, 5, "are shrinking: from 8 to 5"),
        (8, 0, "The last finding was counted at 2026-03-01 00:00:00 UTC"),
        (0, 0, "No finding is on record."),
    ],
)
def test_the_sentence_says_whether_findings_grow(tmp_path, earlier, now, words):
    store = TrendStore(tmp_path)
    store.record([orders(earlier)], START)
    assert words in store.sentence(orders(now), START + 10 * MINUTE)


def test_findings_that_have_passed_their_peak_are_shrinking(tmp_path):
    store = TrendStore(tmp_path)
    store.record([orders(0)], START)
    store.record([orders(9)], START + 2 * MINUTE)
    assert "shrinking: from 9 to 1" in store.sentence(orders(1), START + 5 * MINUTE)


def test_any_name_comes_back_and_is_copied_to_another_store(tmp_path):
    store, other = TrendStore(tmp_path / "one"), TrendStore(tmp_path / "other")
    status = diverged("shop.é😀\n\"'\\\ud800", 3)
    store.record([status], START)
    for slots in other.slots_since_last_sample(START + MINUTE):
        other.add(store.rows(slots))
    assert counts(other, status, 0, START + MINUTE) == [3, 3]


def test_a_young_daemon_gets_a_short_span(tmp_path):
    store = TrendStore(tmp_path)
    assert store.shortest_span(START) == "20m" and list(tmp_path.iterdir()) == []
    store.record([orders(0)], START)
    assert [store.shortest_span(START + age) for age in (MINUTE, HOUR, 5 * HOUR, 2 * DAY)] == list(SPANS_US)


def test_a_trend_of_format_1_is_read(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "formats/trend-format-1.db", tmp_path / "trend.db")
    assert counts(TrendStore(tmp_path), orders(1), 0, START + 3 * MINUTE) == [0, 4, 1]


def test_a_newer_format_and_a_damaged_file_are_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "trend.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(DatabaseError, match="has format 2"):
        TrendStore(tmp_path).record([orders(0)], START)
    (tmp_path / "trend.db").write_text("damaged" * 100)
    with pytest.raises(DatabaseError, match="delete it"):
        TrendStore(tmp_path).shortest_span(START)
