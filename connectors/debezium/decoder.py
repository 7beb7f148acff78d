"""What the decoders of rows and of documents share: limits, and the promise that bad input has one kind of error."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Final, TypeAlias

import msgspec
from msgspec import Raw

from connectors.debezium.messages import MAX_MESSAGE_BYTES, NO_SCHEMA, Converter, JsonConverter, Schema
from connectors.debezium.settings import Settings
from reconciler.core import keys
from reconciler.core.errors import UndecodableError
from reconciler.core.keys import MAX_KEY_BYTES, Key, Parts
from reconciler.core.plan import Plan
from reconciler.core.protocols import NoticesSnapshots
from reconciler.core.versions import NULL, Version

Change: TypeAlias = tuple[Key | None, Version, int]
Shortcut: TypeAlias = Callable[[bytes, bytes, NoticesSnapshots], Change | None]

ENVELOPE: Final = frozenset(
    ("before", "after", "updateDescription", "source", "op", "ts_ms", "ts_us", "ts_ns", "transaction")
)
# What Python raises when a message has another shape than the code that reads it expects.
MALFORMED: Final = (msgspec.MsgspecError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
_JSON: Final = JsonConverter()


class Decoder(ABC):
    def __init__(self, plan: Plan, settings: Settings, converter: Converter) -> None:
        self._plan = plan
        self._settings = settings
        self._converter = converter
        self._shortcut: Shortcut | None = None
        self.saw_snapshot = False

    def change(self, key: bytes | None, value: bytes | None) -> Change | None:
        shortcut = self._shortcut
        if shortcut is not None and key and value:
            try:
                if (change := shortcut(key, value, self)) is not None:
                    return change
            except (*MALFORMED, RecursionError):
                pass  # The long way reads it, or says what is wrong.
        if self._settings.plain_keys:
            key = None
        try:
            return self._change(
                *open_message(self._converter, key, "key", "bad_key"),
                *open_message(self._converter, value, "value", "undecodable"),
            )
        except RecursionError:
            raise _too_deep() from None
        except MALFORMED as error:
            raise UndecodableError(f"the record is not a Debezium change event ({error!r:.200})") from None

    def key(self, fields: Raw | bytes) -> Key:
        return self._encoded(self._ack_parts, *open_message(_JSON, bytes(fields), "key", "bad_key"))

    def version(self, value: Any) -> Version:
        return NULL if self._plan.updated_at is None else self._checked(self._ack_version, value)

    @abstractmethod
    def _change(self, key: Any, key_schema: Schema, value: Any, value_schema: Schema) -> Change | None: ...

    @abstractmethod
    def _ack_parts(self, fields: Any, schema: Schema) -> Parts: ...

    @abstractmethod
    def _ack_version(self, value: Any) -> Version: ...

    def _encoded(self, read: Callable[..., Parts], *found: Any) -> Key:
        try:
            key = keys.encode(read(*found))
        except RecursionError:
            raise _too_deep() from None
        except MALFORMED as error:
            raise UndecodableError(
                f"the key does not fit {self._key_names} ({error!s:.200}); check the pipeline's debezium settings",
                "bad_key",
            ) from None
        if len(key) > MAX_KEY_BYTES:
            raise UndecodableError(f"the key has {len(key)} bytes, and the limit is {MAX_KEY_BYTES}", "key_too_long")
        return key

    def _checked(self, read: Callable[[Any], Version], value: Any) -> Version:
        try:
            return read(value)
        except (*MALFORMED, RecursionError) as error:
            name = self._plan.updated_at and self._plan.updated_at.name
            raise UndecodableError(
                f"{name} cannot be read as a time ({error!s:.200}); check the table's updated_at setting",
                "bad_updated_at",
            ) from None

    @property
    def _key_names(self) -> str:
        return f"({', '.join(column.name for column in self._plan.key)})"


def is_notice(key: Any, value: dict[str, Any]) -> bool:
    """Whether this is a heartbeat, a schema change or a transaction marker, which can be routed to any topic."""
    if type(key) is dict and key.keys() == {"serverName"} and value.keys() == {"ts_ms"}:
        return True
    if "ddl" in value and type(value.get("source")) is dict:
        return True
    return value.get("status") in ("BEGIN", "END") and "data_collections" in value and "event_count" in value


def marked_deleted(row: dict[str, Any], settings: Settings) -> bool:
    """Of an unwrapped record. SQL connectors write the mark as a string, and MongoDB's as a boolean."""
    if "__deleted" in row:
        return row["__deleted"] in ("true", True)
    return row.get(settings.op_field) == "d"


def open_message(converter: Converter, message: bytes | None, part: str, reason: str) -> tuple[Any, Schema]:
    if message is None:
        return None, NO_SCHEMA
    if len(message) > MAX_MESSAGE_BYTES:
        raise UndecodableError(f"the {part} has {len(message)} bytes, and the limit is 64 MiB", "too_large")
    try:
        return converter.open(message)
    except RecursionError:
        raise _too_deep() from None
    except MALFORMED as error:
        fix = "; it looks like Avro, so set format: debezium-avro" if message[:2] == b"\0\0" else ""
        fix = fix if isinstance(converter, JsonConverter) else ""
        raise UndecodableError(f"the {part} cannot be parsed ({error!s:.200}){fix}", reason) from None


def _too_deep() -> UndecodableError:
    return UndecodableError("the message is nested deeper than any database allows", "too_deep")
