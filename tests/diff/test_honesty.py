"""A report does not flatter: its outcome, what it accepts, the rows that it gives, and what it hides."""

import csv
import json

import pytest

from tests.diff import migration
from tests.diff.commands import report_of, run_diff, sqlite_sides

COLUMNS = "id int, status text, total int"
ROWS = [(number, "paid", number) for number in range(4)]
FORMATS = ("html", "md", "json", "txt", "csv", "jsonl")


def judged(directory, *arguments):
    """The report, and its page's tone. The exit statuses are checked on the way."""
    report = report_of(*arguments, "--out", directory / "report.html")
    assert run_diff(*arguments, "--strict").status == ["equal", "different", "incomplete"].index(report["outcome"])
    return report, (directory / "report.html").read_text().partition('class="verdict ')[2].partition('"')[0]


def notes(directory, text):
    (directory / "notes.md").write_text(text)
    return "--notes", directory / "notes.md"


@pytest.mark.parametrize(
    ("new_columns", "new", "flags", "outcome", "tone", "why"),
    [
        (COLUMNS, ROWS, [], "equal", "good", "hold the same rows: no difference in 4 rows"),
        (COLUMNS, ROWS * 2, [], "different", "bad", "new holds 4 repeated rows"),
        (COLUMNS, ROWS * 2, ["--max-diff-percent", "1"], "different", "bad", "new holds 4 repeated rows"),
        (COLUMNS, ROWS * 2, ["--new-latest-by", "total"], "equal", "good", "hold the same rows"),
        ("id int, status text", [r[:2] for r in ROWS], [], "different", "bad", "only old has the column total"),
        ("id int, status text", [r[:2] for r in ROWS], ["--ignore", "total"], "equal", "fair", "leaving out total"),
        ("id int, state text, total int", ROWS, [], "different", "bad", "only new has the column state"),
        (COLUMNS, ROWS, ["--ignore", "total"], "incomplete", "fair", "total was left out, and no note accepts that"),
        (COLUMNS, ROWS, ["--columns", "total"], "incomplete", "fair", "status was left out"),
        (COLUMNS, ROWS, ["--window-column", "total", "--since", "1d"], "incomplete", "fair", "the window left no row"),
    ],
)
def test_what_exits_0_is_not_always_equal(tmp_path, new_columns, new, flags, outcome, tone, why):
    report, shown = judged(tmp_path, *sqlite_sides(tmp_path, COLUMNS, ROWS, new, new_columns), "--key", "id", *flags)
    assert (report["passed"], report["outcome"], shown) == (True, outcome, tone)
    assert why in report["verdict"].partition(". ")[0]


def test_only_repeats_that_the_other_side_lacks_count(tmp_path):
    report = report_of(
        *sqlite_sides(tmp_path, COLUMNS, [*ROWS, ROWS[0]], [*ROWS, ROWS[0], *[ROWS[1]] * 2]), "--key", "id"
    )
    assert (report["repeated_rows"], report["repeated_keys"]) == (2, [["1"]])
    assert (report["old"]["repeated_rows"], report["new"]["repeated_rows"]) == (1, 3)


def test_a_note_accepts_a_column_that_is_left_out(tmp_path):
    flags = "--key", "id", "--ignore", "total", *notes(tmp_path, "- Accept `total`: It is worked out again.")
    report, tone = judged(tmp_path, *sqlite_sides(tmp_path, COLUMNS, ROWS, ROWS), *flags)
    assert (report["outcome"], tone, report["accepted"]) == ("equal", "fair", {"total": "It is worked out again."})


def test_a_cause_is_not_an_excuse(tmp_path):
    columns = "id int PRIMARY KEY, shifted timestamp, cut timestamp, wiped text, big bigint"
    old = [(n, f"2025-06-01 10:0{n}:00", "2025-06-01 10:00:00.25", "x", 2**53 + 1) for n in range(5)]
    new = [(n, f"2025-06-01 11:0{n}:00", "2025-06-01 10:00:00", None, 2**53) for n in range(5)]
    sides = sqlite_sides(tmp_path, columns, old, new)

    def standings(report):
        return {
            c["name"]: (e["severity"], e["accepted"], e.get("note"))
            for c in report["columns"]
            for e in c["explanations"]
        }

    report, tone = judged(tmp_path, *sides)
    assert (tone, list(standings(report))) == ("bad", ["wiped", "shifted", "big", "cut"])
    assert standings(report) == {
        "wiped": ("unexplained", False, None),
        "shifted": ("harmful", False, None),
        "big": ("harmful", False, None),
        "cut": ("harmless", True, None),
    }
    assert "Not explained: 5 changed values, in wiped. Cause known, but not accepted: time shift" in report["verdict"]

    text = "accept shifted time_shift: Berlin.\naccept became_null: Dropped.\naccept big: Unused.\naccept shiftd: Slip."
    report, tone = judged(tmp_path, *sides, *notes(tmp_path, text))
    assert (report["outcome"], tone, report["unused_notes"]) == ("different", "fair", ["shiftd"])
    assert standings(report)["shifted"] == ("harmful", True, "Berlin.")
    assert "Every difference is harmless, or accepted by a note." in report["verdict"]


