"""The threads beside the one that folds. One that dies takes the daemon with it, rather than leave it half blind."""

import threading
import time
from collections.abc import Callable

_JOIN_S = 3.0


class Threads:
    def __init__(self, name: str) -> None:
        self._name, self._stop = name, threading.Event()
        self._added: list[threading.Thread] = []
        self._started: list[threading.Thread] = []
        self._failure: BaseException | None = None

    def add(self, work: Callable[[threading.Event], None]) -> None:
        """The next `keep_running` starts it. `work` must return once its event is set."""

        def run() -> None:
            try:
                work(self._stop)
            except BaseException as failure:
                self._failure = failure

        # A daemon thread, because one that waits for a frozen database must not delay the exit.
        self._added.append(threading.Thread(target=run, name=f"{self._name} {work.__name__}", daemon=True))

    def keep_running(self) -> None:
        """Raises the error that ended a thread."""
        if self._failure is not None:
            raise self._failure
        while self._added:
            self._started.append(self._added.pop())
            self._started[-1].start()

    def ask_to_stop(self) -> None:
        self._stop.set()

    def close(self) -> None:
        self.ask_to_stop()
        deadline = time.monotonic() + _JOIN_S
        for thread in self._started:
            thread.join(max(deadline - time.monotonic(), 0))
