"""The Debezium signal that has a table's findings sent again by an incremental snapshot."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

from msgspec import Struct

from reconciler.core.plan import Plan
from reconciler.core.routes import Member
from reconciler.core.signals import SignalDialect
from reconciler.plugins import signal_dialect
from reconciler.status.answers import every_stuck
from reconciler.status.types import MAX_PAGE_SIZE, BadRequestError, Service, StuckKey, StuckQuery, TableStatus

HEALED_BY_SNAPSHOT = ("missing", "stale", "differs")
MAX_FILTER_BYTES = 400_000
"""Kafka takes a record of 1 MB, and JSON may double the text."""

_Filters: TypeAlias = dict[tuple[str, str], str | None]
"""By schema and table. None has the whole table sent."""


class Repair(Struct, kw_only=True):
    table: str
    signal: dict[str, Any] | None
    """The value of the Kafka record. None if a snapshot could heal nothing."""
    signal_key: str | None
    """The record's key, which is the connector's `topic.prefix`."""
    source_scheme: str
    keys: int | None
    """How many the signal names; None for the whole table."""
    left_out: int
    """Findings that a snapshot could heal, and that this signal does not name."""
    extra: int
    duplicate: int
    members: list[str] = []
    """Of a route of several source tables, those that the signal is for."""


def repair(service: Service, status: TableStatus, limit: int, whole_table: bool) -> Repair:
    plan = service.plan(status.table)
    if not (plan.source and plan.source_scheme):
        raise BadRequestError(f"table: {plan.name} has no source to take names and types from; set its source")
    dialect, whole_table = signal_dialect(plan.source_scheme), whole_table or not plan.key
    filters: _Filters
    if whole_table:
        members, named = list(plan.members), 0
        filters = {(member.schema, member.table): None for member in members}
    elif dialect:
        filters, members, named = _filters(plan, dialect, _healable(service, plan.name, limit))
    else:
        raise BadRequestError(f"table: a signal cannot name single rows of {plan.source_scheme}; use --whole-table")
    healable = sum(getattr(status, state) for state in HEALED_BY_SNAPSHOT)
    return Repair(
        table=plan.name,
        signal=_signal(filters, dialect) if filters else None,
        signal_key=plan.topic_prefix or _topic_prefix(members or plan.members),
        source_scheme=plan.source_scheme,
        keys=None if whole_table else named,
        left_out=0 if whole_table else max(healable - named, 0),
        extra=status.extra,
        duplicate=status.duplicate,
        members=[member.name for member in members] if len(plan.members) > 1 else [],
    )


def insert_statement(answer: Repair, signal_table: str) -> str:
    """For a connector that reads its signals from a table."""
    assert answer.signal
    if not (dialect := signal_dialect(answer.source_scheme)):
        raise BadRequestError(f"--signal-table: is not known for {answer.source_scheme}; send the signal through Kafka")
    return dialect.insert(signal_table, answer.signal)


def _healable(service: Service, table: str, limit: int) -> Iterator[StuckKey]:
    queries = [StuckQuery(table=table, state=state, limit=min(limit, MAX_PAGE_SIZE)) for state in HEALED_BY_SNAPSHOT]
    return islice(chain(*(every_stuck(service, query) for query in queries)), limit)


def _filters(plan: Plan, dialect: SignalDialect, keys: Iterator[StuckKey]) -> tuple[_Filters, list[Member], int]:
    """And the members that they are for, and how many keys they name."""
    assert plan.source
    # The origin is the first part of a merged table's key, and no column of the source.
    first = int(plan.source.table.origin is not None)
    typed, held_in = plan.key[first:], plan.source.key[first:]
    terms: dict[tuple[str, str], list[str]] = {}
    named = size = 0
    members: dict[Member, None] = {}
    for stuck in keys:
        senders = _senders(plan, stuck)
        tables = dict.fromkeys((member.schema, member.table) for member in senders)
        if tables and (term := dialect.term(stuck.key[first:], typed, held_in)):
            size += (len(json.dumps(term)) + len(" OR ")) * len(tables)
            if size > MAX_FILTER_BYTES:
                break
            named += 1
            members |= dict.fromkeys(senders)
            for table in tables:
                terms.setdefault(table, []).append(term)
    return {table: dialect.any_of(found, held_in) for table, found in terms.items()}, list(members), named


def _senders(plan: Plan, stuck: StuckKey) -> list[Member]:
    """The member that holds the row, or else each that may."""
    holder = next((member for member in plan.members if member.name == stuck.member), None)
    if holder is None:
        return [member for member in plan.members if member.origin is None or member.origin == stuck.key[0]]
    # A connector may capture a partition as its root, and only an event on the partition's own topic rules that out.
    in_partition = plan.source is not None and not plan.source.table.parts
    own_event = stuck.change is not None and stuck.change.topic == holder.topic != plan.topic
    return list(dict.fromkeys([plan.members[0], holder])) if in_partition and not own_event else [holder]


def _signal(filters: _Filters, dialect: SignalDialect | None) -> dict[str, Any]:
    data: dict[str, Any] = {"type": "incremental", "data-collections": []}
    for (schema, table), condition in filters.items():
        # Debezium takes both names as regular expressions.
        pattern = re.sub(r"[\\^$|?*+()\[\]{}]", r"\\\g<0>", f"{schema}.{table}")
        data["data-collections"].append((dialect and dialect.collection(schema, table)) or pattern)
        if condition:
            data.setdefault("additional-conditions", []).append({"data-collection": pattern, "filter": condition})
    return {"type": "execute-snapshot", "data": data}


def _topic_prefix(members: Sequence[Member]) -> str | None:
    """None if the topics are not named as Debezium names them, or come from several connectors."""
    prefixes = set()
    for member in members:
        prefix, suffix, rest = (member.topic or "").rpartition(f".{member.schema}.{member.table}")
        prefixes.add(prefix if suffix and not rest else None)
    return prefixes.pop() if len(prefixes) == 1 else None
