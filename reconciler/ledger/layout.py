"""Where things lie in the ledger. Changing any of this needs a new FORMAT_VERSION and a migration.

    v                                  the format version
    c pipeline                         the pipeline's clock
    n name                             a note of the daemon's, such as a partition's offset
    p table                            the table's plan
    t table                            the table's state and counts
    k table key                        a Record
    x table lane time key              nothing: an index entry, so each lane is in order of time
    x table POSITIONS partition offset key
    x table JOURNAL number time        the records that one step put in the write buffer
    z                                  in a cluster, how much of the shard's changelog this is

Values are MessagePack. `table` is the plan's id as 6 bytes, and numbers in keys are big-endian.
"""

from collections.abc import Set
from typing import Final, TypeAlias

from reconciler.core.keys import Key
from reconciler.core.versions import ABSENT
from reconciler.verdict.records import CAUSES, FORGET, IN_FLIGHT, UNVERIFIED, Record

FORMAT_VERSION: Final = 2

VERSION_KEY: Final = b"v"
CLOCKS: Final = b"c"
NOTES: Final = b"n"
PLANS: Final = b"p"
STATES: Final = b"t"
RECORDS: Final = b"k"
INDEXES: Final = b"x"
POSITION_KEY: Final = b"z"

# Lanes 1 to 5, and 9, are the queues of `verdict.records`.
MUTES: Final = 6
POSITIONS: Final = 7
JOURNAL: Final = 8
EARLY_ACKS: Final = 10
# These four are only counted.
LIVE: Final = 16
FLYING: Final = 17
CONFIRMING: Final = 18
UNREADABLE: Final = 19
LISTINGS: Final = 64

TIME_AT: Final = 8
KEY_AT: Final = 16
"""Where the time and the key begin in an index entry."""

Places: TypeAlias = Set[tuple[int, bytes]]
"""Lanes, each with what precedes the key in its entry. That is empty where the key is only counted."""


def prefix(kind: bytes, table: str) -> bytes:
    return kind + bytes.fromhex(table)


def after(start: bytes) -> bytes:
    """The first key past all that begin with `start`."""
    start = start.rstrip(b"\xff")
    return start[:-1] + bytes([start[-1] + 1])


def lane_prefix(indexes: bytes, lane: int, partition: int | None = None) -> bytes:
    return indexes + bytes([lane]) + (b"" if partition is None else partition.to_bytes(4))


def stamp(number: int) -> bytes:
    return max(number, 0).to_bytes(8)


def time_of(entry: bytes) -> int:
    return int.from_bytes(entry[TIME_AT:KEY_AT])


def key_of(entry: bytes) -> Key:
    return entry[KEY_AT + 4 :] if entry[TIME_AT - 1] == POSITIONS else entry[KEY_AT:]


def listing(state: int, cause: int, muted: bool) -> int:
    """The lane that lists these keys by `since`. One for each filter keeps a page from skipping entries."""
    return LISTINGS + (state * len(CAUSES) + cause) * 2 + muted


def listed(lane: int) -> tuple[int, int, bool] | None:
    """The state, cause and mutedness of a listing."""
    if lane < LISTINGS:
        return None
    state, cause = divmod((lane - LISTINGS) // 2, len(CAUSES))
    return state, cause, bool(lane % 2)


def places(record: Record, indexed: bool = True) -> Places:
    """The lanes that a record is in. One in the write buffer is counted in its queue, but not `indexed`."""
    change, pending, difference = record.change, record.pending, record.difference
    found = {(LIVE, b"")} if change.at and change.version != ABSENT else set()
    if record.forget_from:
        found.add((FORGET, stamp(record.forget_from)))
    if record.early_acks:
        found.add((EARLY_ACKS, stamp(record.early_acks[0].at)))
    if pending:
        if pending.schedule.queue:
            found.add((pending.schedule.queue, stamp(pending.schedule.due) if indexed else b""))
        if pending.by_offset:
            found.add((POSITIONS, change.partition.to_bytes(4) + stamp(pending.first_offset)))
    if difference:
        found.add((difference.schedule.queue, stamp(difference.schedule.due)))
        if difference.confirmation.for_sweep:
            found.add((CONFIRMING, b""))
    if record.is_unreadable():
        found.add((UNREADABLE, b""))
    if record.muted:
        found.add((MUTES, stamp(record.muted.until)))
    state, cause, since = record.outcome()
    if state == IN_FLIGHT:
        found.add((FLYING, b""))
    elif state >= UNVERIFIED:
        found.add((listing(state, cause, record.muted is not None), stamp(since)))
    return found
