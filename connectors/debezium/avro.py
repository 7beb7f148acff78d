"""Avro whose schemas are in a registry."""

import io
import json
from typing import Any, Final

import fastavro
import msgspec

from connectors.debezium.messages import Schema, typed_field
from connectors.debezium.registries import Registered, RegistryConverter
from reconciler.core.errors import UndecodableError

_LOGICAL: Final = {
    "decimal": "Decimal",
    "date": "Date",
    "time-millis": "Time",
    "time-micros": "MicroTime",
    "timestamp-millis": "Timestamp",
    "timestamp-micros": "MicroTimestamp",
}


class AvroConverter(RegistryConverter[tuple[Any, Schema]]):
    def _parse(self, schema: Registered) -> tuple[Any, Schema]:
        named: dict[str, Any] = {}
        try:
            for _, reference in schema.references:
                _plain(json.loads(reference), named, "")
            plain = _plain(json.loads(schema.text), named, "")
            return fastavro.parse_schema(_without_names(plain, [0])), _row_schema(plain)
        except fastavro.schema.SchemaParseException as error:
            raise ValueError(f"its schema is not Avro: {error}") from None

    def _read(self, parsed: tuple[Any, Schema], payload: bytes) -> tuple[Any, Schema]:
        stream = io.BytesIO(payload)
        try:
            record = fastavro.schemaless_reader(stream, parsed[0], None)
        except (EOFError, StopIteration, MemoryError):
            raise ValueError("it ends before its Avro schema does") from None
        if stream.tell() != len(payload):
            raise ValueError("it goes on after its Avro schema ends")
        return msgspec.to_builtins(record), parsed[1]


def _plain(schema: Any, named: dict[str, Any], namespace: str) -> Any:
    """With each name replaced by its definition. Connect's schemas never refer to themselves, and may not here."""
    if type(schema) is list:
        return [_plain(branch, named, namespace) for branch in schema]
    if type(schema) is str:
        found = named.get(schema) or named.get(f"{namespace}.{schema}")
        if not found and schema not in ("null", "boolean", "int", "long", "float", "double", "bytes", "string"):
            raise ValueError(f"its schema uses the type {schema} before defining it")
        return found or {"type": schema}
    plain = dict(schema)
    name = schema.get("name", "")
    namespace = name.rpartition(".")[0] or schema.get("namespace", namespace)
    if "fields" in schema:
        plain["fields"] = [
            {"name": field["name"], "type": _plain(field["type"], named, namespace)} for field in schema["fields"]
        ]
    for inner in ("items", "values"):
        if inner in schema:
            plain[inner] = _plain(schema[inner], named, namespace)
    if name:
        named[f"{namespace}.{name.rpartition('.')[2]}".lstrip(".")] = plain
    return plain


def _without_names(schema: Any, count: list[int]) -> Any:
    """For reading: each record has a name of its own, and no logical type turns a value into a Python object."""
    count[0] += 1
    if count[0] > 100_000:
        raise UndecodableError("its schema has over 100,000 types", "too_large")
    if type(schema) is list:
        return [_without_names(branch, count) for branch in schema]
    bare = {name: schema[name] for name in ("type", "symbols", "size") if name in schema}
    if "name" in schema:
        bare["name"] = f"type{count[0]}"
    if "fields" in schema:
        bare["fields"] = [field | {"type": _without_names(field["type"], count)} for field in schema["fields"]]
    for inner in ("items", "values"):
        if inner in schema:
            bare[inner] = _without_names(schema[inner], count)
    if "items" in schema and _takes_no_bytes(schema["items"]):
        raise ValueError("its schema has an array whose items take no room, which could be of any length")
    return bare if len(bare) > 1 else bare["type"]


def _takes_no_bytes(schema: Any) -> bool:
    if type(schema) is list:
        return False
    if "fields" in schema:
        return all(_takes_no_bytes(field["type"]) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)


def _row_schema(schema: Any) -> Schema:
    fields = {field["name"]: _not_null(field["type"]) for field in _not_null(schema).get("fields", ())}
    if "fields" in fields.get("after", ()):
        return _row_schema(fields["after"])
    return Schema(
        {
            name: typed_field(
                held["type"],
                held.get("connect.name") or _LOGICAL.get(held.get("logicalType")),
                held.get("scale", held.get("connect.parameters", {}).get("scale")),
            )
            for name, held in fields.items()
        }
    )


def _not_null(schema: Any) -> Any:
    return next((each for each in schema if each["type"] != "null"), schema[0]) if type(schema) is list else schema
