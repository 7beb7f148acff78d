"""One sweep with no daemon and no Kafka: the same scan, fold and confirmation, on a temporary ledger."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.core.errors import DatabaseError, ReconcilerError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.durations import MAX_DURATION_US, now_us
from reconciler.ledger import layout
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import RocksStore
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.reader import KEYS_PER_READ, Reader
from reconciler.status import queries
from reconciler.status.summary import Tally, oldest_findings, summarise
from reconciler.status.types import StuckKey, StuckQuery, TableStatus
from reconciler.sweep.jobs import MANY_SUSPECTS, confirm_wait_us, make_job
from reconciler.sweep.scan import scan_table
from reconciler.sweep.suspects import Window
from reconciler.verdict.observations import Observation, Progress, Swept, TableFound


class Audience(Protocol):
    def scanning(self, plan: Plan, rows: int) -> None:
        """Rows read so far, on both sides together."""

    def waiting(self, suspects: int, seconds: float) -> None:
        """Until they are read again."""


@contextmanager
def one_sweep(config: Config, audience: Audience, window: Window) -> Iterator["OneSweep"]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="cdc-reconciler-")))
        store = stack.enter_context(closing(RocksStore(directory / "ledger", 16 * 2**20, 16 * 2**20)))
        yield OneSweep(config, audience, directory, Shard(store), window)


class OneSweep:
    def __init__(self, config: Config, audience: Audience, directory: Path, shard: Shard, window: Window) -> None:
        self._config, self._audience, self._directory, self._shard = config, audience, directory, shard
        self._window = window
        self._budgets = {name: ByteBudget(p.lookups.max_bytes_per_day) for name, p in config.pipelines.items()}
        self._errors: dict[str, str] = {}

    def run(self, plans: Sequence[Plan]) -> list[TableStatus]:
        """Blocks. A table that cannot be checked has an error, and stops no other."""
        # With no stream to wait for, a key is read only until it has a verdict.
        alone = [replace(p, topic=None, acks=False, lookups=False, lookup_every_us=MAX_DURATION_US) for p in plans]
        self._fold([TableFound(now_us(), plan) for plan in alone])
        waiting = [plan for plan in alone if not plan.error and self._advance(plan, scan=True)]
        while waiting:
            due = [plan for plan in waiting if self._ripe_at(plan) <= now_us()]
            waiting = [plan for plan in waiting if plan not in due or self._advance(plan, self._must_scan(plan))]
            if waiting and not due:
                seconds = (min(map(self._ripe_at, waiting)) - now_us()) / SECOND
                self._audience.waiting(sum(map(self._suspects, waiting)), seconds)
                time.sleep(min(max(seconds, 0), 0.25))
        return [self._status(plan) for plan in alone]

    def findings(self) -> Iterator[StuckKey]:
        query = StuckQuery(limit=1000)
        while True:
            matches = queries.stuck([(self._shard.store, t) for t in self._shard.tables.values()], query, now_us())
            page = queries.page(matches, query.limit)
            yield from page.keys
            if page.next is None:
                return
            query.after = page.next

    def _advance(self, plan: Plan, scan: bool) -> bool:
        """Returns whether suspects are left."""
        try:
            if scan:
                self._scan(plan)
            else:
                self._look_up(plan)
        except ReconcilerError as error:
            self._errors[plan.id] = str(error)
            return False
        return self._suspects(plan) > 0

    def _scan(self, plan: Plan) -> None:
        job = make_job(self._config, plan, self._directory, self._budgets[plan.pipeline])
        job = replace(job, window=self._window)
        self._audience.scanning(plan, 0)
        for found in scan_table(job, lambda rows: self._audience.scanning(plan, rows)):
            if isinstance(found, Swept) and self._shard.tables[plan.id].state.sweep is None and plan.key:
                # A first scan has nothing to heal, so its walk over the suspects is spared.
                self._shard.apply(self._shard.step([found]))
                self._shard.tables[plan.id].state.walks.clear()
            else:
                self._fold([found] if isinstance(found, Swept) else found)

    def _look_up(self, plan: Plan) -> None:
        self._fold([Progress(now_us(), plan.pipeline)])
        with closing(Reader(self._config.pipelines[plan.pipeline], self._budgets[plan.pipeline])) as reader:
            while wanted := self._shard.wanted(plan.id, KEYS_PER_READ):
                answer = reader.read(plan, wanted)
                if answer.source_error:
                    raise DatabaseError(answer.source_error)
                self._fold(answer.readings)

    def _must_scan(self, plan: Plan) -> bool:
        return not plan.key or self._suspects(plan) > MANY_SUSPECTS

    def _ripe_at(self, plan: Plan) -> int:
        table = self._shard.tables[plan.id]
        if self._must_scan(plan) and table.state.sweep is not None:
            return table.state.sweep.ended + confirm_wait_us(plan)
        first = table.peek(table.due(layout.REREAD, 2**62, 1))[0]
        return first.probe.wake if first and first.probe else 0

    def _suspects(self, plan: Plan) -> int:
        return self._shard.tables[plan.id].suspects

    def _status(self, plan: Plan) -> TableStatus:
        table = self._shard.tables[plan.id]
        status = summarise(plan, [Tally(table.state, oldest_findings(self._shard.store, table))])
        status.error = plan.error or self._errors.get(plan.id)
        status.judging = status.error is None
        if not status.stale:
            status.explanations = {}
        if status.error and not status.diff_count:
            status.diff_percent = None
        return replace(status)

    def _fold(self, batch: Sequence[Observation]) -> None:
        self._shard.apply(self._shard.step(batch))
        while self._shard.busy:
            self._shard.apply(self._shard.step([]))
