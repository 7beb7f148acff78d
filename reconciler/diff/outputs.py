"""The files that `--out` names."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from rich.console import Console

from reconciler.core.errors import ConfigError
from reconciler.diff import documents, rows, terminal
from reconciler.diff.model import Report
from reconciler.spelling import nearest

WRITERS: dict[str, Callable[[TextIO, Report, Iterable[rows.DifferingRow]], object]] = {
    ".html": lambda file, report, _: file.write(documents.as_html(report)),
    ".md": lambda file, report, _: file.write(documents.as_markdown(report)),
    ".json": lambda file, report, _: file.write(documents.as_json(report)),
    ".txt": lambda file, report, _: terminal.show(report, Console(file=file, width=120, color_system=None)),
    ".csv": rows.write_csv,
    ".jsonl": rows.write_json_lines,
}


def check_out(path: Path, formats: Collection[str], inputs: Iterable[object]) -> None:
    """Called before the comparison, so that a slip does not cost its result."""
    if path.suffix.lower() not in formats:
        raise ConfigError(f"--out {path}: its extension names no format; {nearest(path.suffix, formats)}")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ConfigError(f"--out {path} cannot be written; name a file in a directory that exists and is writable")
    if any(isinstance(read, str | os.PathLike) and Path(read).resolve() == path.resolve() for read in inputs):
        raise ConfigError(f"--out {path} is also read by this command, and would be lost; choose another name")


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """An earlier file stays whole until this one is."""
    draft = path.with_name(f".{path.name[:100]}.{uuid4().hex[:8]}")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"--out {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
