"""`mute`: accept findings for a time."""

import sys
from typing import Annotated, Any

import typer

from reconciler.cli.options import DEFAULT_URL, AsJson, Cause, NewerThan, Null, OlderThan, State, Url
from reconciler.cli.status import listed
from reconciler.core.errors import ReconcilerError
from reconciler.spelling import counted


def mute(
    table: Annotated[str | None, typer.Argument(metavar="TABLE", help="Such as shop.orders.")] = None,
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="KEY...", help="Join the parts of a longer key with commas.")
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Every finding that the table has now, or that the filters list.")
    ] = False,
    duration: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 7d.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For whoever is on call next.")] = None,
    list_them: Annotated[bool, typer.Option("--list", help="List what is muted.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="End the mutes of these keys, or of the table.")] = False,
    state: State = None,
    cause: Cause = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    found_before: Annotated[
        str | None, typer.Option(metavar="T", help="Leave later findings alone: an ISO time, or a duration back.")
    ] = None,
    null: Null = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Accept findings for a time. A key's mute ends early when the key changes."""
    from reconciler.cli.tables import print_json, print_keys, say
    from reconciler.client import Client
    from reconciler.status.typed_keys import read_keys

    client = Client(url)
    filters = {"state": state, "cause": cause, "older_than": older_than, "newer_than": newer_than}
    if (list_them or clear) and (duration or reason or (list_them and (clear or keys))):
        raise ReconcilerError("mute does one thing at a time: --for with --reason, or --list, or --clear")
    if list_them:
        if state or found_before:
            raise ReconcilerError("--list takes --cause, --older-than and --newer-than, and no other filter")
        page = listed(client, sys.maxsize, **filters | {"table": table, "state": "muted"})
        print_json(page) if as_json else print_keys(page.keys)
        return
    if not table:
        raise ReconcilerError("name the table, as in: reconciler mute shop.orders 7 --for 7d --reason 'ticket 12'")
    if (keys and every) or not (keys or every or clear):
        raise ReconcilerError("name the keys, or give --all, but not both")
    if not clear and not (duration and reason):
        raise ReconcilerError("a mute needs an end and a reason, as in: --for 7d --reason 'ticket 12'")
    detail = client.table(table)
    chosen = read_keys(keys or [], detail.key_columns, null)
    done, others = ("unmuted", "muted") if clear else ("muted", "a finding")
    options: dict[str, Any] = filters | {"found_before": found_before}
    options["progress"] = lambda count: say(f"{count:,} {done} so far")
    if clear:
        count = client.unmute(table, chosen, all=not chosen, **options)
    else:
        count = client.mute(table, chosen, all=every, duration=duration or "", reason=reason or "", **options)
    print_json({done: count}) if as_json else print(f"{done.title()} {counted(count, 'finding')}.")
    if (left := len(set(map(tuple, chosen))) - count) > 0:
        say(f"warning: left {counted(left, 'key')} alone, as not {others}")
