"""The commands, and how each of them ends."""

import atexit
import gc
import sys
import traceback
from typing import Annotated

import typer

from reconciler.cli import (
    check,
    demo,
    diff,
    forget,
    history,
    init,
    mail,
    mute,
    recheck,
    repair,
    run,
    status,
    sweep,
    verify,
)
from reconciler.core.errors import ReconcilerError
from reconciler.logs import printable, scrub

EXIT_ERROR = 2

app = typer.Typer(
    help="Notices the rows that change data capture loses between a database and its warehouse.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cdc-reconciler {version('cdc-reconciler')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exit status 1 means findings, so every failure exits 2."""
    # Imports and batches make many objects and few cycles, and a process that ends need not collect at all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="reconciler")
    except ReconcilerError as error:
        _fail(f"error: {error}")
    except Exception:
        _fail(f"{traceback.format_exc()}error: this is a fault in cdc-reconciler; please report it with the above")


def _fail(message: str) -> None:
    print(*map(printable, scrub(message).split("\n")), sep="\n", file=sys.stderr)
    sys.exit(EXIT_ERROR)


# Each command is registered here, as `app.command()(module.function)`. Help lists them in this order.
app.command()(demo.demo)
app.command()(init.init)
app.command()(check.check)
app.command()(run.run)
app.command()(status.status)
app.command()(status.stuck)
app.command()(status.key)
app.command()(recheck.recheck)
app.command()(mute.mute)
app.command()(repair.repair)
app.command()(forget.forget)
app.command()(sweep.sweep)
app.command()(diff.diff)
app.command()(verify.verify)
app.command()(history.history)
app.command()(mail.mail)
