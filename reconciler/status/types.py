"""What the daemon tells: the types that the HTTP API, the page, the metrics and the CLI share.

Times are ISO-8601 in UTC with microseconds. What is not known is None, never 0.
"""

from typing import Final, Protocol

from msgspec import Struct

from reconciler.core.errors import ReconcilerError
from reconciler.core.gaps import Gap
from reconciler.core.keys import Parts
from reconciler.core.plan import Plan
from reconciler.lookup.columns import ColumnValues
from reconciler.verdict.records import SampleRow

VERDICTS: Final = ("diverged", "error", "not judging", "silent", "unverified", "confirming", "partial", "ok")
"""Worst first. Only `ok` is ever shown in green."""
MAX_PAGE_SIZE: Final = 1000
LATENCY_BUCKETS_S: Final = (1.0, 5.0, 15.0, 60.0, 300.0, 1800.0)


class NotFoundError(ReconcilerError):
    """Answered with 404."""


class UnknownTableError(NotFoundError):
    """The message lists the near names."""


class BadRequestError(ReconcilerError):
    """Answered with 400. The message names the parameter."""


class TableStatus(Struct, kw_only=True):
    """Change one with `msgspec.structs.replace`, which works its verdict out again."""

    table: str
    """`<pipeline>.<table>`; a pipeline's name has no dot."""
    verdict: str = ""
    """One of VERDICTS. It follows from the other fields."""
    gaps: list[Gap] = []
    new: bool = False
    judging: bool = False
    error: str | None = None
    tracked_keys: int | None = None
    in_flight: int = 0
    missing: int = 0
    stale: int = 0
    extra: int = 0
    differs: int = 0
    duplicate: int = 0
    unverified: int = 0
    muted: int = 0
    """Muted findings count here and in no state."""
    diff_count: int = 0
    diff_percent: float | None = None
    """None while nothing could be judged."""
    by_cause: dict[str, int] = {}
    sample_keys: list[list[str | None]] = []
    source_rows: int | None = None
    warehouse_rows: int | None = None
    swept_at: str | None = None
    """When the last full sweep ended."""
    not_judging_because: str | None = None
    blind_spots: list[str] = []
    oldest_divergence_at: str | None = None
    last_change_at: str | None = None
    silent: bool = False
    """No change and no heartbeat for longer than `max_silence`."""
    ties: int = 0
    """Tied changes that were settled by version alone, ever."""
    lost_offsets: int = 0
    suspects: int = 0
    """Keys that differed in a sweep and await their confirmation."""
    sweeping: bool = False
    """A sweep is asked for, running, or confirming its suspects."""
    unswept: bool = False
    """It awaits its first sweep, or the first since what is compared has changed."""
    warnings: list[str] = []
    """What costs the databases more than it should, and changes no verdict."""
    sweep_progress: float = 0.0
    """From 0 to 1: how much of the table the latest sweep has read."""
    sweep_seconds_left: float | None = None
    """An estimate, while a sweep is reading."""
    sweep_every_seconds: float | None = None
    sweep_duration_seconds: float | None = None
    explanations: dict[str, int] = {}
    """Of the last sweep's stale keys, such as {"time_shift": 40}."""
    clock_skew_seconds: dict[str, int] = {}
    """How far the `connector`'s and the `loader`'s timestamps are ahead of our clock, where that is 5 s or more."""
    sample_rows: list[SampleRow] = []
    """Some of the findings of a table that has no key."""

    def __post_init__(self) -> None:
        holds = (
            self.diff_count,
            self.error,
            not self.judging or self.diff_percent is None,
            self.silent,
            self.unverified,
            self.suspects or self.unswept,
            self.gaps or self.muted,
            True,
        )
        self.verdict = next(word for word, true in zip(VERDICTS, holds, strict=True) if true)


class StuckQuery(Struct, kw_only=True):
    table: str | None = None
    state: str | None = None
    """A finding's state, or `unverified`, `in_flight` or `muted`. None lists all findings that are not muted."""
    cause: str | None = None
    older_than_us: int | None = None
    newer_than_us: int | None = None
    limit: int = 100
    after: str | None = None


class ChangePosition(Struct):
    topic: str
    partition: int
    offset: int
    at: str | None = None


