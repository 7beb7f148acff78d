"""What the fold keeps for a key and for a table. Fields and numbers are stored: append, and never reorder.

A key's `Record` holds its latest change and what the warehouse was last known to hold. A healthy key has no more.
Two parts come and go:

    Pending      opened by a change; closed by an acknowledgement or a read of that change (rules 3 to 6, and 9)
    Difference   opened by a read that finds the two sides unequal; closed by one that finds them equal (rules 7 and 8)

Each has a `Schedule`, so a key that is not in sync is always looked at again.
"""

from typing import Final

from msgspec import Struct

from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, SECOND, UNKNOWN, Version
from reconciler.verdict.observations import Checkpoint, RowImage, RowSurplus, SinkOffsets, Truncate

# Plain integers, because the hot path reads an enum's member several times slower.
SYNCED, IN_FLIGHT, UNVERIFIED, MISSING, STALE, EXTRA, DIFFERS, DUPLICATE = range(8)
STATES: Final = ("synced", "in_flight", "unverified", "missing", "stale", "extra", "differs", "duplicate")
FINDINGS: Final = range(MISSING, DUPLICATE + 1)

UNKNOWN_CAUSE, NOT_CAPTURED, LOADER_BEHIND, NOT_LOADED, LOST_AFTER_LOAD = range(5)
CAUSES: Final = ("unknown", "not_captured", "loader_behind", "not_loaded", "lost_after_load")

# The queues. Their numbers are lanes of the ledger's layout.
IDLE: Final = 0
"""No queue: the key's `Difference` has it read again."""
FRESH: Final = 1
"""Awaits its first look-up, `lookups.every` after `due`."""
DEADLINE: Final = 2
"""Is judged `grace` after `due`."""
FORGET: Final = 3
"""Deleted on both sides, and leaves the ledger FORGET_AFTER_US after `Record.forget_from`."""
REJUDGE: Final = 4
"""Overdue, and judged again at `due`."""
REREAD: Final = 5
"""A difference that has a verdict, and is read again at `due`."""
CONFIRM: Final = 9
"""A difference that has no verdict yet, and is read again at `due`."""

# What has seen a difference's key. See `absence`.
LOOKED_UP: Final = 0
SCANNED: Final = 1
UNFOUND: Final = 2
"""A scan saw it, and a look-up then found it on neither side."""
SCANNED_AGAIN: Final = 3
SCANNED_ALIKE: Final = 4
"""The second scan showed both sides just as the first did."""

FORGET_AFTER_US: Final = 86_400 * SECOND
LATENCY_BOUNDS_US: Final = tuple(seconds * SECOND for seconds in (1, 5, 15, 60, 300, 1800))


