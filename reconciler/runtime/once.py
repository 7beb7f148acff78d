"""One sweep with no daemon and no Kafka: the engine on a temporary ledger, with reads that block."""

import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from msgspec.structs import replace

from reconciler.config import Config, Pipeline
from reconciler.config.settings import Lookups
from reconciler.core.errors import DatabaseError, ReconcilerError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.discovery import Discovery
from reconciler.durations import MAX_DURATION_US, now_us
from reconciler.engine.loop import Engine
from reconciler.engine.ports import Ports
from reconciler.engine.single import SingleLedger
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import RocksStore
from reconciler.ledger.tables import TableLedger
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import ByteBudget, daily_budget
from reconciler.lookup.reader import Answer, Reader
from reconciler.lookup.schedule import Outcome
from reconciler.status import queries
from reconciler.status.summary import Tally, oldest_findings, summarise
from reconciler.status.types import StuckKey, StuckQuery, TableStatus
from reconciler.sweep.due import confirm_wait_us
from reconciler.sweep.jobs import make_job
from reconciler.sweep.scan import scan_table
from reconciler.sweep.schedule import Order, ScanResult, Task
from reconciler.sweep.windows import Window
from reconciler.verdict.observations import Checkpoint

_TICK_US = SECOND // 100
_LONGEST_PAUSE_S = 0.25


class ProgressListener(Protocol):
    def scanning(self, plan: Plan, rows: int, share: float) -> None:
        """Rows read so far, on both sides together, and the share of the table's sweep that is done."""

    def waiting(self, suspects: int, seconds: float) -> None:
        """Until they are read again."""


@contextmanager
def one_sweep(config: Config, progress: ProgressListener, window: Window) -> Iterator["OneSweep"]:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="cdc-reconciler-")))
        store = stack.enter_context(closing(RocksStore(directory / "ledger", 16 * 2**20, 16 * 2**20)))
        yield OneSweep(config, progress, directory, Shard(store), window)


class OneSweep:
    def __init__(
        self, config: Config, progress: ProgressListener, directory: Path, shard: Shard, window: Window
    ) -> None:
        self._config, self._progress, self._directory, self._window = config, progress, directory, window
        self._engine = Engine(now_us, SingleLedger(shard, _TICK_US), _TICK_US)
        self._errors: dict[str, str] = {}
        """By the plan's id. A table is not tried again."""

    def run(self, plans: Sequence[Plan]) -> list[TableStatus]:
        """Blocks. A table that cannot be checked has an error, and stops no other."""
        plans = [_without_stream(plan) for plan in plans]
        tables = self._engine.ledger.tables
        with ExitStack() as stack:
            for name in dict.fromkeys(plan.pipeline for plan in plans):
                self._start(name, [plan for plan in plans if plan.pipeline == name], stack)
            self._engine.turn()
            unfinished = [tables[plan.id] for plan in plans if not plan.error]
            while unfinished:
                if not self._engine.turn() and (unfinished := [t for t in unfinished if not self._is_finished(t)]):
                    self._wait(unfinished)
        return [self._status(tables[plan.id]) for plan in plans]

    def findings(self) -> Iterator[StuckKey]:
        query, tables = StuckQuery(limit=1000), self._engine.ledger.tables.values()
        while True:
            page = queries.page(queries.stuck([(t.store, t) for t in tables], query, now_us()), query.limit)
            yield from page.keys
            if page.next is None:
                return
            query.after = page.next

    def _start(self, name: str, plans: list[Plan], stack: ExitStack) -> None:
        settings = self._config.pipelines[name]
        billed = daily_budget(settings)
        readers = stack.enter_context(closing(_BlockingReaders(settings, billed, self._errors)))
        scanner = stack.enter_context(closing(_BlockingScanner(lambda order: self._scan(order, billed))))
        unpaced = settings.model_copy(update={"lookups": Lookups(max_keys_per_minute=sys.maxsize)})
        self._engine.start(name, unpaced, Ports(_FixedCatalogue(plans), None, readers, scanner, billed))
        for plan in plans:
            self._engine.pipelines[name].sweeps.ask(plan, now_us())

    def _scan(self, order: Order, billed: ByteBudget) -> Generator[ScanResult, None, None]:
        plan = order.plan
        try:
            if plan.id in self._errors:
                raise ReconcilerError(self._errors[plan.id])
            job = make_job(self._config, order, self._directory / "sweeps", billed)
            # Whoever runs the command can read both databases anyway.
            job = replace(job, window=self._window, show_values=("*",))
            job.work_dir.mkdir(exist_ok=True)
            self._progress.scanning(plan, 0, 0.0)
            yield from scan_table(job, partial(self._progress.scanning, plan))
        except ReconcilerError as error:
            self._errors[plan.id] = str(error)
            yield error

    def _is_finished(self, table: TableLedger) -> bool:
        sweeping = self._engine.pipelines[table.plan.pipeline].sweeps.is_sweeping(table.plan)
        return table.id in self._errors or not (sweeping or table.suspects or table.state.walks)

    def _wait(self, tables: list[TableLedger]) -> None:
        seconds = (min(map(_next_read_at, tables)) - now_us()) / SECOND
        if seconds > 0:
            self._progress.waiting(sum(table.suspects for table in tables), seconds)
        time.sleep(min(max(seconds, _TICK_US / SECOND / 2), _LONGEST_PAUSE_S))

    def _status(self, table: TableLedger) -> TableStatus:
        status = summarise(table.plan, [Tally(table.state, oldest_findings(table))])
        error = table.plan.error or self._errors.get(table.id)
        return replace(
            status,
            error=error,
            judging=error is None,
            explanations=status.explanations if status.stale else {},
            diff_percent=None if error and not status.diff_count else status.diff_percent,
        )