class StuckKey(Struct, kw_only=True):
    table: str
    key: list[str | None]
    state: str
    cause: str | None
    since: str | None
    error: str | None = None
    """The loader's reason for rejecting the row."""
    muted_until: str | None = None
    mute_reason: str | None = None
    change: ChangePosition | None = None
    found_at: str | None = None
    """When it became a finding. `since` is when the row went wrong, which is earlier."""
    member: str | None = None
    """Of a route of several source tables, the one that holds the row, or that held it last."""


class StuckPage(Struct):
    keys: list[StuckKey]
    next: str | None = None


class RowState(Struct):
    updated_at: str | None
    deleted: bool = False


class KeyStory(StuckKey, kw_only=True):
    source: RowState | None = None
    warehouse: RowState | None = None
    """None if the warehouse has no row, or nothing is known of it."""
    sink_offset: int | None = None
    """The next offset that the sink's group will read in that partition."""
    differing_columns: list[str] = []
    warehouse_rows: int | None = None
    read_at: str | None = None
    """When the databases were last read for this key; None if the verdict rests on acknowledgements."""
    suspect: bool = False
    """A read showed a difference, which is not confirmed."""
    live: bool = False
    """Both databases were read for this answer, and `state` is what they showed. The fields below come with it."""
    recorded_state: str | None = None
    """The state in the ledger, which the table's counts follow."""
    out_of_scope: bool = False
    """The config leaves this row out, by `scope` or `deletes: ignore`."""
    columns: list[ColumnValues] = []


class TableCounters(Struct):
    """What this process has counted for one table since it started."""

    changes: int = 0
    acks: int = 0
    rejected: dict[str, int] = {}
    """By reason."""
    looked_up_keys: int = 0
    lookup_failures: int = 0
    sweep_failures: int = 0
    latency_buckets: list[int] = []
    """Settlements within each of LATENCY_BUCKETS_S and beyond the last, not cumulative; empty before the first."""
    latency_sum_s: float = 0.0


class PipelineVitals(Struct, kw_only=True):
    up: dict[str, bool] = {}
    """Whether `kafka`, `source` and `warehouse` answer; only those that are configured and have been tried."""
    errors: list[str] = []
    lag_records: int | None = None
    lag_seconds: float | None = None
    """How far the fold's clock is behind ours."""
    clock_skew_seconds: dict[str, int] = {}
    """How far the `connector`'s and the `loader`'s timestamps are ahead of our clock, once that is measured."""
    rejected: dict[str, int] = {}
    """Messages that belong to no known table, by reason."""
    billed_bytes_today: int | None = None


class Vitals(Struct, kw_only=True):
    """This process's own health."""

    healthy: bool
    """The main loop is turning."""
    ready: bool
    """The ledger is open, and each pipeline's tables are known or have failed to be."""
    pipelines: dict[str, PipelineVitals] = {}
    tables: dict[str, TableCounters] = {}
    ledger_bytes: int | None = None
    exports_tables: bool = True
    """Whether this process exports the per-table gauges. In a cluster only one worker does."""
    leftover_pipelines: list[str] = []
    """Those that the ledger holds and the config lacks. They are not watched, and stay until they are forgotten."""


class Service(Protocol):
    """A running daemon, or a cluster of them. Any thread may call it.

    `tables`, `vitals` and `plan` return snapshots at once. The others may block briefly, and raise UnknownTableError,
    BadRequestError or UnavailableError.
    """

    def tables(self) -> list[TableStatus]:
        """By name. A status that has not changed is the same object as before."""

    def vitals(self) -> Vitals: ...

    def plan(self, table: str) -> Plan: ...

    def stuck(self, query: StuckQuery) -> StuckPage:
        """Oldest first."""

    def key(self, table: str, parts: Parts) -> KeyStory | None:
        """`parts` are as a user types them."""

    def live(self, table: str, parts: Parts) -> KeyStory:
        """Reads both databases, and blocks for as long as that takes."""

    def mute(self, table: str, keys: list[Parts] | None, for_us: int, reason: str) -> int:
        """Mutes these findings, or all of the table's, and says how many. A time of 0 clears mutes."""

    def recheck(self, table: str) -> None:
        """Asks for a sweep. From its return until the verdicts are in, the table is `sweeping`."""

    def reload(self) -> None:
        """Reads this process's config again. A bad one raises ConfigError, and changes nothing."""

    def forget(self, pipeline: str) -> None:
        """Drops all that the ledger holds of a pipeline that is no longer in the config."""
