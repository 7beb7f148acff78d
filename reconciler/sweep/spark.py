"""The comparison on Spark: executors read ranges, shuffle the rows by key hash, and compare each bucket in DuckDB.

    run = BucketRun(Buckets(make_comparison, old_address, new_address, connections, memory_limit), settings)
    for result in run.results(work, progress): ...

`work(comparison, ended)` runs on an executor, once for each bucket. It is given a loaded Comparison that is not yet
joined, and when the reads ended. Only what it yields reaches the driver. It and `make_comparison` are pickled.

Rows cross the shuffle as Arrow IPC bytes, so Spark's own types never touch a value. Addresses travel inside the
pickled tasks, which Spark neither shows nor logs.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection
from msgspec import Struct

from reconciler.compare.engine import Comparison, Which, connect, workspace
from reconciler.compare.ranges import split
from reconciler.compare.spool import ArrowStream, Spool, gathered
from reconciler.compare.union import open_side
from reconciler.core.address import Address
from reconciler.core.errors import ReconcilerError
from reconciler.core.protocols import Range
from reconciler.sweep.spark_context import cause_of, spark_context

if TYPE_CHECKING:
    from pyspark import RDD, Accumulator, SparkContext

T = TypeVar("T")
Work: TypeAlias = Callable[[Comparison, int], Iterable[T]]
Parcel: TypeAlias = tuple[int, tuple[Which, bytes]]
"""A bucket's number, a side, and some of its rows."""

_ROWS_PER_BUCKET: Final = 2_000_000
_MAX_BUCKETS: Final = 2_000


class Buckets(Struct, frozen=True):
    make_comparison: Callable[[DuckDBPyConnection], Comparison]
    old: Address
    new: Address
    connections: int
    """To each database, from all executors together."""
    memory_limit: int
    """Of each task."""
    work_dir: Path | None = None
    """For a local master's files."""
    max_rows_per_second: int | None = None
    """Of this run alone. Each connection has an equal share."""


