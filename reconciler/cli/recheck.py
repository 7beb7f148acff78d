"""`recheck`: a sweep, now."""

import time
from typing import Annotated

import typer

from reconciler.cli.options import DEFAULT_URL, AsJson, TableName, Url
from reconciler.core.errors import ReconcilerError

_POLL_S = 0.3


def recheck(
    table: TableName,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the verdicts, and show them.")] = False,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Wait at most this long.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Have the daemon sweep a table now."""
    from rich.console import Console

    from reconciler.cli.tables import print_tables, text
    from reconciler.client import Client
    from reconciler.core.versions import SECOND
    from reconciler.durations import parse_duration

    try:
        deadline = time.monotonic() + parse_duration(timeout) / SECOND if timeout else float("inf")
    except ValueError as error:
        raise ReconcilerError(f"--timeout: {error}") from None
    client = Client(url)
    before = client.table(table)
    status = client.recheck(before.table)
    if not (wait or timeout):
        if as_json:
            print_tables([status], as_json)
        else:
            print("The sweep is asked for. `reconciler status` will show its verdicts; --wait waits for them.")
        return
    with Console(stderr=True).status("Sweeping") as spinner:
        while status.sweeping:
            if time.monotonic() > deadline:
                raise ReconcilerError(f"{status.table} is still being swept after {timeout}; the daemon goes on")
            doing = f"Confirming {status.suspects:,} suspects" if status.suspects else "Sweeping"
            spinner.update(text(f"{doing} ({status.error})" if status.error else doing))
            time.sleep(_POLL_S)
            status = client.table(before.table)
    print_tables([status], as_json)
    if status.swept_at == before.swept_at:
        raise ReconcilerError(f"the sweep of {status.table} failed: {status.error or 'see the log of the daemon'}")
