"""A connection on which every wait has a time limit, which psycopg's own cursors do not offer."""

import contextlib
import selectors
from collections.abc import Iterator
from typing import Any

import psycopg
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult


class Session:
    def __init__(self, parameters: dict[str, Any], read_timeout_s: int, begin: str, settings: dict[str, Any]) -> None:
        self._connection = psycopg.connect(**parameters, autocommit=True)
        self._wire = self._connection.pgconn
        self._timeout_s = read_timeout_s
        # Settings last for one transaction, or a pooler such as PgBouncer would pass them on to other clients.
        self._begin = f"{begin}; " + "".join(f"SET LOCAL {name} = '{value}'; " for name, value in settings.items())

    def query(self, sql: str, binary: bool = False) -> PGresult:
        with self._transaction(self._timeout_s):
            return self._run(sql, binary)

    def copy(self, sql: str) -> Iterator[bytes]:
        """The result's rows as CSV. They may flow for any time, as long as they do flow."""
        with self._transaction(0):
            self._wire.send_query_params(f"COPY ({sql}) TO STDOUT (FORMAT csv)".encode(), None)
            self._result()
            receive: Any = self._wire.get_copy_data
            while True:
                size, line = receive(1)
                if size > 0:
                    yield line
                elif size == 0:
                    self._wait(selectors.EVENT_READ)
                else:
                    break
            self._finish()

    def cursor(self, sql: str, rows: int) -> Iterator[PGresult]:
        """The result in parts of so many rows, from a server that has no COPY to a client."""
        with self._transaction(self._timeout_s):
            self._run(f"DECLARE reconciler CURSOR FOR {sql}")
            while (result := self._run(f"FETCH FORWARD {rows} FROM reconciler")).ntuples:
                yield result

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _transaction(self, timeout_s: int) -> Iterator[None]:
        """After a failure the connection is closed, which ends the transaction."""
        self._wire.send_query(f"{self._begin}SET LOCAL statement_timeout = {1000 * timeout_s}".encode())
        self._finish()
        yield
        self._wire.send_query(b"ROLLBACK")
        self._finish()

    def _run(self, sql: str, binary: bool = False) -> PGresult:
        # Unlike a simple query, this takes one statement only, so a user's query cannot end the transaction.
        self._wire.send_query_params(sql.encode(), None, result_format=int(binary))
        result = self._result()
        self._finish()
        assert result is not None
        return result

    def _finish(self) -> None:
        while self._result() is not None:
            pass

    def _result(self) -> PGresult | None:
        while self._wire.flush():
            self._wait(selectors.EVENT_READ | selectors.EVENT_WRITE)
        while self._wire.is_busy():
            self._wait(selectors.EVENT_READ)
        result = self._wire.get_result()
        if result is not None and result.status == ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        return result

    def _wait(self, events: int) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._wire.socket, events)
            if not selector.select(self._timeout_s):
                raise psycopg.errors.QueryCanceled(f"no answer in {self._timeout_s} s")
        self._wire.consume_input()


def rows_of(result: PGresult) -> list[list[str | None]]:
    rows = ([result.get_value(row, place) for place in range(result.nfields)] for row in range(result.ntuples))
    return [[None if value is None else value.decode() for value in row] for row in rows]
