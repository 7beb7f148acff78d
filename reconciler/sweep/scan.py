"""A sweep's first read: both sides compared, and boiled down to suspects and counts."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace

from reconciler.compare.pairs import comparison_of
from reconciler.compare.union import open_side
from reconciler.core.errors import ConfigError
from reconciler.core.gaps import Gap
from reconciler.core.plan import Side
from reconciler.durations import now_us
from reconciler.sweep.balance import filter_gaps, key_gaps
from reconciler.sweep.job import OnProgress, SweepJob
from reconciler.sweep.local import LocalScan
from reconciler.sweep.totals import Counts, Piece, Totals, add_up
from reconciler.verdict.observations import Checkpoint, Reading, Swept

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Found: TypeAlias = list[Reading] | Checkpoint | Swept


def scan_table(job: SweepJob, progress: OnProgress) -> Generator[Found, None, None]:
    """Yields each range's suspects and then a Checkpoint, and last one Swept. `progress` runs on the calling thread.

    Raises ReconcilerError. Temporary files are gone once the iterator is exhausted or closed.
    """
    plan = job.plan
    if plan.error or plan.source is None or plan.warehouse is None:
        raise ConfigError(plan.error or f"a sweep of {plan.name} reads both sides; set source and warehouse")
    if job.window and not (plan.source.updated_at and plan.warehouse.updated_at):
        raise ConfigError(f"{plan.name} has no updated_at for the window; set tables.{plan.table}.updated_at")
    on_spark = plan.sweep_engine == "spark"
    totals = Totals.start(plan, b"" if on_spark else job.resume, now_us())
    with ExitStack() as stack:

        @cache
        def open_db() -> "DuckDBPyConnection":
            """A sweep whose checksums all agree joins nothing, and is spared the start of DuckDB."""
            from reconciler.compare.engine import workspace

            return stack.enter_context(workspace(job.work_dir, job.memory_limit))

        local = LocalScan(job, totals, open_db, progress)
        if not plan.key:
            from reconciler.sweep.keyless import sweep_keyless

            swept = sweep_keyless(job, plan.source, plan.warehouse, totals.began, local.load)
            swept.gaps += _filter_gaps(job, plan.source, swept)
            yield swept
            return
        with closing(_scan_on_spark(job, totals.began, progress) if on_spark else local.pieces()) as pieces:
            for found in add_up(plan, totals, pieces, open_db, bool(job.window)):
                if isinstance(found, Swept):
                    found.gaps += _key_gaps(job) + _filter_gaps(job, plan.source, found)
                    found.indexed = local.indexed
                yield found


def _filter_gaps(job: SweepJob, source: Side, swept: Swept) -> tuple[Gap, ...]:
    if job.window or swept.source_rows or swept.warehouse_rows or swept.gaps:
        return ()
    with closing(open_side(job.source, source)) as database:
        return filter_gaps(job.plan, database, source.table)


def _key_gaps(job: SweepJob) -> tuple[Gap, ...]:
    gaps: tuple[Gap, ...] = ()
    for name, (address, side) in zip(("source", "warehouse"), job.sides, strict=True):
        with closing(open_side(address, side)) as database:
            gaps += key_gaps(job.plan, name, database, side)
    return gaps


def _scan_on_spark(job: SweepJob, began: int, progress: OnProgress) -> Generator[Piece, None, None]:
    from reconciler.sweep.spark import BucketRun, Buckets
    from reconciler.sweep.suspects import find_suspects

    buckets = Buckets(
        partial(comparison_of, job.plan), job.source, job.warehouse, job.connections, job.memory_limit, job.work_dir
    )
    run = BucketRun(replace(buckets, max_rows_per_second=job.max_rows_per_second), job.spark)
    work = partial(find_suspects, job.plan, job.window, began)
    for piece in run.results(work, lambda rows: progress(rows, job.share_of(rows)), first=(Counts,)):
        if isinstance(piece, list) and not run.ordered:
            piece = [replace(reading, ordered=False) for reading in piece]
        yield piece
    if run.ordered:  # Otherwise Spark has read some rows twice.
        yield run.rows_read
