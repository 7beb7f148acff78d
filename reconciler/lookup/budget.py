"""What look-ups and sweeps may cost a pipeline's databases."""

import threading
from collections import deque
from collections.abc import Sequence

import msgspec

from reconciler.config import Pipeline
from reconciler.core.catalogue import Column, Table
from reconciler.core.errors import ReconcilerError
from reconciler.core.protocols import Billed, BilledByTime, Database
from reconciler.core.versions import SECOND
from reconciler.durations import now_us, show_duration
from reconciler.plugins import least_billed_s

_MINUTE_US = 60 * SECOND
_SLICES_PER_MINUTE = 30
_DAY_US = 86_400 * SECOND


class OverBudgetError(ReconcilerError):
    """The read was not made, and waits."""


class KeyBudget:
    """No minute, wherever it starts, has more keys than this.

    Half can be spent at once. The other half comes a little every few seconds, so a table with a large backlog cannot
    leave the others with nothing for the rest of the minute.
    """

    def __init__(self, per_minute: int) -> None:
        slices = max(min(_SLICES_PER_MINUTE, per_minute // 2), 1)
        self._paced = _Window(per_minute // 2 // slices, _MINUTE_US // slices + 1)
        self._burst = _Window(per_minute - self._paced.keys * slices, _MINUTE_US)

    def left(self, now: int) -> int:
        return self._burst.left(now) + self._paced.left(now)

    def is_tight(self, now: int) -> bool:
        """Whether only the paced half is left."""
        return not self._burst.left(now)

    def spend(self, keys: int, now: int) -> None:
        at_once = min(keys, self._burst.left(now))
        self._burst.spend(at_once, now)
        self._paced.spend(keys - at_once, now)


class _Window:
    """No stretch of this length has more keys than this."""

    def __init__(self, keys: int, length_us: int) -> None:
        self.keys, self._length_us = keys, length_us
        self._spent: deque[tuple[int, int]] = deque()
        self._total = 0

    def left(self, now: int) -> int:
        while self._spent and self._spent[0][0] <= now - self._length_us:
            self._total -= self._spent.popleft()[1]
        return self.keys - self._total

    def spend(self, keys: int, now: int) -> None:
        self._spent.append((now, keys))
        self._total += keys


class ByteBudget:
    """For databases that bill by the byte. A day is UTC's. Any thread may charge."""

    def __init__(self, per_day: int, stored: bytes | None = None) -> None:
        self._per_day = per_day
        self._day, self._spent = msgspec.msgpack.decode(stored, type=tuple[int, int]) if stored else (0, 0)
        self._lock = threading.Lock()
        self.elsewhere = 0
        """What the rest of a cluster has spent today."""

    def charge(self, database: Database, table: Table, columns: Sequence[Column], keys: int | None = None) -> None:
        """Before a scan, or a fetch of that many keys. Raises OverBudgetError."""
        if not isinstance(database, Billed):
            return
        cost = database.estimate_bytes(table, columns, keys)
        with self._lock:
            spent = self.spent_today() or 0
            if (total := spent + self.elsewhere) + cost > self._per_day:
                raise OverBudgetError(
                    f"reading {table.name} would bill {cost:,} bytes, and {total:,} of {self._per_day:,} are spent "
                    "today; it waits for midnight UTC, or raise lookups.max_bytes_per_day"
                )
            self._day, self._spent = now_us() // _DAY_US, spent + cost

    def spent_today(self) -> int | None:
        """None if nothing was ever billed."""
        return None if not self._day else self._spent if self._day == now_us() // _DAY_US else 0

    def bytes_today(self) -> int | None:
        return self.spent_today()

    def stored(self) -> bytes | None:
        return msgspec.msgpack.encode((self._day, self._spent)) if self._day else None


class AwakeBudget(ByteBudget):
    """Counts seconds instead, for a database that bills for the time it is awake. Reads that overlap share theirs."""

    _awake_until_s = 0

    def charge(self, database: Database, table: Table, columns: Sequence[Column], keys: int | None = None) -> None:
        if not isinstance(database, BilledByTime):
            return
        with self._lock:
            now, spent = now_us(), self.spent_today() or 0
            until_s = now // SECOND + database.least_billed_s
            cost = min(database.least_billed_s, until_s - self._awake_until_s)
            if (total := spent + self.elsewhere) + cost > self._per_day:
                raise OverBudgetError(
                    f"reads have kept the warehouse awake for {show_duration(total * SECOND)} today, so {table.name} "
                    "waits for midnight UTC; raise lookups.max_awake_per_day, or lengthen lookups.every"
                )
            self._day, self._spent, self._awake_until_s = now // _DAY_US, spent + cost, until_s

    def bytes_today(self) -> None:
        return None


def daily_budget(pipeline: Pipeline, stored: bytes | None = None) -> ByteBudget:
    """In the unit by which the pipeline's warehouse bills."""
    if pipeline.warehouse and least_billed_s(pipeline.warehouse.address):
        return AwakeBudget(pipeline.lookups.max_awake_per_day // SECOND, stored)
    return ByteBudget(pipeline.lookups.max_bytes_per_day, stored)


def add_stored(stored: Sequence[bytes]) -> bytes:
    """Several budgets as one."""
    days = [msgspec.msgpack.decode(value, type=tuple[int, int]) for value in stored]
    latest = max(days)[0]
    return msgspec.msgpack.encode((latest, sum(spent for day, spent in days if day == latest)))
