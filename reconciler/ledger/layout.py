"""Where things lie in the ledger. Changing any of this needs a new FORMAT_VERSION and a migration.

    v                                  the format version
    c pipeline                         the pipeline's clock
    n name                             a note of the daemon's, such as a partition's offset
    p table                            the table's plan
    t table                            the table's state and counts
    k table key                        a Record
    x table lane time key              nothing: an index entry, so each lane is in order of time
    x table POSITIONS partition offset key
    x table PARKED_GROUPS number time  the keys that one step parked
    z                                  in a cluster, how much of the shard's changelog this is

Values are MessagePack, and numbers in keys are big-endian. `table` is 6 bytes: the id that the plan had when the
table was first stored. It stays when a release computes ids in another way, so nothing has to move.
"""

from typing import Final

from reconciler.core.keys import Key
from reconciler.core.versions import ABSENT
from reconciler.verdict.records import BY_POSITION, CAUSES, IN_FLIGHT, MISSING, PARKED, REJUDGE, UNVERIFIED, Record

FORMAT_VERSION: Final = 2

VERSION_KEY: Final = b"v"
CLOCKS: Final = b"c"
NOTES: Final = b"n"
PLANS: Final = b"p"
STATES: Final = b"t"
RECORDS: Final = b"k"
INDEXES: Final = b"x"
POSITION_KEY: Final = b"z"

# Lanes 1 to 4 are a record's queues. REREAD follows REJUDGE, so that one range holds all overdue and suspect keys.
REREAD: Final = REJUDGE + 1
MUTES: Final = 6
POSITIONS: Final = 7
PARKED_GROUPS: Final = 8
# These three are only counted.
LIVE: Final = 16
FLYING: Final = 17
CONFIRMING: Final = 18
_LISTINGS: Final = 64

TIME_AT: Final = 8
KEY_AT: Final = 16
"""Where the time and the key begin in an index entry."""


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


def key_of(entry: bytes) -> Key:
    return entry[KEY_AT + 4 :] if entry[TIME_AT - 1] == POSITIONS else entry[KEY_AT:]


def listing(state: int, cause: int, muted: bool) -> int:
    """The lane that lists these keys by `since`. One for each filter keeps a page from skipping entries."""
    return _LISTINGS + (state * len(CAUSES) + cause) * 2 + muted


def listed(lane: int) -> tuple[int, int, bool] | None:
    """The state, cause and mutedness of a listing."""
    if lane < _LISTINGS:
        return None
    state, cause = divmod((lane - _LISTINGS) // 2, len(CAUSES))
    return state, cause, bool(lane % 2)


def places(record: Record) -> dict[int, bytes | None]:
    """The lanes that a record is in, each with what precedes the key in its entry."""
    state, cause, since = record.outcome()
    lanes: dict[int, bytes | None] = {}
    if record.queue:
        lanes[record.queue] = None if record.flags & PARKED else stamp(record.due)
    if record.changed_at and record.version != ABSENT:
        lanes[LIVE] = None
    if record.verdict and record.flags & BY_POSITION:
        lanes[POSITIONS] = record.partition.to_bytes(4) + stamp(record.first_offset)
    if record.probe is not None:
        lanes[REREAD] = stamp(record.probe.wake)
        if record.probe.confirming:
            lanes[CONFIRMING] = None
    if state == IN_FLIGHT:
        lanes[FLYING] = None
    elif state >= UNVERIFIED:
        muted = state >= MISSING and record.muted_until > 0
        lanes[listing(state, cause, muted)] = stamp(since)
        if muted:
            lanes[MUTES] = stamp(record.muted_until)
    return lanes
