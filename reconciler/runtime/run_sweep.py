"""`run_sweep`: all that `reconciler sweep` does, but for printing."""

from collections.abc import Iterable
from datetime import date
from itertools import islice

from msgspec import Struct

from reconciler.config.given import GivenConfig, config_from
from reconciler.core.plan import Plan
from reconciler.discovery.choosing import choose_tables
from reconciler.moments import parse_window
from reconciler.runtime.once import ProgressListener, one_sweep
from reconciler.status.types import StuckKey, TableStatus
from reconciler.sweep.windows import Window


class SweepResult(Struct, frozen=True):
    tables: list[TableStatus]
    keys: list[StuckKey]
    """The findings, if they were asked for."""
    problems: list[str]
    """Why a pipeline has no table here."""

    @property
    def ok(self) -> bool:
        """Whether `sweep --strict` would exit 0."""
        return not self.problems and all(table.verdict == "ok" for table in self.tables)


def run_sweep(
    config: GivenConfig,
    tables: str | Iterable[str] | None = None,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    keys: bool | int = False,
    progress: ProgressListener | None = None,
) -> SweepResult:
    """Sweeps every table, or those named, and waits until each difference is confirmed.

    `keys` is True for all findings, or the most to list. Raises ReconcilerError for a bad config, or if no table can be
    found. A table that cannot be read has an `error`.
    """
    config = config_from(config)
    window = Window(*parse_window(*(None if at is None else str(at) for at in (since, until))))
    chosen = choose_tables(config, [tables] if isinstance(tables, str) else list(tables or ()), "swept")
    with one_sweep(config, progress or _Silent(), window) as one:
        statuses = one.run(chosen.plans)
        return SweepResult(statuses, list(islice(one.findings(), None if keys is True else keys)), chosen.problems)


class _Silent:
    def scanning(self, plan: Plan, rows: int, share: float) -> None:
        pass

    def waiting(self, suspects: int, seconds: float) -> None:
        pass
