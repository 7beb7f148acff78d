"""A Debezium signal's filter, as Extended JSON, and its insertion, for mongosh."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from reconciler.core.catalogue import Column
from reconciler.core.errors import ConfigError
from reconciler.core.keys import Parts
from reconciler.core.versions import from_text

_OPERATOR = re.compile(r"\$(?!timestamp$|minKey$|maxKey$)")


class MongoSignals:
    def collection(self, schema: str, table: str) -> str | None:
        return None

    def term(self, parts: Parts, typed: Sequence[Column], held_in: Sequence[Column]) -> str:
        """A key is shown without its type, so the filter names every value that is shown alike."""
        choices = [list(_extended_json(part)) for part in parts]
        if len(choices) == 1:
            return json.dumps(choices[0])[1:-1]
        return json.dumps({column.name: {"$in": values} for column, values in zip(held_in, choices, strict=True)})

    def any_of(self, terms: Sequence[str], held_in: Sequence[Column]) -> str:
        if len(held_in) == 1:
            return f'{{{json.dumps(held_in[0].name)}: {{"$in": [{", ".join(terms)}]}}}}'
        return f'{{"$or": [{", ".join(terms)}]}}'

    def insert(self, signal_table: str, signal: Mapping[str, Any]) -> str:
        database, dot, collection = signal_table.partition(".")
        if not dot:
            raise ConfigError("--signal-table: give the database too, as in shop.debezium_signal")
        found = f"db.getSiblingDB({json.dumps(database)}).getCollection({json.dumps(collection)})"
        return f"{found}.insertOne({json.dumps(signal)});"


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
