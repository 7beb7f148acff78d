"""`forget`: drop a pipeline that has left the config from the ledger."""

from typing import Annotated

import typer

from reconciler.cli.options import DEFAULT_URL, Url


def forget(
    pipeline: Annotated[str, typer.Argument(help="One that was removed from the config, or renamed.")],
    url: Url = DEFAULT_URL,
) -> None:
    """Drop a former pipeline's keys, findings, mutes and offsets from the ledger. This cannot be undone."""
    from reconciler.client import Client

    print(f"The ledger no longer holds {Client(url).forget(pipeline).forgotten}.")
