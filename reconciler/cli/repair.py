"""`repair`: prints the signal that has Debezium send the findings again. It sends nothing."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler.cli.options import DEFAULT_URL, AsJson, TableName, Url
from reconciler.core.errors import ReconcilerError

if TYPE_CHECKING:
    from reconciler.repair.signals import Repair


def repair(
    table: TableName,
    limit: Annotated[int, typer.Option(metavar="N", help="Name at most this many keys, up to 10,000.")] = 1000,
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

    answer = Client(url).repair(table, limit=limit, whole_table=whole_table)
    if as_json:
        print_json(answer)
        return
    if answer.signal:
        print(_insert(answer, signal_table) if signal_table else json.dumps(answer.signal))
    for line in ("", *_how_to_send(answer, signal_table)) if answer.signal else ["No finding needs a snapshot."]:
        say(line)
    for line in _what_remains(answer):
        say(line)


def _insert(answer: "Repair", signal_table: str) -> str:
    from uuid import uuid4

    from sqlglot import exp

    from reconciler.repair.signals import sql_dialect, sql_text

    assert answer.signal
    row = {"id": str(uuid4()), "type": answer.signal["type"], "data": answer.signal["data"]}
    if answer.source_scheme == "mongodb":
        database, dot, collection = signal_table.partition(".")
        if not dot:
            raise ReconcilerError("--signal-table: give the database too, as in shop.debezium_signal")
        document = json.dumps({"type": row["type"], "data": row["data"]})
        return f"db.getSiblingDB({json.dumps(database)}).getCollection({json.dumps(collection)}).insertOne({document});"
    dialect = sql_dialect(answer.source_scheme)
    name = ".".join(exp.to_identifier(part, quoted=True).sql(dialect) for part in signal_table.split("."))
    values = [sql_text(text, answer.source_scheme) for text in (row["id"], row["type"], json.dumps(row["data"]))]
    return f"INSERT INTO {name} VALUES ({', '.join(values)});"


def _how_to_send(answer: "Repair", signal_table: str | None) -> list[str]:
    rows = "every row" if answer.keys is None else f"{answer.keys:,} row{'' if answer.keys == 1 else 's'}"
    lines = [f"This signal has Debezium send {rows} of {answer.table} again. Nothing has been sent."]
    if signal_table:
        assert answer.signal
        length = len(json.dumps(answer.signal["data"]))
        return [*lines, f"Run it on the source. The `data` column must hold {length:,} characters."]
    key = shlex.quote(answer.signal_key) if answer.signal_key else "TOPIC_PREFIX"
    return [
        *lines,
        "Write it to the connector's signal.kafka.topic, with its topic.prefix as the key:",
        f"  reconciler repair {shlex.quote(answer.table)} | kcat -P -b BROKER -t SIGNAL_TOPIC -k {key}",
        "For a connector that reads signals from a table, add --signal-table NAME.",
    ]


def _what_remains(answer: "Repair") -> list[str]:
    table = shlex.quote(answer.table)
    lines = []
    if answer.left_out:
        lines.append(
            f"{answer.left_out:,} more are not named. Run this again once these have healed, "
            "or use --limit or --whole-table."
        )
    if answer.extra:
        lines += [
            f"A snapshot sends no deletes, so it cannot heal extra rows ({answer.extra:,}). "
            "List them, delete them in the warehouse, and sweep:",
            f"  reconciler stuck {table} --state extra --all",
            f"  reconciler recheck {table} --wait",
        ]
    if answer.duplicate:
        lines += [
            f"A snapshot cannot heal duplicates ({answer.duplicate:,}). "
            "Remove the surplus rows in the warehouse, or set loader.latest_by:",
            f"  reconciler stuck {table} --state duplicate --all",
        ]
    return lines
