"""The engine's port for the balance of changes: hints at which source tables have moved, and a summary of one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from reconciler.core.plan import Plan
from reconciler.verdict.source_changes import SourceSummary


class SourceId(NamedTuple):
    """A route's tables on one server, which one connector captures."""

    table: str
    server: str


class Hints(NamedTuple):
    by_source: Mapping[SourceId, str]
    lacking: Mapping[SourceId, str] = {}
    """Why these have a poor hint, or none."""


class Summarised(NamedTuple):
    source: SourceId
    summary: SourceSummary | None
    """None if the read failed."""
    took_us: int


class SourceReader(Protocol):
    """It is asked one thing at a time, and answers each."""

    def ask_for_hints(self, plans: Sequence[Plan]) -> None: ...

    def ask_for_summary(self, plan: Plan, source: SourceId) -> None: ...

    def take(self) -> Hints | Summarised | None: ...


def sources_of(plan: Plan) -> list[SourceId]:
    """Empty for a table whose events we do not follow, or whose source we do not read."""
    if plan.source is None or not (plan.key and plan.topics):
        return []
    return [SourceId(plan.id, server) for server in dict.fromkeys(m.server for m in plan.members if m.topic)]
