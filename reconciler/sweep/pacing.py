"""Holds the sweeps of one database to `sweep.max_rows_per_second`."""

import fcntl
import os
import threading
import time
from hashlib import blake2b
from typing import Final

from reconciler.core.errors import ReconcilerError
from reconciler.core.versions import SECOND
from reconciler.sweep.job import SweepJob

MAX_PAGE_ROWS: Final = 500_000

_PAGES_PER_SECOND: Final = 5
_MAX_AHEAD_S: Final = 600
"""More means that the clock was set back."""


class StoppedError(ReconcilerError):
    """Ends a read whose sweep is over."""


class Pacer:
    """One sweep's `Pace` on one database. Any thread may spend.

    Each pipeline's sweeps have a process, and several may read one database. So the time up to which the database's
    allowance is spent is kept in a file.
    """

    def __init__(self, job: SweepJob, url: str, stopped: threading.Event) -> None:
        self._rate, self._stopped = job.max_rows_per_second, stopped
        self._path = job.work_dir.parent / f"{blake2b(url.encode(), digest_size=8).hexdigest()}.pace"
        self.rows = 0

    @property
    def page_rows(self) -> int:
        return MAX_PAGE_ROWS if self._rate is None else max(1, min(MAX_PAGE_ROWS, self._rate // _PAGES_PER_SECOND))

    def spend(self, rows: int) -> None:
        self.rows += rows
        if self._stopped.wait(self._reserve(rows / self._rate) if self._rate and rows else 0):
            raise StoppedError("the sweep was stopped")

    def _reserve(self, seconds: float) -> float:
        """Returns how long to wait. The read is over by now, so up to one page's time may lie in the past."""
        with open(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            now, spent_until = time.time(), int.from_bytes(file.read()) / SECOND
            if spent_until > now + _MAX_AHEAD_S:
                spent_until = now
            spent_until = max(spent_until, now - min(seconds, 1 / _PAGES_PER_SECOND)) + seconds
            file.seek(0)
            file.write(round(spent_until * SECOND).to_bytes(8))
        return max(0.0, spent_until - now)
