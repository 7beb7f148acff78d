"""All that a sweep's process is told about one sweep of one table."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct

from reconciler.core.address import Address
from reconciler.core.plan import Plan, Side
from reconciler.sweep.windows import Window

OnProgress: TypeAlias = Callable[[int, float], None]
"""Is given the rows read so far on both sides together, and the share of the sweep that is done."""


class SweepJob(Struct, frozen=True):
    plan: Plan
    source: Address
    warehouse: Address
    work_dir: Path
    """Sweeps whose directories have the same parent share each database's `max_rows_per_second`."""
    connections: int
    """To each database."""
    memory_limit: int
    window: Window = Window()
    spark: Mapping[str, str] = {}
    method: Literal["auto", "checksum", "pull"] = "auto"
    max_rows_per_second: int | None = None
    last_suspect_share: float | None = None
    """Of the table's rows, at its last sweep. None if there was none."""
    resume: bytes = b""
    """From the last Checkpoint of a sweep that was cut short."""
    show_values: tuple[str, ...] = ()
    """The columns that a sample row of a table with no key may show. Anyone who can open the page sees it."""

    @property
    def sides(self) -> tuple[tuple[Address, Side], tuple[Address, Side]]:
        """The source, then the warehouse."""
        assert self.plan.source and self.plan.warehouse
        return (self.source, self.plan.source), (self.warehouse, self.plan.warehouse)

    def share_of(self, rows: int) -> float:
        """A guess from the catalogues at how much of the sweep is done once so many rows are read."""
        estimates = [side.table.estimated_rows or 0 for _, side in self.sides]
        expected = sum(estimate or max(estimates) for estimate in estimates)
        return min(rows / expected, 0.99) if expected else 0.0
