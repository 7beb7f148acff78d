"""Keeps discovering a pipeline's tables, and keeps checking that its databases answer."""

import logging
import threading
import time
from collections.abc import Collection, Hashable
from contextlib import closing

from reconciler.config import Pipeline
from reconciler.core.errors import DatabaseError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.discovery.facts import Facts
from reconciler.discovery.tables import Discovery, discover
from reconciler.plugins import open_database

log = logging.getLogger(__name__)

_PING_S = 15.0
_MIN_PAUSE_S = 1.0
_MAX_PAUSE_WHILE_DOWN_S = 15.0
_PAUSE_PER_ERROR_AGE = 0.25
"""A table that has been in error for a minute is tried every 15 s, and one that always is costs no extra discovery."""
_PAUSE_PER_DURATION = 4
"""Early discoveries take at most a fifth of the time."""
_MAX_REASONS = 10_000


class CatalogueWatcher:
    def __init__(self, name: str, pipeline: Pipeline, previous: Collection[Plan], facts: Facts | None = None) -> None:
        self.latest: Discovery | None = None
        self._name, self._pipeline, self._previous, self._facts = name, pipeline, previous, facts
        self._every_s = pipeline.discover_every / SECOND
        self._asked = False
        self._reasons: dict[Hashable, float] = {}
        """When each was last given."""
        self._failing_since: dict[str, float] = {}
        """For each table in error, and each database that does not answer."""

    def refresh(self, reason: Hashable) -> None:
        """One discovery answers a reason, such as a table that is not watched, for as long as it keeps coming."""
        now, last = time.monotonic(), self._reasons.pop(reason, None)
        self._asked |= last is None or now > last + self._every_s
        self._reasons[reason] = now
        if len(self._reasons) > _MAX_REASONS:
            del self._reasons[next(iter(self._reasons))]

    def keep_discovering(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._asked, began = False, time.monotonic()
            discovery = discover(self._name, self._pipeline, self._previous, self._facts)
            self._publish(discovery)
            shortest_s = max(_MIN_PAUSE_S, _PAUSE_PER_DURATION * (time.monotonic() - began))
            self._wait(stop, shortest_s, self._pause_s(discovery, shortest_s))

    def _publish(self, discovery: Discovery) -> None:
        before, now = self.latest.errors if self.latest else {}, time.monotonic()
        for side in discovery.errors.keys() - before.keys():
            log.warning("%s: the %s cannot be read, and is tried again: %s", self._name, side, discovery.errors[side])
        for side in before.keys() - discovery.errors.keys():
            log.info("%s: the %s answers again", self._name, side)
        failing = (*discovery.errors, *(plan.name for plan in discovery.plans if plan.error))
        self._failing_since = {name: self._failing_since.get(name, now) for name in failing}
        self.latest, self._previous = discovery, discovery.plans

    def _pause_s(self, discovery: Discovery, shortest_s: float) -> float:
        if not self._failing_since:
            return self._every_s
        youngest_s = time.monotonic() - max(self._failing_since.values())
        longest_s = min(self._every_s, _MAX_PAUSE_WHILE_DOWN_S) if discovery.errors else self._every_s
        return min(max(shortest_s, _PAUSE_PER_ERROR_AGE * youngest_s), longest_s)

    def _wait(self, stop: threading.Event, shortest_s: float, seconds: float) -> None:
        began = pinged = time.monotonic()
        while not stop.wait(min(seconds, 0.25)) and (now := time.monotonic()) < began + seconds:
            if self._asked and now >= began + shortest_s:
                return
            if now >= pinged + _PING_S:
                if not self._answers():
                    return
                pinged = time.monotonic()

    def _answers(self) -> bool:
        """An idle table is not read, so nothing else would notice a database that is down."""
        try:
            for connection in filter(None, (self._pipeline.source, self._pipeline.warehouse)):
                for address in (connection.address, *connection.address.others):
                    with closing(open_database(address)) as database:
                        database.schemas()
        except DatabaseError:
            return False
        return True
