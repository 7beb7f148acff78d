"""An in-memory DuckDB that does for a lake what its files cannot: filters, queries and joins with deleted keys."""

import tempfile
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from connectors.sql.database import BATCH_ROWS

_MEMORY_LIMIT = "200MB"
"""What does not fit goes to a temporary directory."""


class Scratch:
    """Serves one read. DuckDB starts when it is first needed, which a plain scan never does."""

    def __init__(self) -> None:
        self._directory: tempfile.TemporaryDirectory[str] | None = None

    @cached_property
    def db(self) -> duckdb.DuckDBPyConnection:
        self._directory = tempfile.TemporaryDirectory(prefix="reconciler-lake-", ignore_cleanup_errors=True)
        db = duckdb.connect(
            config={
                "memory_limit": _MEMORY_LIMIT,
                "temp_directory": self._directory.name,
                "autoinstall_known_extensions": False,
            }
        )
        return db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET enable_external_access = false")

    def run(self, sql: str, batch: pa.RecordBatch) -> Any:
        """A statement that reads the table `_batch`. Returns a SELECT's relation."""
        self.db.register("_batch", pa.Table.from_batches([batch]))
        return self.db.sql(sql)

    def evaluate(self, expression: str, values: pa.Array) -> pa.Array:
        """An expression of `value`, for each of the values."""
        batch = pa.RecordBatch.from_arrays([values], ["value"])
        return self.run(f"SELECT {expression} FROM _batch", batch).to_arrow_table().column(0).combine_chunks()

    def matching(self, batch: pa.RecordBatch, condition: str) -> pa.Array:
        """For each row, whether it meets the condition."""
        places = row_numbers(batch.num_rows)
        found = self.run(f"SELECT _place FROM _batch WHERE ({condition}\n)", batch.append_column("_place", places))
        return pc.is_in(places, found.to_arrow_table().column(0))

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self.db.cursor() as cursor:  # Another statement on the same cursor would end the result.
            yield from cursor.execute("SET TimeZone = 'UTC'").sql(sql).to_arrow_reader(BATCH_ROWS)

    def close(self) -> None:
        if self._directory:
            self.db.interrupt()
            self.db.close()
            self._directory.cleanup()


def row_numbers(rows: int) -> pa.Array:
    return pc.indices_nonzero(pc.is_null(pa.nulls(rows))).cast(pa.int64())
