"""`run_diff`: all that `reconciler diff` does, but for printing."""

import os
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict, Unpack

from reconciler.config.given import GivenConfig, config_from
from reconciler.core.errors import ConfigError
from reconciler.core.versions import UNITS
from reconciler.diff import outputs, sides
from reconciler.diff.model import Report
from reconciler.diff.notes import read_notes
from reconciler.diff.reading import OnProgress, Resources, compared
from reconciler.diff.redaction import Redaction
from reconciler.diff.rows import differing_rows
from reconciler.diff.selection import Request, Selection, SideFlags
from reconciler.diff.summary import summarise
from reconciler.moments import parse_window
from reconciler.spelling import nearest

Names: TypeAlias = str | Iterable[str] | None
File: TypeAlias = str | os.PathLike[str]

_LEAST_MEMORY_MB = 64


class Comparing(TypedDict, total=False):
    """What to compare. Each is the command's option of that name."""

    config: GivenConfig | None
    key: Names
    columns: Names
    ignore: Names
    window_column: str | None
    since: str | date | None
    until: str | date | None
    latest_by: str | None
    loader: str | None
    precision: str | None
    old_window_column: str | None
    new_window_column: str | None
    old_latest_by: str | None
    new_latest_by: str | None
    old_loader: str | None
    new_loader: str | None


def run_diff(
    *arguments: str,
    max_diff_percent: float | str | None = None,
    notes: File | None = None,
    out: File | Iterable[File] | None = None,
    redact: bool = False,
    engine: Literal["local", "spark"] | None = None,
    memory_limit: int | None = None,
    on_progress: OnProgress | None = None,
    **comparing: Unpack[Comparing],
) -> Report:
    """Compares two tables or queries, and writes each file of `out`.

    `arguments` are the old URL, the old table or query, the new URL and the new table or query; or, with `config`, one
    table's name. `memory_limit` is in MB. Raises ReconcilerError if the sides cannot be compared.
    """
    paths = files_of(out)
    for path in paths:
        outputs.check_out(path, outputs.WRITERS, inputs=[comparing.get("config"), notes])
    limit, accepted = _percentage(max_diff_percent), read_notes(Path(notes) if notes else None)
    if engine not in (None, "local", "spark"):
        raise ConfigError(f"there is no engine {engine!r}; write local or spark")
    if memory_limit is not None and memory_limit < _LEAST_MEMORY_MB:
        raise ConfigError(f"a memory limit of {memory_limit} MB is too low; give at least {_LEAST_MEMORY_MB}")
    redaction = Redaction(redact)
    with redaction.errors("a side"):
        selection, resources = choose(*arguments, **comparing)
        resources = resources._replace(
            engine=engine or resources.engine,
            memory_limit=memory_limit * 10**6 if memory_limit else resources.memory_limit,
        )
        with compared(selection, resources, on_progress or (lambda *_: None)) as differences:
            report = summarise(selection, differences, limit, accepted, redaction)
            for path in paths:
                with outputs.replacing(path) as file:
                    outputs.WRITERS[path.suffix.lower()](
                        file, report, differing_rows(selection, differences, redaction)
                    )
    return report


def choose(*arguments: str, **comparing: Unpack[Comparing]) -> tuple[Selection, Resources]:
    """Reads the catalogues, and no rows."""
    for name in comparing.keys() - Comparing.__optional_keys__:
        raise ConfigError(f"diff has no option {name!r}; {nearest(name, Comparing.__optional_keys__)}")
    if (precision := comparing.get("precision")) and precision not in UNITS:
        raise ConfigError(f"there is no precision {precision!r}; write s, ms or us")
    since_us, until_us = parse_window(
        *(None if at is None else str(at) for at in (comparing.get("since"), comparing.get("until")))
    )
    request = Request(
        key=names_of(comparing.get("key")),
        columns=names_of(comparing.get("columns")),
        ignore=names_of(comparing.get("ignore")),
        since_us=since_us,
        until_us=until_us,
        precision=precision,
        both=SideFlags(comparing.get("window_column"), comparing.get("latest_by"), comparing.get("loader")),
        old=SideFlags(comparing.get("old_window_column"), comparing.get("old_latest_by"), comparing.get("old_loader")),
        new=SideFlags(comparing.get("new_window_column"), comparing.get("new_latest_by"), comparing.get("new_loader")),
    )
    config = comparing.get("config")
    if len(arguments) != (4 if config is None else 1):
        raise ConfigError("diff takes OLD_URL OLD NEW_URL NEW, or -c FILE TABLE; put a query in quotes")
    if config is None:
        return sides.from_urls(arguments, request), Resources()
    return sides.from_config(config_from(config), arguments[0], request)


def files_of(out: File | Iterable[File] | None) -> list[Path]:
    return [Path(path) for path in ([out] if isinstance(out, str | os.PathLike) else out or ())]


def names_of(given: Names) -> tuple[str, ...]:
    """Each may itself be a list, with commas."""
    values = [given] if isinstance(given, str) else given or ()
    return tuple(filter(None, (name.strip() for value in values for name in value.split(","))))


def _percentage(given: float | str | None) -> float | None:
    if given is None:
        return None
    try:
        if 0 <= (number := float(str(given).strip().removesuffix("%"))) <= 100:
            return number
    except ValueError:
        pass
    raise ConfigError(
        f"--max-diff-percent {str(given)[:50]!r} is not a percentage; write a number from 0 to 100, such as 0.5"
    )
