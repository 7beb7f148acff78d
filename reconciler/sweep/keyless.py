"""The sweep of a table that has no key."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from reconciler.compare.engine import Comparison, workspace
from reconciler.compare.pairs import out_of_scope
from reconciler.compare.union import open_side
from reconciler.core.plan import Side
from reconciler.durations import now_us
from reconciler.sweep.balance import scope_gaps
from reconciler.verdict.observations import Swept

if TYPE_CHECKING:
    from reconciler.sweep.job import SweepJob


def sweep_keyless(
    job: "SweepJob", source: Side, warehouse: Side, began: int, load: Callable[[Comparison], int]
) -> Swept:
    """The databases count, unless soft deletes, the scope or a window leave rows out. `load` reads both sides."""
    source, warehouse = (
        replace(side, compared=(), latest_by=None, updated_at=side.updated_at if job.window else None)
        for side in (source, warehouse)
    )
    wanted = f"NOT {out_of_scope(job.plan, began, 'scope')} AND {job.window.holds('version')}"
    counts = []
    with workspace(job.work_dir, job.memory_limit) as db:
        comparison = Comparison(db, source, warehouse)
        read = load(comparison)
        comparison.join()
        for which, address, side in (("new", job.warehouse, warehouse), ("old", job.source, source)):
            if side.columns:
                counts.append(db.execute(f"SELECT count(*) FROM {which}_current WHERE {wanted}").fetchall()[0][0])
            else:
                with closing(open_side(address, side)) as database:
                    counts.append(database.count(side.table))
    gaps = () if job.window else scope_gaps(job.plan, read, sum(counts))
    return Swept(began, job.plan.id, now_us(), source_rows=counts[1], warehouse_rows=counts[0], gaps=gaps)
