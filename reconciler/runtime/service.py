"""Answers for a whole daemon, by asking the owners of its shards: this process alone, or all workers of a cluster."""

import threading
from collections.abc import Callable
from typing import Any, Protocol

from reconciler.core.errors import UnavailableError
from reconciler.core.keys import Key, Parts
from reconciler.core.plan import Plan
from reconciler.durations import now_us
from reconciler.runtime.requests import AskForget, AskKey, AskLive, AskMute, AskStuck, AskSweep, Question
from reconciler.spelling import nearest
from reconciler.status import queries
from reconciler.status.reports import Report, Statuses, not_judging
from reconciler.status.types import (
    BadRequestError,
    KeyStory,
    StuckKey,
    StuckPage,
    StuckQuery,
    TableStatus,
    UnknownTableError,
    Vitals,
)
from reconciler.verdict.observations import Mute


class Owners(Protocol):
    """Each `ask` takes the type of its answer, and raises BadRequestError or UnavailableError."""

    def reports(self) -> tuple[list[Report], str | None]:
        """Beginning with that of shard 0; and why they are not those of all shards."""

    def ask_all(self, question: Question, answer: Any) -> list[Any]: ...

    def ask_one(self, question: Question, answer: Any, key: Key | None = None) -> Any:
        """The owner of this key's shard or, with no key, of shard 0."""


class DaemonService:
    """The `Service` of `reconciler.status.types`."""

    def __init__(
        self, owners: Owners, vitals: Callable[[], Vitals], reload: Callable[[], None], trouble: str | None = None
    ) -> None:
        self.vitals, self.reload, self._owners = vitals, reload, owners
        self.trouble = trouble
        """Why not every shard has reported."""
        self._plans: dict[str, Plan] = {}
        self._statuses = Statuses()
        self._refreshing = threading.Lock()

    def refresh(self) -> None:
        with self._refreshing:
            reports, self.trouble = self._owners.reports()
            if reports:
                self._plans = {plan.name: plan for plan in reports[0].plans}
            self._statuses.update(list(self._plans.values()), reports, self.trouble, now_us())

    def status(self, table: str) -> TableStatus | None:
        return self._statuses.by_name.get(table)

    def tables(self) -> list[TableStatus]:
        statuses = list(self._statuses.by_name.values())
        if self.vitals().healthy:
            return statuses
        return [not_judging(status, "the daemon's main loop has stopped") for status in statuses]

    def plan(self, table: str) -> Plan:
        plans = self._plans
        if table in plans:
            return plans[table]
        if not plans and self.trouble:
            raise UnavailableError(self.trouble)
        raise UnknownTableError(f"there is no table {table[:200]}; {nearest(table, plans)}")

    def stuck(self, query: StuckQuery) -> StuckPage:
        if query.table:
            self.plan(query.table)
        queries.check(query)
        answers = self._owners.ask_all(AskStuck(query, now_us()), list[tuple[bytes, StuckKey]])
        return queries.page((match for matches in answers for match in matches), query.limit)

    def key(self, table: str, parts: Parts) -> KeyStory | None:
        key = queries.typed_key(self.plan(table), parts)
        story: KeyStory | None = self._owners.ask_one(AskKey(table, key), KeyStory | None, key)
        return story

    def live(self, table: str, parts: Parts) -> KeyStory:
        plan = self.plan(table)
        key = queries.typed_key(plan, parts)
        if plan.error:
            raise UnavailableError(f"{plan.name} cannot be read: {plan.error}")
        if plan.source is None or plan.warehouse is None:
            raise BadRequestError(f"live: needs a source and a warehouse for {plan.name}; set both")
        story: KeyStory = self._owners.ask_one(AskLive(table, key), KeyStory, key)
        return story

    def mute(self, table: str, keys: list[Parts] | None, for_us: int, reason: str) -> int:
        plan, before, now = self.plan(table), self.status(table), now_us()
        typed = None if keys is None else tuple({queries.typed_key(plan, parts) for parts in keys})
        counts = self._owners.ask_all(AskMute(Mute(now, plan.id, typed, now + for_us if for_us else 0, reason)), int)
        self.refresh()
        if keys is None and before:
            return before.muted + (before.diff_count if for_us else 0)
        return sum(counts)

    def recheck(self, table: str) -> None:
        plan = self.plan(table)
        if plan.error or plan.source is None or plan.warehouse is None:
            why = plan.error or "a sweep needs a source and a warehouse that answer"
            raise BadRequestError(f"table: {plan.name} cannot be swept: {why}")
        self._owners.ask_one(AskSweep(table), None)
        self.refresh()

    def forget(self, pipeline: str) -> None:
        vitals = self.vitals()
        if pipeline not in (*vitals.leftover_pipelines, *vitals.pipelines):
            hint = nearest(pipeline, vitals.leftover_pipelines) if vitals.leftover_pipelines else "none is left over"
            raise BadRequestError(f"pipeline: the ledger holds no {pipeline[:200]}; {hint}")
        self._owners.ask_all(AskForget(pipeline), None)
