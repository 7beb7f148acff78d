"""Debezium's change events: as JSON, or with a schema registry as Avro, Protobuf or JSON Schema."""

from connectors.debezium.formats import DebeziumAvro, DebeziumJson, DebeziumJsonSchema, DebeziumProtobuf

__all__ = ["DebeziumAvro", "DebeziumJson", "DebeziumJsonSchema", "DebeziumProtobuf"]
