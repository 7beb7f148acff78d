"""JSON whose JSON Schema is in a registry, as Confluent's JsonSchemaConverter writes it."""

import json
from typing import Any

from connectors.debezium.messages import Schema, parse_json, typed_field
from connectors.debezium.registries import Registered, RegistryConverter


class JsonSchemaConverter(RegistryConverter[Schema]):
    def _parse(self, schema: Registered) -> Schema:
        root = json.loads(schema.text)
        documents = {name: json.loads(text) for name, text in schema.references} | {"": root}
        row = _defined(root, documents)
        if "after" in row.get("properties", ()):
            after = _defined(row["properties"]["after"], documents)
            row = after if "properties" in after else row
        fields = {name: _defined(field, documents) for name, field in row.get("properties", {}).items()}
        return Schema(
            {
                name: typed_field(
                    field.get("connect.type") or field.get("type"),
                    field.get("title"),
                    field.get("connect.parameters", {}).get("scale"),
                )
                for name, field in fields.items()
            }
        )

    def _read(self, parsed: Schema, payload: bytes) -> tuple[Any, Schema]:
        return parse_json(payload), parsed


def _defined(schema: Any, documents: dict[str, Any]) -> Any:
    """What a type is when it is not null, with its `$ref` followed."""
    if "$ref" in schema:
        name, _, pointer = schema["$ref"].partition("#")
        found = documents[name]
        for step in filter(None, pointer.split("/")):
            found = found[step.replace("~1", "/").replace("~0", "~")]
        return _defined(found, documents)
    branches = [branch for branch in schema.get("oneOf", ()) if branch.get("type") != "null"]
    return _defined(branches[0], documents) if branches else schema
