"""What every connector does with its connection: lend it, drop it after a failure, and explain the failure."""

import contextlib
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, ClassVar, TypeVar

from reconciler.core.address import Address
from reconciler.core.catalogue import Table
from reconciler.core.errors import DatabaseError

# Servers and firewalls drop idle connections, and the next statement would fail for no fault of the database.
_MAX_IDLE_S = 50
_T = TypeVar("_T")


class Connector(ABC):
    _keeps_connection: ClassVar[bool] = True

    def __init__(self, address: Address) -> None:
        self._address = address
        self._idle: Any = None
        self._idle_since = 0.0

    @abstractmethod
    def _connect(self) -> Any:
        """A read-only connection, with a `close` method."""

    @abstractmethod
    def _explain(self, error: Exception) -> tuple[type[DatabaseError], str] | None:
        """What to raise for an error of the driver's; None for any other."""

    def close(self) -> None:
        connection, self._idle = self._idle, None
        _close(connection)

    @contextlib.contextmanager
    def _session(self, table: Table | None = None) -> Iterator[Any]:
        """Lends the connection, so a call made during an unfinished scan gets another. A failure closes it."""
        if time.monotonic() - self._idle_since > _MAX_IDLE_S:
            self.close()
        connection, self._idle = self._idle, None
        try:
            connection = connection or self._connect()
            yield connection
            if self._keeps_connection and self._idle is None:
                self._idle, self._idle_since, connection = connection, time.monotonic(), None
        except Exception as error:
            explained = (type(error), str(error)) if isinstance(error, DatabaseError) else self._explain(error)
            if explained is None:
                raise
            raise self._error(table, explained[1], explained[0]) from None
        finally:
            _close(connection)

    def _error(self, table: Table | None, cause: str, kind: type[DatabaseError] = DatabaseError) -> DatabaseError:
        what = "" if table is None else "the query on " if table.query else f"{table.schema}.{table.name} in "
        return kind(f"cannot read {what}{self._address}: {' '.join(self._address.scrub(cause).split())[:600]}")


def within(seconds: int, call: Callable[[], _T]) -> _T:
    """Bounds a call into a library that has no time limit of its own. A call that is late is left to end by itself."""
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise DatabaseError(f"no answer in {seconds} s; if it is only slow, raise read_timeout in the URL")
    return outcome.result()


def each_within(seconds: int, items: Iterator[_T]) -> Iterator[_T]:
    """The items may flow for any time, as long as they do flow."""
    while (item := within(seconds, lambda: next(items, None))) is not None:
        yield item


def _close(connection: Any) -> None:
    if connection is not None:
        with contextlib.suppress(Exception):
            connection.close()


def with_fix(cause: str, fixes: Mapping[str, str]) -> str:
    """A driver's message, and the fix of the first regular expression that is found in it."""
    fix = next((fix for sign, fix in fixes.items() if re.search(sign, cause, re.IGNORECASE)), None)
    return f"{cause[:400].rstrip('. ')}; {fix}" if fix else cause
