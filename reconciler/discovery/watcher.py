"""Keeps discovering a pipeline's tables, and keeps checking that its databases answer."""

import logging
import threading
import time
from collections.abc import Collection
from contextlib import closing

from reconciler.config import Pipeline
from reconciler.core.errors import DatabaseError
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.discovery.tables import Discovery, discover
from reconciler.plugins import open_database

log = logging.getLogger(__name__)

_PING_S = 15.0
_MAX_RETRY_S = 15.0
_MIN_PAUSE_S = 10.0


class CatalogueWatcher:
    def __init__(self, name: str, pipeline: Pipeline, previous: Collection[Plan]) -> None:
        self.latest: Discovery | None = None
        self._name, self._pipeline, self._previous = name, pipeline, previous
        self._hurried = False

    def hurry(self) -> None:
        """Something hints that a table has changed."""
        self._hurried = True

    def keep_discovering(self, stop: threading.Event) -> None:
        retry_s = 0.0
        while not stop.is_set():
            self._hurried = False
            self._publish(discover(self._name, self._pipeline, self._previous))
            every_s = self._pipeline.discover_every / SECOND
            if self.latest and self.latest.errors:
                retry_s = min(2 * retry_s or 1.0, _MAX_RETRY_S, every_s)
                stop.wait(retry_s)
            else:
                retry_s = 0.0
                self._rest(stop, every_s)

    def _publish(self, discovery: Discovery) -> None:
        before = self.latest.errors if self.latest else {}
        for side in discovery.errors.keys() - before.keys():
            log.warning("%s: the %s cannot be read, and is tried again: %s", self._name, side, discovery.errors[side])
        for side in before.keys() - discovery.errors.keys():
            log.info("%s: the %s answers again", self._name, side)
        self.latest, self._previous = discovery, discovery.plans

    def _rest(self, stop: threading.Event, seconds: float) -> None:
        began = pinged = time.monotonic()
        while not stop.wait(min(seconds, 0.5)) and (now := time.monotonic()) < began + seconds:
            if self._hurried and now >= began + _MIN_PAUSE_S:
                return
            if now >= pinged + _PING_S:
                if not self._answers():
                    return
                pinged = time.monotonic()

    def _answers(self) -> bool:
        """An idle table is not read, so nothing else would notice a database that is down."""
        try:
            for connection in filter(None, (self._pipeline.source, self._pipeline.warehouse)):
                with closing(open_database(connection.address)) as database:
                    database.schemas()
        except DatabaseError:
            return False
        return True