class BucketRun:
    def __init__(self, buckets: Buckets, settings: Mapping[str, str]) -> None:
        self._buckets, self._settings = buckets, settings
        self.ordered = True
        """The new side was read before the old. False once Spark has lost an executor and read a range again."""
        self.rows_read = 0

    def results(self, work: Work[T], progress: Callable[[int], None], first: tuple[type, ...] = ()) -> Iterator[T]:
        """`progress` is given the rows read so far, after each side. Raises ReconcilerError.

        Results of the types in `first`, which must be small, come before all others.
        """
        with spark_context(self._settings, self._buckets.work_dir) as context:
            from py4j.protocol import Py4JError  # type: ignore[import-untyped]

            try:
                yield from self._run(context, work, progress, first)
            except Py4JError as error:
                cause = self._buckets.old.scrub(self._buckets.new.scrub(cause_of(error)))
                fix = "see the executors' logs"
                if "ModuleNotFoundError" in cause or "Cannot run program" in cause or "VERSION_MISMATCH" in cause:
                    fix = "install this release of cdc-reconciler on every executor, and set spark.pyspark.python"
                raise ReconcilerError(f"the Spark job failed ({cause}); {fix}") from None

    def _run(
        self, context: "SparkContext", work: Work[T], progress: Callable[[int], None], first: tuple[type, ...]
    ) -> Iterator[T]:
        from pyspark import StorageLevel
        from pyspark.accumulators import AddingAccumulatorParam

        errors: Accumulator[Any] = context.accumulator([], AddingAccumulatorParam([]))
        read = context.accumulator(0)
        with connect() as db:
            spools = self._buckets.make_comparison(db).spools
        rows = max(spool.side.table.estimated_rows or 0 for spool in spools.values())
        count = max(context.defaultParallelism, min(rows // _ROWS_PER_BUCKET + 1, _MAX_BUCKETS))

        shuffled = []
        for spool in (spools["new"], spools["old"]):
            shuffled.append(self._shuffle(context, spool, count, read, errors))
            _raise_any(errors)
            progress(read.value)
        self.rows_read, ended = read.value, time.time_ns() // 1_000

        both = shuffled[0].union(shuffled[1])
        if both.getNumPartitions() != count:
            raise ReconcilerError("this release of Spark does not pair up the two sides' buckets; use Spark 4")
        # Kept on the executors' disks, as the driver's iterator alone would run one bucket at a time.
        compare = partial(_reporting, errors, partial(_compare, self._buckets, work, ended))
        results: RDD[T] = both.mapPartitions(compare).persist(StorageLevel.DISK_ONLY)
        try:
            leading = results.filter(lambda result: isinstance(result, first)).collect()
            rest = results.filter(lambda result: not isinstance(result, first))
            for result in chain(leading, rest.toLocalIterator()):
                _raise_any(errors)
                self.ordered = read.value == self.rows_read
                yield result
            _raise_any(errors)
        finally:
            results.unpersist()

    def _shuffle(
        self, context: "SparkContext", spool: Spool, count: int, read: "Accumulator[int]", errors: "Accumulator[Any]"
    ) -> "RDD[Parcel]":
        """Returns once the side is read. Each task holds one connection, so their number is the limit."""
        buckets, which = self._buckets, spool.name
        with closing(open_side(getattr(buckets, which), spool.side)) as database:
            parts = split(database, spool.side, buckets.connections)
        scan = partial(_reporting, errors, partial(_scan, buckets, which, count, read))
        parcels: RDD[Parcel] = context.parallelize(parts, min(buckets.connections, len(parts))).mapPartitions(scan)
        shuffled = parcels.partitionBy(count, int)
        context.runJob(shuffled, lambda _: [], partitions=[0])
        return shuffled


def _reporting(errors: "Accumulator[Any]", task: Callable[[Any], Iterable[T]], inputs: Iterable[Any]) -> Iterator[T]:
    """Our own errors go to the driver as they are. Raised, they would arrive as text inside a Java stack trace."""
    try:
        yield from task(inputs)
    except ReconcilerError as error:
        errors.add([error])


def _raise_any(errors: "Accumulator[Any]") -> None:
    if errors.value:
        raise errors.value[0]


def _scan(
    buckets: Buckets, which: Which, count: int, read: "Accumulator[int]", parts: Iterable[Range]
) -> Iterator[Parcel]:
    with connect(threads=1, preserve_insertion_order=True) as db, ExitStack() as stack:
        spool = buckets.make_comparison(db).spools[which]
        database = stack.enter_context(closing(open_side(getattr(buckets, which), spool.side)))
        batches = (batch for part in parts for batch in database.scan(spool.side.table, spool.side.columns, part))
        rate = buckets.max_rows_per_second
        for rows in gathered(_paced(batches, rate / buckets.connections) if rate else batches):
            read.add(rows.num_rows)
            for bucket, some in _by_bucket(db, spool, rows, count):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, some.schema) as writer:
                    writer.write_table(some)
                yield bucket, (which, sink.getvalue().to_pybytes())


def _paced(batches: Iterable[pa.RecordBatch], rows_per_second: float) -> Iterator[pa.RecordBatch]:
    free_at = time.monotonic()
    for batch in batches:
        free_at = max(free_at + batch.num_rows / rows_per_second, time.monotonic())
        time.sleep(max(0.0, free_at - time.monotonic()))
        yield batch


def _by_bucket(db: DuckDBPyConnection, spool: Spool, rows: pa.Table, count: int) -> Iterator[tuple[int, pa.Table]]:
    db.register("incoming", ArrowStream(pa.Table.from_batches(map(spool.key_inputs, rows.to_batches()))))
    # MD5 is the same in every release of DuckDB, which `hash` is not.
    bucket = f"(md5_number_lower(coalesce(({spool.id})::VARCHAR, '')) % {count})::INTEGER"
    numbers = pa.table(db.sql(f"SELECT {bucket} FROM incoming")).column(0)
    order = pc.sort_indices(numbers)
    rows, start = rows.take(order), 0
    for found in sorted(pc.value_counts(numbers).to_pylist(), key=itemgetter("values")):
        yield found["values"], rows.slice(start, found["counts"])
        start += found["counts"]


def _compare(buckets: Buckets, work: Work[T], ended: int, parcels: Iterable[Parcel]) -> Iterator[T]:
    scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
    with workspace(Path(scratch) if scratch else None, buckets.memory_limit, threads=1) as db:
        comparison = buckets.make_comparison(db)
        for which, sides in groupby((side for _, side in parcels), key=itemgetter(0)):
            comparison.load(which, (batch for _, content in sides for batch in pa.ipc.open_stream(content)))
        yield from work(comparison, ended)
