"""Protobuf whose schemas are in a registry, as Confluent's ProtobufConverter writes it.

That converter drops the names of Debezium's logical types, so the connector's settings and the source's types say how
a value is read.
"""

import io
from base64 import b64decode, b64encode
from datetime import date
from decimal import Decimal
from importlib import import_module
from typing import Any, Final

import fastavro
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from connectors.debezium.messages import NO_SCHEMA, Schema
from connectors.debezium.registries import Registered, RegistryConverter

_MAX_DEPTH: Final = 100
# A registry does not list these among a schema's references.
_BUILT_IN: Final = {
    "confluent/meta.proto": "confluent_kafka.schema_registry.confluent.meta_pb2",
    "confluent/type/decimal.proto": "confluent_kafka.schema_registry.confluent.types.decimal_pb2",
    "google/protobuf/descriptor.proto": "google.protobuf.descriptor_pb2",
    "google/protobuf/timestamp.proto": "google.protobuf.timestamp_pb2",
    "google/protobuf/wrappers.proto": "google.protobuf.wrappers_pb2",
    "google/type/date.proto": "google.type.date_pb2",
    "google/type/timeofday.proto": "google.type.timeofday_pb2",
}


class ProtobufConverter(RegistryConverter[tuple[Any, FileDescriptorProto]]):
    schema_format = "serialized"

    def _parse(self, schema: Registered) -> tuple[Any, FileDescriptorProto]:
        pool = descriptor_pool.DescriptorPool()
        try:
            for name, text in (*schema.references, ("the message's own.proto", schema.text)):
                file = FileDescriptorProto.FromString(b64decode(text, validate=True))
                file.name = name
                for dependency in file.dependency:
                    _add_built_in(pool, dependency)
                pool.Add(file)
        except DecodeError as error:
            raise ValueError(f"its schema is not Protobuf: {error}") from None
        return pool, file

    def _read(self, parsed: tuple[Any, FileDescriptorProto], payload: bytes) -> tuple[Any, Schema]:
        pool, file = parsed
        stream = io.BytesIO(payload)
        names, types = [file.package] if file.package else [], file.message_type
        for index in _message_indexes(stream):
            names.append(types[index].name)
            types = types[index].nested_type
        message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))
        try:
            return _plain(message_class.FromString(stream.read())), NO_SCHEMA
        except DecodeError:
            raise ValueError("it does not fit its Protobuf schema") from None


def _add_built_in(pool: Any, name: str) -> None:
    if name in _BUILT_IN:
        import_module(_BUILT_IN[name])
        file = descriptor_pool.Default().FindFileByName(name)
        for dependency in file.dependencies:
            _add_built_in(pool, dependency.name)
        pool.AddSerializedFile(file.serialized_pb)


def _message_indexes(stream: io.BytesIO) -> list[int]:
    """The path to the message's type in its file: a count and that many numbers, each written as Avro writes a long."""

    def number() -> int:
        try:
            found: Any = fastavro.schemaless_reader(stream, "long", None)
        except (EOFError, StopIteration):
            found = -1
        if found < 0:
            raise ValueError("it does not say which Protobuf message it is")
        return int(found)

    return [number() for _ in range(min(number(), _MAX_DEPTH))] or [0]


def _plain(message: Any) -> Any:
    """As Connect's JsonConverter would have written it. A field that cannot be null has its zero value."""
    match message.DESCRIPTOR.full_name:
        case "google.protobuf.Timestamp":
            return message.seconds * 1000 + message.nanos // 10**6
        case "google.type.Date":
            return (date(message.year, message.month, message.day) - date(1970, 1, 1)).days
        case "google.type.TimeOfDay":
            return ((message.hours * 60 + message.minutes) * 60 + message.seconds) * 1000 + message.nanos // 10**6
        case "confluent.type.Decimal":
            return Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")
    fields = {field.name: _field(message, field) for field in message.DESCRIPTOR.fields}
    return fields["value"] if message.DESCRIPTOR.file.name == "google/protobuf/wrappers.proto" else fields


def _field(message: Any, field: Any) -> Any:
    if field.has_presence and not message.HasField(field.name):
        return None
    value = getattr(message, field.name)
    if field.is_repeated:
        return []  # Neither a key nor a time is ever an array or a map.
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        return _plain(value)
    if field.type == FieldDescriptor.TYPE_ENUM:
        return field.enum_type.values_by_number[value].name
    return b64encode(value).decode() if field.type == FieldDescriptor.TYPE_BYTES else value
