"""What the fold keeps for a key and for a table. Fields and numbers are stored: append, and never reorder."""

from typing import Final

from msgspec import Struct

from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, SECOND, UNKNOWN, Version
from reconciler.verdict.observations import RowImage, SinkOffsets, Truncate

# Plain integers, because the hot path reads an enum's member several times slower.
SYNCED, IN_FLIGHT, UNVERIFIED, MISSING, STALE, EXTRA, DIFFERS, DUPLICATE = range(8)
STATES: Final = ("synced", "in_flight", "unverified", "missing", "stale", "extra", "differs", "duplicate")
FINDINGS: Final = range(MISSING, DUPLICATE + 1)

UNKNOWN_CAUSE, NOT_CAPTURED, LOADER_BEHIND, NOT_LOADED, LOST_AFTER_LOAD = range(5)
CAUSES: Final = ("unknown", "not_captured", "loader_behind", "not_loaded", "lost_after_load")

IDLE: Final = 0
FRESH: Final = 1
"""Awaits its first look-up, `lookups.every` after `due`."""
DEADLINE: Final = 2
"""Is judged `grace` after `due`."""
FORGET: Final = 3
"""Deleted on both sides, and leaves the ledger FORGET_AFTER_US after `due`."""
REJUDGE: Final = 4
"""Overdue, and judged again at `due`."""

TIE: Final = 1
"""The latest change's version does not prove that change loaded."""
RECURRED: Final = 2
"""A change brought back the version last seen in the warehouse, which may so have moved without showing it."""
DETOUR: Final = 4
"""The unsettled changes have more than one version, so the warehouse may show the latest and then leave it."""
LOADED: Final = 8
"""The latest version was acknowledged by key, or seen in the warehouse."""
TRUNCATED: Final = 16
"""The latest change is a truncate, which no loader acknowledges by key."""
BY_POSITION: Final = 32
"""In the index that `through_offset` acknowledgements pop."""
CLAIMED: Final = 64
"""The latest change is a tie whose version was acknowledged, and it awaits a look-up."""
PARKED: Final = 128
"""Its queue lists it in a group, and not by itself. Only the ledger sets or reads this."""

FORGET_AFTER_US: Final = 86_400 * SECOND
LATENCY_BOUNDS_US: Final = tuple(seconds * SECOND for seconds in (1, 5, 15, 60, 300, 1800))


class Probe(Struct, array_like=True, omit_defaults=True, gc=False):
    """A difference that a read showed. It stays until a read shows none."""

    source: RowImage
    warehouse: RowImage
    since: int
    read_at: int
    """When the latest read that showed a difference began."""
    seen_at: int
    """When the read that gave `source` and `warehouse` was over."""
    wake: int
    ordered: bool
    """`source` is not older than `warehouse`."""
    confirming: bool = False
    """A sweep's suspect that has no verdict yet."""
    verdict: int = SYNCED
    cause: int = UNKNOWN_CAUSE
    backoff: int = 0
    doubts: int = 0
    """Reads in a row in which a side may have moved and come back."""
    source_recurred: bool = False
    warehouse_recurred: bool = False
    """Changes since the sighting show that this side may have moved, even if it looks the same."""
    differing: tuple[str, ...] = ()
    settled_at: int = 0
    """A read that began before this may have come before the load."""
    awaits_replica: bool = False
    """The source has stood still, but is a replica that may not yet have shown what the warehouse did."""


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    version: Version = UNKNOWN
    changed_at: int = 0
    """The latest change's time; 0 if only a sweep knows this key."""
    partition: int = 0
    offset: int = -1
    position: int = 0
    highest: Version = ABSENT
    seen: Version = ABSENT
    """What the warehouse last showed or the loader last claimed."""
    flags: int = 0
    verdict: int = SYNCED
    """On the latest change. Anything but SYNCED is unsettled."""
    queue: int = IDLE
    due: int = 0
    since: int = 0
    first_offset: int = 0
    """Of the oldest unsettled change."""
    cause: int = UNKNOWN_CAUSE
    backoff: int = 0
    probe: Probe | None = None
    error: str | None = None
    muted_until: int = 0
    mute_reason: str = ""

    def outcome(self) -> tuple[int, int, int]:
        """The key's state, cause and `since`. A finding made by a read outranks one made on acknowledgements."""
        probe = self.probe
        if probe is not None and (probe.verdict >= MISSING or probe.verdict > self.verdict):
            return probe.verdict, probe.cause, probe.since
        return self.verdict, self.cause, self.since


class Walk(Struct, omit_defaults=True):
    """Work on many of a table's keys, done a slice at a time."""

    purpose: str
    """`revisit` every key, or `heal` or `mute` those that are overdue or suspect."""
    at: int = 0
    until: int = 0
    reason: str = ""
    cursor: bytes = b""


class LastSweep(Struct, omit_defaults=True):
    at: int
    ended: int
    source_rows: int
    warehouse_rows: int
    explanations: dict[str, int] = {}
    gaps: tuple[Gap, ...] = ()


class RowCountDifference(Struct, omit_defaults=True):
    """The verdict on a table that has no key."""

    verdict: int = SYNCED
    rows: int = 0
    since: int = 0
    confirming: bool = False
    muted_until: int = 0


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
    row_gap: RowCountDifference | None = None
    walks: list[Walk] = []
    lost_until: int = 0
    """A change up to this time may have been followed by one that vanished unread."""
    sink_history: list[SinkOffsets] = []
    """The last minute or so, because a read is folded some time after it began."""


class Watch:
    """A table as the fold sees it."""

    __slots__ = ("latency_counts", "latency_sum_us", "plan", "state")

    def __init__(self, plan: Plan, state: TableState) -> None:
        self.plan = plan
        self.state = state
        self.latency_counts = [0] * (len(LATENCY_BOUNDS_US) + 1)
        self.latency_sum_us = 0
