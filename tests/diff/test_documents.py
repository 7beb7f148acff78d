"""Users' values stay text in every format, and the page works in a browser."""

import csv
import html
import json
import re

import pytest
from markdown_it import MarkdownIt

from tests.diff.commands import exported, run_diff, sqlite_sides
from tests.diff.pages import check_page
from tests.stack.browser import browser  # noqa: F401

ODD = [
    "<b>bold</b> &amp; <img src=x>",
    "=1+1",
    "a|b *c* `d` [e](f) _g_ ~~h~~ \\",
    "[red]x[/red] :smile:",
    "\x1b[2Jline\nbreak",
]
SHOWN = [*ODD[:-1], "\\x1b[2Jline\\nbreak"]
WIDE = [f"a_rather_long_column_name_{number}" for number in range(12)]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    columns = f'id text PRIMARY KEY, "<i>|x" text, updated_at timestamp, {", ".join(f"{n} text" for n in WIDE)}'
    old = [(text, text, f"2025-06-0{day}", *["a"] * len(WIDE)) for day, text in enumerate(ODD, 1)]
    new = [(old[0][0], "plain", *old[0][2:]), (old[1][0], "plain", *old[1][2:])]
    old.append(("-5", "a", "2025-06-09", *["w" * 500 + "old"] * len(WIDE)))
    new.append(("-5", "a", "2025-06-09", *["w" * 500 + "new"] * len(WIDE)))
    notes = "Known **and** accepted.\r\n\r\n<u>raw</u> ![picture](picture.png)\r\n"
    (directory / "notes.md").write_bytes(notes.encode("utf-8-sig"))
    outs = [f"--out={directory}/report.{extension}" for extension in ("html", "md", "json", "txt", "csv", "jsonl")]
    run = run_diff(*sqlite_sides(directory, columns, old, new), "--notes", directory / "notes.md", *outs)
    assert run.status == 1, run.err
    (directory / "stdout").write_text(run.out)
    return directory


def test_the_terminal(written):
    shown = (written / "stdout").read_text()
    assert shown.startswith("Different: 6 of 6 rows differ (100%).")
    assert "\x1b" not in shown + (written / "report.txt").read_text()
    assert all(text in shown for text in SHOWN)


def test_markdown(written):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render((written / "report.md").read_text())
    cells = {html.unescape(cell) for cell in re.findall("<t[dh]>([^<]*)</t[dh]>", page)}
    assert {*SHOWN, "<i>|x"} <= cells
    assert "<strong>plain</strong>" in page


def test_json_and_json_lines_are_exact(written):
    report = json.loads((written / "report.json").read_text())
    assert report["notes"].startswith("Known **and** accepted.\n\n")
    assert set(exported(written / "report.jsonl")) == {(text,) for text in [*ODD, "-5"]}


def test_a_spreadsheet_gets_no_formula(written):
    with (written / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:6] == ["id", "diff_state", "diff_columns", "diff_explanations", "old_<i>|x", "new_<i>|x"]
    assert not any(cell.startswith("=") for row in rows for cell in row)
    assert {row[0] for row in rows} == {*ODD, "-5", "'=1+1"} - {"=1+1"}


@pytest.mark.stack
def test_the_page(written, browser):  # noqa: F811
    def texts(selector):
        return [element.text for element in browser.find_elements("css selector", selector)]

    browser.get((written / "report.html").as_uri())
    assert texts("#verdict .headline") == ["6 of 6 rows differ (100%)."]
    assert texts("h2") == [
        "What was compared",
        "Counts",
        "Differences by column",
        "Differences over time",
        "Explanations",
        "Sample rows",
        "Notes from the author",
        "Sign-off",
    ]
    bars = [bar.size["width"] for bar in browser.find_elements("css selector", "#by-column .bar i")]
    assert bars[0] == pytest.approx(2 * bars[1], abs=2)
    assert len(texts("#over-time rect")) == 6
    assert set(SHOWN) <= set(texts("#samples th code"))
    marked = texts("#samples td mark")
    assert {*ODD[:2], "plain", f"…{'w' * 30}old", f"…{'w' * 30}new"} == set(marked)
    assert len(marked) == 2 * (2 + len(WIDE))
    assert texts("#notes strong") == ["and"]
    assert texts("img, main script, u, #samples b") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


@pytest.mark.stack
@pytest.mark.parametrize("medium", ["phone", "paper"])
def test_nothing_is_cut_off(written, browser, medium):  # noqa: F811
    check_page(browser, written / "report.html", medium)
