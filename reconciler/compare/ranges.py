"""Reads a table's ranges over several connections at once."""

import queue
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Final

import pyarrow as pa

from reconciler.compare.union import open_side
from reconciler.core.address import Address
from reconciler.core.plan import Side
from reconciler.core.protocols import Database, Range

_POLL_SECONDS: Final = 0.1


def read_ranges(address: Address, side: Side, connections: int) -> Generator[pa.RecordBatch, None, None]:
    """Every row once, in batches that hold `side.columns`. Raises the first error of any connection."""
    first = open_side(address, side)
    try:
        parts = split(first, side, connections)
    except BaseException:
        first.close()
        raise
    readers = _Readers(side, parts, backlog=2 * connections)
    others = [open_side(address, side) for _ in range(min(connections, len(parts)) - 1)]
    threads = [threading.Thread(target=readers.read, args=(database,), daemon=True) for database in (first, *others)]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            while (item := readers.results.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item
    finally:
        # A reader that waits for its database is not waited for here; it closes its connection when that answers.
        readers.stopped.set()


def split(database: Database, side: Side, connections: int) -> list[Range]:
    return database.split(side.table, connections) if connections > 1 else [None]


class _Readers:
    def __init__(self, side: Side, parts: list[Range], backlog: int) -> None:
        self.results: queue.Queue[pa.RecordBatch | BaseException | None] = queue.Queue(backlog)
        self.stopped = threading.Event()
        self._side = side
        self._parts = list(reversed(parts))

    def read(self, database: Database) -> None:
        try:
            with closing(database):
                self._read_parts(database)
        except BaseException as error:
            self._hand_over(error)
        else:
            self._hand_over(None)

    def _read_parts(self, database: Database) -> None:
        while not self.stopped.is_set():
            try:
                part = self._parts.pop()
            except IndexError:
                return
            for batch in database.scan(self._side.table, self._side.columns, part):
                if not self._hand_over(batch):
                    return

    def _hand_over(self, item: pa.RecordBatch | BaseException | None) -> bool:
        while not self.stopped.is_set():
            with suppress(queue.Full):
                self.results.put(item, timeout=_POLL_SECONDS)
                return True
        return False
