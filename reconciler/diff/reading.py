"""Reads both sides and compares them, here or on Spark."""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias

import pyarrow as pa
from duckdb import DuckDBPyConnection

from reconciler.compare.engine import DEFAULT_MEMORY_LIMIT, Comparison, workspace
from reconciler.compare.ranges import read_ranges
from reconciler.core.address import Address
from reconciler.core.plan import Side
from reconciler.diff.differences import Differences, Piece, comparison_of, find_differences
from reconciler.diff.selection import Selection

OnProgress: TypeAlias = Callable[[int | None, int], None]
"""Is given the rows read so far, or None once all are, and an estimate of them all, which is 0 if there is none."""
Read: TypeAlias = Callable[[Address, Side, int], Generator[pa.RecordBatch, None, None]]
Workspace: TypeAlias = Callable[[int], AbstractContextManager[DuckDBPyConnection]]


class Resources(NamedTuple):
    engine: str = "local"
    connections: int = 2
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    spark: Mapping[str, str] = {}


def _new_workspace(memory_limit: int) -> AbstractContextManager[DuckDBPyConnection]:
    return workspace(memory_limit=memory_limit)


@contextmanager
def compared(
    selection: Selection,
    resources: Resources,
    on_progress: OnProgress,
    read: Read = read_ranges,
    open_workspace: Workspace = _new_workspace,
) -> Iterator[Differences]:
    """What does not fit in memory lies in a temporary directory until the block ends."""
    estimates = [side.table.estimated_rows or 0 for side in (selection.old, selection.new)]
    # A query has no estimate, and is taken to be as large as the other side.
    expected = sum(estimate or max(estimates) for estimate in estimates)

    def on_rows(rows: int | None) -> None:
        on_progress(rows, expected)

    with open_workspace(resources.memory_limit) as db:
        differences = Differences(db)
        # Spark shares the work out by key.
        if resources.engine == "spark" and selection.old.key:
            for piece in _on_spark(selection, resources, on_rows):
                differences.add(piece)
            on_rows(None)
        else:
            # On a connection of its own, both sides' rows are freed before the explanations begin.
            with db.cursor() as own:
                comparison = comparison_of(selection, own)
                counted = _Counter(on_rows)
                with closing(read(selection.new_address, selection.new, resources.connections)) as batches:
                    comparison.load("new", map(counted, batches))
                with closing(read(selection.old_address, selection.old, resources.connections)) as batches:
                    comparison.load("old", map(counted, batches))
                on_rows(None)
                for piece in find_differences(selection, comparison):
                    differences.add(piece)
        yield differences


class _Counter:
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        self._rows, self._on_progress = 0, on_progress

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._rows += batch.num_rows
        self._on_progress(self._rows)
        return batch


def _on_spark(selection: Selection, resources: Resources, on_progress: Callable[[int], None]) -> Iterator[Piece]:
    from reconciler.sweep.spark import BucketRun, Buckets

    addresses = selection.old_address, selection.new_address
    buckets = Buckets(partial(comparison_of, selection), *addresses, resources.connections, resources.memory_limit)
    return BucketRun(buckets, resources.spark).results(partial(_of_bucket, selection), on_progress)


def _of_bucket(selection: Selection, comparison: Comparison, ended: int) -> Iterator[Piece]:
    return find_differences(selection, comparison)
