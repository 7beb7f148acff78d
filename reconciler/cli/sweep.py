"""`sweep`: compare both databases once."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler import logs
from reconciler.cli.options import AsJson, Strict
from reconciler.core.errors import ConfigError, DatabaseError

if TYPE_CHECKING:
    from reconciler.config import Config
    from reconciler.core.plan import Plan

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
    from itertools import islice

    from reconciler.cli.progress import sweep_progress
    from reconciler.cli.tables import print_json, print_keys, print_tables, say
    from reconciler.config import load_config
    from reconciler.moments import parse_window
    from reconciler.runtime.once import one_sweep
    from reconciler.status.verdicts import strict_exit_status
    from reconciler.sweep.windows import Window

    config = load_config(path)
    logs.hide(config.secrets())
    window = Window(*parse_window(since, until))
    plans, problems = _plans(config, tables or [])
    with sweep_progress() as progress, one_sweep(config, progress, window) as one:
        statuses = one.run(plans)
        progress.close()
        findings = list(islice(one.findings(), sys.maxsize if all_keys else 0 if as_json else _KEYS_SHOWN))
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


def _plans(config: "Config", patterns: list[str]) -> tuple[list["Plan"], list[str]]:
    """The tables to sweep, and why a pipeline has none."""
    from msgspec.structs import replace

    from reconciler.config.settings import matches
    from reconciler.discovery import discover
    from reconciler.spelling import nearest

    named = {pattern.partition(".")[0] for pattern in patterns}
    pipelines = {
        n: p for n, p in config.pipelines.items() if n in named or not named or named - config.pipelines.keys()
    }
    plans, problems = [], []
    for name, pipeline in pipelines.items():
        if not (pipeline.source and pipeline.warehouse):
            problems += [f"{name} cannot be swept; set its source and warehouse"] if name in named or not named else []
            continue
        found = discover(name, pipeline)
        error = "; ".join(f"the {side} cannot be read: {why}" for side, why in found.errors.items())
        plans += [replace(plan, error=plan.error or error or None) for plan in found.plans]
        if not found.plans:
            problems.append(f"{name}: {error or 'the source shows no table; check schema, include and the grants'}")
    if not plans:
        raise DatabaseError("\n".join(problems) or "no pipeline can be swept; set a source and a warehouse")
    for pattern in patterns:
        if not any(matches((pattern,), plan.name, plan.table) for plan in plans):
            unknown = f"there is no table {pattern}; {nearest(pattern, (plan.name for plan in plans))}"
            raise ConfigError("\n".join([*problems, unknown]))
    chosen = [plan for plan in plans if not patterns or matches(tuple(patterns), plan.name, plan.table)]
    return chosen, problems
