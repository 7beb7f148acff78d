"""`history`: each table's last days."""

from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli.options import AsJson
from reconciler.cli.tables import console, grid, print_json, text
from reconciler.spelling import nearest
from reconciler.status import verdicts
from reconciler.status.types import UnknownTableError

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

    from reconciler.history.entries import Entry


def history(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The daemon's config file.")],
    tables: Annotated[list[str] | None, typer.Argument(metavar="[TABLE]...", help="Names or globs.")] = None,
    days: Annotated[int, typer.Option(min=1, max=366, help="How many days, today included.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Show each table's diff percent on each of the last seven days."""
    from reconciler.config import load_config
    from reconciler.config.settings import matches
    from reconciler.durations import now_us
    from reconciler.history.entries import Calendar, latest
    from reconciler.history.store import open_history

    config = load_config(path)
    today = Calendar(config).day(now_us())
    span = [today - timedelta(days=back) for back in range(days)]
    entries = [entry for entry in open_history(config).days(span[-1], today) if entry.pipeline in config.pipelines]
    if tables:
        known = {entry.table for entry in entries}
        for name in tables:
            if known and not matches((name,), *known):
                raise UnknownTableError(f"the last {days} days have no table {name!r}; {nearest(name, known)}")
        entries = [entry for entry in entries if matches(tuple(tables), entry.table)]
    if as_json:
        print_json({"history": entries})
    elif not entries:
        where = config.history.address if config.history else config.state_dir.resolve()
        console().print(text(f"The history at {where} has nothing for these days. `reconciler run` writes it."))
    else:
        _print(latest(entries), {(entry.table, entry.day): entry for entry in entries}, span)


def _print(latest: "list[Entry]", by_day: "dict[tuple[str, date], Entry]", span: list[date]) -> None:
    out = console()
    for title, new in (("TABLE", False), ("NEW TABLE", True)):
        if tables := [entry.table for entry in latest if entry.new == new]:
            out.print(_grid(title, tables, by_day, span), "")
    for entry in latest:
        samples = " ".join(f"[{verdicts.show_key(key)}]" for key in entry.sample_keys)
        found = f"{entry.diff_count:,} diverged" + (samples and f", such as {samples}") if entry.diff_count else None
        muted = f"{entry.muted:,} muted" if entry.muted else None
        if notes := "; ".join(filter(None, [found, muted, entry.problem])):
            out.print(text(f"{entry.table} on {entry.day:%m-%d}: ", "bold") + text(notes))
    out.print(text("Each day shows its last entry. ? has a gap, a mute or a doubt, and - has no entry.", "dim"))


def _grid(title: str, tables: list[str], by_day: "dict[tuple[str, date], Entry]", span: list[date]) -> "Table":
    headers = [f"{day:%m-%d}" for day in span]
    drawn = grid(title, *headers, numbers=headers)
    for table in tables:
        drawn.add_row(text(table), *(_cell(by_day.get((table, day))) for day in span))
    return drawn


def _cell(entry: "Entry | None") -> "Text":
    if entry is None:
        return text("-", "dim")
    colour = {"diverged": "bold red", "ok": "green"}.get(entry.verdict, "yellow")
    return text(verdicts.show_diff(entry.verdict, entry.diff_percent), colour)
