"""A drafted config as YAML, with comments."""

import glob
import sys
from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import yaml

from reconciler.check.drafts import Draft
from reconciler.logs import printable

_COMMENTS = {
    "source": "Only ever read. Give it a user that may only SELECT.",
    "connect": "Supplies topics, table lists, masks and the sink's table names, and tells when a connector is down.",
    "schema": "The source's schemas or databases to watch.",
    "warehouse_table": "The pattern that finds most of the tables in the warehouse.",
    "loader": "The warehouse's tables have this loader's columns.",
}
_MORE = """\
    # grace: 5m                       # how long a change may take to reach the warehouse
    # sweep: {every: 6h}              # how often whole tables are compared
    # compare_columns: all            # by default, only the key and updated_at are compared"""


def config_text(drafts: list[Draft], brokers: str | None) -> str:
    lines = ["# Written by `reconciler init`. Next: reconciler check -c THIS_FILE"]
    brokers = brokers or next(filter(None, (draft.brokers for draft in drafts)), None)
    if streams := any(draft.connectors for draft in drafts):
        lines += [] if brokers else ["# Kafka Connect does not show its brokers' address, so this one is a guess."]
    kafka = f"kafka: {{bootstrap.servers: {_yaml(brokers or 'localhost:9092')}}}"
    lines += [kafka if streams or brokers else f"# {kafka}", "pipelines:"]
    return "\n".join([*lines, *(line for draft in drafts for line in _pipeline_lines(draft))]) + "\n"


def _pipeline_lines(draft: Draft) -> Iterator[str]:
    yield f"  {_yaml(draft.name)}:"
    for note in draft.notes:
        yield from _comment(f"Note: {note}.")
    connections = {part: _connection(draft, part) for part in draft.addresses}
    for name, value in (connections | draft.settings).items():
        yield from _comment(_COMMENTS.get(name, ""))
        yield f"    {name}: {_yaml(value)}"
    if draft.excluded:
        yield from _comment("These cannot be checked yet, so they are NOT watched. Mend each, and remove its line.")
        yield "    exclude:"
    for name, reason in draft.excluded.items():
        yield from _comment(reason, indent=6)
        yield f"      - {_yaml(glob.escape(name))}"
    if not draft.connectors:
        yield from _comment("Without Kafka, losses are found by sweeps alone. To find them in minutes, add kafka and:")
        yield '    # changes: "TOPIC_PREFIX.{schema}.{table}"'
    yield _MORE


def _connection(draft: Draft, part: str) -> Any:
    section: dict[str, Any] = {"url": str(draft.addresses[part]).replace("=***", f"=${{{part.upper()}_SECRET}}")}
    if variable := draft.variable(part):
        section["password"] = f"${{{variable}}}"
    section |= draft.connectors if part == "connect" else {}
    return section if len(section) > 1 else section["url"]


def _comment(text: str, indent: int = 4) -> list[str]:
    return [f"{' ' * indent}# {line}" for line in wrap(printable(text), 112, break_long_words=False)]


def _yaml(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=sys.maxsize, sort_keys=False, allow_unicode=True)[
        1:-2
    ]
