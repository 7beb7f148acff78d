"""The pipeline's settings that its connectors supply. What the config file says wins."""

from typing import Any

from reconciler.config import Pipeline
from reconciler.core.errors import ConfigError
from reconciler.discovery.connect.connectors import Connector, Connectors
from reconciler.discovery.connect.sink import consumer_group, is_sink
from reconciler.discovery.connect.source import is_debezium_source
from reconciler.plugins import open_format

_FORMATS = {
    "AvroConverter": "debezium-avro",
    "ProtobufConverter": "debezium-protobuf",
    "JsonSchemaConverter": "debezium-json-schema",
}
_FORM_OF_EVENTS = (
    *("connector.class", "key.converter", "value.converter", "publish.via.partition.root"),
    *("time.precision.mode", "decimal.handling.mode", "binary.handling.mode"),
)
_REGISTRY_SETTINGS = {
    "schema.registry.url": "url",
    "apicurio.registry.url": "url",
    "apicurio.registry.use-id": "apicurio.registry.use-id",
}


def completed(pipeline: Pipeline, connectors: Connectors) -> Pipeline:
    source = connectors.sources[0]
    supplied: dict[str, Any] = {"debezium": source.settings | pipeline.debezium}
    if "format" not in pipeline.model_fields_set:
        supplied["format"] = event_format(source)
    if (registry := _registry(source)) and supplied.get("format", pipeline.format) != "debezium-json":
        supplied["schema_registry"] = registry | (pipeline.schema_registry or {})
    if pipeline.sink_group is None and len(connectors.sinks) == 1:
        supplied["sink_group"] = consumer_group(connectors.sinks[0])
    return pipeline.model_copy(update=supplied)


def event_format(source: Connector) -> str:
    """A format that has a registry also reads JSON, so a key and a value may differ in their converters."""
    classes = (source.get(f"{part}.converter").rpartition(".")[2] for part in ("value", "key"))
    return next((_FORMATS[name] for name in classes if name in _FORMATS), "debezium-json")


def _registry(source: Connector) -> dict[str, str]:
    given = {
        ours: source.get(f"value.converter.{theirs}", f"key.converter.{theirs}")
        for theirs, ours in _REGISTRY_SETTINGS.items()
        if source.get(f"value.converter.{theirs}", f"key.converter.{theirs}")
    }
    # A placeholder such as ${env:URL} means something only to Connect's workers.
    return {name: value for name, value in given.items() if "${" not in value}


def check_usable(pipeline: Pipeline, connectors: Connectors) -> None:
    """Raises ConfigError if the pipeline cannot be read as these connectors write it."""
    for source in connectors.sources:
        if not is_debezium_source(source):
            raise ConfigError(f"{source.name} is a {source.kind}; connect.source must name a Debezium source connector")
    for sink in connectors.sinks:
        if not is_sink(sink):
            raise ConfigError(f"{sink.name} reads no topic; connect.sink must name a sink connector")
    first, *others = connectors.sources
    for other in others:
        if differing := [name for name in _FORM_OF_EVENTS if other.get(name) != first.get(name)]:
            raise ConfigError(f"{first.name} and {other.name} differ in {differing[0]}; give each its own pipeline")
    settings = completed(pipeline, connectors)
    open_format(settings.format, settings.debezium, settings.schema_registry)
