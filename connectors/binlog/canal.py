"""Canal's flat messages: the rows of one statement in each record, with every value as text."""

import re
from collections.abc import Mapping
from datetime import UTC
from functools import lru_cache
from typing import Final
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Struct

from connectors.binlog.rows import BinlogFormat, Row, RowDecoder, parsed
from connectors.debezium.decoder import Change
from connectors.debezium.messages import field_name
from reconciler.core.errors import ConfigError, UndecodableError
from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, Version

_LABEL: Final = re.compile(r"'((?:[^']|'')*)'")


class _Event(Struct, rename="camel", gc=False):
    type: str
    is_ddl: bool
    data: list[Row] | None = None
    old: list[Row | None] | None = None
    mysql_type: dict[str, str] | None = None


_parse: Final = msgspec.json.Decoder(_Event).decode


class Canal(BinlogFormat):
    program = "Canal"

    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None = None) -> None:
        if settings.keys() - {"timezone"} or schema_registry:
            raise ConfigError("canal takes only format_options.timezone, and no schema_registry; remove the rest")
        zone = settings.get("timezone")
        if zone and zone not in available_timezones():
            raise ConfigError(f"format_options.timezone: unknown time zone {zone!r}; write it like Asia/Shanghai")
        self._zone = ZoneInfo(zone) if zone else UTC

    def decoder(self, plan: Plan) -> "CanalDecoder":
        return CanalDecoder(plan, self._zone)


class CanalDecoder(RowDecoder):
    def changes(self, key: bytes | None, value: bytes | None) -> list[Change]:
        if value is None:
            return []
        event: _Event = parsed(_parse, value, Canal.program)
        # A flat message does not say where in the binlog it is, so every position is 0.
        if event.type == "TRUNCATE":
            return [(None, ABSENT, 0)]
        if event.is_ddl or event.type in ("QUERY", "MHEARTBEAT"):
            return []
        olds = event.old or [None] * len(event.data or ())
        if event.data is None or len(olds) != len(event.data) or event.type not in ("INSERT", "UPDATE", "DELETE"):
            raise UndecodableError(f"the event has the type {event.type!r:.40} and no rows that go with it")
        # One statement can free a key and then give it to another row, so the last word on each key counts.
        latest: dict[Key, Version] = {}
        for row, old in zip(event.data, olds, strict=True):
            self._restore_key(row, event.mysql_type)
            if event.type == "DELETE":
                latest[self._key(row)] = ABSENT
            else:
                self._restore_key(old or {}, event.mysql_type)
                latest.update(self._written(row, old))
        return [(row_key, version, 0) for row_key, version in latest.items()]

    def _restore_key(self, row: Row, types: dict[str, str] | None) -> None:
        """Canal writes an ENUM as its number, and a SET as its bits."""
        for column in self._plan.key:
            name = field_name(row, column.name) or ""
            value, declared = row.get(name), (types or {}).get(name, "")
            if type(value) is not str:
                continue
            if "\ufffd" in value:
                raise UndecodableError(
                    f"Canal lost characters of the key {name}; set its canal.instance.connectionCharset", "bad_key"
                )
            if declared.startswith(("enum(", "set(")) and value.isdecimal() and len(value) <= 20:
                number, labels = int(value), enumerate(_labels(declared))
                is_enum = declared.startswith("enum")
                row[name] = ",".join(text for n, text in labels if (n + 1 == number if is_enum else number >> n & 1))

    def _bytes(self, text: str) -> bytes:
        return text.encode("latin-1")


@lru_cache(maxsize=1024)
def _labels(declared: str) -> list[str]:
    return [label.replace("''", "'") for label in _LABEL.findall(declared)]