def _without_stream(plan: Plan) -> Plan:
    """It is swept only when asked, and a key is read only until it has a verdict."""
    return replace(
        plan,
        topic=None,
        acks=False,
        lookups=False,
        lookup_every_us=MAX_DURATION_US,
        sweep_every_us=None,
        sweep_recent_us=None,
    )


def _next_read_at(table: TableLedger) -> int:
    if not table.plan.key and table.state.sweep is not None:
        return table.state.sweep.ended + confirm_wait_us(table.plan)
    return table.next_confirmation_at() if table.suspects else 0


class _FixedCatalogue:
    def __init__(self, plans: list[Plan]) -> None:
        self.latest = Discovery(plans)

    def refresh(self, reason: Hashable) -> None:
        """The tables of one sweep are found once, before it."""


class _BlockingReaders:
    billed = False

    def __init__(self, settings: Pipeline, billed: ByteBudget, errors: dict[str, str]) -> None:
        self._reader, self._errors = Reader(settings, billed), errors
        self._outcomes: list[Outcome] = []

    def start(self, plan: Plan, wanted: list[Wanted]) -> None:
        answer: Answer | ReconcilerError
        try:
            if plan.id in self._errors:
                raise ReconcilerError(self._errors[plan.id])
            answer = self._reader.read(plan, wanted)
            if answer.source_error:
                raise DatabaseError(answer.source_error)
        except ReconcilerError as error:
            answer, self._errors[plan.id] = error, str(error)
        self._outcomes.append(Outcome(plan, wanted, answer))

    def finished(self) -> list[Outcome]:
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def close(self) -> None:
        self._reader.close()


class _BlockingScanner:
    """Sweeps one table after another. The command ends only with the last, so none gains by going beside another."""

    def __init__(self, scan: Callable[[Order], Generator[ScanResult, None, None]]) -> None:
        self._scan = scan
        self._scans: deque[tuple[Task, Generator[ScanResult, None, None]]] = deque()
        self._range_ended = False

    def start(self, order: Order) -> None:
        self._scans.append((order.task, self._scan(order)))

    def take(self) -> tuple[Task, ScanResult] | None:
        """Ends the turn after each range, so that its suspects are confirmed while the next ranges are read."""
        if self._range_ended:
            self._range_ended = False
            return None
        while self._scans:
            task, results = self._scans[0]
            if (found := next(results, None)) is not None:
                self._range_ended = isinstance(found, Checkpoint)
                return task, found
            self._scans.popleft()
        return None

    def close(self) -> None:
        for _, results in self._scans:
            results.close()
