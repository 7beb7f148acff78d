"""The event formats. They differ only in the converter that opens a message."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from connectors.debezium.decoder import Decoder
from connectors.debezium.framing import with_header_id
from connectors.debezium.messages import Converter, JsonConverter
from connectors.debezium.naming import TableNames
from connectors.debezium.rows import RowDecoder
from connectors.debezium.settings import Settings
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Plan


class _Debezium:
    def __init__(self, settings: Mapping[str, str], converter: Converter) -> None:
        self._settings = Settings.parse(settings)
        self._converter = converter
        self.table_of = TableNames(self._settings, converter).table_of

    def heartbeat_topic(self, changes: str) -> str | None:
        settings = self._settings
        if settings.heartbeat_name:
            return settings.heartbeat_name
        usual = re.fullmatch(r"([^{}]+)\.(\{schema\}|[^.{}]+)\.\{table\}", changes)
        prefix = settings.topic_prefix or (usual and usual[1])
        return f"{settings.heartbeat_prefix}.{prefix}" if prefix else None

    def unit_us(self, updated_at: Column) -> int:
        counted = updated_at.kind is Kind.ANY or (updated_at.kind is Kind.TIMESTAMP and not updated_at.zoned)
        return 1_000 if counted and self._settings.time_mode == "connect" else 1

    def decoder(self, plan: Plan) -> Decoder:
        if self._reads_mongodb(plan):
            # Imported here, like the Avro converter, so that other pipelines do not hold the libraries in memory.
            from connectors.debezium.documents import DocumentDecoder

            return DocumentDecoder(plan, self._settings, self._converter)
        return RowDecoder(plan, self._settings, self._converter)

    def _reads_mongodb(self, plan: Plan) -> bool:
        if known := plan.source_scheme or self._settings.connector:
            return "mongodb" in known
        return [column.name for column in plan.key] == ["_id"]


class DebeziumJson(_Debezium):
    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None = None) -> None:
        super().__init__(settings, JsonConverter())


class _WithRegistry(_Debezium):
    def with_headers(
        self, key: bytes | None, value: bytes | None, headers: Sequence[tuple[str, Any]] | None
    ) -> tuple[bytes | None, bytes | None]:
        return with_header_id(key, "key", headers or ()), with_header_id(value, "value", headers or ())


class DebeziumAvro(_WithRegistry):
    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None = None) -> None:
        from connectors.debezium.avro import AvroConverter

        super().__init__(settings, AvroConverter("debezium-avro", schema_registry))


class DebeziumJsonSchema(_WithRegistry):
    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None = None) -> None:
        from connectors.debezium.json_schema import JsonSchemaConverter

        super().__init__(settings, JsonSchemaConverter("debezium-json-schema", schema_registry))


class DebeziumProtobuf(_WithRegistry):
    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None = None) -> None:
        try:
            from connectors.debezium.protobuf import ProtobufConverter
        except ImportError:
            raise ConfigError(
                'debezium-protobuf needs protobuf; in a clone of cdc-reconciler, run: pip install ".[protobuf]"'
            ) from None
        super().__init__(settings, ProtobufConverter("debezium-protobuf", schema_registry))
