"""Reads which table an event is about, for a topic that several tables share."""

from functools import lru_cache
from typing import Any, Final

import msgspec
from msgspec import Struct

from connectors.debezium.decoder import MALFORMED, is_notice, open_message
from connectors.debezium.messages import MAX_MESSAGE_BYTES, Converter, JsonConverter
from connectors.debezium.settings import Settings
from reconciler.core.errors import UndecodableError
from reconciler.core.routes import TableName

_FIX: Final = "add table to the add.fields of the unwrapping transform, or give each table a topic of its own"


class _Source(Struct, frozen=True, gc=False):
    name: str | None = None
    db: str | None = None
    schema: str | None = None
    table: str | None = None
    collection: str | None = None


class _Envelope(Struct, gc=False):
    source: _Source | None = None
    payload: "_Envelope | None" = None


_parse_envelope: Final = msgspec.json.Decoder(_Envelope).decode


class TableNames:
    def __init__(self, settings: Settings, converter: Converter) -> None:
        self._converter, self._prefix = converter, settings.added_prefix
        self._is_json = isinstance(converter, JsonConverter)
        self._tombstones_delete = settings.bare_tombstones
        self._origin_field = settings.origin_field

    def table_of(self, key: bytes | None, value: bytes | None) -> TableName | None:
        if value is None:
            if self._tombstones_delete:
                if name := self._by_origin(key):
                    return name
                fix = "set the unwrapping transform's delete.tombstone.handling.mode to rewrite"
                raise UndecodableError(f"a tombstone names no table; {fix}", "no_table")
            return None  # The delete before it named the table.
        if self._is_json and len(value) <= MAX_MESSAGE_BYTES:
            # Parsing only the source block is several times faster than parsing the record.
            try:
                envelope = _parse_envelope(value)
                if (source := (envelope.payload or envelope).source) and (name := _name(source)):
                    return name
            except (*MALFORMED, RecursionError):
                pass
        return self._of_any_record(key, value)

    def _of_any_record(self, key: bytes | None, value: bytes) -> TableName | None:
        record = open_message(self._converter, value, "value", "undecodable")[0]
        if type(record) is not dict:
            raise UndecodableError("the value is not an object, so it is not a Debezium change event")
        enveloped = type(record.get("source")) is dict and "op" in record
        if name := _name(_source(record["source"], "") if enveloped else _source(record, self._prefix)):
            self._tombstones_delete |= not enveloped and "__deleted" not in record
            return name
        if enveloped or is_notice(open_message(self._converter, key, "key", "bad_key")[0], record):
            return None  # A logical message, a heartbeat or a transaction marker.
        if name := self._by_origin(key):
            self._tombstones_delete |= "__deleted" not in record
            return name
        raise UndecodableError(f"the record names no table; {_FIX}", "no_table")

    def _by_origin(self, key: bytes | None) -> TableName | None:
        fields = open_message(self._converter, key, "key", "bad_key")[0]
        origin = fields.get(self._origin_field) if type(fields) is dict else None
        return TableName("", "", "", origin) if type(origin) is str else None


def _source(fields: dict[str, Any], prefix: str) -> _Source:
    """`add.fields` writes `table` as `__table`, and `source.table` as `__source_table`."""
    found = (fields.get(prefix + name) or fields.get(f"{prefix}source_{name}") for name in _Source.__struct_fields__)
    return _Source(*(text if type(text) is str else None for text in found))


@lru_cache(maxsize=2**15)
def _name(source: _Source) -> TableName | None:
    table = source.table or source.collection
    return TableName(source.name or "", source.schema or source.db or "", table) if table else None
