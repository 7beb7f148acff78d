"""The sweep of a table that has no key: its two sides are compared as bags of rows."""

from collections.abc import Callable
from contextlib import closing
from typing import Final

from msgspec.structs import replace

from reconciler.compare.bags import Surplus, compare_bags
from reconciler.compare.engine import Comparison, workspace
from reconciler.compare.pairs import out_of_scope
from reconciler.compare.union import open_side
from reconciler.config.settings import matches
from reconciler.core.plan import Side
from reconciler.durations import now_us
from reconciler.sweep.balance import scope_gaps
from reconciler.sweep.job import SweepJob
from reconciler.verdict.observations import RowSurplus, Swept

LISTED_ROWS: Final = 5_000
"""Of each side's unpaired rows. Up to this many distinct ones, the counts that two scans confirm are exact."""
_SHOWN_CHARACTERS: Final = 50_000
"""Of each side's values together, which keeps the result well within one Kafka message."""


def sweep_keyless(job: SweepJob, source: Side, warehouse: Side, began: int, load: Callable[[Comparison], int]) -> Swept:
    """`load` reads both sides. If the plan has no column to read, the databases count their rows."""
    plan, window = job.plan, job.window
    source, warehouse = (
        replace(side, latest_by=None, updated_at=side.updated_at if window else None) for side in (source, warehouse)
    )
    wanted = f"NOT {out_of_scope(plan, began, 'scope')} AND {window.holds('version')}"
    counts = []
    surpluses: tuple[RowSurplus, ...] = ()
    with workspace(job.work_dir, job.memory_limit) as db:
        comparison = Comparison(db, source, warehouse, precision_us=plan.precision_us)
        read = load(comparison)
        comparison.join()
        for which, address, side in (("new", job.warehouse, warehouse), ("old", job.source, source)):
            if side.columns:
                counts.append(db.execute(f"SELECT count(*) FROM {which}_current WHERE {wanted}").fetchall()[0][0])
            else:
                with closing(open_side(address, side)) as database:
                    counts.append(database.count(side.table))
        if source.compared:
            missing, extra = (_listing(job, source, found) for found in compare_bags(comparison, wanted, LISTED_ROWS))
            surpluses = missing, RowSurplus(0) if plan.ignore_deletes else extra
    gaps = () if window else scope_gaps(plan, read, sum(counts))
    return Swept(began, plan.id, now_us(), counts[1], counts[0], gaps=gaps, surpluses=surpluses)


def _listing(job: SweepJob, source: Side, surplus: Surplus) -> RowSurplus:
    shown = {
        place: column.name for place, column in enumerate(source.compared) if matches(job.show_values, column.name)
    }
    found = RowSurplus(surplus.rows, {row.digest: (row.copies, row.copies - row.unpaired) for row in surplus.listed})
    room = _SHOWN_CHARACTERS
    for row in surplus.listed:
        if shown and room > 0:
            values = found.values[row.digest] = {name: row.values[place] for place, name in shown.items()}
            room -= sum(len(name) + len(value or "") for name, value in values.items())
    return found
