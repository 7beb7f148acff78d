"""Holds a range's rows until they are compared, so that no statement stays open while it waits for its turn."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Final

from reconciler.core.errors import ReconcilerError

if TYPE_CHECKING:
    import pyarrow as pa

_MEMORY_BYTES: Final = 16 * 2**20


class RowBuffer:
    """What does not fit in memory goes to a file that has no name, and so is gone even after a kill."""

    def __init__(self, directory: Path) -> None:
        self.rows = 0
        self.held: list[pa.RecordBatch] = []
        """The rows that are in memory."""
        self._directory, self._bytes = directory, 0
        self._file: IO[bytes] | None = None
        self._sizes: list[int] = []

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def extend(self, batches: Iterable["pa.RecordBatch"]) -> None:
        for batch in batches:
            if not batch.num_rows:
                continue
            self.rows, self._bytes = self.rows + batch.num_rows, self._bytes + batch.nbytes
            if self._bytes <= _MEMORY_BYTES or not self.held:
                self.held.append(batch)
            else:
                self._spill(batch)

    def keep(self, batches: list["pa.RecordBatch"]) -> None:
        """In place of `held`, where that is all of the rows."""
        self.held, self.rows = batches, sum(batch.num_rows for batch in batches)

    def drain(self) -> Iterator["pa.RecordBatch"]:
        """Once only."""
        import pyarrow as pa

        held, self.held = self.held, []
        yield from held
        if self._file is not None:
            with self._file as file:
                file.seek(0)
                for size in self._sizes:
                    yield pa.ipc.read_record_batch(pa.py_buffer(file.read(size)), held[0].schema)

    def _spill(self, batch: "pa.RecordBatch") -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            self._sizes.append(self._file.write(batch.serialize()))
        except OSError as error:
            raise ReconcilerError(
                f"cannot write to {self._directory}: {error.strerror}; free some disk there"
            ) from None
