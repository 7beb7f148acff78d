"""A sweep's first read: both sides in full, compared, and boiled down to suspects and counts."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
from duckdb import DuckDBPyConnection
from msgspec import Struct
from msgspec.structs import replace

from reconciler.compare.engine import Comparison, Which, workspace
from reconciler.compare.pairs import comparison_of
from reconciler.compare.ranges import read_ranges
from reconciler.compare.union import open_side
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError
from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan, Side
from reconciler.durations import now_us
from reconciler.sweep.balance import key_gaps
from reconciler.sweep.keyless import sweep_keyless
from reconciler.sweep.suspects import Counts, Piece, Window, add_up, find_suspects
from reconciler.verdict.observations import Reading, Swept

Found: TypeAlias = Iterator[list[Reading] | Swept]


class SweepJob(Struct, frozen=True):
    plan: Plan
    source: Address
    warehouse: Address
    work_dir: Path
    connections: int
    """To each database."""
    memory_limit: int
    window: Window = Window()
    spark: Mapping[str, str] = {}


def scan_table(job: SweepJob, progress: Callable[[int], None]) -> Found:
    """Yields suspects, then one Swept. `progress` is given the rows read so far, on the calling thread.

    Raises ReconcilerError. Temporary files are gone once the iterator is exhausted or closed.
    """
    plan, began = job.plan, now_us()
    if plan.error or plan.source is None or plan.warehouse is None:
        raise ConfigError(plan.error or f"a sweep of {plan.name} reads both sides; set source and warehouse")
    if job.window and not (plan.source.updated_at and plan.warehouse.updated_at):
        raise ConfigError(f"{plan.name} has no updated_at for the window; set tables.{plan.table}.updated_at")
    if not plan.key:
        yield sweep_keyless(job, plan.source, plan.warehouse, began, partial(_load, job, progress=progress))
        return
    with workspace(job.work_dir, job.memory_limit) as db:
        on_spark = plan.sweep_engine == "spark"
        pieces = _scan_on_spark(job, began, progress) if on_spark else _scan_here(job, began, db, progress)
        with closing(pieces):
            for found in add_up(plan, began, pieces, db, job.window):
                if isinstance(found, Swept):
                    found.gaps += _key_gaps(job, plan.source, plan.warehouse)
                yield found


def _key_gaps(job: SweepJob, source: Side, warehouse: Side) -> tuple[Gap, ...]:
    gaps: tuple[Gap, ...] = ()
    for name, address, side in (("source", job.source, source), ("warehouse", job.warehouse, warehouse)):
        with closing(open_side(address, side)) as database:
            gaps += key_gaps(job.plan, name, database, side)
    return gaps


def _load(job: SweepJob, comparison: Comparison, progress: Callable[[int], None]) -> int:
    """Returns the rows read.

    The warehouse first: a row that it holds and the source lacks afterwards cannot be one that is in flight.
    """
    read = 0

    def counted(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        nonlocal read
        for batch in batches:
            read += batch.num_rows
            progress(read)
            yield batch

    sides: list[tuple[Which, Address, Side]] = [
        ("new", job.warehouse, comparison.new),
        ("old", job.source, comparison.old),
    ]
    for which, address, side in sides:
        if side.columns:
            with closing(read_ranges(address, side, job.connections)) as batches:
                comparison.load(which, counted(batches))
    return read


def _scan_here(
    job: SweepJob, began: int, db: DuckDBPyConnection, progress: Callable[[int], None]
) -> Generator[Piece, None, None]:
    # On a connection of its own, both sides' rows are freed before the explanations begin.
    with db.cursor() as own:
        comparison = comparison_of(job.plan, own)
        yield _load(job, comparison, progress)
        yield from find_suspects(job.plan, job.window, began, comparison, now_us())


def _scan_on_spark(job: SweepJob, began: int, progress: Callable[[int], None]) -> Generator[Piece, None, None]:
    from reconciler.sweep.spark import BucketRun, Buckets

    buckets = Buckets(
        partial(comparison_of, job.plan), job.source, job.warehouse, job.connections, job.memory_limit, job.work_dir
    )
    run = BucketRun(buckets, job.spark)
    for piece in run.results(partial(find_suspects, job.plan, job.window, began), progress, first=(Counts,)):
        if isinstance(piece, list) and not run.ordered:
            piece = [replace(reading, ordered=False) for reading in piece]
        yield piece
    if run.ordered:  # Otherwise Spark has read some rows twice.
        yield run.rows_read
