"""A sweep suspects, then confirms."""

import time

import pytest

from reconciler.runtime import once
from reconciler.sweep.scan import scan_table
from tests.sweep.sweeping import NOON, fill, fill_orders

LATER, LATEST = "2026-03-01 13:00:00", "2026-03-01 14:00:00"


class Scans:
    """Runs the next of `after` when a scan has ended, and so between two reads."""

    def __init__(self):
        self.after, self.ended = [], []

    def __call__(self, job, progress):
        found = list(scan_table(job, progress))
        self.ended.append(time.monotonic())
        if self.after:
            self.after.pop(0)()
        return found


@pytest.fixture
def scans(monkeypatch):
    monkeypatch.setattr(once, "scan_table", scans := Scans())
    return scans


def test_only_a_difference_that_stands_still_is_a_finding(local, mysql, postgres, scans):
    loaded, hot, lost, hot_and_stuck = 1, 3, 4, 5
    source = [loaded, (hot, LATER), lost, (hot_and_stuck, LATER)]
    fill_orders(mysql, postgres, source, [hot, hot_and_stuck])

    def write():
        mysql.execute(f"UPDATE orders SET updated_at = '{LATEST}' WHERE id IN ({hot}, {hot_and_stuck})")
        postgres.execute(
            f"INSERT INTO orders VALUES ({loaded}, '{NOON}');UPDATE orders SET updated_at = '{LATER}' WHERE id = {hot}"
        )

    scans.after = [write]
    outcome = local(mysql, postgres)
    assert outcome.findings == {"orders": {str(lost): "missing", str(hot_and_stuck): "stale"}}
    assert outcome.counts("orders", "unverified", "suspects") == (0, 0)
    assert len(scans.ended) == 1


def test_a_suspect_that_is_gone_from_both_sides_takes_a_second_scan(local, mysql, postgres, scans):
    fill_orders(mysql, postgres, [1], [1, 2])
    scans.after = [lambda: postgres.execute("DELETE FROM orders WHERE id = 2")]
    assert local(mysql, postgres).tables["orders"]["verdict"] == "ok"
    assert len(scans.ended) == 2


def test_a_load_that_catches_up_leaves_a_clean_table(local, mysql, postgres, scans):
    fill_orders(mysql, postgres, [(1, LATER)], [1])
    scans.after = [lambda: postgres.execute(f"UPDATE orders SET updated_at = '{LATER}'")]
    outcome = local(mysql, postgres)
    assert (outcome.status, outcome.counts("orders", "diff_count", "explanations")) == (0, (0, {}))


def test_row_counts_that_catch_up_are_no_finding(local, mysql, postgres, scans):
    fill(mysql, "log", "line text", [("a",)])
    fill(postgres, "log", "line text")
    scans.after = [lambda: postgres.execute("INSERT INTO log VALUES ('a')")]
    assert local(mysql, postgres).status == 0
    assert len(scans.ended) == 2


def test_a_replica_is_given_its_lag_to_catch_up(local, mysql, postgres, scans):
    fill_orders(mysql, postgres, [1], [1, 2, 3])
    scans.after = [lambda: mysql.execute(f"INSERT INTO orders VALUES (2, '{NOON}')")]
    began = time.monotonic()
    outcome = local({"url": mysql.url, "lag": "2s"}, postgres)
    assert time.monotonic() - began >= 2
    assert outcome.findings == {"orders": {"3": "extra"}}


def test_a_table_that_goes_away_between_the_reads_is_an_error(local, mysql, postgres, scans):
    fill_orders(mysql, postgres, [1], [])
    scans.after = [lambda: mysql.execute("DROP TABLE orders")]
    outcome = local(mysql, postgres)
    assert (outcome.status, outcome.findings) == (2, {})
    assert "doesn't exist" in outcome.tables["orders"]["error"]
