"""What Maxwell's and Canal's events share: each names its table, and writes values much as MySQL prints them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, tzinfo
from decimal import Decimal
from typing import Any, Final, TypeAlias
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Raw, Struct

from connectors.debezium.columns import time_of_day
from connectors.debezium.decoder import MALFORMED, Change
from connectors.debezium.messages import MAX_MESSAGE_BYTES, field_name, parse_json
from reconciler.core import keys, versions
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import UndecodableError
from reconciler.core.keys import MAX_KEY_BYTES, Key
from reconciler.core.plan import Plan
from reconciler.core.routes import TableName
from reconciler.core.versions import ABSENT, NULL, UNKNOWN, Version

Row: TypeAlias = dict[str, Any]


class _Named(Struct, gc=False):
    type: str
    database: str | None = None
    table: str | None = None


_parse_named: Final = msgspec.json.Decoder(_Named).decode


class BinlogFormat:
    program: str
    shares_topics: Final = True

    def heartbeat_topic(self, changes: str) -> str | None:
        return None

    def unit_us(self, updated_at: Column) -> int:
        return 1

    def table_of(self, key: bytes | None, value: bytes | None) -> TableName | None:
        if value is None:
            return None
        named = parsed(_parse_named, value, self.program)
        return TableName("", named.database or "", named.table) if named.table else None


def parsed(parse: Callable[[bytes], Any], value: bytes, program: str) -> Any:
    if len(value) > MAX_MESSAGE_BYTES:
        raise UndecodableError(f"the value has {len(value)} bytes, and the limit is 64 MiB", "too_large")
    try:
        return parse(value)
    except RecursionError:
        raise UndecodableError("the message is nested deeper than any database allows", "too_deep") from None
    except MALFORMED as error:
        raise UndecodableError(f"the value is not one of {program}'s JSON events ({error!s:.200})") from None


class RowDecoder(ABC):
    def __init__(self, plan: Plan, timestamp_zone: tzinfo = UTC) -> None:
        """`timestamp_zone` is the one in which the program writes TIMESTAMP columns."""
        self._plan, self._timestamp_zone = plan, timestamp_zone
        # With no source, the warehouse's types stand in.
        side = plan.source or plan.warehouse
        self._declared = side.key if side and len(side.key) == len(plan.key) else plan.key
        self._version_zone = timestamp_zone
        if plan.source and plan.updated_at and not plan.updated_at.zoned:
            self._version_zone = ZoneInfo(plan.source.timezone or "UTC")

    @abstractmethod
    def changes(self, key: bytes | None, value: bytes | None) -> list[Change]: ...

    @abstractmethod
    def _bytes(self, text: str) -> bytes:
        """Of a binary column's value."""

    def change(self, key: bytes | None, value: bytes | None) -> Change | None:
        """The last of the record's changes."""
        return next(reversed(self.changes(key, value)), None)

    def key(self, fields: Raw | bytes) -> Key:
        """An acknowledgement's: an object of the key's columns, a list of their values, or a lone value."""
        found = parsed(parse_json, bytes(fields), "a loader")
        if type(found) is not dict:
            values = found if type(found) is list else [found]
            with self._reading_key():
                found = dict(zip((column.name for column in self._plan.key), values, strict=True))
        return self._key(found)

    def version(self, value: Any) -> Version:
        if self._plan.updated_at is None or value is None:
            return NULL
        try:
            if type(value) not in (str, int, float, Decimal):
                raise ValueError("neither a time nor a number")
            return versions.from_text(str(value), self._version_zone)
        except MALFORMED as error:
            raise UndecodableError(
                f"{self._plan.updated_at.name} cannot be read as a time ({error!s:.200}); "
                "check the table's updated_at setting",
                "bad_updated_at",
            ) from None

    def _written(self, row: Row, old: Mapping[str, Any] | None) -> Iterator[tuple[Key, Version]]:
        """An insert or an update. `old` has the columns that changed, and a changed key is also a delete."""
        key = self._key(row)
        if old and (former := self._key(row | dict(old))) != key:
            yield former, ABSENT
        name = self._plan.updated_at and field_name(row, self._plan.updated_at.name)
        yield key, self.version(row[name]) if name else UNKNOWN if self._plan.updated_at else NULL

    def _key(self, row: Row) -> Key:
        with self._reading_key():
            names = [field_name(row, column.name) for column in self._plan.key]
            if None in names:
                raise ValueError("the row does not hold these columns")
            key = keys.encode([self._part(row[name or ""], index) for index, name in enumerate(names)])
        if len(key) > MAX_KEY_BYTES:
            raise UndecodableError(f"the key has {len(key)} bytes, and the limit is {MAX_KEY_BYTES}", "key_too_long")
        return key

    def _part(self, value: Any, index: int) -> str | None:
        declared = self._declared[index]
        if isinstance(value, dict | list):
            raise ValueError("a key part cannot be an object or an array")
        if type(value) is str:
            if declared.kind is Kind.BINARY:
                value = self._bytes(value)
                # The binlog drops the trailing zero bytes of a BINARY(n).
                value = value.ljust(declared.length or 0, b"\0") if declared.padded else value
            elif declared.kind is Kind.TIME:
                value = time_of_day(value, 1_000)
            elif declared.kind is Kind.TIMESTAMP and declared.zoned and not value.startswith("0000"):
                value = versions.from_text(value, self._timestamp_zone)
        return keys.show(value, self._plan.key[index], declared)

    @contextmanager
    def _reading_key(self) -> Iterator[None]:
        try:
            yield
        except MALFORMED as error:
            names = ", ".join(column.name for column in self._plan.key)
            raise UndecodableError(f"the key does not fit ({names}): {error!s:.200}", "bad_key") from None
