"""Each way of naming a schema, and each serialization, must read as the same events do in plain JSON."""

import json
import random
import uuid
from base64 import b64encode
from contextlib import suppress

import pytest
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, message_factory, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.json_format import ParseDict
from google.type import date_pb2

from connectors.debezium import DebeziumAvro, DebeziumJson, DebeziumJsonSchema, DebeziumProtobuf
from reconciler.core.errors import ConfigError, UnavailableError, UndecodableError
from tests.captures.apicurio import capture as apicurio
from tests.connectors.captures import Capture, column, plan_of
from tests.e2e.watching import Watcher

ROW = {"type": "record", "name": "Value", "fields": [{"name": "id", "type": "int"}]}
PLAN = plan_of([column("id", "int")], None)


@pytest.fixture
def real_answers(registry):
    registry.recorded = json.loads((apicurio.HERE / "registry.json").read_text())
    return registry


@pytest.mark.parametrize("mode", apicurio.MODES)
def test_what_apicurios_converter_wrote_reads_as_json_does(mode, real_answers):
    capture, written = Capture(apicurio.EVENTS), list(apicurio.records(mode))
    events = DebeziumAvro({}, apicurio.registry_settings(mode, real_answers.url))
    for table, truth in capture.tables.items():
        from_avro, from_json = (each.decoder(capture.plan(table)) for each in (events, DebeziumJson({})))
        records = [events.with_headers(*record) for topic, *record in written if topic == truth["topic"]]
        assert len(records) > 10
        for record, plain in zip(records, capture.records(truth["topic"]), strict=True):
            assert from_avro.change(*record) == from_json.change(*plain)


def test_the_daemon_reads_ids_in_headers(real_answers, kafka, tmp_path):
    capture, producer = Capture(apicurio.EVENTS), kafka.producer()
    truth, topic = capture.tables["shop.big_ids"], kafka.create_topic(f"{uuid.uuid4()}.big_ids")
    changes = [record for own, *record in apicurio.records("headers") if own == truth["topic"]]
    for key, value, headers in changes:
        producer.produce(topic, value, key, headers=headers)
    producer.flush()
    settings = {"format": "debezium-avro", "schema_registry": apicurio.registry_settings("headers", real_answers.url)}
    with Watcher(tmp_path, kafka, changes=topic, tables={"big_ids": {"key": "id"}}, **settings) as watcher:
        watcher.wait(lambda: watcher.metric("events_total", stream="changes") == len(changes), "each event")
        assert not watcher.metric("rejected_events_total")


def test_apicurio_in_trouble_skips_nothing_and_an_unknown_id_is_refused(real_answers):
    settings = apicurio.registry_settings("headers", real_answers.url) | {"basic.auth.user.info": "me:secret"}
    decoder, message = DebeziumAvro({}, settings).decoder(PLAN), b"\0" + (999).to_bytes(8) + b"\x0e"
    for real_answers.status in (503, 401, 404):
        with pytest.raises(UnavailableError, match=f"HTTP {real_answers.status}"):
            decoder.change(None, message)
    real_answers.status = None
    with pytest.raises(UndecodableError, match="has no schema 999"):
        decoder.change(None, message)
    assert set(real_answers.logins) == {"Basic bWU6c2VjcmV0"}


def test_an_apicurio_id_at_another_registry_says_what_to_set(registry):
    with pytest.raises(UndecodableError, match="/apis/registry/v2"):
        DebeziumAvro({}, {"url": registry.url}).decoder(PLAN).change(None, b"\0" + (1).to_bytes(8) + b"\x0e")


@pytest.mark.parametrize("setting", ["apicurio.registry.use-id", "cache.capacity", "ssl.ca.location", "timeout"])
def test_a_wrong_setting_for_apicurio_is_refused(setting):
    with pytest.raises(ConfigError, match="schema_registry"):
        DebeziumAvro({}, {"url": "http://127.0.0.1/apis/registry/v2", setting: "nonsense"})


def test_confluents_guid_is_read_from_a_header_or_the_front(registry):
    guid = str(uuid.UUID(int=7))
    registry.pages[f"/schemas/guids/{guid}"] = {"schema": json.dumps(ROW)}
    head, events = SchemaId("AVRO", guid=guid).guid_to_bytes(), DebeziumAvro({}, {"url": registry.url})
    headers = [("other", None), ("__key_schema_id", head), ("__value_schema_id", head)]
    decoder = events.decoder(PLAN)
    assert decoder.change(*events.with_headers(b"\x0e", b"\x0e", headers))[0] == b"7"
    assert decoder.change(*events.with_headers(head + b"\x0e", head + b"\x0e", None))[0] == b"7"
    assert events.with_headers(b"\x0e", None, headers) == (head + b"\x0e", None)


def json_schema(schema, definitions):
    """A Connect schema as Confluent's JsonSchemaConverter maps it."""
    if schema["type"] == "struct":
        properties = {field["field"]: json_schema(field, definitions) for field in schema["fields"]}
        definitions[schema["name"]] = {"type": "object", "title": schema["name"], "properties": properties}
        mapped = {"$ref": f"#/definitions/{schema['name']}"}
    else:
        mapped = {"type": "integer" if "int" in schema["type"] else "string", "connect.type": schema["type"]}
        mapped |= {"title": schema.get("name"), "connect.parameters": schema.get("parameters", {})}
    return {"oneOf": [{"type": "null"}, mapped]} if schema["optional"] else mapped


