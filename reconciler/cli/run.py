"""`run`: the daemon."""

import _thread
import logging
import signal
import threading
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler import logs
from reconciler.core.errors import ReconcilerError

if TYPE_CHECKING:
    from reconciler.config import Config

log = logging.getLogger(__name__)

LogFormat = StrEnum("LogFormat", ["plain", "json"])
LogLevel = StrEnum("LogLevel", ["debug", "info", "warning", "error"])


def run(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config file.")],
    cluster: Annotated[bool, typer.Option("--cluster", help="Run as one worker of a cluster.")] = False,
    log_format: Annotated[LogFormat, typer.Option(case_sensitive=False, help="Of standard error.")] = LogFormat.plain,
    log_level: Annotated[LogLevel, typer.Option(case_sensitive=False, help="The least to log.")] = LogLevel.info,
) -> None:
    """Run the daemon until SIGTERM or Ctrl-C."""
    stop = stop_on_signals()
    logs.configure(as_json=log_format is LogFormat.json, level=log_level)
    try:
        from reconciler.config import load_config

        config = load_config(path)
        logs.hide(config.secrets())
        if cluster:
            from reconciler.runtime.cluster.worker import run_worker

            run_worker(config, stop)
        else:
            _run_alone(config, stop)
        log.info("stopped")
    except Exception as error:
        if log_format is LogFormat.plain:
            raise
        log.error("%s", error, exc_info=not isinstance(error, ReconcilerError))
        raise typer.Exit(2) from None


def _run_alone(config: "Config", stop: threading.Event) -> None:
    from reconciler.runtime.local import Daemon
    from reconciler.runtime.recorder import recording
    from reconciler.web.server import serve, url_of

    with Daemon(config) as daemon, serve(daemon.service, config) as address, recording(daemon.service, config):
        log.info("listening on %s", url_of(address))
        daemon.run(stop)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # On a thread, because the handler may have interrupted one that holds the event's lock.
        signal.signal(number, lambda *_: _thread.start_new_thread(stop.set, ()))
    return stop
