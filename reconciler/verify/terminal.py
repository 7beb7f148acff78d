"""The evidence in the terminal: the outcome, each table that is not equal, and what was not compared."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from reconciler.diff.terminal import COLOURS
from reconciler.diff.wording import printable
from reconciler.verify import documents, outcome
from reconciler.verify.model import Evidence


def show(evidence: Evidence, console: Console) -> None:
    def section(heading: str, rows: list[tuple[str | Text, ...]]) -> None:
        grid = Table.grid(padding=(0, 2))
        for row in rows:
            grid.add_row(*(Text(cell, overflow="fold") if isinstance(cell, str) else cell for cell in row))
        if rows:
            console.print(Text(f"\n{heading}", "bold underline"), grid)

    colours = {word: COLOURS[tone] for word, tone in documents.TONES.items()}
    console.print(Text(f"{evidence.outcome.title()}: {evidence.reason}", f"bold {colours[evidence.outcome]}"))
    section(
        "Tables that are not equal",
        [
            (printable(table.table), Text(table.outcome, colours[table.outcome]), printable(detail))
            for table in documents.worst_first(evidence)
            for detail in outcome.why(table)
        ],
    )
    section("Not compared", list(documents.not_compared(evidence)))
    section("The run", list(documents.facts(evidence)))
