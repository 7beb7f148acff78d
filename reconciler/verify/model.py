"""The evidence of one run of `verify`. As JSON it is the output of `verify --json`."""

from typing import Any, Literal

from msgspec import Struct

from reconciler.core.gaps import Gap
from reconciler.diff.model import Outcome, Report


class Finding(Struct, frozen=True):
    kind: Literal[
        "differing_rows",
        "repeated_rows",
        "missing_table",
        "extra_table",
        "missing_column",
        "extra_column",
        "narrow_type",
        "sequence_behind",
    ]
    detail: str


class TableEvidence(Struct, kw_only=True):
    """Change one with `msgspec.structs.replace`, which works its verdict and its outcome out again."""

    table: str
    verdict: str = ""
    """`diverged`, `error`, `partial` or `ok`, as in a table's status."""
    outcome: Outcome = "incomplete"
    findings: list[Finding] = []
    gaps: list[Gap] = []
    error: str | None = None
    blind_spots: list[str] = []
    """What the config or a note chose not to hold against the copy."""
    report: Report | None = None
    """As `diff --json` gives it. None if the rows were not compared."""

    def __post_init__(self) -> None:
        self.verdict = "diverged" if self.findings else "error" if self.error else "partial" if self.gaps else "ok"
        self.outcome = "different" if self.findings else "equal" if self.verdict == "ok" else "incomplete"


class NotCompared(Struct, frozen=True):
    table: str
    reason: str


class Position(Struct, frozen=True):
    """Of one source's log, with what the run could tell of writes in between."""

    before: str | None
    after: str | None
    still: bool | None
    """None if it could not be shown."""
    evidence: str


class Evidence(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    outcome: Outcome = "incomplete"
    reason: str = ""
    """One sentence."""
    finished: bool = False
    source_still: bool | None = None
    """None if it could not be shown, and the user did not state it."""
    still_on_users_word: bool = False
    """`source_still` rests on `--writes-stopped`."""
    positions: dict[str, Position] = {}
    """By pipeline, or by `pipeline/server` where it has several sources."""
    tables: list[TableEvidence] = []
    not_compared: list[NotCompared] = []
    problems: list[str] = []
    """What kept a whole pipeline, or a part of its structure, from being compared."""
    named_tables: list[str] = []
    """The command's arguments. If there are any, the evidence is on those tables alone."""
    started_at: str
    ended_at: str | None = None
    version: str
    config: dict[str, Any]
    """The settings that bear on the comparison, with no secret."""
    notes: str | None = None
    unused_notes: list[str] = []
    redacted: bool = False
