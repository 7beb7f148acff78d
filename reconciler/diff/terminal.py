"""A report in the terminal. Users' values reach Rich only as Text, which is never read as markup."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from reconciler.diff import charts, wording
from reconciler.diff.model import UNEXPLAINED, Explanation, Report

_COLOURS = {"good": "green", "fair": "yellow", "bad": "red"}
_CHARACTERS_PER_COLUMN = 24
_LONGEST_FACT = len("Columns only in old")


def show(report: Report, console: Console) -> None:
    console.print(Text(wording.headline(report), f"bold {_COLOURS[wording.status(report)[0]]}"))
    for sentence in wording.summary(report):
        console.print(Text(sentence))
    for heading, parts in _sections(report, console.width):
        console.print(Text(f"\n{heading}", "bold underline"))
        for part in parts:
            console.print(part)


def _sections(report: Report, width: int) -> Iterator[tuple[str, list[RenderableType]]]:
    sides, scope = _table("", "Old", "New"), _table("", "")
    for table, facts in ((sides, wording.sides(report)), (scope, wording.scope(report))):
        table.columns[0].width = _LONGEST_FACT
        for fact in facts:
            table.add_row(*map(Text, fact))
    yield "What was compared", [sides, scope]

    counts = _table("", "", "", "", numbers=(1, 2))
    for state, rows, share, meaning in wording.counts(report):
        counts.add_row(state, f"{rows:,}", share, meaning, style=None if rows else "dim")
    yield "Counts", [counts]

    if report.columns:
        bars = _table("", "", "", numbers=(1,))
        for column in report.columns:
            bar = Text(charts.bar(column.changed, report.columns[0].changed), "red" if column.unexplained else "blue")
            bars.add_row(_text(column.name), f"{column.changed:,}", bar)
        yield "Differences by column", [bars]
    if timeline := report.timeline:
        yield "Differences over time", [Text(charts.sparkline(timeline), "blue"), _text(charts.caption(timeline))]
    if report.columns or report.missing_explanations:
        yield "Explanations", [_explanations(report)]
    if report.samples:
        tables = wording.sample_tables(report, min(max(width // _CHARACTERS_PER_COLUMN, 1), 8))
        yield "Sample rows (* marks a changed cell)", [_samples(report, table) for table in tables]
    if report.notes:
        yield "Notes from the author", [_text(line) for line in report.notes.expandtabs().splitlines()]


def _explanations(report: Report) -> Table:
    table = _table("Column", "Rows", "Kind", "What the rows show", numbers=(1,))
    groups: list[tuple[str, list[Explanation]]] = [(column.name, column.explanations) for column in report.columns]
    for name, explanations in [*groups, ("(missing rows)", report.missing_explanations)]:
        for found in explanations:
            kind = Text(found.kind, "red" if found.kind == UNEXPLAINED else "")
            table.add_row(_text(name), f"{found.rows:,}", kind, _text(found.text))
    return table


def _samples(report: Report, samples: wording.SampleTable) -> Table:
    table = _table(wording.printable(", ".join(report.key)), "Side", *samples.columns)
    for pair in samples.pairs:
        labels = iter([Text(pair.key, "bold"), Text(pair.state, "dim")])
        for line in pair.lines:
            cells = [Text(f"*{c.text}", "bold yellow") if c.changed else Text(c.text) for c in line.cells or []]
            table.add_row(next(labels, ""), line.side, *([Text("(no row)", "dim")] if line.cells is None else cells))
    return table


def _table(*headers: str, numbers: tuple[int, ...] = ()) -> Table:
    columns = [
        Column(Text(header), justify="right" if index in numbers else "left", overflow="fold")
        for index, header in enumerate(headers)
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_header=any(headers), show_edge=False, pad_edge=False)


def _text(text: str) -> Text:
    return Text(wording.printable(text))
