"""What a connector's transforms do to the records of one table: to their topic, their key and their columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.discovery.connect import java


@dataclass
class Records:
    """One table's records, at some point on their way."""

    topic: str
    fields: dict[str, str]
    """What each of the source's columns is called now."""
    key_fields: dict[str, str]
    """The same, in the message's key."""
    altered: dict[str, str] = field(default_factory=dict)
    """The columns that do not arrive as they are, each with the reason."""
    origin: tuple[str, str] | None = None
    """The field that a router added to the key, and its value."""
    unwrapped: bool = False
    dropped: bool = False

    def alter(self, test: Callable[[str], bool], reason: str) -> None:
        """`test` is given a field's present name."""
        for column, name in self.fields.items():
            if test(name):
                self.altered.setdefault(column, reason)


class _Transform(NamedTuple):
    alias: str
    kind: str
    settings: dict[str, str]

    def names(self, *settings: str) -> list[str]:
        return split(next(filter(None, map(self.settings.get, settings)), ""))


def split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def apply_transforms(config: Mapping[str, str], records: Records) -> None:
    """Raises ConfigError for a regular expression that cannot be read."""
    for transform in _transforms(config):
        if _is_understood(config, transform) and _applies(config, transform, records.topic):
            _KNOWN[transform.kind][0](transform, records)


def not_understood(config: Mapping[str, str]) -> list[str]:
    """Each as `alias (class)`."""
    unknown = (transform for transform in _transforms(config) if not _is_understood(config, transform))
    return [f"{transform.alias} ({transform.kind})" for transform in unknown]


def kept_settings(config: Mapping[str, str]) -> dict[str, str]:
    """Those that this file or the decoders read. Any other setting of a transform could be a secret."""
    names = ["transforms"]
    for transform in _transforms(config):
        own = _KNOWN[transform.kind][1].split() if transform.kind in _KNOWN else []
        names += [f"transforms.{transform.alias}.{name}" for name in ("type", "predicate", "negate", *own)]
        names += [f"predicates.{transform.settings.get('predicate')}.{name}" for name in ("type", "pattern")]
    return {name: config[name] for name in names if name in config}


def _transforms(config: Mapping[str, str]) -> Iterator[_Transform]:
    for alias in split(config.get("transforms", "")):
        prefix = f"transforms.{alias}."
        settings = {name.removeprefix(prefix): value for name, value in config.items() if name.startswith(prefix)}
        yield _Transform(alias, settings.get("type", ""), settings)


def _predicate(config: Mapping[str, str], transform: _Transform) -> str | None:
    alias = transform.settings.get("predicate")
    return config.get(f"predicates.{alias}.type", "").removeprefix(f"{_KAFKA}predicates.") if alias else None


def _is_understood(config: Mapping[str, str], transform: _Transform) -> bool:
    if transform.kind not in _KNOWN or transform.settings.get("route.by.field"):
        return False
    harmless = _KNOWN[transform.kind][0] is _change_nothing
    return harmless or _predicate(config, transform) in (None, "TopicNameMatches", "RecordIsTombstone")


def _applies(config: Mapping[str, str], transform: _Transform, topic: str) -> bool:
    """To a record that holds a row, and so is no tombstone."""
    if (predicate := _predicate(config, transform)) is None:
        return True
    pattern = config.get(f"predicates.{transform.settings['predicate']}.pattern", "")
    holds = predicate == "TopicNameMatches" and java.matches(pattern, topic)
    return holds != (transform.settings.get("negate", "").lower() == "true")


def _route(transform: _Transform, records: Records) -> None:
    settings = transform.settings
    routed = java.reroute(settings.get("regex", ""), settings.get("replacement", ""), records.topic)
    records.topic = routed or records.topic


