"""`status`, `stuck` and `key`: from the tables down to one row."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli.options import (
    DEFAULT_URL,
    AnyTable,
    AsJson,
    Cause,
    NewerThan,
    Null,
    OlderThan,
    State,
    TableName,
    Url,
)
from reconciler.logs import printable
from reconciler.status.commands import at_daemon

if TYPE_CHECKING:
    from reconciler.client import Client
    from reconciler.status.types import StuckPage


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
        for incident in client.incidents(table):
            print_facts([("Incident", incident.summary), ("Next step", incident.next_step)])
            _print_command(incident.command and at_daemon(incident.command, client.url))
    for trouble in verdicts.troubles(client.vitals()):
        say(f"warning: {trouble}")


def stuck(
    table: AnyTable = None,
    state: State = None,
    cause: Cause = None,
    older_than: OlderThan = None,
    newer_than: NewerThan = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many.")] = 100,
    every: Annotated[bool, typer.Option("--all", help="List them all.")] = False,
    after: Annotated[str | None, typer.Option(metavar="CURSOR", help="Go on from an earlier list.")] = None,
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
    live: Annotated[bool, typer.Option("--live", help="Read both databases now, and show both rows.")] = False,
    null: Null = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Tell one key's story: source, topic, warehouse, cause and next step."""
    from reconciler.cli.tables import console, grid, print_facts, print_json, state_text, text
    from reconciler.client import Client
    from reconciler.status import stories, verdicts
    from reconciler.status.typed_keys import read_keys, wrong_length

    client = Client(url)
    columns = client.table(table).key_columns
    keys = read_keys(parts, columns, null)
    if len(keys) != 1:
        raise wrong_length(columns)
    story = client.key(table, *keys[0], live=live)
    if as_json:
        print_json(story)
        return
    title = text(f"{story.table} {', '.join(columns)} = {verdicts.show_key(story.key)}: ", "bold")
    word, meaning = stories.headline(story)
    console().print(title + state_text(word), text(meaning), sep="\n")
    if story.columns:
        rows = grid("COLUMN", "SOURCE", "WAREHOUSE", "")
        for cells in stories.side_by_side(story):
            rows.add_row(*(text(cell, "bold red" if cells[-1] == "differs" else "") for cell in cells))
        console().print("", rows)
    advice = stories.next_step(story, client.url)
    print_facts([*stories.facts(story), ("Next step", advice.text)])
    _print_command(advice.command)


def _print_command(command: str | None) -> None:
    """On a line of its own, which is never wrapped, so that it can be pasted."""
    if command:
        print(f"  {printable(command)}")
