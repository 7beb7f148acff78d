"""How workers ask each other about their shards: MessagePack over the API's own server, under its access rule."""

import asyncio
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from reconciler.client import Client, NoDaemonError
from reconciler.config import Config
from reconciler.core.errors import ReconcilerError, UnavailableError
from reconciler.core.keys import Key
from reconciler.runtime.answers import ShardAnswers
from reconciler.runtime.cluster.outbox import shard_of
from reconciler.runtime.requests import AskKey, AskReport, AskStuck, Question
from reconciler.status.reports import Report
from reconciler.status.types import BadRequestError
from reconciler.verdict.records import TableState

PATH = "/cluster/v1"
REBALANCING = "the shards are being handed over or recovered"

_TIMEOUTS_S = {AskReport: 4.0, AskStuck: 10.0, AskKey: 10.0}
_COMMAND_TIMEOUT_S = 35.0
_STALE_AFTER_S = 15.0


class Request(Struct):
    cluster: str
    shards: list[int]
    """Those that the asker takes this worker to own."""
    question: Question


class Peers:
    """The `Owners` of a cluster's shards, this worker among them. Any thread may ask."""

    def __init__(self, config: Config) -> None:
        self.url = ""
        self.own: ShardAnswers | None = None
        """Of our own shards; None while we have none."""
        self.billed_elsewhere: dict[str, int] = {}
        self._cluster = config.cluster
        self._token = config.api_token.get_secret_value() if config.api_token else ""
        self._owners: dict[str, list[int]] = {}
        self._last_reports: dict[str, Report] = {}
        self._others: list[Report] | None = None

    def follow(self, owners: dict[int, str]) -> None:
        """Each shard's owner; none while the group rebalances."""
        shards = defaultdict(list)
        for shard, url in sorted(owners.items()):
            shards[url].append(shard)
        self._owners, self._others = dict(shards), None

    def route(self) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            try:
                asked = msgspec.msgpack.decode(await request.read(), type=Request)
            except msgspec.DecodeError as error:
                raise BadRequestError(f"{PATH} is for the workers of a cluster: {error}") from None
            body = await asyncio.to_thread(lambda: msgspec.msgpack.encode(self._answer(asked)))
            return web.Response(body=body, content_type="application/msgpack")

        return web.post(PATH, handle)

    def reports(self) -> tuple[list[Report], str | None]:
        owners = self._owners
        with ThreadPoolExecutor(max(len(owners), 1)) as pool:
            answers = dict(zip(owners, pool.map(self._report, owners.items()), strict=True))
        self._last_reports = {url: answer for url, answer in answers.items() if isinstance(answer, Report)}
        trouble = self._unowned(owners) or next((a for a in answers.values() if isinstance(a, str)), None)
        self._others = None if trouble else [report for url, report in self._last_reports.items() if url != self.url]
        if self._others is not None:
            others = [report.billed for report in self._others]
            self.billed_elsewhere = {name: sum(o.get(name, 0) for o in others) for name in set().union(*others)}
        return list(self._last_reports.values()), trouble

    def states_elsewhere(self, table: str) -> list[TableState] | None:
        others = self._others
        if others is None or not all(table in report.parts for report in others):
            return None
        return [report.parts[table].tally.state for report in others]

    def ask_all(self, question: Question, answer: Any) -> list[Any]:
        owners = self._owners
        if trouble := self._unowned(owners):
            raise UnavailableError(trouble)
        with ThreadPoolExecutor(len(owners)) as pool:
            return list(pool.map(lambda url: self._ask(url, owners[url], question, answer), owners))

    def ask_one(self, question: Question, answer: Any, key: Key | None = None) -> Any:
        shard = 0 if key is None else shard_of(key, self._cluster.shards)
        for url, shards in self._owners.items():
            if shard in shards:
                return self._ask(url, shards, question, answer)
        raise UnavailableError(REBALANCING)

    def _unowned(self, owners: dict[str, list[int]]) -> str | None:
        if not owners:
            return REBALANCING
        if sum(map(len, owners.values())) < self._cluster.shards:
            return "two workers advertise one address; give each its own cluster.advertise"
        return None

    def _report(self, owner: tuple[str, list[int]]) -> Report | str:
        last = self._last_reports.get(owner[0])
        try:
            report: Report = self._ask(*owner, AskReport(last.catalogues if last else None), Report)
        except ReconcilerError as error:
            return str(error)
        return replace(report, plans=last.plans) if last and last.catalogues == report.catalogues else report

    def _answer(self, request: Request) -> Any:
        own = self.own
        if request.cluster != self._cluster.name:
            raise UnavailableError(f"it belongs to the cluster {self._cluster.name}; check cluster.advertise")
        if own is None or own.snapshot.report.shards != request.shards:
            raise UnavailableError(REBALANCING)
        if time.monotonic() > own.snapshot.taken_at + _STALE_AFTER_S:
            raise UnavailableError("their worker is making no progress; see its log, and whether Kafka answers")
        return own.answer(request.question)

    def _ask(self, url: str, shards: list[int], question: Question, answer: Any) -> Any:
        request = Request(self._cluster.name, shards, question)
        if url == self.url:
            return self._answer(request)
        timeout_s = _TIMEOUTS_S.get(type(question), _COMMAND_TIMEOUT_S)
        try:
            with Client(url, self._token, timeout=timeout_s, use_proxy=False) as peer:
                return msgspec.msgpack.decode(peer.request(PATH, msgspec.msgpack.encode(request)), type=answer)
        except BadRequestError:
            raise
        except msgspec.DecodeError:
            cause = "it does not answer as a worker does; check cluster.advertise"
        except ReconcilerError as error:
            cause = error.cause if isinstance(error, NoDaemonError) else str(error)
        more = f" and {len(shards) - 1} more" if len(shards) > 1 else ""
        raise UnavailableError(f"shard {shards[0]}{more} cannot be reached at {url}: {cause}")
