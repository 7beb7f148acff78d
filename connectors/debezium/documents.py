"""Reads the events of a MongoDB collection, in an envelope or unwrapped."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any, Final

from bson import Binary, DatetimeMS, Decimal128, ObjectId

from connectors.debezium.decoder import ENVELOPE, Change, Decoder, is_notice, marked_deleted
from connectors.debezium.messages import NO_SCHEMA, Converter, Field, Schema, field_name
from connectors.debezium.settings import Settings
from connectors.debezium.values import from_base64, is_base64
from connectors.mongodb.values import MISSING, NUMBERS, from_json, show, value_at, version_of
from reconciler.core.catalogue import Kind
from reconciler.core.errors import UndecodableError
from reconciler.core.keys import Parts
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, MAX_US, NULL, UNKNOWN, Version

_OBJECT_ID: Final = re.compile(r'\{"\$oid": "([0-9a-f]{24})"\}')
_HEX_ID: Final = re.compile("[0-9a-f]{24}")
# Of the JSON texts that an envelope's key can hold, those that are shown otherwise than they are written.
_JSON_ID: Final = re.compile(r'".*"|\{.*\}|-?\d+\.\d+(E-?\d+)?|null', re.DOTALL)


class DocumentDecoder(Decoder):
    def __init__(self, plan: Plan, settings: Settings, converter: Converter) -> None:
        super().__init__(plan, settings, converter)
        self._paths = [column.name.split(".") for column in plan.key]
        # With no source, `key` may be given as the message key spells it.
        self._by_id = self._paths == [["_id"]] or (self._paths == [["id"]] and plan.source is None)
        self._version_path = plan.updated_at.name.split(".") if plan.updated_at else []
        self._types = _stored_types(plan)
        self._excluded = _is_excluded(plan, settings)
        # A tombstone or an acknowledgement does not show its form, so it is read as the latest event was.
        self._unwrapped = settings.unwrapped
        self._id_field: Field | None = None

    def _change(self, key: Any, key_schema: Schema, value: Any, value_schema: Schema) -> Change | None:
        if value is None:
            if self._by_id or self._settings.bare_tombstones:
                return self._encoded(self._parts, key, key_schema, None, self._unwrapped or None), ABSENT, 0
            return None
        if type(value) is not dict:
            raise UndecodableError("the value is not an object, so it is not a Debezium change event")
        if is_notice(key, value):
            return None
        if "_id" not in value and "op" in value and (value.keys() <= ENVELOPE or type(value.get("source")) is dict):
            return self._enveloped(key, key_schema, value)
        self.saw_snapshot |= value.get(self._settings.op_field) == "r"
        deleted = marked_deleted(value, self._settings)
        version = ABSENT if deleted else self._unwrapped_version(value, value_schema)
        if version in (UNKNOWN, NULL) and "_id" not in value and "id" not in value and "__deleted" not in value:
            raise UndecodableError("the value is neither a Debezium envelope nor an unwrapped document")
        change = self._encoded(self._parts, key, key_schema, value, True), version, 0
        self._unwrapped, self._id_field = True, key_schema.fields.get("id")
        return change

    def _enveloped(self, key: Any, key_schema: Schema, envelope: dict[str, Any]) -> Change:
        op = envelope["op"]
        if op not in ("c", "u", "r", "d") or (op in "cr" and envelope.get("after") is None):
            raise UndecodableError(f"the envelope has op {op!r:.20} and no document that goes with it")
        self.saw_snapshot |= op == "r"
        text = envelope.get("before" if op == "d" else "after")
        document = None if text is None or (op == "d" and self._by_id and key) else from_json(text)
        if op == "d":
            version = ABSENT
        elif not self._version_path:
            version = NULL
        elif self._excluded:
            version = UNKNOWN
        elif document is None:
            version = self._updated_version(envelope.get("updateDescription") or {})
        else:
            version = version_of(value_at(document, self._version_path)) or NULL
        change = self._encoded(self._parts, key, key_schema, document, False), version, 0
        self._unwrapped = False
        return change

    def _updated_version(self, description: dict[str, Any]) -> Version:
        """An update may set or remove the field itself, or any object on the way to it."""
        updated, path = from_json(description.get("updatedFields") or "{}"), self._version_path
        for length in range(1, len(path) + 1):
            name = ".".join(path[:length])
            if name in updated:
                return version_of(value_at(updated[name], path[length:])) or NULL
            if name in (description.get("removedFields") or ()):
                return NULL
        return UNKNOWN

    def _unwrapped_version(self, record: dict[str, Any], schema: Schema) -> Version:
        if not self._version_path:
            return NULL
        value = self._unwrapped_value(record, self._version_path)
        if value is not MISSING:
            return self._time(value, schema.fields.get(self._version_path[0]))
        # An update that is not looked up holds only the fields that it set.
        whole = self._settings.whole_documents or record.get(self._settings.op_field) in ("c", "r")
        return NULL if whole and not self._excluded else UNKNOWN

    def _unwrapped_value(self, fields: Any, path: Sequence[str]) -> Any:
        if not path or type(fields) is not dict:
            return MISSING if path else fields
        for length in range(1, len(path) + 1):
            for joint in (".", self._settings.delimiter):
                wanted = joint.join(path[:length])
                name = field_name(fields, wanted)
                # Unlike columns, fields that differ in case are different fields.
                if name is not None and (name == wanted or name.casefold() != wanted.casefold()):
                    found = self._unwrapped_value(fields[name], path[length:])
                    if found is not MISSING:
                        return found
        return MISSING

    def _time(self, value: Any, field: Field | None) -> Version:
        """Unwrapping leaves a date as a bare number of milliseconds."""
        types = self._types.get(".".join(self._version_path), frozenset())
        is_date = ("date" in types and not types & NUMBERS) or (field and field.logical == "Timestamp")
        # The sample may have missed a few documents that hold seconds or microseconds.
        if type(value) is int and is_date and value * 1_000 <= MAX_US and not 10**9 <= value < 4 * 10**9:
            value = DatetimeMS(value)
        return version_of(value) or NULL

    def _parts(self, key: Any, schema: Schema, document: Any, unwrapped: bool | None) -> Parts:
        if self._by_id and key is not None:
            return [self._shown_id(key["id"] if type(key) is dict else key, schema.fields.get("id"), unwrapped)]
        if document is None:
            raise ValueError("the event holds no document; capture pre-images, or use _id as the key")
        paths = [["_id"]] if self._by_id else self._paths
        found = [self._unwrapped_value(document, path) if unwrapped else value_at(document, path) for path in paths]
        if all(value is MISSING for value in found):
            raise ValueError("the event does not hold these fields")
        if unwrapped:
            found = [self._restored(value, ".".join(path), None) for value, path in zip(found, paths, strict=True)]
        return [show(value) for value in found]

    def _shown_id(self, value: Any, field: Field | None, unwrapped: bool | None) -> str | None:
        """`unwrapped` is None where either form may come."""
        if type(value) is str and not unwrapped:
            if object_id := _OBJECT_ID.fullmatch(value):
                return object_id[1]
            if unwrapped is False:
                return show(from_json(value))
            if _JSON_ID.fullmatch(value):
                with suppress(ValueError):
                    return show(from_json(value))
        return show(self._restored(value, "_id", field))

    def _restored(self, value: Any, path: str, field: Field | None) -> Any:
        """The BSON value that unwrapping turned into this one, going by the types that the collection stores."""
        types = self._types.get(path, frozenset())
        if type(value) is dict:
            if any(name.startswith("$") for name in value):
                return from_json(json.dumps(value, default=float))
            return {name: self._restored(inner, f"{path}.{name}", None) for name, inner in value.items()}
        if type(value) is list:
            return [self._restored(inner, "", None) for inner in value]
        if type(value) is Decimal:
            return float(value)
        if type(value) is int and (field.logical == "Timestamp" if field else "date" in types and not types & NUMBERS):
            return DatetimeMS(value)
        if type(value) is not str:
            return value
        if "objectid" in types and _HEX_ID.fullmatch(value):
            return ObjectId(value)
        if "decimal" in types and "string" not in types and re.fullmatch(r"-?[\d.]+(E[+-]\d+)?", value):
            return Decimal128(value)
        if field.type == "bytes" if field else _is_bytes(value, types):
            held = from_base64(value)
            return Binary(held, 4) if len(held) == 16 and ("uuid" in types or "bindata" not in types) else held
        return value

    def _ack_parts(self, fields: Any, schema: Schema) -> Parts:
        if type(fields) is list:
            return [show(self._restored(part, "", None)) for part, _ in zip(fields, self._paths, strict=True)]
        if self._by_id:
            if type(fields) is dict and not any(name.startswith("$") for name in fields):
                fields = fields["_id" if "_id" in fields else "id"]
            elif fields is None:
                raise ValueError("it is null")
            field = self._id_field if schema is NO_SCHEMA else schema.fields.get("id")
            shown = type(fields) is str and not _is_bytes(fields, frozenset(["bindata"]))
            return [self._shown_id(fields, None if shown else field, self._unwrapped or None)]
        if type(fields) is not dict and len(self._paths) == 1:
            fields = {".".join(self._paths[0]): fields}
        return self._parts(None, schema, fields, True)

    def _ack_version(self, value: Any) -> Version:
        if type(value) is dict:
            value = from_json(json.dumps(value, default=float))
        # A field of another type is NULL in an event, and so in its echo.
        return self._time(value, None)


def _is_bytes(text: str, types: frozenset[str]) -> bool:
    """Whether an unwrapped string is base64. Hex is the shown form, which loaders may write in its place."""
    if not types & {"uuid", "bindata"} or not is_base64(text) or re.search("[_-]|^([0-9a-f]{2}){4,}$", text):
        return False
    return "string" not in types or (len(text) == 24 and text.endswith("=="))


def _stored_types(plan: Plan) -> dict[str, frozenset[str]]:
    columns = [*plan.key, *(plan.source.table.columns if plan.source else ())]
    types = {column.name: frozenset(column.declared.split("|")) for column in columns if column.declared}
    in_warehouse = plan.warehouse.key[0].kind if plan.warehouse and plan.warehouse.key else None
    if "_id" not in types and in_warehouse in (Kind.UUID, Kind.BINARY):
        types["_id"] = frozenset(["uuid" if in_warehouse is Kind.UUID else "bindata"])
    return types


def _is_excluded(plan: Plan, settings: Settings) -> bool:
    """Whether the connector's `field.exclude.list` keeps `updated_at` out of the events."""
    if plan.updated_at is None:
        return False
    name = f"{plan.source.table.schema}.{plan.source.table.name}" if plan.source else plan.table
    patterns = [
        pattern if plan.source or "." in name else pattern.partition(".")[2] for pattern in settings.excluded_fields
    ]
    return any(fnmatchcase(f"{name}.{plan.updated_at.name}.", f"{pattern}.*") for pattern in patterns)
