"""What `diff` compares, how it ends, and what it refuses."""

import contextlib
import os
import pty
import subprocess
import sys

import pytest

from tests.diff import migration
from tests.diff.commands import explained, exported, report_of, run_diff, sqlite_sides, states

ORDERS = "id int PRIMARY KEY, status text, updated_at timestamp"


def test_the_migration_in_the_docs(tmp_path):
    migration.write(tmp_path / "shop.db")
    url = f"sqlite:///{tmp_path}/shop.db"
    report = report_of(url, "orders_batch", url, "orders_stream", "--key", "order_id", "--new-loader", "stitch")
    assert report["verdict"].startswith("334 of 20,000 rows differ (1.67%).")
    assert (report["old_rows"], report["new_rows"], report["diff_percent"]) == (20_000, 19_980, 1.67)
    assert explained(report) == {
        "paid_at": {"time_shift": 157},
        "updated_at": {"backfill_timestamp": 97},
        "coupon": {"empty_vs_null": 57},
        "amount": {"unexplained": 3},
    }
    assert [(e["kind"], e["rows"]) for e in report["missing_explanations"]] == [("not_refreshed_yet", 20)]
    periods = report["timeline"]["periods"]
    assert (len(periods), sum(period["changed"] for period in periods), periods[-1]["missing"]) == (30, 314, 20)


@pytest.mark.parametrize(
    ("old", "new", "found", "percent"),
    [([(1,), (2,)], [], {"missing": 2}, 100), ([], [(1,), (2,)], {"extra": 2}, 100), ([], [], {}, 0)],
)
def test_empty_sides(tmp_path, old, new, found, percent):
    report = report_of(*sqlite_sides(tmp_path, "id int PRIMARY KEY", old, new), "--out", tmp_path / "report.html")
    assert (states(report), report["diff_percent"]) == (found, percent)
    assert ("nothing was compared" in report["verdict"]) == (not found)


def test_repeats_collapse_and_conflicts_and_null_keys_are_reported(tmp_path):
    old = [(1, "a", "2025-01-01"), (2, "a", "2025-01-01"), (None, "a", "2025-01-01"), (3, "a", "2025-01-01")]
    new = [*old, old[0], (2, "b", "2025-01-01"), (3, "a", "2025-01-02")]
    sides = sqlite_sides(tmp_path, "id int, status text, updated_at timestamp", old, new)
    report = report_of(*sides, "--key", "id", "--columns", "status")
    assert (states(report), report["null_keys"], report["new_rows"]) == ({"duplicate": 1}, 1, 5)
    [sample] = report["samples"]
    assert (sample["key"], sample["changed"], sample["new"]) == (["2"], ["status"], [{"status": "a"}, {"status": "b"}])


def test_a_conflict_is_in_the_window_if_any_of_its_rows_is(tmp_path):
    rows = [(1, "a", "2025-06-20"), (1, "b", "2025-07-01"), (2, "a", None)]
    sides = sqlite_sides(tmp_path, "id int, status text, updated_at timestamp", [], rows)
    report = report_of(*sides, "--key", "id", "--until", "2025-06-23")
    assert (states(report), report["undated_keys"]) == ({"duplicate": 1}, 1)


def test_each_side_has_its_own_flags_and_columns(tmp_path):
    old = [(1, "paid", 5, "2025-06-20", "x"), (2, "paid", 5, "2025-01-01", "x")]
    new = [(1, "new", "5", 1_750_400_000, 1, 0), (1, "paid", "5", 1_750_400_001, 2, 0)]
    columns = "id int PRIMARY KEY, orderStatus text, total int, day date, legacy text"
    sides = sqlite_sides(
        tmp_path, columns, old, new, "ID int, order_status text, total text, at int, seq int, added int"
    )
    window = "--old-window-column", "day", "--new-window-column", "at", "--since", "2025-06-01"
    report = report_of(*sides, *window, "--new-latest-by", "seq", "--ignore", "day,at")
    assert (states(report), report["keys"], report["compared"]) == ({}, 1, ["orderStatus", "total"])
    assert (report["only_in_old"], report["only_in_new"], report["ignored"]) == (["legacy"], ["added"], ["day", "at"])
    assert report["changed_types"] == [{"name": "total", "old": "int", "new": "text"}]


