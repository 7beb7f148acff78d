"""The Debezium signal that has a table's findings sent again by an incremental snapshot."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from msgspec import Struct

from reconciler.core.catalogue import Column, Table
from reconciler.core.keys import Parts, stored_forms
from reconciler.core.plan import Plan
from reconciler.core.versions import from_text
from reconciler.status.types import MAX_PAGE_SIZE, BadRequestError, Service, StuckQuery, TableStatus

HEALED_BY_SNAPSHOT = ("missing", "stale", "differs")
MAX_FILTER_BYTES = 400_000
"""Kafka takes a record of 1 MB, and JSON may double the text."""
_OPERATOR = re.compile(r"\$(?!timestamp$|minKey$|maxKey$)")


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


def repair(service: Service, status: TableStatus, limit: int, whole_table: bool) -> Repair:
    plan = service.plan(status.table)
    if not (plan.source and plan.source_scheme):
        raise BadRequestError(f"table: {plan.name} has no source to take names and types from; set its source")
    condition, named = None, 0
    if not whole_table and plan.key:
        filters = _MongoFilter if plan.source_scheme == "mongodb" else _SqlFilter
        condition, named = _condition(filters(plan), _healable(service, plan.name, limit))
    whole_table = whole_table or not plan.key
    healable = sum(getattr(status, state) for state in HEALED_BY_SNAPSHOT)
    suffix = f".{plan.source.table.schema}.{plan.source.table.name}"
    return Repair(
        table=plan.name,
        signal=_signal(plan.source.table, plan.source_scheme, condition) if named or whole_table else None,
        signal_key=plan.topic.removesuffix(suffix) if plan.topic and plan.topic.endswith(suffix) else None,
        source_scheme=plan.source_scheme,
        keys=None if whole_table else named,
        left_out=0 if whole_table else max(healable - named, 0),
        extra=status.extra,
        duplicate=status.duplicate,
    )


def _healable(service: Service, table: str, limit: int) -> Iterator[Parts]:
    for state in HEALED_BY_SNAPSHOT:
        after = None
        while limit > 0:
            page = service.stuck(StuckQuery(table=table, state=state, limit=min(limit, MAX_PAGE_SIZE), after=after))
            yield from (stuck.key for stuck in page.keys)
            limit -= len(page.keys)
            if not (after := page.next):
                break


def _condition(filters: "_SqlFilter | _MongoFilter", keys: Iterator[Parts]) -> tuple[str, int]:
    terms, size = [], 0
    for parts in keys:
        if term := filters.term(parts):
            size += len(json.dumps(term)) + len(" OR ")
            if size > MAX_FILTER_BYTES:
                break
            terms.append(term)
    return filters.any_of(terms), len(terms)


def _signal(table: Table, scheme: str, condition: str | None) -> dict[str, Any]:
    # Debezium takes both names as regular expressions. One that matches no table is then parsed as a name, where a
    # dot inside a part needs quotes.
    pattern = re.sub(r"[\\^$|?*+()\[\]{}]", r"\\\g<0>", f"{table.schema}.{table.name}")
    dotted = scheme != "mongodb" and "." in table.schema + table.name
    data: dict[str, Any] = {
        "type": "incremental",
        "data-collections": [f'"{table.schema}"."{table.name}"' if dotted else pattern],
    }
    if condition:
        data["additional-conditions"] = [{"data-collection": pattern, "filter": condition}]
    return {"type": "execute-snapshot", "data": data}


class _SqlFilter:
    def __init__(self, plan: Plan) -> None:
        from sqlglot import exp

        assert plan.source
        self._scheme = plan.source_scheme or ""
        self._columns = list(zip(plan.key, plan.source.key, strict=True))
        dialect = sql_dialect(self._scheme)
        self._names = [exp.to_identifier(column.name, quoted=True).sql(dialect) for column in plan.source.key]

    def term(self, parts: Parts) -> str | None:
        """The values of a key of one column, or a condition for a longer one. None if no row could hold the key."""
        choices = []
        for part, (typed, held_in) in zip(parts, self._columns, strict=True):
            choices.append([self._literal(value, held_in) for value in stored_forms(part, typed, held_in)])
        if not all(choices):
            return None
        if len(choices) == 1:
            return ", ".join(choices[0])
        return " AND ".join(map(self._among, self._names, choices))

    def any_of(self, terms: Sequence[str]) -> str:
        # Debezium joins the filter to its own condition with a bare AND.
        return self._among(self._names[0], terms) if len(self._names) == 1 else f"({' OR '.join(terms)})"

    @staticmethod
    def _among(name: str, literals: Sequence[str]) -> str:
        values = [literal for literal in literals if literal != "NULL"]
        among = f"{name} IN ({', '.join(values)})"
        if len(values) == len(literals):
            return among
        return f"({among} OR {name} IS NULL)" if values else f"{name} IS NULL"

    def _literal(self, value: Any, column: Column) -> str:
        match value:
            case None:
                return "NULL"
            case bool() | int() | float():
                return str(value).upper()
            case Decimal():
                return format(value, "f")
            case bytes():
                return f"decode('{value.hex()}', 'hex')" if self._scheme.startswith("postgres") else f"X'{value.hex()}'"
            case datetime() if column.zoned and self._scheme == "mysql":
                return f"CONVERT_TZ('{value}', '+00:00', @@session.time_zone)"
            case datetime():
                return f"'{value}+00:00'" if column.zoned else f"'{value}'"
            case timedelta():
                seconds, micros = divmod(abs(value) // timedelta(microseconds=1), 10**6)
                sign = "-" if value < timedelta(0) else ""
                return f"'{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micros:06}'"
            case date() | UUID():
                return f"'{value}'"
        return sql_text(value, self._scheme)


def sql_dialect(scheme: str) -> str:
    return "mysql" if scheme == "mysql" else "postgres"


def sql_text(text: str, scheme: str) -> str:
    """A literal that means the same under NO_BACKSLASH_ESCAPES or standard_conforming_strings, and without."""
    if "\\" in text or not text.isprintable():
        if scheme == "mysql":
            return f"_utf8mb4 X'{text.encode(errors='replace').hex()}'"
        if scheme.startswith("postgres"):
            return "E'" + "".join(c if c.isprintable() and c not in "\\'" else f"\\U{ord(c):08x}" for c in text) + "'"
    return "'" + text.replace("'", "''") + "'"


class _MongoFilter:
    """A key is shown without its type, so the filter names every value that is shown alike."""

    def __init__(self, plan: Plan) -> None:
        assert plan.source
        self._names = [column.name for column in plan.source.key]

    def term(self, parts: Parts) -> str:
        choices = [list(_extended_json(part)) for part in parts]
        if len(choices) == 1:
            return json.dumps(choices[0])[1:-1]
        return json.dumps({name: {"$in": values} for name, values in zip(self._names, choices, strict=True)})

    def any_of(self, terms: Sequence[str]) -> str:
        if len(self._names) == 1:
            return f'{{{json.dumps(self._names[0])}: {{"$in": [{", ".join(terms)}]}}}}'
        return f'{{"$or": [{", ".join(terms)}]}}'


def _extended_json(part: str | None) -> Iterator[Any]:
    def binary(value: bytes, subtype: str) -> dict[str, Any]:
        return {"$binary": {"base64": b64encode(value).decode(), "subType": subtype}}

    yield part
    if part is None:
        return
    if part in ("true", "false"):
        yield part == "true"
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,33})", part) or (len(part) < 35 and re.fullmatch(r"-?[0-9]+\.[0-9]+", part)):
        yield {"$numberDecimal": part}  # Equal to an integer of any width.
        if "." in part:
            yield {"$numberDouble": part}
    if re.fullmatch("[0-9a-f]{24}", part):
        yield {"$oid": part}
    if re.fullmatch("([0-9a-f]{2})+", part):
        yield binary(bytes.fromhex(part), "00")
    if re.fullmatch("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", part):
        yield from (binary(UUID(part).bytes, subtype) for subtype in ("04", "03"))
    with suppress(ValueError, RecursionError):
        if re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", part):
            yield {"$date": {"$numberLong": str(from_text(part) // 1000)}}
        # A document in `_id` has no such field, and an operator would make MongoDB refuse the whole filter.
        elif part.startswith("{") and not any(_OPERATOR.match(name) for name in json.loads(part)):
            yield json.loads(part)
