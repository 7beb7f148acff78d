"""A report in the terminal. Users' values reach Rich only as Text, which is never read as markup."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from reconciler.diff import charts, outcome, wording
from reconciler.diff.model import Report

COLOURS = {"good": "green", "fair": "yellow", "bad": "red"}
_STANDING_COLOURS = {"unexplained": "red", "harmful": "yellow", "accepted": "blue"}
_LONGEST_FACT = len("Columns only in old")


def show(report: Report, console: Console) -> None:
    console.print(
        Text(f"{report.outcome.title()}: {outcome.headline(report)}", f"bold {COLOURS[outcome.tone(report)]}")
    )
    for sentence in outcome.summary(report):
        console.print(Text(sentence))
    for heading, parts in _sections(report):
        console.print(Text(f"\n{heading}", "bold underline"))
        for part in parts:
            console.print(part)


def _sections(report: Report) -> Iterator[tuple[str, list[RenderableType]]]:
    sides, scope = _table("", "Old", "New"), _table("", "")
    for table, facts in ((sides, wording.sides(report)), (scope, wording.scope(report))):
        table.columns[0].width = _LONGEST_FACT
        for fact in facts:
            table.add_row(*map(Text, fact))
    yield "What was compared", [sides, scope]

    counts = _table("", "", "", "", numbers=(1, 2))
    for state, rows, share, meaning in wording.counts(report):
        counts.add_row(state, f"{rows:,}", share, Text(meaning), style=None if rows else "dim")
    yield "Counts", [counts]

    if report.columns:
        bars = _table("", "", "", numbers=(1,))
        for column in report.columns:
            bar = Text(
                charts.bar(column.changed, charts.most_changed(report)),
                _STANDING_COLOURS[column.explanations[0].standing],
            )
            bars.add_row(_text(column.name), f"{column.changed:,}", bar)
        yield "Differences by column", [bars]
    if timeline := report.timeline:
        yield "Differences over time", [Text(charts.sparkline(timeline), "blue"), _text(charts.caption(timeline))]
    if report.columns or report.missing_explanations:
        yield "Explanations", [_explanations(report)]
    if report.samples:
        yield "Sample rows (* marks a changed cell)", [Text(wording.samples_caption(report), "dim"), _samples(report)]
    if report.notes:
        yield "Notes from the author", [_text(line) for line in report.notes.expandtabs().splitlines()]


def _explanations(report: Report) -> Table:
    table = _table("Column", "Rows", "Kind", "What the rows show", numbers=(1,))
    for name, explanations in wording.explanations(report):
        for found in explanations:
            colour = _STANDING_COLOURS[found.standing]
            text = Text.assemble(_text(found.text), " ", (wording.standing(found), colour))
            table.add_row(Text(name), f"{found.rows:,}", Text(found.kind, colour), text)
    return table


def _samples(report: Report) -> Table:
    table = _table("Row", "Column", "Old", "New")
    for sample in report.samples:
        title = Text.assemble(
            (wording.sample_title(report, sample), "bold"), "\n", (wording.sample_state(sample), "dim")
        )
        for at, line in enumerate(wording.sample_lines(report, sample)):
            column = Text.assemble(line.column, (f" ({line.explanation})" if line.explanation else "", "dim"))
            table.add_row("" if at else title, column, _cells(line.old, line.changed), _cells(line.new, line.changed))
        if not wording.sample_lines(report, sample):
            table.add_row(title)
    return table


def _cells(cells: list[wording.Cell], changed: bool) -> Text:
    texts = [Text(f"*{cell.text}", "bold yellow") if changed else Text(cell.text) for cell in cells]
    return Text("\n").join(texts) if texts else Text("(no row)", "dim")


def _table(*headers: str, numbers: tuple[int, ...] = ()) -> Table:
    columns = [
        Column(Text(header), justify="right" if index in numbers else "left", overflow="fold")
        for index, header in enumerate(headers)
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_header=any(headers), show_edge=False, pad_edge=False)


def _text(text: str) -> Text:
    return Text(wording.printable(text))