def _route_by_logical_table(transform: _Transform, records: Records) -> None:
    settings, origin = transform.settings, records.topic
    routed = java.reroute(settings.get("topic.regex", ""), settings.get("topic.replacement", ""), origin)
    if not routed:
        return
    records.topic = routed
    if settings.get("key.enforce.uniqueness", "").lower() != "false":
        if pattern := settings.get("key.field.regex"):
            shortened = java.reroute(pattern, settings.get("key.field.replacement", ""), origin)
            origin = origin if shortened is None else shortened
        records.origin = settings.get("key.field.name") or "__dbz__physicalTableIdentifier", origin


def _unwrap(transform: _Transform, records: Records) -> None:
    records.unwrapped = True


def _drop(transform: _Transform, records: Records) -> None:
    records.dropped = True


def _replace_fields(transform: _Transform, records: Records) -> None:
    """In an envelope, the fields are `before`, `after` and so on, and not the columns."""
    if records.unwrapped:
        kept, removed = transform.names("include", "whitelist"), transform.names("exclude", "blacklist")
        reason = f"removed by the transform {transform.alias}"
        records.alter(lambda name: name in removed or (bool(kept) and name not in kept), reason)
        records.fields = _renamed(transform, records.fields)


def _replace_key_fields(transform: _Transform, records: Records) -> None:
    records.key_fields = _renamed(transform, records.key_fields)
    if records.origin:
        name, value = records.origin
        removed = name in transform.names("exclude", "blacklist")
        records.origin = None if removed else (_renamed(transform, {name: name})[name], value)


def _renamed(transform: _Transform, fields: dict[str, str]) -> dict[str, str]:
    renames = dict(pair.partition(":")[::2] for pair in transform.names("renames"))
    return {column: renames.get(name, name) for column, name in fields.items()}


def _mask_fields(transform: _Transform, records: Records) -> None:
    if records.unwrapped:
        records.alter(transform.names("fields").__contains__, f"masked by the transform {transform.alias}")


def _change_nothing(transform: _Transform, records: Records) -> None:
    """It adds fields or headers, picks a partition, or changes a value's type and not its meaning."""


_KAFKA = "org.apache.kafka.connect.transforms."
_DEBEZIUM = "io.debezium.transforms."
_UNWRAP = (
    "add.fields add.fields.prefix delete.handling.mode delete.tombstone.handling.mode flatten.struct.delimiter "
    "route.by.field"
)
_REPLACE = "include exclude whitelist blacklist renames"
_LOGICAL = "topic.regex topic.replacement key.enforce.uniqueness key.field.name key.field.regex key.field.replacement"
_HARMLESS = (
    *(_KAFKA + name for name in ("InsertField$Value", "InsertHeader", "DropHeaders", "ExtractField$Key", "Cast$Value")),
    *(_KAFKA + name for name in ("SetSchemaMetadata$Key", "SetSchemaMetadata$Value", "TimestampConverter$Value")),
    *(_DEBEZIUM + name for name in ("HeaderToValue", "ExtractChangedRecordState", "SchemaChangeEventFilter")),
    *(_DEBEZIUM + name for name in ("partitions.PartitionRouting", "tracing.ActivateTracingSpan")),
)
_KNOWN: dict[str, tuple[Callable[[_Transform, Records], None], str]] = {
    _KAFKA + "RegexRouter": (_route, "regex replacement"),
    _KAFKA + "Filter": (_drop, ""),
    _KAFKA + "ReplaceField$Value": (_replace_fields, _REPLACE),
    _KAFKA + "ReplaceField$Key": (_replace_key_fields, _REPLACE),
    _KAFKA + "MaskField$Value": (_mask_fields, "fields"),
    _DEBEZIUM + "ByLogicalTableRouter": (_route_by_logical_table, _LOGICAL),
    _DEBEZIUM + "ExtractNewRecordState": (_unwrap, _UNWRAP),
    "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState": (_unwrap, _UNWRAP),
    **dict.fromkeys(_HARMLESS, (_change_nothing, "")),
}
"""By class: what the transform does, and which of its settings are read."""
