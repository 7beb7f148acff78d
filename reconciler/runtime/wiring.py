"""Plugs real Kafka and databases into the engine's ports, for each pipeline of the config."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import TypeAlias

from reconciler.config import Config
from reconciler.discovery.connect.watcher import ConnectWatcher
from reconciler.discovery.watcher import CatalogueWatcher
from reconciler.engine.loop import Engine
from reconciler.engine.ports import Ports, Stream
from reconciler.lookup.budget import daily_budget
from reconciler.lookup.pool import ReaderPool
from reconciler.lookup.source_thread import BackgroundSourceReader
from reconciler.runtime.threads import Threads
from reconciler.status.verdicts import leftover_notice
from reconciler.stream.tailer import Tailer
from reconciler.stream.waiting import WaitingStream
from reconciler.sweep.scanner import BackgroundScanner

log = logging.getLogger(__name__)

OpenTailer: TypeAlias = Callable[..., Tailer]


class Pipelines:
    """Belongs to the thread that folds. Connects to nothing until `keep_running` is called."""

    def __init__(self, config: Config, engine: Engine, open_tailer: OpenTailer) -> None:
        self.config, self._engine, self._open_tailer = config, engine, open_tailer
        self._running: dict[str, tuple[ExitStack, Threads]] = {}
        self._connect: dict[str, ConnectWatcher] = {}
        try:
            for name in config.pipelines:
                self._start(name)
        except BaseException:
            self.close()
            raise
        self._warn_of_leftovers()

    def keep_running(self) -> None:
        """Before each turn. Raises the error that ended a pipeline's thread."""
        self._follow_connectors()
        for _, threads in self._running.values():
            threads.keep_running()

    def reconfigure(self, config: Config) -> None:
        """A pipeline whose settings have changed goes on from the ledger, as after a restart. Others are left alone."""
        former, self.config = self.config, config
        shared_changed = (config.kafka, config.spark) != (former.kafka, former.spark)
        for name in former.pipelines.keys() - config.pipelines.keys():
            self._stop(name)
        for name, settings in config.pipelines.items():
            if name not in former.pipelines:
                self._start(name)
            elif shared_changed or settings != former.pipelines[name]:
                self._restart(name)
        self._warn_of_leftovers()

    def close(self) -> None:
        for _, threads in self._running.values():
            threads.ask_to_stop()
        for name in list(self._running):
            self._stop(name)

    def _restart(self, name: str) -> None:
        self._stop(name)
        self._start(name)

    def _start(self, name: str) -> None:
        config, ledger = self.config, self._engine.ledger
        notes = ledger.notes(f"{name}/")
        with ExitStack() as stack:
            watcher = self._open_catalogue(name)
            connect = watcher if isinstance(watcher, ConnectWatcher) else None
            settings, tailer = connect.settings if connect else config.pipelines[name], None
            stream: Stream | None = None
            if connect and not connect.has_settings:
                stream = WaitingStream(lambda: connect.error)
            elif settings.streams:
                stream = tailer = stack.enter_context(closing(self._open_tailer(name, settings, config.kafka, notes)))
            threads = stack.enter_context(closing(Threads(name)))
            if connect:
                threads.add(connect.keep_asking)
            billed = daily_budget(settings, notes.get(f"{name}/billed"))
            scanner = BackgroundScanner(config, config.state_dir / "sweeps" / name, billed)
            if tailer:
                threads.add(tailer.topic_watcher.keep_watching)
            source = BackgroundSourceReader(settings.source) if tailer and settings.source and ledger.leading else None
            if source:
                threads.add(source.keep_reading)
            if ledger.leading:
                threads.add(watcher.keep_discovering)
                threads.add(scanner.keep_sweeping)
            readers = ReaderPool(settings, billed, threads.add)
            self._engine.start(name, settings, Ports(watcher, stream, readers, scanner, billed, source))
            self._running[name] = stack.pop_all(), threads

    def _open_catalogue(self, name: str) -> CatalogueWatcher | ConnectWatcher:
        settings, former = self.config.pipelines[name], self._connect.pop(name, None)
        known = [table.plan for table in self._engine.ledger.tables.values() if table.plan.pipeline == name]
        if settings.connect is None:
            return CatalogueWatcher(name, settings, known)
        self._connect[name] = ConnectWatcher(name, settings, self.config.state_dir, known, former)
        return self._connect[name]

    def _follow_connectors(self) -> None:
        for name in [name for name, connect in self._connect.items() if connect.outdated and name in self._running]:
            log.info("%s: starting with its connectors' present settings", name)
            self._restart(name)

    def _stop(self, name: str) -> None:
        self._engine.stop(name)
        self._running.pop(name)[0].close()

    def _warn_of_leftovers(self) -> None:
        for name in self._engine.leftover_pipelines():
            log.warning("%s", leftover_notice(name))
