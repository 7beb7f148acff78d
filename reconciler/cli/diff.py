"""`reconciler diff`: a divergence report on two tables or queries."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reconciler.core.errors import ConfigError

if TYPE_CHECKING:
    from reconciler.diff.reading import OnProgress, Resources
    from reconciler.diff.selection import Selection

_WHAT, _SIDES, _REPORT = "What to compare", "For one side only", "The report"


class Precision(StrEnum):
    S = "s"
    MS = "ms"
    US = "us"


class Engine(StrEnum):
    LOCAL = "local"
    SPARK = "spark"


def _option(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def diff(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="OLD_URL OLD NEW_URL NEW", help="OLD and NEW are tables or queries. With -c, one TABLE."
        ),
    ],
    config: Annotated[
        Path | None,
        _option(_WHAT, "FILE", "Compare a table's source (old) with its warehouse (new).", "--config", "-c"),
    ] = None,
    key: Annotated[
        list[str] | None, _option(_WHAT, "COL", "What identifies a row; by default the primary key.")
    ] = None,
    columns: Annotated[list[str] | None, _option(_WHAT, "GLOB", "Compare only these columns.")] = None,
    ignore: Annotated[list[str] | None, _option(_WHAT, "GLOB", "Leave these columns out.")] = None,
    window_column: Annotated[str | None, _option(_WHAT, "COL", "What --since and --until apply to.")] = None,
    since: Annotated[str | None, _option(_WHAT, "T", "From this date, ISO time or duration ago, such as 7d.")] = None,
    until: Annotated[str | None, _option(_WHAT, "T", "Up to this moment, which is left out.")] = None,
    latest_by: Annotated[str | None, _option(_WHAT, "COL", "Of a key's rows, keep the highest by this.")] = None,
    loader: Annotated[str | None, _option(_WHAT, "NAME", "A loader's preset, such as stitch or fivetran.")] = None,
    precision: Annotated[Precision | None, _option(_WHAT, None, "Compare times no more finely than this.")] = None,
    old_window_column: Annotated[str | None, _option(_SIDES, "COL", "--window-column, for old.")] = None,
    new_window_column: Annotated[str | None, _option(_SIDES, "COL", "--window-column, for new.")] = None,
    old_latest_by: Annotated[str | None, _option(_SIDES, "COL", "--latest-by, for old.")] = None,
    new_latest_by: Annotated[str | None, _option(_SIDES, "COL", "--latest-by, for new.")] = None,
    old_loader: Annotated[str | None, _option(_SIDES, "NAME", "--loader, for old.")] = None,
    new_loader: Annotated[str | None, _option(_SIDES, "NAME", "--loader, for new.")] = None,
    max_diff_percent: Annotated[
        str | None, _option(_REPORT, "N", "Exit 0 if at most this share of the rows differs.")
    ] = None,
    notes: Annotated[Path | None, _option(_REPORT, "FILE", "The author's notes, as text or Markdown.")] = None,
    out: Annotated[
        list[Path] | None,
        _option(_REPORT, "FILE", "The report as .html, .md, .json or .txt; all differing keys as .csv or .jsonl."),
    ] = None,
    as_json: Annotated[bool, _option(_REPORT, None, "Print the report as JSON.", "--json")] = False,
    sql: Annotated[
        bool, _option(_REPORT, None, "Print the comparison as one query, and run nothing.", "--sql")
    ] = False,
    engine: Annotated[Engine | None, typer.Option(help="Where the comparison runs.", show_default="local")] = None,
    memory_limit: Annotated[
        int | None,
        typer.Option(metavar="MB", min=64, help="Past this, the comparison uses the disk.", show_default="400"),
    ] = None,
) -> None:
    """Report how two tables or queries differ, and why.

    Exits 0 if they agree or are within --max-diff-percent, 1 if not, and 2 if they could not be compared.
    --key, --columns, --ignore and --out may be repeated.
    """
    from reconciler.diff import outputs, sides
    from reconciler.diff.reading import Resources
    from reconciler.diff.selection import Request, SideFlags
    from reconciler.moments import parse_window

    since_us, until_us = parse_window(since, until)
    request = Request(
        key=_names(key),
        columns=_names(columns),
        ignore=_names(ignore),
        since_us=since_us,
        until_us=until_us,
        precision=precision.value if precision else None,
        both=SideFlags(window_column, latest_by, loader),
        old=SideFlags(old_window_column, old_latest_by, old_loader),
        new=SideFlags(new_window_column, new_latest_by, new_loader),
    )
    if len(arguments) != (1 if config else 4):
        raise ConfigError("diff takes OLD_URL OLD NEW_URL NEW, or -c FILE TABLE; put a query in quotes")
    if sql and (out or as_json or notes or max_diff_percent):
        raise ConfigError("--sql runs nothing and makes no report; leave out --out, --json, --notes and the limit")
    for path in out or []:
        outputs.check_out(path, inputs=[config, notes])
    limit, notes_text = _percentage(max_diff_percent), outputs.read_notes(notes) if notes else None
    if config:
        selection, resources = sides.from_config(config, arguments[0], request)
    else:
        selection, resources = sides.from_urls(arguments, request), Resources()
    if sql:
        from reconciler.diff.query import comparison_query

        print(comparison_query(selection))
        return
    resources = resources._replace(
        engine=engine.value if engine else resources.engine,
        memory_limit=memory_limit * 10**6 if memory_limit else resources.memory_limit,
    )
    if not _report(selection, resources, limit, notes_text, out or [], as_json):
        raise typer.Exit(1)


def _report(
    selection: "Selection",
    resources: "Resources",
    limit: float | None,
    notes: str | None,
    out: list[Path],
    as_json: bool,
) -> bool:
    from reconciler.cli.tables import console, print_json
    from reconciler.diff import outputs, terminal
    from reconciler.diff.reading import compared
    from reconciler.diff.summary import differing_keys, summarise

    with _progress(selection) as on_progress, compared(selection, resources, on_progress) as differences:
        report = summarise(selection, differences, limit, notes)
        for path in out:
            outputs.write_out(path, report, differing_keys(selection, differences))
    if as_json:
        print_json(report)
    else:
        terminal.show(report, console())
    for path in out:
        print(f"Wrote {path}", file=sys.stderr)
    return report.passed


@contextmanager
def _progress(selection: "Selection") -> Iterator["OnProgress"]:
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    estimates = [side.table.estimated_rows or 0 for side in (selection.old, selection.new)]
    # A query has no estimate, and is taken to be as large as the other side.
    expected = sum(estimate or max(estimates) for estimate in estimates)
    parts = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[rows]}"), TimeElapsedColumn()
    with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as bar:
        reading = bar.add_task("Reading", total=None, rows="")

        def on_progress(rows: int | None) -> None:
            if rows is None:
                bar.update(reading, total=1, completed=1)
                bar.add_task("Comparing", total=None, rows="")
            else:
                total = max(expected, rows * 1.02) if expected else None
                bar.update(reading, total=total, completed=rows, rows=f"{rows:,} rows")

        yield on_progress


def _names(values: list[str] | None) -> tuple[str, ...]:
    return tuple(filter(None, (name.strip() for value in values or [] for name in value.split(","))))


def _percentage(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 <= (number := float(text.strip().removesuffix("%"))) <= 100:
            return number
    except ValueError:
        pass
    raise ConfigError(
        f"--max-diff-percent {text[:50]!r} is not a percentage; write a number from 0 to 100, such as 0.5"
    )
