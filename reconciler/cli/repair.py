"""`repair`: prints the signal that has Debezium send the findings again. It sends nothing."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli.options import DEFAULT_URL, AsJson, TableName, Url
from reconciler.spelling import counted
from reconciler.status.commands import command

if TYPE_CHECKING:
    from reconciler.repair.signals import Repair

_DEFAULT_LIMIT = 1000


def repair(
    table: TableName,
    limit: Annotated[
        int, typer.Option(metavar="N", help="Name at most this many keys, up to 10,000.")
    ] = _DEFAULT_LIMIT,
    whole_table: Annotated[bool, typer.Option("--whole-table", help="Have every row sent again.")] = False,
    signal_table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Print an INSERT into the connector's signal.data.collection instead."),
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Print the Debezium signal that has a table's findings sent again. Sends nothing."""
    from reconciler.cli.tables import print_json, say
    from reconciler.client import Client
    from reconciler.repair.signals import insert_statement

    answer = Client(url).repair(table, limit=limit, whole_table=whole_table)
    if as_json:
        print_json(answer)
        return
    again = ["--whole-table"] if whole_table else ["--limit", str(limit)] if limit != _DEFAULT_LIMIT else []
    if answer.signal:
        print(insert_statement(answer, signal_table) if signal_table else json.dumps(answer.signal))
    for line in (
        ("", *_how_to_send(answer, signal_table, again, url)) if answer.signal else ["No finding needs a snapshot."]
    ):
        say(line)
    for line in _what_remains(answer, url):
        say(line)


def _how_to_send(answer: "Repair", signal_table: str | None, again: list[str], url: str) -> list[str]:
    rows = "every row" if answer.keys is None else counted(answer.keys, "row")
    lines = [f"This signal has Debezium send {rows} of {answer.table} again. Nothing has been sent."]
    if answer.members:
        lines.append(f"It is for {', '.join(answer.members)}. If several connectors capture these, send it to each.")
    if signal_table:
        assert answer.signal
        length = len(json.dumps(answer.signal["data"]))
        return [*lines, f"Run it on the source. The `data` column must hold {length:,} characters."]
    key = shlex.quote(answer.signal_key) if answer.signal_key else "TOPIC_PREFIX"
    return [
        *lines,
        "Write it to the connector's signal.kafka.topic, with its topic.prefix as the key:",
        f"  {command('repair', answer.table, *again, url=url)} | kcat -P -b BROKER -t SIGNAL_TOPIC -k {key}",
        "For a connector that reads signals from a table, add --signal-table NAME.",
    ]


def _what_remains(answer: "Repair", url: str) -> list[str]:
    lines = []
    if answer.left_out:
        lines.append(
            f"The signal leaves out {counted(answer.left_out, 'finding')}. Run this again once these have healed, "
            "or use --limit or --whole-table."
        )
    if answer.extra:
        lines += [
            f"A snapshot sends no deletes, so it cannot heal extra rows ({answer.extra:,}). "
            "List them, delete them in the warehouse, and sweep:",
            f"  {command('stuck', answer.table, '--state', 'extra', '--all', url=url)}",
            f"  {command('recheck', answer.table, '--wait', url=url)}",
        ]
    if answer.duplicate:
        lines += [
            f"A snapshot cannot heal duplicates ({answer.duplicate:,}). "
            "Remove the surplus rows in the warehouse, or set loader.latest_by:",
            f"  {command('stuck', answer.table, '--state', 'duplicate', '--all', url=url)}",
        ]
    return lines