class _Stored(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class LatestChange(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    version: Version = UNKNOWN
    at: int = 0
    """0 if no change has been seen."""
    partition: int = 0
    offset: int = -1
    position: int = 0
    highest: Version = ABSENT
    """The highest version of this change and all before it."""
    tie: bool = False
    """Its version does not prove that it was loaded (rule 9)."""
    truncate: bool = False
    """It is a truncate, which no loader acknowledges by key."""


class Schedule(_Stored):
    queue: int
    due: int
    backoff: int = 0
    had_slow_read: bool = False
    """A read that was too slow to be trusted alone has shown a difference (rule 6)."""


class Pending(_Stored):
    """One or more changes that are not known to be loaded."""

    since: int
    """The time of the oldest, or of the latest once the loader has shown life on this key (rule 4)."""
    first_offset: int
    """Of the change that `since` is the time of."""
    schedule: Schedule
    state: int = IN_FLIGHT
    cause: int = UNKNOWN_CAUSE
    error: str | None = None
    """Why the loader refused the row."""
    repeats_seen: bool = False
    """A change has the version last seen in the warehouse. After A, B, A, a warehouse that shows A may have moved."""
    several_versions: bool = False
    """The changes differ in version. After B, C, B, a warehouse that shows B may still have C and B to load."""
    claimed: bool = False
    """The latest change is a tie whose version was acknowledged, and it awaits a look-up."""
    by_offset: bool = False
    """It is in the index that `through_offset` acknowledgements use."""
    unreadable: bool = False
    """It is `unverified` because neither database has the key that its event gave."""


class Baseline(_Stored):
    """Both sides as one read showed them. A later read is compared with this, to tell which side has moved."""

    source: RowImage
    warehouse: RowImage
    at: int
    """When the read was over. It moves up to a later read that the next one must not overlap."""
    ordered: bool
    """`source` is not older than `warehouse`."""
    differing: tuple[str, ...] = ()
    source_touched: bool = False
    warehouse_touched: bool = False
    """Changes since the read show that this side may have moved and come back."""


class Confirmation(_Stored):
    """How far rule 7 has got with a difference."""

    for_sweep: bool = False
    """A sweep is not over until this has a verdict."""
    doubts: int = 0
    """Reads in a row in which a side may have moved and come back."""
    awaits_replica: bool = False
    """The source has stood still, but is a replica that may not yet show a change that the warehouse has."""
    in_second_scan: bool = False
    """The scan that raised it was itself run to settle keys that look-ups did not find."""


class Difference(_Stored):
    """A read found the two sides unequal. It is a suspect until `state` is a finding."""

    baseline: Baseline
    since: int
    read_at: int
    """When the latest read that showed a difference began."""
    schedule: Schedule
    confirmation: Confirmation
    state: int = SYNCED
    cause: int = UNKNOWN_CAUSE
    settled_at: int = 0
    """When the latest change was settled. A read that began earlier may have come before the load."""
    member: int = -1
    """The route's member in which a look-up last found the source's row."""
    seen_by: int = LOOKED_UP
    unreadable: bool = False
    """The key cannot be looked up, or does not name one row."""


class Muted(_Stored):
    until: int
    reason: str = ""


class EarlyAck(_Stored):
    """An acknowledgement whose change may be still to come (rule 2). The fields are those of `Ack`."""

    at: int
    version: Version
    partition: int = -1
    offset: int = -1
    error: str | None = None


class Record(_Stored):
    change: LatestChange = LatestChange()
    seen: Version = ABSENT
    """What the warehouse last showed or the loader last claimed."""
    loaded: bool = False
    """The latest version was acknowledged by key, or seen in the warehouse."""
    pending: Pending | None = None
    difference: Difference | None = None
    muted: Muted | None = None
    early_acks: tuple[EarlyAck, ...] = ()
    forget_from: int = 0
    """For a key that is deleted on both sides."""
    found_at: int = 0
    """The pipeline's clock when the key became a finding; 0 while it is none."""

    def is_unreadable(self) -> bool:
        pending, difference = self.pending, self.difference
        return bool(
            (difference and difference.unreadable) or (pending and pending.unreadable and pending.state == UNVERIFIED)
        )

    def outcome(self) -> tuple[int, int, int]:
        """The key's state, cause and `since`. A finding made by a read outranks one made on acknowledgements."""
        pending, difference = self.pending, self.difference
        if difference and (difference.state >= MISSING or difference.state > (pending.state if pending else SYNCED)):
            return difference.state, difference.cause, difference.since
        return (pending.state, pending.cause, pending.since) if pending else (SYNCED, UNKNOWN_CAUSE, 0)


class Walk(Struct, omit_defaults=True):
    """Work on many of a table's keys, done a slice at a time."""

    purpose: str
    """`revisit` every key, or `heal` or `mute` those that are overdue or suspect."""
    at: int = 0
    until: int = 0
    reason: str = ""
    cursor: bytes = b""


class Growth(Struct, omit_defaults=True):
    """How a table's row counts moved between two sweeps. It tells which side changed a row that no event names."""

    since: int
    """When the earlier sweep began."""
    source_rows: int
    warehouse_rows: int
    live_keys: int
    """Keys whose latest event leaves a row. Each insert that was captured adds one."""
    had_events: bool


class LastSweep(Struct, omit_defaults=True):
    at: int
    ended: int
    source_rows: int
    warehouse_rows: int
    explanations: dict[str, int] = {}
    gaps: tuple[Gap, ...] = ()
    suspects: int | None = None
    """None in a sweep that ledger format 1 stored."""
    indexed: bool = False
    live_keys: int = 0
    growth: Growth | None = None
    """None if no earlier sweep compared the same rows."""


class SampleRow(Struct, frozen=True):
    """A row of a table that has no key."""

    state: str
    """`missing` or `extra`."""
    values: dict[str, str | None]


class RowCountDifference(Struct, omit_defaults=True):
    """The verdict on a table that has no key."""

    verdict: int = SYNCED
    rows: int = 0
    since: int = 0
    confirming: bool = False
    muted_until: int = 0
    also_extra: int = 0
    """Beside `rows` that are missing."""
    samples: list[SampleRow] = []
    first_scan: tuple[RowSurplus, ...] = ()
    """While a second is awaited."""


class TableState(Struct, omit_defaults=True):
    found_at: int = 0
    new: bool = False
    counts: dict[int, int] = {}
    """Keys by lane of the ledger's layout."""
    offsets: dict[int, int] = {}
    """The highest folded offset, by partition."""
    watermarks: dict[int, int] = {}
    watermark_at: int = 0
    sink_offsets: dict[int, int] | None = None
    offset_ack_at: int = 0
    plain_ack_at: int = 0
    """When an acknowledgement last named an offset, and when one last did not."""
    blind_until: int = 0
    """The acknowledgement of a change up to this time may never have reached us."""
    covered_from: int = 0
    """Every change after this time has reached us; 0 if all have."""
    restarted_at: int = 0
    """Offsets of changes before this time belong to a topic that is gone."""
    forgot: bool = False
    """A deleted key has left the ledger."""
    last_change_at: int = 0
    truncate: Truncate | None = None
    ties: int = 0
    lost_offsets: int = 0
    sweep: LastSweep | None = None
    sweep_wanted_at: int = 0
    checkpoint: Checkpoint | None = None
    """Of a sweep that is under way, or was cut short."""
    recent_until: int = 0
    """Rows that were updated before this time have had their sweep of recent rows."""
    row_gap: RowCountDifference | None = None
    walks: list[Walk] = []
    lost_until: int = 0
    """A change up to this time may have been followed by one that vanished unread."""
    sink_history: list[SinkOffsets] = []
    """The last minute or so, because a read is folded some time after it began."""
    backlogs: list[tuple[int, int]] = []
    """Stretches of time whose records were dated by other machines' clocks (rule 2)."""
    blind_backlog_end: int = 0
    """If `blind_until` is a date in a backlog, that backlog's end."""
    ack_lead_us: int = 0
    """The most that a change of that backlog was dated after its acknowledgement."""
    missed_versions_to: Version = 0
    """The highest version that a change which never reached us can have had, if that is above `covered_from`."""
    highest_version: Version = 0
    """Of all the table's changes."""
    rejected_at: int = 0
    """When one of its events was last refused."""
    replanned_at: int = 0
    """When what is compared last changed. An earlier sweep says nothing of the table as it is now."""
    unfound_at: int = 0
    """When a look-up last found one of this shard's keys on neither side. 0 once all shards have been told."""
    second_scan_from: int = 0
    """A sweep that begins after this is needed for such keys."""


class WatchedTable:
    """A table as the fold sees it."""

    __slots__ = ("latency_counts", "latency_sum_us", "plan", "state")

    def __init__(self, plan: Plan, state: TableState) -> None:
        self.plan = plan
        self.state = state
        self.latency_counts = [0] * (len(LATENCY_BOUNDS_US) + 1)
        self.latency_sum_us = 0
