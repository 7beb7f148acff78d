"""`run`: the daemon."""

import _thread
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler import logs
from reconciler.core.errors import ReconcilerError

if TYPE_CHECKING:
    from reconciler.config import Config
    from reconciler.status.types import Service

log = logging.getLogger(__name__)

LogFormat = StrEnum("LogFormat", ["plain", "json"])
LogLevel = StrEnum("LogLevel", ["debug", "info", "warning", "error"])


def run(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")],
    cluster: Annotated[bool, typer.Option("--cluster", help="Run as one worker of a cluster.")] = False,
    log_format: Annotated[LogFormat, typer.Option(case_sensitive=False, help="Of standard error.")] = LogFormat.plain,
    log_level: Annotated[LogLevel, typer.Option(case_sensitive=False, help="The least to log.")] = LogLevel.info,
) -> None:
    """Run the daemon until SIGTERM or Ctrl-C. SIGHUP reads the config again."""
    stop, reload = stop_on_signals(), _set_by(signal.SIGHUP)
    logs.configure(as_json=log_format is LogFormat.json, level=log_level)
    try:
        (_run_worker if cluster else _run_alone)(partial(_load, path), stop, reload)
        log.info("stopped")
    except Exception as error:
        if log_format is LogFormat.plain:
            raise
        log.error("%s", error, exc_info=not isinstance(error, ReconcilerError))
        raise typer.Exit(2) from None


def _load(path: Path) -> "Config":
    from reconciler.config import load_config

    config = load_config(path)
    logs.hide(config.secrets())
    return config


def _run_alone(load: Callable[[], "Config"], stop: threading.Event, reload: threading.Event) -> None:
    from reconciler.runtime.local import Daemon
    from reconciler.runtime.recorder import recording
    from reconciler.web.server import serve, url_of

    config = load()
    with Daemon(config, load) as daemon, serve(daemon.service, config) as address, recording(daemon.service, config):
        log.info("listening on %s", url_of(address))
        _reload_when_asked(daemon.service, reload)
        daemon.run(stop)


def _run_worker(load: Callable[[], "Config"], stop: threading.Event, reload: threading.Event) -> None:
    from reconciler.runtime.cluster.worker import Worker

    with Worker(load(), load).serving() as worker:
        _reload_when_asked(worker.service, reload)
        worker.run(stop)


def _reload_when_asked(service: "Service", asked: threading.Event) -> None:
    def keep_reloading() -> None:
        while asked.wait():
            asked.clear()
            with suppress(ReconcilerError):  # The service has logged it.
                service.reload()

    threading.Thread(target=keep_reloading, name="reload", daemon=True).start()


def stop_on_signals() -> threading.Event:
    return _set_by(signal.SIGTERM, signal.SIGINT)


def _set_by(*signals: signal.Signals) -> threading.Event:
    event = threading.Event()
    for number in signals:
        # On a thread, because the handler may have interrupted one that holds the event's lock.
        signal.signal(number, lambda *_: _thread.start_new_thread(event.set, ()))
    return event
