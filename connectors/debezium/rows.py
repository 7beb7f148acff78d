"""Reads the events of a SQL table, in an envelope or unwrapped."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Final

from connectors.debezium.columns import PartReader, Types, part_reader, version_reader
from connectors.debezium.decoder import ENVELOPE, MALFORMED, Change, Decoder, Shortcut, is_notice, marked_deleted
from connectors.debezium.messages import NO_SCHEMA, Converter, Field, JsonConverter, Schema, field_name
from connectors.debezium.positions import position
from connectors.debezium.settings import Settings
from connectors.debezium.shortcut import envelope_shortcut, key_shortcut
from reconciler.core.errors import UndecodableError
from reconciler.core.keys import MAX_KEY_BYTES, Key, Parts
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, NULL, UNKNOWN, Version

# What Debezium writes for a NOT NULL column that PostgreSQL's log left out of a deleted row.
_FILLER: Final = (None, 0, "", "AA==", "1970-01-01Z", "1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000000Z")


class RowDecoder(Decoder):
    def __init__(self, plan: Plan, settings: Settings, converter: Converter) -> None:
        super().__init__(plan, settings, converter)
        self._columns = tuple(column.name for column in plan.key)
        identity = plan.source.table.replica_identity if plan.source else ()
        self._unlogged_key = bool(identity) and not set(self._columns) <= set(identity)
        """The log names a deleted row by other columns, so its events hold filler for the key."""
        # The readers' own caches would hash the table's types again for each record.
        self._part_reader = lru_cache(64)(partial(part_reader, Types.of(plan), settings))
        self._version_reader = lru_cache(16)(partial(version_reader, Types.of(plan), settings))
        self._shortcut_for = lru_cache(8)(self._new_shortcut)
        # Acknowledgements echo values without their schema, so they are read as the latest event was.
        self._key_fields: tuple[Field | None, ...] = (None,) * len(plan.key)
        self._version_field: Field | None = None
        self._iso_events = settings.time_mode == "isostring"
        self._ack_shortcut = self._new_key_shortcut(self._columns, self._key_fields, ack=True)
        self._read_ack_version = self._version_reader(None, True, self._iso_events)

    def version(self, value: Any) -> Version:
        try:
            return self._read_ack_version(value)
        except (*MALFORMED, RecursionError):
            return super().version(value)

    def key(self, fields: Any) -> Key:
        try:
            if len(fields) < MAX_KEY_BYTES:
                return self._ack_shortcut(fields)
        except (*MALFORMED, RecursionError):
            pass
        return super().key(fields)

    def _change(self, key: Any, key_schema: Schema, value: Any, value_schema: Schema) -> Change | None:
        if value is None:
            return self._tombstone(key, key_schema)
        if type(value) is not dict:
            raise UndecodableError("the value is not an object, so it is not a Debezium change event")
        if is_notice(key, value):
            return None
        if _is_envelope(value):
            return self._enveloped(key, key_schema, value, value_schema)
        self._shortcut = None
        if value.get(self._settings.op_field) == "t" and key is None:
            return None, ABSENT, 0
        self.saw_snapshot |= value.get(self._settings.op_field) == "r"
        deleted = marked_deleted(value, self._settings)
        version = ABSENT if deleted else self._version(value, value_schema)
        if version in (UNKNOWN, NULL) and not self._is_row(value):
            raise UndecodableError("the value is neither a Debezium envelope nor an unwrapped row of this table")
        return self._key(key, key_schema, value, value_schema, deleted), version, 0

    def _enveloped(self, key: Any, key_schema: Schema, envelope: dict[str, Any], schema: Schema) -> Change | None:
        op, source = envelope["op"], envelope.get("source") or {}
        place = position(source.get("lsn"), source.get("file"), source.get("pos"))
        if op == "t":
            return None, ABSENT, place
        if op == "m":
            return None
        if op == "d":
            return self._key(key, key_schema, envelope.get("before"), schema, deleted=True), ABSENT, place
        row = envelope.get("after")
        if op not in ("c", "u", "r") or type(row) is not dict:
            raise UndecodableError(f"the envelope has op {op!r:.20} and no row that goes with it")
        self.saw_snapshot |= op == "r"
        change = self._key(key, key_schema, row, schema, deleted=False), self._version(row, schema), place
        names = self._names(key)
        self._shortcut = None
        if names and change[1] != UNKNOWN and not self._unlogged_key and isinstance(self._converter, JsonConverter):
            updated_at = self._plan.updated_at and field_name(row, self._plan.updated_at.name)
            heads = key_schema.head, schema.head
            self._shortcut = self._shortcut_for(names, self._key_fields, updated_at, self._version_field, heads)
        return change

    def _tombstone(self, key: Any, schema: Schema) -> Change | None:
        if not self._unlogged_key and (self._names(key) or (key is not None and type(key) is not dict)):
            return self._encoded(self._parts, key, schema, False), ABSENT, 0
        if self._settings.bare_tombstones and self._unlogged_key:
            raise self._unnamed_delete()
        if self._settings.bare_tombstones:
            raise UndecodableError(
                f"a tombstone does not hold {self._key_names}; add these to the connector's message.key.columns",
                "bad_key",
            )
        return None  # The delete before it named the row.

    def _key(self, key: Any, key_schema: Schema, row: Any, row_schema: Schema, deleted: bool) -> Key:
        if deleted and self._unlogged_key:
            raise self._unnamed_delete()
        if self._names(key):
            return self._encoded(self._parts, key, key_schema, False)
        if type(row) is dict and (names := self._names(row)):
            if deleted and type(key) is dict and self._is_filler(row, [name for name in names if name not in key]):
                raise self._unnamed_delete()
            return self._encoded(self._parts, row, row_schema, False)
        return self._encoded(self._parts, key, key_schema, False)

    def _unnamed_delete(self) -> UndecodableError:
        return UndecodableError(
            f"a delete does not show {self._key_names}; set the table's REPLICA IDENTITY to FULL", "bad_key"
        )

    def _is_filler(self, before: dict[str, Any], names: list[str]) -> bool:
        defaults = {column.default for column in self._plan.key}
        if not all(before[name] in _FILLER or str(before[name]) in defaults for name in names):
            return False
        if self._plan.source_scheme in ("mysql", "mariadb"):
            return False
        updated_at = self._plan.updated_at and field_name(before, self._plan.updated_at.name)
        return not updated_at or before[updated_at] in _FILLER

    def _is_row(self, value: dict[str, Any]) -> bool:
        updated_at = self._plan.updated_at and field_name(value, self._plan.updated_at.name)
        return bool(updated_at or "__deleted" in value or self._names(value))

    def _names(self, fields: Any) -> tuple[str, ...]:
        """What a record calls the key's columns; empty unless it has them all."""
        if type(fields) is not dict:
            return ()
        names = tuple(name for column in self._columns if (name := field_name(fields, column)) is not None)
        return names if len(set(names)) == len(self._columns) else ()

    def _parts(self, fields: Any, schema: Schema, ack: bool) -> Parts:
        names = self._names(fields)
        if names:
            found = [fields[name] for name in names]
        elif fields is None or type(fields) is dict:
            raise ValueError("the message does not hold these columns")
        else:
            found = fields if type(fields) is list else [fields]
            if len(found) != len(self._columns):
                raise ValueError(f"it has {len(found)} parts")
        typed = self._key_fields
        if names and (not ack or schema is not NO_SCHEMA):
            typed = tuple(schema.fields.get(name) for name in names)
        parts = [self._part_reader(index, typed[index], ack)(value) for index, value in enumerate(found)]
        if not ack and typed != self._key_fields:
            self._key_fields = typed
            self._ack_shortcut = self._new_key_shortcut(self._columns, typed, ack=True)
        return parts

    def _ack_parts(self, fields: Any, schema: Schema) -> Parts:
        return self._parts(fields, schema, True)

    def _version(self, row: dict[str, Any], schema: Schema) -> Version:
        if self._plan.updated_at is None:
            return NULL
        name = field_name(row, self._plan.updated_at.name)
        if name is None:
            return UNKNOWN
        field = schema.fields.get(name)
        version = self._checked(self._version_reader(field, False, True), row[name])
        self._version_field = field
        if row[name] is not None:
            self._iso_events = type(row[name]) is str
        self._read_ack_version = self._version_reader(field, True, self._iso_events)
        return version

    def _ack_version(self, value: Any) -> Version:
        return self._read_ack_version(value)

    def _new_key_shortcut(
        self, names: tuple[str, ...], fields: tuple[Field | None, ...], ack: bool
    ) -> Callable[[Any], Key]:
        readers = tuple(self._part_reader(index, field, ack) for index, field in enumerate(fields))
        return key_shortcut(names, readers, plain_int=len(names) == 1 and _shows_ints(readers[0]))

    def _new_shortcut(
        self,
        names: tuple[str, ...],
        fields: tuple[Field | None, ...],
        updated_at: str | None,
        field: Field | None,
        heads: tuple[bytes, bytes],
    ) -> Shortcut:
        read_key = self._new_key_shortcut(names, fields, ack=False)
        return envelope_shortcut(read_key, updated_at, self._version_reader(field, False, True), heads)


def _is_envelope(value: dict[str, Any]) -> bool:
    """A table may have columns with an envelope's names, but they hold no objects: JSON columns come as text."""
    if type(value.get("op")) is not str:
        return False
    return value.keys() <= ENVELOPE or any(type(value.get(name)) is dict for name in ("source", "after", "before"))


def _shows_ints(reader: PartReader) -> bool:
    try:
        return reader(1) == "1"
    except MALFORMED:
        return False
