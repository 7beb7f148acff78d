"""`reconciler verify`: the verdict on a cut-over."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler import logs
from reconciler.cli.diff import EXIT_STATUSES
from reconciler.cli.options import AsJson
from reconciler.core.errors import ReconcilerError

if TYPE_CHECKING:
    from reconciler.verify.run import Progress

_LINE_EVERY_S = 10


def verify(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")],
    tables: Annotated[
        list[str] | None, typer.Argument(metavar="[TABLE]...", help="Names or globs. All by default.")
    ] = None,
    out: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The evidence, as .html or .json. It may be repeated.")
    ] = None,
    notes: Annotated[Path | None, typer.Option(metavar="FILE", help="The author's notes, as text or Markdown.")] = None,
    redact: Annotated[bool, typer.Option("--redact", help="Hide values and keys in every output.")] = False,
    writes_stopped: Annotated[
        bool, typer.Option("--writes-stopped", help="State that writes have stopped, where the source cannot show it.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Before a switch, show that the copy is whole. Exits 0 for equal, 1 for different and 2 for incomplete."""
    from reconciler.cli.tables import console, print_json
    from reconciler.config import load_config
    from reconciler.diff.outputs import check_out
    from reconciler.verify import documents, terminal
    from reconciler.verify.run import run_verify

    for written in out or []:
        check_out(written, documents.WRITERS, inputs=[path])
    config = load_config(path)
    logs.hide(config.secrets())
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _bar() if sys.stderr.isatty() else _lines() as on_progress:
            evidence = run_verify(
                config,
                tables,
                out=out,
                notes=notes,
                redact=redact,
                writes_stopped=writes_stopped,
                on_progress=on_progress,
            )
    except KeyboardInterrupt:
        raise ReconcilerError("the run was interrupted, so its outcome is incomplete") from None
    finally:
        signal.signal(signal.SIGTERM, earlier)
    if as_json:
        print_json(evidence)
    else:
        terminal.show(evidence, console())
    for written in out or []:
        print(f"Wrote {written}", file=sys.stderr)
    raise typer.Exit(EXIT_STATUSES[evidence.outcome])


def _described(progress: "Progress") -> str:
    doing = "comparing" if progress.rows is None else f"{progress.rows:,} rows read"
    return f"table {progress.done + 1:,} of {progress.total:,}, {logs.printable(progress.table)}: {doing}"


@contextmanager
def _lines() -> Iterator[Callable[["Progress"], None]]:
    """For a log."""
    due = 0.0

    def on_progress(progress: "Progress") -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_EVERY_S
            print(_described(progress), file=sys.stderr, flush=True)

    yield on_progress


@contextmanager
def _bar() -> Iterator[Callable[["Progress"], None]]:
    from reconciler.cli.progress import progress_bar

    with progress_bar() as bar:
        task = bar.add_task("finding the tables", total=None)
        yield lambda now: bar.update(task, description=_described(now), completed=now.done, total=now.total)
