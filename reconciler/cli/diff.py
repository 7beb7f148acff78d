"""`reconciler diff`: a divergence report on two tables or queries."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reconciler.core.address import Address
from reconciler.core.errors import ConfigError

if TYPE_CHECKING:
    from reconciler.diff.reading import OnProgress

EXIT_STATUSES = {"equal": 0, "different": 1, "incomplete": 2}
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
        _option(_REPORT, "FILE", "The report as .html, .md, .json or .txt; all differing rows as .csv or .jsonl."),
    ] = None,
    redact: Annotated[bool, _option(_REPORT, None, "Hide values and keys in every output.", "--redact")] = False,
    strict: Annotated[bool, _option(_REPORT, None, "Exit 0 only if the outcome is equal.", "--strict")] = False,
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

    Exits 0 if no key differs, or few enough for --max-diff-percent; 1 if more do; 2 if they could not be compared.
    With --strict, it exits 0 for the outcome equal, 1 for different and 2 for incomplete.
    --key, --columns, --ignore and --out may be repeated.
    """
    from reconciler import logs
    from reconciler.cli.tables import console, print_json
    from reconciler.config import load_config
    from reconciler.diff import outputs, terminal
    from reconciler.diff.run import Comparing, choose, run_diff

    for path in out or []:
        outputs.check_out(path, outputs.WRITERS, inputs=[config])
    loaded = load_config(config) if config else None
    logs.hide(loaded.secrets() if loaded else _passwords(arguments[::2]))
    comparing = Comparing(
        config=loaded,
        key=key,
        columns=columns,
        ignore=ignore,
        window_column=window_column,
        since=since,
        until=until,
        latest_by=latest_by,
        loader=loader,
        precision=precision.value if precision else None,
        old_window_column=old_window_column,
        new_window_column=new_window_column,
        old_latest_by=old_latest_by,
        new_latest_by=new_latest_by,
        old_loader=old_loader,
        new_loader=new_loader,
    )
    if sql:
        from reconciler.diff.query import comparison_query

        if out or as_json or notes or max_diff_percent or redact or strict:
            raise ConfigError("--sql runs nothing and makes no report; leave out the options of the report")
        print(comparison_query(choose(*arguments, **comparing)[0]))
        return
    with _progress() as on_progress:
        report = run_diff(
            *arguments,
            max_diff_percent=max_diff_percent,
            notes=notes,
            out=out,
            redact=redact,
            engine=engine.value if engine else None,
            memory_limit=memory_limit,
            on_progress=on_progress,
            **comparing,
        )
    if as_json:
        print_json(report)
    else:
        terminal.show(report, console())
    for path in out or []:
        print(f"Wrote {path}", file=sys.stderr)
    raise typer.Exit(EXIT_STATUSES[report.outcome] if strict else int(not report.passed))


def _passwords(urls: list[str]) -> Iterator[str]:
    for url in urls:
        # `run_diff` says what is wrong with it.
        with suppress(ConfigError):
            yield Address.parse(url).password or ""


@contextmanager
def _progress() -> Iterator["OnProgress"]:
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    parts = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[rows]}"), TimeElapsedColumn()
    with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as bar:
        reading = bar.add_task("Reading", total=None, rows="")

        def on_progress(rows: int | None, expected: int) -> None:
            if rows is None:
                bar.update(reading, total=1, completed=1)
                bar.add_task("Comparing", total=None, rows="")
            else:
                total = max(expected, rows * 1.02) if expected else None
                bar.update(reading, total=total, completed=rows, rows=f"{rows:,} rows")

        yield on_progress
