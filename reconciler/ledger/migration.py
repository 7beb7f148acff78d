"""Reads what an earlier release stored.

An entry is converted when it is read, and is stored in the current format when it next changes. So a ledger of any
size opens at once, a crash cannot leave it half converted, and a cluster can replay an older changelog.

Format 2 groups a record's fields, and keeps whole records in the journal, where format 1 listed their keys. Fields
that were appended to other structs have defaults, and need no step here.
"""

from typing import Final

import msgspec
from msgspec import Struct

from reconciler.core.versions import ABSENT, UNKNOWN, Version
from reconciler.verdict.observations import RowImage
from reconciler.verdict.records import (
    FORGET,
    MISSING,
    REREAD,
    Baseline,
    Confirmation,
    Difference,
    LatestChange,
    Muted,
    Pending,
    Record,
    Schedule,
)

_TIE, _REPEATS_SEEN, _SEVERAL_VERSIONS, _LOADED, _TRUNCATE, _BY_OFFSET, _CLAIMED, _UNINDEXED = (2**n for n in range(8))


class _Difference1(Struct, array_like=True):
    source: RowImage
    warehouse: RowImage
    since: int
    read_at: int
    baseline_at: int
    due: int
    ordered: bool
    for_sweep: bool = False
    state: int = 0
    cause: int = 0
    backoff: int = 0
    doubts: int = 0
    source_touched: bool = False
    warehouse_touched: bool = False
    differing: tuple[str, ...] = ()
    settled_at: int = 0
    awaits_replica: bool = False


class _Record1(Struct, array_like=True):
    version: Version = UNKNOWN
    changed_at: int = 0
    partition: int = 0
    offset: int = -1
    position: int = 0
    highest: Version = ABSENT
    seen: Version = ABSENT
    flags: int = 0
    state: int = 0
    queue: int = 0
    due: int = 0
    since: int = 0
    first_offset: int = 0
    cause: int = 0
    backoff: int = 0
    difference: _Difference1 | None = None
    error: str | None = None
    muted_until: int = 0
    mute_reason: str = ""

    def has(self, flag: int) -> bool:
        return bool(self.flags & flag)


_decode: Final = msgspec.msgpack.Decoder(Record).decode
_decode_1: Final = msgspec.msgpack.Decoder(_Record1).decode


def decode_record(value: bytes) -> Record:
    try:
        return _decode(value)
    except msgspec.ValidationError:  # Format 1 begins with a number, where format 2 has an array.
        return _record(_decode_1(value))


def unindexed_record(value: bytes | None) -> Record | None:
    """For a key that a journal entry of format 1 lists: its record, unless that has been indexed since."""
    try:
        old = _decode_1(value or b"")
    except msgspec.DecodeError:
        return None
    return _record(old) if old.has(_UNINDEXED) else None


def _record(old: _Record1) -> Record:
    place = (old.partition, old.offset, old.position)
    record = Record(
        LatestChange(old.version, old.changed_at, *place, old.highest, old.has(_TIE), old.has(_TRUNCATE)),
        old.seen,
        old.has(_LOADED),
        _pending(old) if old.state else None,
        _difference(old.difference) if old.difference else None,
        Muted(old.muted_until, old.mute_reason) if old.muted_until else None,
        forget_from=old.due if old.queue == FORGET else 0,
    )
    state, _, since = record.outcome()
    record.found_at = since if state >= MISSING else 0
    return record


def _pending(old: _Record1) -> Pending:
    flags = map(old.has, (_REPEATS_SEEN, _SEVERAL_VERSIONS, _CLAIMED, _BY_OFFSET))
    schedule = Schedule(old.queue, old.due, old.backoff)
    return Pending(old.since, old.first_offset, schedule, old.state, old.cause, old.error, *flags)


def _difference(old: _Difference1) -> Difference:
    touched = (old.source_touched, old.warehouse_touched)
    return Difference(
        Baseline(old.source, old.warehouse, old.baseline_at, old.ordered, old.differing, *touched),
        old.since,
        old.read_at,
        Schedule(REREAD, old.due, old.backoff),  # Format 1 has suspects in this queue too.
        Confirmation(old.for_sweep, old.doubts, old.awaits_replica),
        old.state,
        old.cause,
        old.settled_at,
    )
