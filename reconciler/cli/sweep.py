"""`sweep`: compare both databases once."""

from pathlib import Path
from typing import Annotated

import typer

from reconciler import logs
from reconciler.cli.options import AsJson, Strict

_WINDOW = "a date, an ISO time, or a duration back from now"
_KEYS_SHOWN = 20


def sweep(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")],
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="Names or globs. All by default.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="T", help=f"Only rows updated from then on: {_WINDOW}.")] = None,
    until: Annotated[str | None, typer.Option(metavar="T", help="Only rows updated before then.")] = None,
    all_keys: Annotated[bool, typer.Option("--keys", help="List every finding, in the JSON too.")] = False,
    strict: Strict = False,
    as_json: AsJson = False,
) -> None:
    """Sweep once, with no daemon and no Kafka. Exits 0 if clean, 1 with findings, 2 if anything was not checked."""

    from reconciler.cli.progress import sweep_progress
    from reconciler.cli.tables import print_json, print_keys, print_tables, say
    from reconciler.config import load_config
    from reconciler.runtime.run_sweep import run_sweep
    from reconciler.status.verdicts import strict_exit_status

    config = load_config(path)
    logs.hide(config.secrets())
    with sweep_progress() as progress:
        listed = all_keys or (0 if as_json else _KEYS_SHOWN)
        result = run_sweep(config, tables, since=since, until=until, keys=listed, progress=progress)
    statuses, findings, problems = result.tables, result.keys, result.problems
    if as_json:
        print_json({"tables": statuses} | ({"keys": findings} if all_keys else {}))
    else:
        print_tables(statuses, as_json=False)
        if findings:
            print()
            print_keys(findings)
        if more := sum(status.diff_count for status in statuses if status.sample_keys) - len(findings):
            say(f"and {more:,} more; --keys lists them all")
    for problem in problems:
        say(f"error: {problem}")
    if strict:
        raise typer.Exit(strict_exit_status(statuses) or (2 if problems else 0))
    if problems or any(status.error or status.unverified for status in statuses):
        raise typer.Exit(2)
    raise typer.Exit(int(any(status.diff_count for status in statuses)))