def as_json_schema(registry, schema):
    definitions = {}
    head = registry.add(json_schema(schema, definitions) | {"definitions": definitions}, schemaType="JSON")
    return lambda payload: head + json.dumps(payload).encode()


_SCALARS = {"int16": "INT32", "int32": "INT32", "int64": "INT64", "boolean": "BOOL"}


def add_message(types, name, schema):
    """As Confluent's ProtobufConverter maps a struct, with `optional.for.nullables`."""
    message = types.add(name=name)
    for number, field in enumerate(schema["fields"], 1):
        added = message.field.add(name=field["field"], number=number, label=FieldDescriptorProto.LABEL_OPTIONAL)
        if field["type"] == "struct":
            added.type, added.type_name = FieldDescriptorProto.TYPE_MESSAGE, f"Type{number}"
            add_message(message.nested_type, added.type_name, field)
        else:
            added.type = getattr(FieldDescriptorProto, f"TYPE_{_SCALARS.get(field['type'], field['type'].upper())}")
            if field["optional"]:
                added.proto3_optional, added.oneof_index = True, len(message.oneof_decl)
                message.oneof_decl.add(name=f"_{field['field']}")


def register_protobuf(registry, file, name, indexes):
    pool = descriptor_pool.DescriptorPool()
    for dependency in file.dependency:
        pool.AddSerializedFile(descriptor_pool.Default().FindFileByName(dependency).serialized_pb)
    pool.Add(file)
    message_class, number = message_factory.GetMessageClass(pool.FindMessageTypeByName(name)), len(registry.pages) + 1
    text = b64encode(file.SerializeToString()).decode()
    registry.pages[f"/schemas/ids/{number}"] = {"schema": text, "schemaType": "PROTOBUF"}
    head = SchemaId("PROTOBUF", number, message_indexes=indexes).id_to_bytes()
    return lambda payload: head + ParseDict(payload, message_class()).SerializeToString()


def as_protobuf(registry, schema):
    file = FileDescriptorProto(name="default", package="cdc.shop", syntax="proto3")
    add_message(file.message_type, "Envelope", schema)
    return register_protobuf(registry, file, "cdc.shop.Envelope", [0])


@pytest.mark.parametrize("name", ["mysql-schemas", "pg-schemas", "pg-unwrap-schemas"])
@pytest.mark.parametrize(("events", "mapping"), [(DebeziumJsonSchema, as_json_schema), (DebeziumProtobuf, as_protobuf)])
def test_json_schema_and_protobuf_read_as_json_does(name, events, mapping, registry):
    def write(message):
        wrapped = json.loads(message or "{}")
        if wrapped.get("payload") is None:
            return None
        if (text := json.dumps(wrapped["schema"])) not in writers:
            writers[text] = mapping(registry, wrapped["schema"])
        return writers[text](wrapped["payload"])

    capture, writers, rng = Capture(name), {}, random.Random(name)
    events = events(capture.settings, {"url": registry.url})
    for table, truth in capture.tables.items():
        ours, from_json = (each.decoder(capture.plan(table)) for each in (events, DebeziumJson(capture.settings)))
        for key, value in capture.records(truth["topic"]):
            written = write(value)
            assert ours.change(write(key), written) == from_json.change(key, value)
            if written:
                at = rng.randrange(5, len(written))
                with suppress(UndecodableError):
                    ours.change(write(key), written[:at] + rng.randbytes(9))


def test_protobufs_own_types_and_a_zero_key(registry):
    types = {
        "id": (wrappers_pb2.Int64Value, 0),
        "day": (date_pb2.Date, {"year": 1969, "month": 12, "day": 31}),
        "amount": (decimal_pb2.Decimal, {"value": b64encode((-325).to_bytes(2, signed=True)).decode(), "scale": 2}),
        "updated_at": (timestamp_pb2.Timestamp, "2024-03-10T02:30:00.123Z"),
    }
    file = FileDescriptorProto(name="default", syntax="proto3", message_type=[{"name": "Other"}, {"name": "Value"}])
    file.dependency.extend(kind.DESCRIPTOR.file.name for kind, _ in types.values())
    for number, (name, (kind, _)) in enumerate(types.items(), 1):
        file.message_type[1].field.add(name=name, number=number, type_name=f".{kind.DESCRIPTOR.full_name}")
    message = register_protobuf(registry, file, "Value", [1])({name: value for name, (_, value) in types.items()})
    key = [column("id", "int"), column("day", "date"), column("amount", "decimal(12,2)")]
    decoder = DebeziumProtobuf({}, {"url": registry.url}).decoder(plan_of(key, column("updated_at", "datetime(3)")))
    assert decoder.change(None, message) == (b"0\x001969-12-31\x00-3.25", 1_710_037_800_123_000, 0)


@pytest.mark.parametrize("events", [DebeziumJsonSchema, DebeziumProtobuf])
@pytest.mark.parametrize("schema", ["syntax = proto3", {"$ref": "#"}, {"$ref": "absent"}, [], {"properties": 1}])
def test_a_schema_of_another_kind_is_undecodable(registry, events, schema):
    with pytest.raises(UndecodableError):
        events({}, {"url": registry.url}).decoder(PLAN).change(None, registry.add(schema) + b"\0{}")
