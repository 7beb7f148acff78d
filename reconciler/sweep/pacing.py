"""Holds the sweeps of one database to `sweep.max_rows_per_second`."""

import threading
import time
from typing import Final

from reconciler.core.errors import ReconcilerError

MAX_PAGE_ROWS: Final = 500_000

_PAGES_PER_SECOND: Final = 5


class StoppedError(ReconcilerError):
    """Ends a read whose sweep is over."""


class Allowance:
    """One database's time, which all of its sweeps share. Any thread may reserve some."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = 0.0

    def reserve(self, seconds: float, now: float) -> float:
        """Returns when the reserved time ends. The read is over by now, so one page's time may lie in the past."""
        with self._lock:
            self._free_at = max(self._free_at, now - min(seconds, 1 / _PAGES_PER_SECOND)) + seconds
            return self._free_at


_allowances: dict[str, Allowance] = {}


class Pacer:
    """One sweep's `Pace` on one database."""

    def __init__(self, database: str, rows_per_second: int | None, stopped: threading.Event) -> None:
        self._allowance = _allowances.setdefault(database, Allowance())
        self._rate, self._stopped = rows_per_second, stopped
        self.rows = 0

    @property
    def page_rows(self) -> int:
        return MAX_PAGE_ROWS if self._rate is None else max(1, min(MAX_PAGE_ROWS, self._rate // _PAGES_PER_SECOND))

    def spend(self, rows: int) -> None:
        self.rows += rows
        now = time.monotonic()
        until = now if self._rate is None else self._allowance.reserve(rows / self._rate, now)
        if self._stopped.wait(max(0.0, until - now)):
            raise StoppedError("the sweep was stopped")
