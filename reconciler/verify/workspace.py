"""One DuckDB for many tables, since starting it takes as long as comparing a small one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from duckdb import DuckDBPyConnection

from reconciler.compare.engine import workspace


class KeptWorkspace:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._by_limit: dict[int, DuckDBPyConnection] = {}
        """There is at most one."""

    @contextmanager
    def use(self, memory_limit: int) -> Iterator[DuckDBPyConnection]:
        """A connection of its own. After a failure, the next one starts DuckDB again."""
        if memory_limit not in self._by_limit:
            self.close()
            self._by_limit[memory_limit] = self._stack.enter_context(workspace(memory_limit=memory_limit))
        try:
            with self._by_limit[memory_limit].cursor() as own:
                yield own
        except BaseException:
            self._by_limit.clear()
            # The workspace turns DuckDB's errors into ours as it closes.
            with self._stack:
                raise

    def close(self) -> None:
        self._by_limit.clear()
        self._stack.close()
