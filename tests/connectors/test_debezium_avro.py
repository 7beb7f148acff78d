"""Avro, written here from the captures that have schemas, and read through a small registry on loopback."""

import io
import json
import random
from base64 import b64decode
from contextlib import suppress

import fastavro
import pytest
from msgspec.structs import replace

from connectors.debezium import DebeziumAvro, DebeziumJson
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import ConfigError, UnavailableError, UndecodableError
from tests.connectors.captures import Capture, column, plan_of

_PRIMITIVES = {"int16": "int", "int32": "int", "int64": "long"}
PLAN = plan_of([column("id", "int")], None)
ROW = {"type": "record", "name": "Value", "namespace": "t", "fields": [{"name": "id", "type": "int"}]}


def avro_schema(schema, defined):
    """A Connect schema as Confluent's converter maps it: a struct is defined once, and named from then on."""
    if schema["type"] == "struct":
        avro = name = schema.get("name", "Unnamed")
        if name not in defined:
            defined.add(name)
            fields = [{"name": field["field"], "type": avro_schema(field, defined)} for field in schema["fields"]]
            avro = {"type": "record", "name": name, "fields": fields}
    elif schema["type"] == "array":
        avro = {"type": "array", "items": avro_schema(schema["items"], defined)}
    else:
        avro = {"type": _PRIMITIVES.get(schema["type"], schema["type"])}
        avro |= {f"connect.{name}": schema[name] for name in ("name", "parameters") if name in schema}
        if schema.get("name", "").endswith(".Decimal"):
            avro |= {"logicalType": "decimal", "precision": 64, "scale": int(schema["parameters"]["scale"])}
    return ["null", avro] if schema["optional"] else avro


def avro_value(value, schema):
    if value is not None and schema["type"] == "struct":
        return {field["field"]: avro_value(value[field["field"]], field) for field in schema["fields"]}
    return b64decode(value) if value is not None and schema["type"] == "bytes" else value


class Writer:
    def __init__(self, registry):
        self._registry, self._known = registry, {}

    def __call__(self, message):
        wrapped = json.loads(message or "{}")
        if wrapped.get("payload") is None:
            return None
        name = json.dumps(wrapped["schema"])
        if name not in self._known:
            schema = avro_schema(wrapped["schema"], set())
            self._known[name] = self._registry.add(schema), fastavro.parse_schema(schema)
        head, schema = self._known[name]
        body = io.BytesIO()
        fastavro.schemaless_writer(body, schema, avro_value(wrapped["payload"], wrapped["schema"]))
        return head + body.getvalue()


@pytest.mark.parametrize("name", ["mysql-schemas", "pg-schemas", "pg-unwrap-schemas", "mongo-schemas"])
def test_avro_reads_as_the_same_events_do_in_json(name, registry):
    capture, write, rng = Capture(name), Writer(registry), random.Random(name)
    events = DebeziumAvro({}, {"url": registry.url})
    for table, truth in capture.tables.items():
        typed = capture.plan(table)
        untyped = replace(typed, source=None, key=tuple(Column(part.name, Kind.ANY) for part in typed.key))
        for plan in typed, untyped:
            from_avro, from_json = events.decoder(plan), DebeziumJson({}, None).decoder(plan)
            for key, value in capture.records(truth["topic"]):
                avro_key, avro = write(key), write(value)
                expected = from_json.change(key, value)
                assert from_avro.change(avro_key, avro) == from_avro.change(key, avro) == expected
                if avro:
                    at = rng.randrange(5, len(avro))
                    with pytest.raises(UndecodableError):
                        from_avro.change(avro_key, avro[:at])
                    with suppress(UndecodableError):
                        from_avro.change(avro_key, avro[:at] + rng.randbytes(9) + avro[at + 9 :])
    assert len(registry.logins) == len(registry.pages)


def test_a_schema_may_refer_to_another(registry):
    registry.pages["/subjects/row/versions/1"] = {"subject": "row", "version": 1, "id": 99, "schema": json.dumps(ROW)}
    fields = [{"name": "after", "type": ["null", "t.Value"]}, {"name": "op", "type": "string"}]
    references = [{"name": "t.Value", "subject": "row", "version": 1}]
    head = registry.add({"type": "record", "name": "Envelope", "fields": fields}, references=references)
    assert DebeziumAvro({}, {"url": registry.url}).decoder(PLAN).change(None, head + b"\2\x0e\2c")[0] == b"7"


@pytest.mark.parametrize("status", [503, 401, 404])
def test_a_registry_in_trouble_skips_nothing(registry, status):
    decoder = DebeziumAvro({}, {"url": registry.url, "basic.auth.user.info": "me:secret", "timeout": "30"}).decoder(
        PLAN
    )
    message, registry.status = registry.add(ROW) + b"\x0e", status
    with pytest.raises(UnavailableError, match=f"HTTP {status}"):
        decoder.change(message, message)
    registry.status = None
    assert decoder.change(message, message)[0] == b"7"
    assert set(registry.logins) == {"Basic bWU6c2VjcmV0"}


def test_a_registry_that_is_down_is_unavailable(registry):
    decoder = DebeziumAvro({}, {"url": registry.url.replace("//", "//me:secret@")}).decoder(PLAN)
    registry.shutdown()
    registry.server_close()
    with pytest.raises(UnavailableError, match=registry.url) as raised:
        decoder.change(None, b"\0\0\0\0\1\x0e")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "schema",
    [
        "syntax = proto3",
        {"type": "record"},
        {"type": "record", "name": "Loop", "fields": [{"name": "next", "type": "Loop"}]},
        {"type": "array", "items": "null"},
        {"type": "string"},
        [],
    ],
)
def test_a_schema_that_is_not_debeziums_is_undecodable(registry, schema):
    with pytest.raises(UndecodableError):
        DebeziumAvro({}, {"url": registry.url}).decoder(PLAN).change(None, registry.add(schema) + b"\xfe" * 8 + b"\1")


def test_an_unknown_schema_is_undecodable(registry):
    with pytest.raises(UndecodableError, match="has no schema 9") as raised:
        DebeziumAvro({}, {"url": registry.url}).decoder(PLAN).change(None, b"\0\0\0\0\x09\x0e")
    assert raised.value.reason == "unknown_schema"


@pytest.mark.parametrize(
    "settings", [None, {"url": "ftp://me:secret@127.0.0.1"}, {"url": "http://127.0.0.1", "x": "1"}]
)
def test_wrong_registry_settings_are_refused(settings):
    with pytest.raises(ConfigError, match="schema_registry") as raised:
        DebeziumAvro({}, settings)
    assert "secret" not in str(raised.value)
