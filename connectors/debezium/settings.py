"""What a connector's settings say about the form of its events."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.core.errors import ConfigError

# The first of each is Debezium's default.
_MODES = {
    "time.precision.mode": (
        "adaptive",
        "adaptive_time_microseconds",
        "connect",
        "isostring",
        "microseconds",
        "nanoseconds",
    ),
    "decimal.handling.mode": ("precise", "double", "string"),
    "binary.handling.mode": ("bytes", "base64", "base64-url-safe", "hex"),
    "bigint.unsigned.handling.mode": ("long", "precise"),
}
_UNWRAPS = ("ExtractNewRecordState", "ExtractNewDocumentState")


@dataclass(frozen=True)
class Settings:
    """A mode is None if nothing is known of it. Where the whole config was pasted, one left out has its default."""

    time_mode: str | None
    decimal_mode: str | None
    binary_mode: str | None
    money_digits: int
    connector: str
    """Its class, in lower case; empty if not given."""
    whole_documents: bool
    """MongoDB's updates are known to carry the whole document."""
    excluded_fields: tuple[str, ...]
    """MongoDB's, as `database.collection.path`."""
    plain_keys: bool
    """Message keys are written by a converter whose output cannot be read back."""
    unwrapped: bool
    bare_tombstones: bool
    """A tombstone is the only record of a delete."""
    added_prefix: str
    """Of the fields that unwrapping adds."""
    op_field: str
    origin_field: str
    """What ByLogicalTableRouter adds to the key."""
    delimiter: str
    """Joins the names of a flattened path."""
    topic_prefix: str | None
    heartbeat_prefix: str
    heartbeat_name: str | None

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> "Settings":
        config = {name: str(value).strip() for name, value in given.items()}
        whole = "connector.class" in config
        modes = {name: _mode(config, name, whole) for name in _MODES}
        unwrap = _transform(config, _UNWRAPS)
        router = _transform(config, ("ByLogicalTableRouter",))
        deletes = unwrap.get("delete.tombstone.handling.mode") or unwrap.get("delete.handling.mode", "tombstone")
        added = dict(_added_field(field) for field in unwrap.get("add.fields", "").split(","))
        return cls(
            time_mode=modes["time.precision.mode"],
            decimal_mode=modes["decimal.handling.mode"],
            binary_mode=modes["binary.handling.mode"],
            money_digits=_money_digits(config.get("money.fraction.digits") or "2"),
            connector=config.get("connector.class", "").lower(),
            whole_documents="update_full" in config.get("capture.mode", "update_full" if whole else "").lower(),
            excluded_fields=tuple(config.get("field.exclude.list", "").replace(",", " ").split()),
            plain_keys=config.get("key.converter", "").endswith("StringConverter"),
            unwrapped=bool(unwrap),
            bare_tombstones=bool(unwrap) and not deletes.startswith("rewrite"),
            added_prefix=unwrap.get("add.fields.prefix", "__"),
            op_field=unwrap.get("add.fields.prefix", "__") + added.get("op", "op"),
            origin_field=router.get("key.field.name") or "__dbz__physicalTableIdentifier",
            delimiter=unwrap.get("flatten.struct.delimiter", "_"),
            topic_prefix=config.get("topic.prefix") or config.get("database.server.name"),
            heartbeat_prefix=config.get("topic.heartbeat.prefix")
            or config.get("heartbeat.topics.prefix", "__debezium-heartbeat"),
            heartbeat_name=config.get("topic.heartbeat.name"),
        )


def _mode(config: Mapping[str, str], name: str, whole: bool) -> str | None:
    known = _MODES[name]
    if not config.get(name):
        return known[0] if whole else None
    if config[name].lower() not in known:
        raise ConfigError(f"debezium: {name} is {config[name]!r}; it must be one of {', '.join(known)}")
    return config[name].lower()


def _money_digits(text: str) -> int:
    if not text.isdecimal():
        raise ConfigError(f"debezium: money.fraction.digits is {text!r}; it must be a whole number")
    return int(text)


def _transform(config: Mapping[str, str], classes: tuple[str, ...]) -> dict[str, str]:
    """The settings of the first transform of these classes, whatever its alias; empty if there is none."""
    for alias in config.get("transforms", "").split(","):
        prefix = f"transforms.{alias.strip()}."
        if config.get(prefix + "type", "").endswith(classes):
            return {name.removeprefix(prefix): value for name, value in config.items() if name.startswith(prefix)}
    return {}


def _added_field(field: str) -> tuple[str, str]:
    name, _, renamed = field.strip().partition(":")
    return name, renamed or name
