"""Keeps asking Kafka Connect about one pipeline's connectors. While it is away, its last answer stands."""

import logging
import threading
from collections.abc import Collection, Hashable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from reconciler.config import Pipeline
from reconciler.core.errors import ConfigError, ReconcilerError
from reconciler.core.plan import Plan
from reconciler.discovery.connect.api import ConnectApi
from reconciler.discovery.connect.connectors import Connectors
from reconciler.discovery.connect.reading import Reading
from reconciler.discovery.tables import CONNECTORS, Discovery
from reconciler.discovery.watcher import CatalogueWatcher

log = logging.getLogger(__name__)

_POLL_S = 2.0


class ConnectWatcher:
    """The catalogue of a pipeline that has `connect`: the discovered tables, with their connectors' present state.

    Its settings are those that the connectors had when it was made. Once they differ it is `outdated`, and the pipeline
    must be started again with a new one.
    """

    def __init__(
        self, name: str, pipeline: Pipeline, state_dir: Path, plans: Collection[Plan], former: "ConnectWatcher | None"
    ) -> None:
        """Does not connect. `plans` are the ledger's."""
        self._name, self._pipeline, self._plans = name, pipeline, list(plans)
        self._file = state_dir / "connect" / f"{name}.json"
        self._reading: Reading | None = None
        with suppress(OSError, msgspec.DecodeError, ConfigError):
            self._recall(former._reading if former else None)
        self._first = first = self._reading
        self.settings = first.settings if first else pipeline
        self._tables = CatalogueWatcher(name, self.settings, plans, first.facts) if first else None
        self.error: str | None = None
        """Why the last request failed."""
        self._shown: tuple[object, object, Discovery | None] = None, None, None

    @property
    def has_settings(self) -> bool:
        return self._first is not None

    @property
    def outdated(self) -> bool:
        return self._reading is not self._first and _configs(self._reading) != _configs(self._first)

    @property
    def latest(self) -> Discovery | None:
        found, state = (self._tables.latest, self._reading) if self._tables else (None, self.error)
        if found is not self._shown[0] or state is not self._shown[1]:
            self._shown = found, state, self._with_state(found, state)
        return self._shown[2]

    def refresh(self, reason: Hashable) -> None:
        if self._tables:
            self._tables.refresh(reason)

    def keep_discovering(self, stop: threading.Event) -> None:
        if self._tables:
            self._tables.keep_discovering(stop)

    def keep_asking(self, stop: threading.Event) -> None:
        assert self._pipeline.connect is not None
        with closing(ConnectApi(self._pipeline.connect.address, self._pipeline.connect.ca_file)) as api:
            self._ask(api)
            while not stop.wait(_POLL_S):
                self._ask(api)

    def _with_state(self, found: Discovery | None, state: Reading | str | None) -> Discovery | None:
        if isinstance(state, str):
            return Discovery(self._plans, {CONNECTORS: state})
        return state.annotated(found) if found and state else None

    def _ask(self, api: ConnectApi) -> None:
        named, known = self._pipeline.connect, self._reading.connectors if self._reading else None
        assert named is not None
        try:
            connectors = api.connectors(named.source, named.sink, known)
            if connectors != known:
                self._reading = Reading.of(self._pipeline, connectors)
                self._log_states(connectors, known)
                self._store(connectors)
        except ReconcilerError as error:
            if self.error is None:
                then = "its last answer stands" if known else "the pipeline waits"
                log.warning("%s: %s; %s", self._name, error, then)
            if str(error) != self.error:
                self.error = str(error)
            return
        if self.error:
            log.info("%s: Kafka Connect answers again", self._name)
        self.error = None

    def _log_states(self, connectors: Connectors, known: Connectors | None) -> None:
        before = {connector.name: connector.down for connector in known.all} if known else {}
        for connector in connectors.all:
            if connector.down != before.get(connector.name):
                level = logging.WARNING if connector.down else logging.INFO
                log.log(level, "%s: the connector %s %s", self._name, connector.name, connector.down or "runs again")

    def _recall(self, former: Reading | None) -> None:
        named = self._pipeline.connect
        assert named is not None
        known = former.connectors if former else msgspec.json.decode(self._file.read_bytes(), type=Connectors)
        if [tuple(c.name for c in role) for role in (known.sources, known.sinks)] == [named.source, named.sink]:
            self._reading = Reading.of(self._pipeline, known)

    def _store(self, connectors: Connectors) -> None:
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            (written := self._file.with_suffix(".new")).write_bytes(msgspec.json.encode(connectors))
            written.replace(self._file)
        except OSError as error:
            log.warning("%s cannot be written (%s), so a restart will need Kafka Connect", self._file, error.strerror)


def _configs(reading: Reading | None) -> list[dict[str, str]]:
    return [connector.settings for connector in reading.connectors.all] if reading else []
