"""Reads a batch of keys: in the warehouse first, and then in the source where that can change a verdict."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from reconciler.compare.pairs import Pair, pair_rows
from reconciler.compare.union import Connections
from reconciler.config import Pipeline
from reconciler.core import keys
from reconciler.core.errors import DatabaseError
from reconciler.core.plan import Plan, Side
from reconciler.core.versions import same
from reconciler.durations import now_us
from reconciler.ledger.timers import Wanted
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.holders import holders_of
from reconciler.verdict.differences import Sides, agree
from reconciler.verdict.observations import Reading, RowImage

if TYPE_CHECKING:
    import pyarrow as pa

KEYS_PER_READ = 5_000

NOWHERE = Pair(RowImage(), RowImage(), (), False)


class Answer(Struct):
    readings: list[Reading]
    source_error: str | None = None
    """The readings that needed the source lack it."""


class Reader:
    """Holds a connection to each database, for one thread."""

    def __init__(self, pipeline: Pipeline, budget: ByteBudget) -> None:
        self._source, self._warehouse = (
            Connections(connection.address) if connection else None
            for connection in (pipeline.source, pipeline.warehouse)
        )
        self._budget = budget

    def read(self, plan: Plan, wanted: Sequence[Wanted]) -> Answer:
        """Blocks. Raises DatabaseError or OverBudgetError if the warehouse is not read."""
        assert self._warehouse is not None and plan.warehouse is not None
        began, error = now_us(), None
        held = fetch(self._warehouse, self._budget, plan, plan.warehouse, [want.key for want in wanted])
        both = {want.key for want in wanted if want.source_always and plan.source}
        pairs = pair_rows(plan, held, (), began) if len(both) < len(wanted) else {}
        if self._source is not None and plan.source is not None:
            both |= {want.key for want in wanted if want.source_on_mismatch and not _shows(plan, want, pairs)}
            try:
                if both:
                    pairs = pair_rows(
                        plan, held, fetch(self._source, self._budget, plan, plan.source, sorted(both)), began
                    )
            except DatabaseError as failure:
                both, error, pairs = set(), str(failure), pair_rows(plan, held, (), began)
        ended, table = now_us(), plan.id
        readings = []
        for want in wanted:
            pair = pairs.get(want.key, NOWHERE)
            reading = Reading(began, table, want.key, ended, pair.warehouse)
            if want.key in both:
                reading.source, reading.differing, reading.out_of_scope = pair.source, pair.differing, pair.out_of_scope
            readings.append(reading)
        if self._source is not None and len(plan.members) > 1:
            _name_holders(plan, self._source, readings)
        return Answer(readings, error)

    def close(self) -> None:
        for connections in filter(None, (self._source, self._warehouse)):
            connections.close()


def fetch(
    connections: Connections, budget: ByteBudget, plan: Plan, side: Side, wanted: Sequence[keys.Key]
) -> list["pa.RecordBatch"]:
    values = keys.stored_keys(wanted, plan.key, side.key)
    if not values:
        return []
    database = connections.of(side)
    budget.charge(database, side.table, side.columns, len(values))
    return list(database.fetch(side.table, side.columns, side.key, values))


def _name_holders(plan: Plan, source: Connections, readings: list[Reading]) -> None:
    """Of the rows that may become findings. No verdict rests on this, so a read that fails is left at that."""
    unequal = {
        reading.key: reading
        for reading in readings
        if reading.source and reading.source.rows and reading.warehouse
        if not agree(plan, Sides(reading, reading.source, reading.warehouse))
    }
    with suppress(DatabaseError):
        for key, member in holders_of(plan, source, unequal):
            unequal[key].member = member.number


def _shows(plan: Plan, want: Wanted, pairs: dict[keys.Key, Pair]) -> bool:
    held = pairs.get(want.key, NOWHERE).warehouse
    return held.rows <= 1 and same(held.version, want.version, plan.unit_us)
