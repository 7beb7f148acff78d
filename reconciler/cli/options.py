"""Options that several commands share."""

from typing import Annotated, Any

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


def _filter(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


State = Annotated[
    str | None,
    _filter("--state", "STATE", "missing, stale, extra, differs, duplicate, unverified, in_flight or muted."),
]
Cause = Annotated[
    str | None, _filter("--cause", "CAUSE", "not_captured, loader_behind, not_loaded, lost_after_load or unknown.")
]
OlderThan = Annotated[str | None, _filter("--older-than", "DURATION", "Such as 15m.")]
NewerThan = Annotated[str | None, _filter("--newer-than", "DURATION", "Such as 2h.")]
