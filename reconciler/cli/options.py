"""Options that several commands share."""

from typing import Annotated

import typer

from reconciler.status.commands import DEFAULT_URL as DEFAULT_URL

Url = Annotated[
    str,
    typer.Option(
        "--url", envvar="RECONCILER_URL", metavar="URL", help="The daemon. Its api_token goes in RECONCILER_TOKEN."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
TableName = Annotated[str, typer.Argument(metavar="TABLE", help="Such as shop.orders.", show_default=False)]
Null = Annotated[str | None, typer.Option("--null", metavar="TEXT", help="Read this text in a key as NULL.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Exit 0 only if every table is ok, 1 for findings, and 2 otherwise.")
]
AnyTable = Annotated[str | None, typer.Argument(metavar="TABLE", help="By default, all.", show_default=False)]
