"""Maxwell's JSON: one row in each record, with TIMESTAMP columns in UTC and binary ones in base64."""

from base64 import b64decode
from collections.abc import Mapping
from decimal import Decimal
from typing import Final

import msgspec
from msgspec import Struct

from connectors.binlog.rows import BinlogFormat, Row, RowDecoder, parsed
from connectors.debezium.decoder import Change
from connectors.debezium.positions import position
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import ConfigError, UndecodableError
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, UNKNOWN

_NO_CHANGE: Final = ("bootstrap-start", "bootstrap-complete", "heartbeat", "table-", "database-")


class _Event(Struct, gc=False):
    type: str
    data: Row | None = None
    old: Row | None = None
    position: str | None = None


_parse: Final = msgspec.json.Decoder(_Event, float_hook=Decimal).decode


class Maxwell(BinlogFormat):
    program = "Maxwell"

    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None = None) -> None:
        if settings or schema_registry:
            raise ConfigError("maxwell takes no format_options and no schema_registry; remove them")

    def decoder(self, plan: Plan) -> "MaxwellDecoder":
        return MaxwellDecoder(plan)


class MaxwellDecoder(RowDecoder):
    saw_snapshot = False

    def changes(self, key: bytes | None, value: bytes | None) -> list[Change]:
        event: _Event | None = None if value is None else parsed(_parse, value, Maxwell.program)
        if event is None or event.type.startswith(_NO_CHANGE):
            return []
        if event.data is None or event.type not in ("insert", "update", "delete", "bootstrap-insert"):
            raise UndecodableError(f"the event has the type {event.type!r:.40} and no row that goes with it")
        if event.type == "bootstrap-insert":
            self.saw_snapshot = True
            return self._bootstrapped(event.data)
        file, _, offset = (event.position or "").rpartition(":")
        place = position(None, file, int(offset) if offset.isdecimal() and len(offset) < 20 else None)
        if event.type == "delete":
            return [(self._key(event.data), ABSENT, place)]
        return [(row_key, version, place) for row_key, version in self._written(event.data, event.old)]

    def _bootstrapped(self, row: Row) -> list[Change]:
        """Only what can be trusted. The sweep compares the rest."""
        if any(map(_bootstrap_may_alter, self._declared)):
            return []
        ((key, version),) = self._written(row, None)
        updated_at = self._plan.updated_at
        return [(key, UNKNOWN if updated_at and _bootstrap_may_alter(updated_at) else version, 0)]

    def _bytes(self, text: str) -> bytes:
        return b64decode(text, validate=True)


def _bootstrap_may_alter(column: Column) -> bool:
    """A bootstrap reads through JDBC, which shifts times by the server's zone, and swaps the bytes of a BIT."""
    return column.kind in (Kind.TIMESTAMP, Kind.DATE, Kind.TIME) or column.declared.startswith("bit")
