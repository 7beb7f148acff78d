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
from reconciler.compare.pairs import comparison_of, out_of_scope
from reconciler.compare.ranges import read_ranges
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Plan, Side
from reconciler.durations import now_us
from reconciler.plugins import open_database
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
        yield _count_rows(job, plan.source, plan.warehouse, began, progress)
        return
    with workspace(job.work_dir, job.memory_limit) as db:
        on_spark = plan.sweep_engine == "spark"
        pieces = _scan_on_spark(job, began, progress) if on_spark else _scan_here(job, began, db, progress)
        with closing(pieces):
            yield from add_up(plan, began, pieces, db)


def _load(job: SweepJob, comparison: Comparison, progress: Callable[[int], None]) -> None:
    """The warehouse first: a row that it holds and the source lacks afterwards cannot be one that is in flight."""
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


def _scan_here(
    job: SweepJob, began: int, db: DuckDBPyConnection, progress: Callable[[int], None]
) -> Generator[Piece, None, None]:
    # On a connection of its own, both sides' rows are freed before the explanations begin.
    with db.cursor() as own:
        comparison = comparison_of(job.plan, own)
        _load(job, comparison, progress)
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


def _count_rows(job: SweepJob, source: Side, warehouse: Side, began: int, progress: Callable[[int], None]) -> Swept:
    """The databases count, unless soft deletes, the scope or a window leave rows out."""
    source, warehouse = (
        replace(side, compared=(), latest_by=None, updated_at=side.updated_at if job.window else None)
        for side in (source, warehouse)
    )
    wanted = f"NOT {out_of_scope(job.plan, began, 'scope')} AND {job.window.holds('version')}"
    counts = []
    with workspace(job.work_dir, job.memory_limit) as db:
        comparison = Comparison(db, source, warehouse)
        _load(job, comparison, progress)
        comparison.join()
        for which, address, side in (("new", job.warehouse, warehouse), ("old", job.source, source)):
            if side.columns:
                counts.append(db.execute(f"SELECT count(*) FROM {which}_current WHERE {wanted}").fetchall()[0][0])
            else:
                with closing(open_database(address)) as database:
                    counts.append(database.count(side.table))
    return Swept(began, job.plan.id, now_us(), source_rows=counts[1], warehouse_rows=counts[0])
