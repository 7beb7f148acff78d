"""A sweep's progress on standard error: a bar on a terminal, and otherwise a line for each long wait."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from reconciler.cli.tables import say
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.durations import show_duration
from reconciler.logs import printable
from reconciler.spelling import counted
from reconciler.status.verdicts import show_time_left

if TYPE_CHECKING:
    from rich.progress import Progress


def _wait(suspects: int, seconds: float) -> str:
    left = show_duration(round(seconds) * SECOND)
    return f"{counted(suspects, 'difference')} may be only lag; reading again in {left} (sweep.confirm_after)"


class _Lines:
    def __init__(self) -> None:
        self._seconds = 0.0

    def scanning(self, plan: Plan, rows: int, share: float) -> None:
        self._seconds = 0.0

    def waiting(self, suspects: int, seconds: float) -> None:
        if seconds > self._seconds + 1:
            say(_wait(suspects, seconds))
        self._seconds = seconds

    def close(self) -> None:
        sys.stderr.flush()


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    return Progress(*columns, console=Console(stderr=True), transient=True)


class _Bar:
    def __init__(self) -> None:
        self._progress = progress_bar()
        self._task = self._progress.add_task("", total=None)
        self._longest = self._began = 0.0
        self._progress.start()

    def scanning(self, plan: Plan, rows: int, share: float) -> None:
        self._began = self._began if rows or share else time.monotonic()
        description = f"{printable(plan.name)}: {rows:,} rows read"
        if 0 < share < 1:
            description += f", about {show_time_left((time.monotonic() - self._began) * (1 - share) / share)} left"
        self._progress.update(self._task, description=description, completed=min(share, 0.99), total=1)

    def waiting(self, suspects: int, seconds: float) -> None:
        self._longest = max(self._longest, seconds)
        done = self._longest - seconds
        self._progress.update(self._task, description=_wait(suspects, seconds), completed=done, total=self._longest)

    def close(self) -> None:
        self._progress.stop()


@contextmanager
def sweep_progress() -> Iterator[_Bar | _Lines]:
    with closing(_Bar() if sys.stderr.isatty() else _Lines()) as progress:
        yield progress
