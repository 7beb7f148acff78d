"""A divergence report: all that any format shows. As JSON it is the output of `diff --json`."""

from typing import Literal, TypeAlias

from msgspec import Struct

from reconciler.compare.explanations import Severity
from reconciler.core.gaps import Gap

Outcome: TypeAlias = Literal["equal", "different", "incomplete"]
STATES = ("missing", "extra", "changed", "duplicate")
STANDINGS = ("unexplained", "harmful", "accepted")


class Example(Struct, frozen=True):
    key: list[str | None]
    old: str | None
    new: str | None


class Explanation(Struct, frozen=True, omit_defaults=True):
    kind: str
    rows: int
    text: str
    severity: Severity
    accepted: bool
    """It is harmless, or has a note."""
    note: str | None = None
    offset_seconds: int | float | None = None
    """Of a `time_shift`: new minus old. The commonest, where there are several."""
    example: Example | None = None

    @property
    def standing(self) -> str:
        return "accepted" if self.accepted else self.severity


class ChangedColumn(Struct, frozen=True):
    name: str
    changed: int
    explanations: list[Explanation]
    """Their rows add up to `changed`."""

    @property
    def standings(self) -> dict[str, int]:
        """The rows by `Explanation.standing`, the worst first."""
        return {name: sum(one.rows for one in self.explanations if one.standing == name) for name in STANDINGS}


class TypeChange(Struct, frozen=True):
    name: str
    old: str
    new: str


class Origin(Struct, frozen=True):
    """One side, as it was read."""

    url: str
    table: str | None
    query: str | None
    window_column: str | None
    latest_by: str | None
    deleted_when: str | None
    rows_read: int
    repeated_rows: int = 0
    """Exact copies of another row of this side."""
    where: str | None = None


class Period(Struct, frozen=True):
    start: str
    missing: int = 0
    extra: int = 0
    changed: int = 0
    duplicate: int = 0

    @property
    def total(self) -> int:
        return self.missing + self.extra + self.changed + self.duplicate


class Timeline(Struct, frozen=True):
    column: str
    unit: str
    periods: list[Period]
    """Consecutive, empty ones included."""
    undated: int
    """Differing keys whose time is NULL, or lies outside the years that the chart can show."""


class Sample(Struct, frozen=True):
    key: list[str | None]
    state: str
    changed: list[str]
    old: list[dict[str, str | None]]
    """No row if the side lacks the key, and several if they conflict. Long values are cut."""
    new: list[dict[str, str | None]]
    explanations: list[str]
    """The kind for each changed column. A row in any state but `changed` has one, for the whole row."""


class Report(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    outcome: Outcome = "incomplete"
    verdict: str = ""
    passed: bool
    """`diff_count` is within the limit. It says nothing of repeated rows or of columns; `outcome` does."""
    old_rows: int
    new_rows: int
    missing: int
    extra: int
    changed: int
    duplicate: int
    repeated_rows: int
    """Exact copies of a row that one side holds more of than the other. They are not in `diff_count`."""
    repeated_keys: list[list[str | None]]
    """A few of those rows."""
    diff_count: int
    diff_percent: float
    max_diff_percent: float | None
    keys: int
    """On either side. `diff_percent` is a share of these."""
    null_keys: int
    """Keys with a NULL part. They are compared like any other."""
    undated_keys: int
    """Left out of the window, as neither side gives them a time."""
    columns: list[ChangedColumn]
    """Only those that differ, the worst first."""
    missing_explanations: list[Explanation]
    old: Origin
    new: Origin
    key: list[str]
    compared: list[str]
    ignored: list[str]
    left_out: list[str]
    """Of those, the columns that hold old's data, and not a loader's."""
    only_in_old: list[str]
    only_in_new: list[str]
    changed_types: list[TypeChange]
    since: str | None
    until: str | None
    precision: str | None
    deletes_ignored: bool
    timeline: Timeline | None
    samples: list[Sample]
    gaps: list[Gap]
    """What was not seen."""
    notes: str | None
    accepted: dict[str, str]
    """The notes on states, and on columns that were not compared. Those on explanations stand in them."""
    unused_notes: list[str] = []
    redacted: bool
    generated_at: str
