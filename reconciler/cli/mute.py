"""`mute`: accept findings for a time."""

import sys
from typing import Annotated

import typer

from reconciler.cli.options import DEFAULT_URL, AsJson, Null, Url
from reconciler.cli.status import listed
from reconciler.core.errors import ReconcilerError


def mute(
    table: Annotated[str | None, typer.Argument(metavar="TABLE", help="Such as shop.orders.")] = None,
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="KEY...", help="Join the parts of a longer key with commas.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every finding that the table has now.")] = False,
    duration: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 7d.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="For whoever is on call next.")] = None,
    list_them: Annotated[bool, typer.Option("--list", help="List what is muted.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="End the mutes of these keys, or of the table.")] = False,
    null: Null = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Accept findings for a time. A key's mute ends early when the key changes."""
    from reconciler.cli.tables import print_json, print_keys, say
    from reconciler.client import Client
    from reconciler.status.typed_keys import read_keys

    client = Client(url)
    if (list_them or clear) and (duration or reason or (list_them and (clear or keys))):
        raise ReconcilerError("mute does one thing at a time: --for with --reason, or --list, or --clear")
    if list_them:
        page = listed(client, sys.maxsize, table=table, state="muted")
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
    if clear:
        count, done, others = client.unmute(table, chosen, all=not chosen), "unmuted", "muted"
    else:
        count = client.mute(table, chosen, all=every, duration=duration or "", reason=reason or "")
        done, others = "muted", "findings"
    print_json({done: count}) if as_json else print(f"{done.title()} {count:,} finding{'' if count == 1 else 's'}.")
    if (left := len(set(map(tuple, chosen))) - count) > 0:
        say(f"warning: {left:,} of the keys named are not {others}, and were left as they are")
