"""Reads one key in both databases, now, for a person who asks. The ledger learns nothing from it."""

from collections.abc import Sequence
from contextlib import closing

import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from reconciler.compare.pairs import pair_rows
from reconciler.compare.union import Connections
from reconciler.config import Pipeline
from reconciler.config.settings import matches
from reconciler.core import keys
from reconciler.core.catalogue import Column
from reconciler.core.plan import Plan, Side
from reconciler.durations import now_us
from reconciler.lookup.budget import ByteBudget
from reconciler.lookup.columns import ColumnValues
from reconciler.lookup.reader import NOWHERE, fetch
from reconciler.verdict.observations import Reading

MAX_VALUE_CHARACTERS = 1000
MAX_ROWS = 5


class LiveRead(Struct):
    reading: Reading
    columns: list[ColumnValues]


def read_live(plan: Plan, key: keys.Key, pipeline: Pipeline, budget: ByteBudget) -> LiveRead:
    """Blocks, on connections of its own. Raises DatabaseError or OverBudgetError."""
    assert plan.source and plan.warehouse and pipeline.source and pipeline.warehouse
    table = plan.source.table
    settings = pipeline.settings_of(plan.table, table.name, f"{table.schema}.{table.name}")
    compared = dict(zip(plan.source.compared, plan.warehouse.compared, strict=True))
    shown = {
        column: compared.get(column) or plan.warehouse.table.column(settings.columns.get(column.name, column.name))
        for column in dict.fromkeys((*compared, *table.columns))
        if matches(plan.show_values, column.name) and column not in (*plan.source.key, plan.source.updated_at)
    }
    began = now_us()
    # The warehouse first, as in every look-up, so that it cannot seem ahead of the source.
    with closing(Connections(pipeline.warehouse.address)) as connections:
        held = fetch(connections, budget, plan, _with(plan.warehouse, list(filter(None, shown.values()))), [key])
    with closing(Connections(pipeline.source.address)) as connections:
        own = fetch(connections, budget, plan, _with(plan.source, list(shown)), [key])
    pair = pair_rows(plan, _judged(held, plan.warehouse), _judged(own, plan.source), began).get(key, NOWHERE)
    reading = Reading(began, plan.id, key, now_us(), pair.warehouse, pair.source)
    reading.differing, reading.out_of_scope = pair.differing, pair.out_of_scope
    both = pair.source.rows and pair.warehouse.rows
    columns = []
    for column in dict.fromkeys((*compared, *shown)):
        values = ColumnValues(column.name, column.name in pair.differing if both and column in compared else None)
        if column in shown:
            values.source = _values(own, column) if pair.source.rows else []
            if twin := shown[column]:
                values.warehouse = _values(held, twin) if pair.warehouse.rows else []
        columns.append(values)
    return LiveRead(reading, columns)


def _with(side: Side, more: Sequence[Column]) -> Side:
    return replace(side, compared=(*side.compared, *more))


def _judged(batches: list[pa.RecordBatch], side: Side) -> list[pa.RecordBatch]:
    """Without the columns that are only shown."""
    return [batch.select([column.name for column in side.columns]) for batch in batches]


def _values(batches: list[pa.RecordBatch], column: Column) -> list[str | None]:
    values = []
    for array in (batch[column.name] for batch in batches):
        # As numbers, because Python has no date for infinity or for year 0.
        if pa.types.is_temporal(array.type):
            array = array.view(pa.int32() if pa.types.is_date32(array.type) else pa.int64())
        values += [_cut(keys.show(value, column)) for value in array[:MAX_ROWS].to_pylist()]
    return values[:MAX_ROWS]


def _cut(text: str | None) -> str | None:
    return f"{text[:MAX_VALUE_CHARACTERS]}… (cut short)" if text and len(text) > MAX_VALUE_CHARACTERS else text
