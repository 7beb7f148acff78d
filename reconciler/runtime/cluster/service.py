"""Answers for the whole cluster, by asking every shard's owner."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from reconciler.config import Config
from reconciler.core.errors import ReconcilerError, UnavailableError
from reconciler.core.keys import Parts
from reconciler.core.plan import Plan
from reconciler.durations import now_us
from reconciler.runtime.cluster import peers
from reconciler.runtime.cluster.desk import Desk
from reconciler.runtime.cluster.outbox import shard_of
from reconciler.runtime.cluster.peers import AskKey, AskMute, AskReport, AskStuck, AskSweep, Question, Request
from reconciler.runtime.cluster.reports import Part, Report, in_doubt, status_of
from reconciler.runtime.service import check_sweepable, count_muted_by_all, mute_of
from reconciler.spelling import nearest
from reconciler.status import queries
from reconciler.status.types import KeyStory, StuckKey, StuckPage, StuckQuery, TableStatus, UnknownTableError, Vitals

_POLL_S = 0.5
_REPORT_S = 4.0
_QUESTION_S = 10.0
_COMMAND_S = 35.0
_REBALANCING = "the shards are being handed over or recovered"


class ClusterService:
    def __init__(self, config: Config, desk: Desk, vitals: Callable[[], Vitals]) -> None:
        self.vitals = vitals
        self.url = ""
        self.trouble: str | None = _REBALANCING
        """Why not every shard has reported."""
        self.billed_elsewhere: dict[str, int] = {}
        self._cluster, self._desk = config.cluster, desk
        self._token = config.api_token.get_secret_value() if config.api_token else None
        self._owners: dict[str, list[int]] = {}
        self._plans_at: dict[str, tuple[list[int], list[Plan]]] = {}
        self._plans: dict[str, Plan] = {}
        self._whole: dict[str, tuple[Plan, list[Part], TableStatus]] = {}
        self._statuses: dict[str, TableStatus] = {}
        self._refreshing = threading.Lock()

    def follow(self, owners: dict[int, str]) -> None:
        """Each shard's owner; none while the group rebalances."""
        shards = defaultdict(list)
        for shard, url in sorted(owners.items()):
            shards[url].append(shard)
        self._owners = dict(shards)

    def keep_refreshing(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_S + len(self._plans) / 1000):
            self._refresh()

    def suspects(self, table: str) -> int:
        status = self._statuses.get(table)
        return status.suspects if status else 0

    def tables(self) -> list[TableStatus]:
        return list(self._statuses.values())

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
        answers = self._ask_all(AskStuck(query, now_us()), list[tuple[bytes, StuckKey]], _QUESTION_S)
        return queries.page((match for matches in answers for match in matches), query.limit)

    def key(self, table: str, parts: Parts) -> KeyStory | None:
        key = queries.typed_key(self.plan(table), parts)
        owner = self._owner(shard_of(key, self._cluster.shards))
        story: KeyStory | None = self._ask(*owner, AskKey(table, key), KeyStory | None, _QUESTION_S)
        return story

    def mute(self, table: str, keys: list[Parts] | None, for_us: int, reason: str) -> int:
        mute, before = mute_of(self.plan(table), keys, for_us, reason), self._statuses.get(table)
        counts = self._ask_all(AskMute(mute), int, _COMMAND_S)
        self._refresh()
        return count_muted_by_all(before, for_us) if keys is None and before else sum(counts)

    def recheck(self, table: str) -> None:
        check_sweepable(self.plan(table))
        self._ask(*self._owner(0), AskSweep(table), None, _COMMAND_S)
        self._refresh()

    def _owner(self, shard: int) -> tuple[str, list[int]]:
        for url, shards in self._owners.items():
            if shard in shards:
                return url, shards
        raise UnavailableError(_REBALANCING)

    def _ask(self, url: str, shards: list[int], question: Question, answer: Any, timeout_s: float) -> Any:
        request = Request(self._cluster.name, shards, question)
        if url == self.url:
            return self._desk.answer(request)
        return peers.ask(url, self._token, request, answer, timeout_s)

    def _ask_all(self, question: Question, answer: Any, timeout_s: float) -> list[Any]:
        owners = self._owners
        if trouble := self._unowned(owners):
            raise UnavailableError(trouble)
        with ThreadPoolExecutor(len(owners)) as pool:
            return list(pool.map(lambda url: self._ask(url, owners[url], question, answer, timeout_s), owners))

    def _unowned(self, owners: dict[str, list[int]]) -> str | None:
        if not owners:
            return _REBALANCING
        if sum(map(len, owners.values())) < self._cluster.shards:
            return "two workers advertise one address; give each its own cluster.advertise"
        return None

    def _report(self, owner: tuple[str, list[int]]) -> Report | str:
        catalogues, plans = self._plans_at.get(owner[0], (None, []))
        try:
            report: Report = self._ask(*owner, AskReport(catalogues), Report, _REPORT_S)
        except ReconcilerError as error:
            return str(error)
        self._plans_at[owner[0]] = report.catalogues, plans if report.plans is None else report.plans
        return report

    def _refresh(self) -> None:
        with self._refreshing, ThreadPoolExecutor(max(len(owners := self._owners), 1)) as pool:
            answers = dict(zip(owners, pool.map(self._report, owners.items()), strict=True))
            self._plans_at = {url: plans for url, plans in self._plans_at.items() if url in owners}
            reports = {url: answer for url, answer in answers.items() if isinstance(answer, Report)}
            failures = (answer for answer in answers.values() if isinstance(answer, str))
            self.trouble = self._unowned(owners) or next(failures, None)
            if reports:
                self._plans = {plan.name: plan for plan in self._plans_at[next(iter(reports))][1]}
            if not self.trouble:
                others = [report.billed for url, report in reports.items() if url != self.url]
                self.billed_elsewhere = {name: sum(o.get(name, 0) for o in others) for name in set().union(*others)}
            self._whole = {name: whole for name, whole in self._whole.items() if name in self._plans}
            now, parts = now_us(), [report.parts for report in reports.values()]
            self._statuses = {name: self._status(self._plans[name], parts, now) for name in sorted(self._plans)}

    def _status(self, plan: Plan, reports: list[dict[str, Part]], now: int) -> TableStatus:
        """While a shard is out of reach, the last counts that had them all stand, and are not judged on."""
        table_id, whole = plan.id, self._whole.get(plan.name)
        parts = [report[table_id] for report in reports if table_id in report]
        if not self.trouble and len(parts) == len(reports):
            if whole is None or whole[:2] != (plan, parts) or whole[2].sweeping:
                whole = self._whole[plan.name] = plan, parts, status_of(plan, parts, now)
            status = whole[2]
        else:
            known = whole[2] if whole else status_of(plan, parts, now) if parts else TableStatus(table=plan.name)
            status = in_doubt(known, self.trouble or "not every shard has heard of it yet", whole is not None)
        before = self._statuses.get(plan.name)
        return before if before == status else status
