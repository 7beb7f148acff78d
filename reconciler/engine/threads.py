"""The threads beside the one that folds. One that dies takes the daemon with it, rather than leave it half blind."""

import threading
import time
from collections.abc import Callable

_JOIN_S = 3.0


class Threads:
    def __init__(self) -> None:
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failure: BaseException | None = None

    def start(self, name: str, work: Callable[[threading.Event], None]) -> None:
        def run() -> None:
            try:
                work(self._stop)
            except BaseException as failure:
                self._failure = failure

        # A daemon thread, because one that waits for a frozen database must not delay the exit.
        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        self._stop.set()
        deadline = time.monotonic() + _JOIN_S
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
