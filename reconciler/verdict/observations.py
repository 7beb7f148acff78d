"""Everything that the fold can learn. `table` is a plan's id, and `at` is when the thing happened.

A Change, an Ack and a Reading concern one key, and so one shard. Every other observation goes to all shards.
"""

from typing import TypeAlias

from msgspec import Struct

from reconciler.core.gaps import Gap
from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, Version


class _Observation(Struct, array_like=True, tag=True, gc=False):
    at: int


class Change(_Observation, tag=1):
    table: str
    key: Key
    version: Version
    partition: int
    offset: int
    position: int = 0
    """In the source's log; 0 if unknown."""


class Ack(_Observation, tag=2):
    """Dated ACK_WAIT_US after its record."""

    table: str
    key: Key
    version: Version
    partition: int = -1
    offset: int = -1
    """Of the change that it names, if it names one."""
    error: str | None = None


class RowImage(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What one database holds for one key, after the loader's duplicates and soft deletes are resolved."""

    version: Version = ABSENT
    rows: int = 0
    digest: int = 0
    """Of the compared columns, to tell whether this side has moved. Never compared across sides."""


class Reading(_Observation, tag=3):
    """One key, read in the warehouse and then perhaps in the source. `at` is when the read began."""

    table: str
    key: Key
    ended: int
    warehouse: RowImage | None
    """None if it could not be read."""
    source: RowImage | None = None
    """None if it was not read."""
    differing: tuple[str, ...] = ()
    """The compared columns that differ."""
    out_of_scope: bool = False
    scanned: bool = False
    """A sweep's suspect, and not the answer to a look-up."""
    ordered: bool = True
    """The warehouse's read was over before the source's began."""
    member: int = -1
    """The number of the route's member that holds the source's row; -1 if that was not asked."""


class Truncate(_Observation, tag=4):
    table: str
    partition: int
    offset: int
    position: int = 0


class LoadedThrough(_Observation, tag=5):
    """A `through_offset` acknowledgement."""

    table: str
    partition: int
    offset: int


class SinkOffsets(_Observation, tag=6):
    """The next offset that the sink's group will read, by partition."""

    table: str
    offsets: dict[int, int]


class RowSurplus(Struct, omit_defaults=True):
    """The rows that one side of a table with no key holds, and the other lacks."""

    rows: int
    listed: dict[int, tuple[int, int]] = {}
    """By digest, for the lowest digests: this side's copies of a row, and how many of them the other side has."""
    values: dict[int, dict[str, str | None]] = {}
    """Of the first of those, by the source's column names."""


class Swept(_Observation, tag=7):
    """Follows a full sweep's suspects: every other key agreed. `at` is when the sweep began."""

    table: str
    ended: int
    source_rows: int
    warehouse_rows: int
    suspects: int = 0
    explanations: dict[str, int] = {}
    """Stale suspects by kind of explanation."""
    gaps: tuple[Gap, ...] = ()
    """What this sweep could not see. They stand until the next."""
    indexed: bool = False
    """Both databases have an index that finds a key, so a look-up costs them only its own rows."""
    surpluses: tuple[RowSurplus, ...] = ()
    """The source's and the warehouse's, of a table with no key. Empty if its rows were only counted."""


class Checkpoint(_Observation, tag=20):
    """Follows the suspects of the ranges that a sweep has read so far. `at` is when the sweep began."""

    table: str
    ended: int
    share: float
    """Of the sweep that is done."""
    resume: bytes = b""
    """What the sweep needs to go on from here. Empty if it would have to begin again."""
    left_us: int = 0
    """How long the rest is likely to take; 0 if that is not known."""


class SweptRecent(_Observation, tag=21):
    """Follows the suspects among the rows that were updated before `until`, and after the last such sweep."""

    table: str
    ended: int
    until: int


class TableFound(_Observation, tag=8):
    plan: Plan
    new: bool = False


class TableDropped(_Observation, tag=9):
    table: str


class MissedRecords(_Observation, tag=10):
    """Changes, or acknowledgements, from before `at` may never have reached us."""

    table: str
    acks: bool = False
    lost_offsets: int = 0
    """Records that vanished unread. 0 for those that were gone before we first looked."""
    restarted: bool = False
    """The change topic was made again, so its old offsets mean nothing."""
    versions_to: int = 0
    """The highest version that such a change can have had, if that is above `at`."""


class Mute(_Observation, tag=11):
    table: str
    keys: tuple[Key, ...] | None
    """None for all of the table's findings."""
    until: int
    """0 clears."""
    reason: str = ""


class Progress(_Observation, tag=12):
    """All that happened in the pipeline up to `at` has been folded."""

    pipeline: str


class Note(_Observation, tag=13):
    """State of the daemon's own, such as offsets, that must be stored in one write with the rest. None deletes."""

    name: str
    value: bytes | None


class Backlog(_Observation, tag=14):
    """Records that are dated from `since` to `at` were written at unknown moments in that stretch (rule 2)."""

    table: str
    since: int


class SweepWanted(_Observation, tag=15):
    """What the ledger knows of the table is in doubt, as after a snapshot or a silence (rule 10)."""

    table: str
    rejected: bool = False
    """The reason is that an event was refused."""
    second_scan: bool = False
    """The reason is that a look-up found a key on neither side. It counts even where sweeps are turned off."""


Observation: TypeAlias = (
    Change
    | Ack
    | Reading
    | Truncate
    | LoadedThrough
    | SinkOffsets
    | Swept
    | Checkpoint
    | SweptRecent
    | TableFound
    | TableDropped
    | MissedRecords
    | Mute
    | Progress
    | Note
    | Backlog
    | SweepWanted
)

ACK_WAIT_US = 5_000_000
"""Acknowledgements and reads are folded this much later, so that each comes after the changes that it speaks of."""
