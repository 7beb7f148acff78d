"""The local engine: reads a table range by range, several at once, and compares each in turn."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from typing import TYPE_CHECKING, Final, TypeVar

from reconciler.compare.pairs import comparison_of
from reconciler.durations import now_us
from reconciler.sweep.background import in_background
from reconciler.sweep.job import OnProgress, SweepJob
from reconciler.sweep.methods import RangeRead, RangeReader
from reconciler.sweep.ranges import KeyRange, RangeQueue, range_position
from reconciler.sweep.sides import SideReader
from reconciler.sweep.totals import Counts, Piece, RangeDone, Totals, equal_counts

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

    from reconciler.compare.engine import Comparison

T = TypeVar("T")

_PROGRESS_S: Final = 0.25


class LocalScan:
    """`totals` is what `add_up` makes of the pieces, and so is up to date whenever the next one is asked for."""

    def __init__(
        self, job: SweepJob, totals: Totals, open_db: Callable[[], "DuckDBPyConnection"], progress: OnProgress
    ) -> None:
        self._job, self._totals, self._open_db, self._progress = job, totals, open_db, progress
        self._source, self._warehouse = (SideReader(job, address, side) for address, side in job.sides)
        self._reader = RangeReader(job, self._source, self._warehouse)
        self._share: float | None = None
        self.indexed = False
        """Whether both databases have an index that finds a key."""

    def pieces(self) -> Generator[Piece, None, None]:
        with closing(self._source), closing(self._warehouse):
            totals = self._totals
            self.indexed = self._result(in_background(self._reader.keys_are_indexed))
            if totals.position is None and (read := self._result(in_background(self._reader.read_by_index))):
                yield from self._compare(read)
                return
            position = totals.position
            if position is None:
                position = range_position(self._job.plan, self._source, self._warehouse)
            yield from self._whole() if position is None else self._in_ranges(position)

    def load(self, comparison: "Comparison") -> int:
        """Streams both sides whole into the comparison, the warehouse first. Returns the rows read."""
        sent = 0

        def counted(batches: Iterator["pa.RecordBatch"]) -> Iterator["pa.RecordBatch"]:
            nonlocal sent
            for batch in batches:
                sent += batch.num_rows
                self._report()
                yield batch

        with closing(self._source), closing(self._warehouse):
            if comparison.new.columns:
                with closing(self._warehouse.scan_whole(comparison.new)) as batches:
                    comparison.load("new", counted(batches))
            if comparison.old.columns:
                with closing(self._source.scan_whole(comparison.old)) as batches:
                    comparison.load("old", counted(batches))
        return sent

    def _whole(self) -> Iterator[Piece]:
        whole = KeyRange(rows=self._source.side.table.estimated_rows or 0)
        if self._reader.may_skip_pull() and (
            read := self._result(in_background(self._reader.read_briefly, whole, (None, None)))
        ):
            yield from self._compare(read)
        else:
            yield from self._join(self.load, now_us(), None)

    def _in_ranges(self, position: int) -> Iterator[Piece]:
        job, totals = self._job, self._totals
        queue = RangeQueue(position, self._source, self._warehouse, totals.low, totals.share)
        reading: deque[Future[RangeRead]] = deque()

        def start(part: KeyRange) -> Future[RangeRead]:
            intervals = queue.interval(part, self._source), queue.interval(part, self._warehouse)
            return in_background(self._reader.read, part, intervals)

        def read_ahead(ranges: int) -> None:
            while len(reading) < ranges and (part := queue.take()):
                reading.append(start(part))

        # The first range goes alone, as it shows which method suits the rest.
        read_ahead(1)
        while reading:
            read = self._result(reading.popleft())
            queue.took(read.part, read.seconds)
            if self._share is not None:
                read_ahead(job.connections + 1)
            before = totals.counts.source_rows, totals.suspects
            pieces = self._compare(read)
            counts = next(pieces)
            assert isinstance(counts, Counts)
            if (totals.counts + counts).unreadable_side is not None and read.part.high is not None:
                # Only the whole table can show whether `updated_at` holds any time, and no suspect is told before that.
                pieces.close()
                yield from self._compare(self._result(start(KeyRange(read.part.low))))
                return
            yield counts
            yield from pieces
            self._reader.learn(read, totals.counts.source_rows - before[0], totals.suspects - before[1])
            self._share = queue.share(read.part)
            if read.part.high is not None:
                yield RangeDone(position, read.part.high, self._share)
            read_ahead(job.connections + 1)

    def _compare(self, read: RangeRead) -> Generator[Piece, None, None]:
        """The counts come first."""
        known = equal_counts(read.ended, read.equal_rows, read.newest_us) + Counts(skipped_rows=read.skipped_rows)
        if not (read.source.rows or read.warehouse.rows):
            yield from (known, 2 * read.equal_rows)
            return

        def load(comparison: "Comparison") -> int:
            comparison.load("new", read.warehouse.drain())
            comparison.load("old", read.source.drain())
            return read.warehouse.rows + read.source.rows + 2 * read.equal_rows

        for piece in self._join(load, read.began, read.ended):
            yield piece + known if isinstance(piece, Counts) else piece

    def _join(self, load: Callable[["Comparison"], int], began: int, ended: int | None) -> Iterator[Piece]:
        from reconciler.sweep.suspects import find_suspects

        # On a connection of its own, a range's rows are freed before the next is loaded.
        with self._open_db().cursor() as db:
            comparison = comparison_of(self._job.plan, db)
            sent = load(comparison)
            yield from find_suspects(self._job.plan, self._job.window, began, comparison, ended or now_us())
            yield sent

    def _result(self, future: Future[T]) -> T:
        self._report()
        while not wait([future], _PROGRESS_S).done:
            self._report()
        return future.result()

    def _report(self) -> None:
        rows = self._source.rows_read + self._warehouse.rows_read
        guess = self._totals.share if self._totals.low else self._job.share_of(rows)
        self._progress(rows, guess if self._share is None else self._share)
