"""Runs scans in a process of their own, so that their memory and their crashes are not the daemon's."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from reconciler.core.errors import ReconcilerError
from reconciler.sweep.job import SweepJob
from reconciler.sweep.scan import scan_table
from reconciler.verdict.observations import Checkpoint, Reading, Swept


class ScanProcess:
    """Started by its first scan, and kept for the next."""

    def __init__(self) -> None:
        self._child: tuple[BaseProcess, Connection] | None = None

    def scan(self, job: SweepJob, stop: threading.Event) -> Iterator[list[Reading] | Swept]:
        """As `scan_table`. Yields nothing more once `stop` is set."""
        process, pipe = self._child = self._child or _spawn()
        try:
            pipe.send(job)
            while not stop.is_set():
                if not pipe.poll(0.2):
                    continue
                found = pipe.recv()
                if isinstance(found, ReconcilerError):
                    raise found
                yield found
                if isinstance(found, Swept):
                    return
        except (EOFError, OSError):
            process.join(5)
            code = process.exitcode or 0
            self.close()
            how = (
                f"by signal {-code}; if it ran out of memory, lower sweep.memory_limit" if code < 0 else f"with {code}"
            )
            raise ReconcilerError(f"the sweep's process ended {how}") from None

    def close(self) -> None:
        if self._child is not None:
            process, pipe = self._child
            self._child = None
            process.kill()
            process.join()
            pipe.close()


def _spawn() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), name="sweep", daemon=True)
    process.start()
    theirs.close()
    return process, ours


def _serve(pipe: Connection) -> None:
    # Ctrl-C reaches the whole process group, and the daemon ends this process itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # On a machine that is short of processors, the stream comes first.
    os.nice(5)
    while True:
        try:
            job = pipe.recv()
        except EOFError:
            return
        try:
            for found in scan_table(job, lambda rows, share: None):
                if not isinstance(found, Checkpoint):
                    pipe.send(found)
        except Exception as error:
            text = str(error) if isinstance(error, ReconcilerError) else f"{type(error).__name__}: {error}"
            pipe.send(ReconcilerError(job.source.scrub(job.warehouse.scrub(text))))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
