"""`recheck`: a sweep, now."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli.options import DEFAULT_URL, AnyTable, AsJson, Strict, Url
from reconciler.core.errors import ReconcilerError
from reconciler.spelling import counted

if TYPE_CHECKING:
    from reconciler.client import Client
    from reconciler.status.types import TableStatus

_POLL_S = 0.3


def recheck(
    table: AnyTable = None,
    every: Annotated[bool, typer.Option("--all", help="Every table, as when none is named.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the verdicts, and show them.")] = False,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Wait at most this long.")] = None,
    strict: Strict = False,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Have the daemon sweep a table, or all of them, now."""
    from reconciler.cli.tables import print_tables, say
    from reconciler.client import Client
    from reconciler.status import verdicts

    if table is not None and every:
        raise ReconcilerError("name a table, or give --all, but not both")
    if strict and not (wait or timeout):
        raise ReconcilerError("--strict judges the verdicts, so it needs --wait")
    deadline, client = _deadline(timeout), Client(url)
    before = {status.table: status.swept_at for status in _statuses(client, table)}
    refused: dict[str, str] = {}
    if table is None:
        queued = client.recheck_all()
        statuses, refused = queued.tables, queued.refused
    else:
        statuses = [client.recheck(table)]
    for why in refused.values():
        say(f"warning: {why}")
    if not (wait or timeout):
        if as_json:
            print_tables(statuses, as_json)
        else:
            sweeps = counted(len(statuses) - len(refused), "sweep")
            print(f"Queued {sweeps}. `reconciler status` will show the verdicts; --wait waits for them.")
        return
    statuses = _await_verdicts(client, table, statuses, deadline)
    print_tables(statuses, as_json)
    failed = [s for s in statuses if s.table not in refused and s.swept_at == before.get(s.table)]
    if failed:
        causes = (f"the sweep of {s.table} failed: {s.error or 'see the log of the daemon'}" for s in failed)
        raise ReconcilerError("\n".join(causes))
    if strict:
        # A pipeline that cannot be read may have tables that nobody knows of.
        troubles = verdicts.troubles(client.vitals()) if table is None else []
        for trouble in troubles:
            say(f"warning: {trouble}")
        raise typer.Exit(verdicts.strict_exit_status(statuses) or (2 if troubles or refused else 0))
    if refused:
        raise typer.Exit(2)


def _deadline(timeout: str | None) -> float:
    from reconciler.core.versions import SECOND
    from reconciler.durations import parse_duration

    try:
        return time.monotonic() + parse_duration(timeout) / SECOND if timeout else float("inf")
    except ValueError as error:
        raise ReconcilerError(f"--timeout: {error}") from None


def _statuses(client: "Client", table: str | None) -> list["TableStatus"]:
    return client.tables() if table is None else [client.table(table)]


def _await_verdicts(
    client: "Client", table: str | None, statuses: list["TableStatus"], deadline: float
) -> list["TableStatus"]:
    from rich.console import Console

    from reconciler.cli.tables import text
    from reconciler.status.verdicts import show_sweep_progress

    # A table leaves for good, as its next scheduled sweep may begin before the last table's has ended.
    waiting = {status.table for status in statuses}
    with Console(stderr=True).status("Sweeping") as spinner:
        while busy := [status for status in statuses if status.sweeping and status.table in waiting]:
            waiting = {status.table for status in busy}
            which = busy[0].table if len(busy) == 1 else counted(len(busy), "table")
            if time.monotonic() > deadline:
                raise ReconcilerError(f"--timeout has passed, with {which} still being swept; the daemon goes on")
            suspects = sum(status.suspects for status in busy)
            doing = f"Confirming {counted(suspects, 'suspect')} in {which}" if suspects else f"Sweeping {which}"
            if progress := show_sweep_progress(max(busy, key=lambda status: status.sweep_seconds_left or 0)):
                doing += f": {progress}"
            spinner.update(text(f"{doing} ({busy[0].error})" if busy[0].error else doing))
            time.sleep(_POLL_S)
            statuses = _statuses(client, table)
    return statuses
