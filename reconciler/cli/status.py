"""`status`, `stuck` and `key`: from the tables down to one row."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reconciler.cli.options import DEFAULT_URL, AnyTable, AsJson, Null, TableName, Url

if TYPE_CHECKING:
    from reconciler.client import Client
    from reconciler.status.types import StuckPage


def _filter(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def status(table: AnyTable = None, url: Url = DEFAULT_URL, as_json: AsJson = False) -> None:
    """Show a running daemon's tables, worst first, or one of them in full."""
    from reconciler.cli.tables import print_facts, print_tables, say
    from reconciler.client import Client
    from reconciler.status import verdicts

    client = Client(url)
    statuses = [client.table(table)] if table else client.tables()
    print_tables(list(statuses), as_json)
    if table and not as_json:
        print_facts(verdicts.table_facts(statuses[0]))
    for trouble in verdicts.troubles(client.vitals()):
        say(f"warning: {trouble}")


def stuck(
    table: AnyTable = None,
    state: Annotated[
        str | None, _filter("STATE", "missing, stale, extra, differs, duplicate, unverified, in_flight or muted.")
    ] = None,
    cause: Annotated[
        str | None, _filter("CAUSE", "not_captured, loader_behind, not_loaded, lost_after_load or unknown.")
    ] = None,
    older_than: Annotated[str | None, _filter("DURATION", "Such as 15m.")] = None,
    newer_than: Annotated[str | None, _filter("DURATION", "Such as 2h.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many.")] = 100,
    every: Annotated[bool, typer.Option("--all", help="List them all.")] = False,
    after: Annotated[str | None, _filter("CURSOR", "Go on from an earlier list.")] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List findings, oldest first."""
    from reconciler.cli.tables import print_json, print_keys, say
    from reconciler.client import Client

    client = Client(url)
    filters = {"table": table, "state": state, "cause": cause, "older_than": older_than, "newer_than": newer_than}
    page = listed(client, sys.maxsize if every else limit, after, **filters)
    if as_json:
        print_json(page)
        return
    print_keys(page.keys)
    if page.next:
        say(f"There are more. Add --all, or go on with --after {page.next}")
    if not page.keys:
        statuses = [client.table(table)] if table else client.tables()
        doubted = [s for s in statuses if s.verdict not in ("ok", "diverged")]
        if doubted or not statuses:
            say("warning: not everything could be judged; `reconciler status` says why")


def listed(client: "Client", limit: int, after: str | None = None, **filters: str | None) -> "StuckPage":
    from reconciler.status.types import MAX_PAGE_SIZE, StuckPage

    whole = StuckPage([], after)
    while len(whole.keys) < limit:
        size = min(limit - len(whole.keys), MAX_PAGE_SIZE)
        page = client.stuck_page(size, whole.next, **filters)
        whole.keys += page.keys
        whole.next = page.next
        if not page.next:
            break
    return whole


def key(
    table: TableName,
    parts: Annotated[
        list[str], typer.Argument(metavar="PART...", help="A value for each key column.", show_default=False)
    ],
    null: Null = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Tell one key's story: source, topic, warehouse, cause and next step."""
    from reconciler.cli.tables import console, print_facts, print_json, state_text, text
    from reconciler.client import Client
    from reconciler.status import stories, verdicts
    from reconciler.status.typed_keys import read_keys, wrong_length

    client = Client(url)
    columns = client.table(table).key_columns
    keys = read_keys(parts, columns, null)
    if len(keys) != 1:
        raise wrong_length(columns)
    story = client.key(table, *keys[0])
    if as_json:
        print_json(story)
        return
    title = text(f"{story.table} {', '.join(columns)} = {verdicts.show_key(story.key)}: ", "bold")
    console().print(title + state_text(story.state), text(stories.STATES.get(story.state, "")), sep="\n")
    advice, command = stories.next_step(story)
    print_facts([*stories.facts(story), ("Next step", advice), *([("", command)] if command else [])])
