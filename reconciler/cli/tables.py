"""Tables and keys, in the terminal or as JSON. Users' text is shown, and never obeyed."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from reconciler.logs import printable
from reconciler.status import stories, verdicts
from reconciler.status.types import StuckKey, TableStatus

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

_COLOURS = dict.fromkeys(("diverged", "error", *verdicts.FINDING_STATES), "bold red")
_COLOURS |= {"ok": "green", "synced": "green", "in_flight": ""}
_UNWRAPPED = 100_000
_MOST_KEYS_TO_FIT = 1000


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def console() -> "Console":
    """Reads no markup in what it prints, and wraps no line that goes to a file or a pipe."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _UNWRAPPED)


def text(value: str, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(value), style)


def state_text(word: str) -> "Text":
    return text(word, _COLOURS.get(word, "yellow"))


def say(line: str) -> None:
    """On standard error, which keeps standard output fit for a pipe."""
    sys.stdout.flush()
    print(printable(line), file=sys.stderr)


def grid(*headers: str, numbers: Iterable[str] = ()) -> "Table":
    """A cell that does not fit is folded, never cut: half a key names another row."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, justify="right" if header in numbers else "left", overflow="fold")
    return table


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    table = grid("", "")
    table.show_header = False
    table.columns[0].no_wrap = True
    for name, fact in facts:
        table.add_row(text(name, "bold"), text(fact))
    console().print("", table)


def print_keys(keys: list[StuckKey]) -> None:
    if not keys:
        print("No key matches.")
        return
    headers = ["TABLE", "KEY", "STATE", "CAUSE", "AGE", *(["NOTE"] if any(map(stories.note, keys)) else [])]
    rows = [
        [k.table, verdicts.show_key(k.key), k.state, k.cause or "-", verdicts.show_age(k.since), stories.note(k)]
        for k in keys
    ]
    if sys.stdout.isatty() and len(keys) <= _MOST_KEYS_TO_FIT:
        table = grid(*headers, numbers=["AGE"])
        for column in table.columns[2:5]:
            column.no_wrap = True
        for row in rows:
            table.add_row(*map(text, row[:2]), state_text(row[2]), *map(text, row[3 : len(headers)]))
        console().print(table)
        return
    # Rich takes a millisecond a row.
    lines = [headers, *([printable(cell) for cell in row[: len(headers)]] for row in rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_tables(statuses: list[TableStatus], as_json: bool) -> None:
    if as_json:
        print_json({"tables": statuses})
    else:
        console().print(draw_tables(statuses))


def draw_tables(statuses: list[TableStatus], notes: bool = True) -> "RenderableType":
    """Worst first. A count that is 0 for every table gets no column."""
    from rich.console import Group

    if not statuses:
        return text("No tables are known.")
    statuses = verdicts.worst_first(statuses)
    counts = [c for c in ("in_flight", "unverified", "muted") if any(getattr(status, c) for status in statuses)]
    numbers = ["KEYS", *(count.upper().replace("_", " ") for count in counts), "DIFF"]
    table = grid("TABLE", "STATUS", *numbers, "FINDINGS", numbers=numbers)
    for status in statuses:
        table.add_row(
            text(status.table) + text(" (new)" if status.new else "", "cyan"),
            state_text(status.verdict),
            verdicts.show_count(status.tracked_keys),
            *(verdicts.show_count(getattr(status, count)) for count in counts),
            verdicts.show_diff(status.verdict, status.diff_percent),
            verdicts.show_states(status),
        )
    if not notes:
        return table
    lines = [text(f"{status.table}: ", "bold") + text(note) for status in statuses for note in _notes(status)]
    return Group(table, *([""] if lines else []), *lines)


def _notes(status: TableStatus) -> list[str]:
    notes = verdicts.doubts(status)
    if status.diff_count:
        samples = " ".join(f"[{verdicts.show_key(key)}]" for key in status.sample_keys)
        details = [
            verdicts.show_causes(status.by_cause),
            verdicts.show_tally(status.explanations),
            samples and f"such as {samples}",
        ]
        notes.append("; ".join(filter(None, details)))
        notes += [f"{row.state}: {verdicts.show_row(row.values)}" for row in status.sample_rows]
    if progress := verdicts.show_sweep_progress(status):
        notes.append(f"sweeping: {progress}")
    return [note for note in notes if note]