def test_rows_that_new_has_not_reached_explain_all_their_columns(tmp_path):
    rows = [(number, "paid", f"2025-06-01 10:{number:02}:00") for number in range(1, 11)]
    old = [*rows[:8], (9, "sent", "2025-06-01 11:09:00"), (10, "sent", "2025-06-01 11:10:00"), (11, "", "2025-06-02")]
    report = report_of(*sqlite_sides(tmp_path, ORDERS, old, [(2, "lost", rows[1][2]), *rows[2:]]))
    assert explained(report) == {
        "status": {"not_refreshed_yet": 2, "unexplained": 1},
        "updated_at": {"not_refreshed_yet": 2},
    }
    assert {e["kind"]: e["rows"] for e in report["missing_explanations"]} == {"not_refreshed_yet": 1, "unexplained": 1}


def test_times_shifted_back_do_not_make_lost_rows_look_late(tmp_path):
    old = [(number, "paid", f"2025-06-01 10:{number:02}:00") for number in range(10)]
    new = [(number, "paid" if number < 9 else "lost", at.replace(" 10", " 05")) for number, _, at in old if number != 5]
    report = report_of(*sqlite_sides(tmp_path, ORDERS, old, new))
    assert explained(report) == {"updated_at": {"time_shift": 9}, "status": {"unexplained": 1}}
    assert report["missing_explanations"] == []


@pytest.mark.parametrize(("limit", "status"), [("0.7%", 0), ("0.69", 1)])
def test_the_limit_is_a_gate(tmp_path, limit, status):
    rows = [(number,) for number in range(1000)]
    sides = sqlite_sides(tmp_path, "id int PRIMARY KEY", rows, rows[7:])
    run = run_diff(*sides, "--max-diff-percent", limit, "--out", tmp_path / "keys.jsonl")
    assert run.status == status
    assert run.out.startswith(
        f"Different: 7 of 1,000 rows differ (0.7%), which is {'over' if status else 'within'} the limit"
    )
    assert list(exported(tmp_path / "keys.jsonl")) == [(str(number),) for number in range(7)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--key", "idd"], "--key: the old table old has no column 'idd'; did you mean id?"),
        (["--columns", "statsu"], "did you mean status?"),
        (["--ignore", "statsu"], "did you mean status?"),
        (["--latest-by", "updated"], "did you mean updated_at?"),
        (["--new-latest-by", "updated"], "--new-latest-by: the new table"),
        (["--loader", "stich"], "did you mean stitch?"),
        (["--since", "7d", "--window-column", "update_at"], "did you mean updated_at?"),
        (["--since", "7d", "--window-column", "status"], "neither ISO-8601 times nor numbers"),
        (["--window-column", "updated_at"], "add --since or --until"),
        (["--since", "03/04/2026"], "--since '03/04/2026' is ambiguous"),
        (["--max-diff-percent", "0,5"], "not a percentage"),
        (["--max-diff-percent", "nan"], "not a percentage"),
        (["--out", "report.pdf"], "names no format"),
        (["--out", "no/such/report.html"], "cannot be written"),
        (["--notes", "none.md"], "No such file"),
        (["--notes", "utf16.md"], "is not UTF-8"),
        (["--notes", "utf16.md", "--out", "./utf16.md"], "would be lost"),
        (["--sql", "--json"], "--sql runs nothing"),
        (["extra"], "put a query in quotes"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "utf16.md").write_text("Notes", "utf-16")
    run = run_diff(*sqlite_sides(tmp_path, ORDERS, [(1, "paid", "2025-01-01")], []), *flags)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("neww", "the new database has no table 'neww'; did you mean new?"),
        ("mian.new", "did you mean main?"),
        ("SELECT nothing FROM new", "the new query cannot be read"),
        ("SELECT id FROM new", "neither side has a primary key"),
    ],
)
def test_a_side_that_cannot_be_used(tmp_path, table, message):
    run = run_diff(*sqlite_sides(tmp_path, "id int", [], [])[:3], table)
    assert run.status == 2
    assert message in run.err


@pytest.mark.slow
def test_a_terminal_shows_progress_beside_clean_json(tmp_path):
    sides = sqlite_sides(tmp_path, "id int PRIMARY KEY", [(1,)], [(1,)])
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "reconciler", "diff", *sides, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        drawn = b""
        # On Linux, a terminal whose other end has closed raises an error instead of ending.
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while more := file.read(4096):
                drawn += more
        assert run.stdout.read().startswith(b"{")
    assert run.returncode == 0
    assert b"Reading" in drawn and b"2 rows" in drawn and b"Comparing" in drawn
