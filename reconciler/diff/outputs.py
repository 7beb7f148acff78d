"""The files that a report reads and writes: `--notes` and each `--out`."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import msgspec
from rich.console import Console

from reconciler.core.errors import ConfigError
from reconciler.diff import documents, terminal
from reconciler.diff.model import Report
from reconciler.spelling import nearest

MAX_NOTES_BYTES = 2**20

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n']")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")


class DifferingKey(NamedTuple):
    key: list[str | None]
    state: str
    columns: list[str]


def read_notes(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_NOTES_BYTES + 1)
        if len(content) > MAX_NOTES_BYTES:
            raise ConfigError(f"--notes {path} is larger than {MAX_NOTES_BYTES // 2**20} MiB; link to the long parts")
        if b"\0" in content or content.startswith((b"{\\rtf", b"%PDF")):
            raise ConfigError(f"--notes {path} is not UTF-8 plain text; save it as UTF-8 text or Markdown")
        return "\n".join(content.decode("utf-8-sig").splitlines()).strip()
    except OSError as error:
        raise ConfigError(f"--notes {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"--notes {path} is not UTF-8; save it as UTF-8 text or Markdown") from None


def check_out(path: Path, inputs: Iterable[Path | None]) -> None:
    """Called before the comparison, so that a slip does not cost its result."""
    if path.suffix.lower() not in _WRITERS:
        raise ConfigError(f"--out {path}: its extension names no format; {nearest(path.suffix, _WRITERS)}")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ConfigError(f"--out {path} cannot be written; name a file in a directory that exists and is writable")
    if any(read and read.resolve() == path.resolve() for read in inputs):
        raise ConfigError(f"--out {path} is also read by this command, and would be lost; choose another name")


def write_out(path: Path, report: Report, keys: Iterable[DifferingKey]) -> None:
    """An earlier report stays whole until this one is."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            _WRITERS[path.suffix.lower()](file, report, keys)
        draft.replace(path)
    except OSError as error:
        raise ConfigError(f"--out {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)


def _write_csv(file: TextIO, report: Report, keys: Iterable[DifferingKey]) -> None:
    file.write("\ufeff")  # Without it, Excel reads the file in the machine's legacy encoding.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(_cells([*report.key, "diff_state", "diff_columns"]))
    writer.writerows(_cells([*found.key, found.state, ", ".join(found.columns)]) for found in keys)


def _cells(values: Sequence[str | None]) -> list[str]:
    """An apostrophe keeps a spreadsheet from running a value as a formula."""
    texts = (r"\N" if value is None else value for value in values)
    return [f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text for text in texts]


def _write_json_lines(file: TextIO, report: Report, keys: Iterable[DifferingKey]) -> None:
    file.writelines(msgspec.json.encode(found._asdict()).decode() + "\n" for found in keys)


_WRITERS: dict[str, Callable[[TextIO, Report, Iterable[DifferingKey]], object]] = {
    ".html": lambda file, report, _: file.write(documents.as_html(report)),
    ".md": lambda file, report, _: file.write(documents.as_markdown(report)),
    ".json": lambda file, report, _: file.write(documents.as_json(report)),
    ".txt": lambda file, report, _: terminal.show(report, Console(file=file, width=120, color_system=None)),
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
}
