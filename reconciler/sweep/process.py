"""Runs scans in a process of their own, so that their memory and their crashes are not the daemon's."""

import math
import multiprocessing
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from queue import Empty, SimpleQueue

from reconciler.core.errors import ReconcilerError
from reconciler.sweep.job import SweepJob
from reconciler.sweep.scan import scan_table
from reconciler.sweep.schedule import Moving, ScanResult, Task
from reconciler.verdict.observations import Swept

_REPORT_EVERY_S = 1.0
_BUSY_POLL_S = 0.02


class ScanProcess:
    """Started by its first scan, and kept for the next. Any thread may call `start`, and one thread the rest."""

    def __init__(self, work_dir: Path) -> None:
        self._work_dir = work_dir
        self._child: tuple[BaseProcess, Connection] | None = None
        self._jobs: SimpleQueue[tuple[Task, Future[SweepJob]]] = SimpleQueue()
        self._running: set[Task] = set()

    def start(self, task: Task, job: Future[SweepJob]) -> None:
        """Takes a future that is done. If it holds an error, that is the task's result."""
        self._jobs.put((task, job))

    def results(self, timeout_s: float) -> Iterator[tuple[Task, ScanResult]]:
        """What is ready now, or becomes so within about that time."""
        with suppress(Empty):
            task, job = self._jobs.get(block=not self._running, timeout=timeout_s)
            try:
                self._send(task, job.result())
            except (ReconcilerError, OSError) as error:
                yield task, ReconcilerError(str(error))
        if self._child is None:
            return
        process, pipe = self._child
        try:
            if not pipe.poll(_BUSY_POLL_S):
                return
            task, found = pipe.recv()
        except (EOFError, OSError):
            process.join(5)
            failed, error_ = list(self._running), _ended(process.exitcode or 0)
            self.close()
            yield from ((task, error_) for task in failed)
            return
        if isinstance(found, Swept | ReconcilerError):
            self._running.discard(task)
        yield task, found

    def end_if_idle(self) -> None:
        if self._child is not None and not self._running:
            self.close()

    def close(self) -> None:
        if self._child is not None:
            process, pipe = self._child
            self._child = None
            process.kill()
            process.join()
            pipe.close()
        self._running.clear()
        shutil.rmtree(self._work_dir, ignore_errors=True)

    def _send(self, task: Task, job: SweepJob) -> None:
        if self._child is None:
            # A process that was killed leaves its files behind.
            shutil.rmtree(self._work_dir, ignore_errors=True)
            self._work_dir.mkdir(parents=True)
            self._child = _spawn()
        self._child[1].send((task, job))
        self._running.add(task)


def _ended(code: int) -> ReconcilerError:
    how = f"by signal {-code}; if it ran out of memory, lower sweep.memory_limit" if code < 0 else f"with {code}"
    return ReconcilerError(f"the sweep's process ended {how}")


def _spawn() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), name="sweep", daemon=True)
    process.start()
    theirs.close()
    return process, ours


def _serve(pipe: Connection) -> None:
    """Each scan has a thread."""
    # Ctrl-C reaches the whole process group, and the daemon ends this process itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # On a machine that is short of processors, the stream comes first.
    os.nice(5)
    sending = threading.Lock()

    def send(task: Task, found: ScanResult) -> None:
        with sending:
            pipe.send((task, found))

    with suppress(EOFError):
        while True:
            threading.Thread(target=_scan, args=(*pipe.recv(), send), daemon=True).start()


def _scan(task: Task, job: SweepJob, send: Callable[[Task, ScanResult], None]) -> None:
    told_rows, told_at = -1, -math.inf

    def progress(rows: int, share: float) -> None:
        nonlocal told_rows, told_at
        if rows > told_rows and time.monotonic() - told_at >= _REPORT_EVERY_S:
            told_rows, told_at = rows, time.monotonic()
            send(task, Moving(share))

    # The last result is sent once the scan has cleared up, so that nothing can follow it.
    last: ScanResult = ReconcilerError("the sweep ended without its counts")
    try:
        for found in scan_table(job, progress):
            if isinstance(found, Swept):
                last = found
            else:
                send(task, found)
    except Exception as error:
        text = str(error) if isinstance(error, ReconcilerError) else f"{type(error).__name__}: {error}"
        last = ReconcilerError(job.source.scrub(job.warehouse.scrub(text)))
    send(task, last)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