def test_every_row_can_be_had_and_the_unexplained_come_first(tmp_path):
    migration.write(tmp_path / "shop.db")
    url = f"sqlite:///{tmp_path}/shop.db"
    outs = "--out", tmp_path / "rows.csv", "--out", tmp_path / "rows.jsonl"
    report = report_of(url, "orders_batch", url, "orders_stream", "--key", "order_id", "--new-loader", "stitch", *outs)
    assert [sample["explanations"] for sample in report["samples"][:3]] == [["unexplained"]] * 3
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["diff_explanations"] == "unexplained" for row in rows] == [True] * 3 + [False] * 331
    assert [round(float(row["old_amount"]) - float(row["new_amount"]), 2) for row in rows[:3]] == [4.9] * 3
    assert list(rows[0])[4:6] == ["old_amount", "new_amount"]
    last = json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[-1])
    assert (last["state"], last["explanations"], last["new"]) == ("missing", ["not_refreshed_yet"], None)
    assert last["old"]["customer"] == rows[-1]["old_customer"] != ""
    [late] = report["missing_explanations"]
    assert not late["accepted"] and "has stopped" in late["text"]


def test_of_60_columns_and_a_long_document_the_part_that_differs_shows(tmp_path):
    columns = f"id int PRIMARY KEY, {', '.join(f'c{n} int' for n in range(58))}, doc json"
    document = {f"field_{n:02}": n for n in range(40)}
    old = (1, *[0] * 58, json.dumps(document, indent=1))
    new = (1, *[0] * 57, 1, json.dumps(dict(reversed((document | {"field_30": "other"}).items()))))
    shown = run_diff(*sqlite_sides(tmp_path, columns, [old], [new])).out.partition("Sample rows")[2]
    assert shown.index("c57") < shown.index('"field_30":"other"') < shown.index("c0")


@pytest.mark.parametrize(
    ("rows", "lost", "limit", "words"),
    [
        (1999, 10, "0.5", "(0.5003%), which is over the limit of 0.5%"),
        (2000, 10, "0.5", "(0.5%), which is within the limit of 0.5%"),
        (300, 2, "0.667", "(0.667%), which is within the limit of 0.667%"),
    ],
)
def test_a_share_is_shown_on_its_side_of_the_limit(tmp_path, rows, lost, limit, words):
    keys = [(number,) for number in range(rows)]
    sides = sqlite_sides(tmp_path, "id int PRIMARY KEY", keys, keys[lost:])
    assert words in report_of(*sides, "--max-diff-percent", limit)["verdict"]


def test_tables_that_share_no_key_say_so(tmp_path):
    report = report_of(*sqlite_sides(tmp_path, "id text PRIMARY KEY", [("1",), ("2",)], [("A-1",), ("A-2",)]))
    assert "old and new share no key, so check that id is the same in both" in report["verdict"]


def test_redact_hides_every_planted_secret(tmp_path):
    columns = "email text, hash text, role text, born timestamp, updated_at timestamp"
    old = [(f"{n}@secret.example", f"secret-{n}", None, f"1987-0{n + 1}-01", f"1999-01-0{n + 1}") for n in range(9)]
    new = [(email, "secret-new", "secret-role", "1993-03-03", at) for email, _, _, _, at in old[:7]]
    new += [new[0], (new[1][0], "secret-twin", *new[1][2:]), ("extra@secret.example", *new[0][1:])]
    url, _, _, table = sqlite_sides(tmp_path, columns, old, new)
    arguments = url, "SELECT * FROM old WHERE hash <> 'secret-filter'", url, table, "--key", "email"
    outs = [f"--out={tmp_path}/report.{extension}" for extension in FORMATS]

    def outputs(*flags):
        run = run_diff(*arguments, *outs, *flags)
        assert run.status == 1
        texts = [run.out + run.err, *((tmp_path / f"report.{extension}").read_text() for extension in FORMATS)]
        return [text.replace(str(tmp_path), "").replace(tmp_path.name, "") for text in texts], texts[3]

    texts, plain = outputs()
    assert all("secret-new" in text and "1993-" in text for text in texts)
    texts, redacted = outputs("--redact")
    assert not [word for text in texts for word in ("secret-", "secret.", "1987-", "1993-", "1999-") if word in text]

    def counts(report):
        kinds = [(e["kind"], e["rows"]) for column in report["columns"] for e in column["explanations"]]
        return kinds, [report[name] for name in ("missing", "extra", "changed", "duplicate", "repeated_rows")]

    assert counts(json.loads(redacted)) == counts(json.loads(plain))
    assert {"null_became_default", "backfill_timestamp"} <= {kind for kind, _ in counts(json.loads(plain))[0]}
    assert json.loads(redacted)["samples"][0]["key"][0] in texts[5]

    failed = run_diff(url, "SELECT [secret-name] FROM old", url, table, "--key", "email", "--redact")
    assert failed.status == 2 and "secret-" not in failed.err
