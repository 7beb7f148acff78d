"""The evidence that a sweep saw what it was asked to see. Where it fails, the table has a gap and is not `ok`.

The rows balance: each row that was read is paired, a suspect, or set aside for a counted reason.
The keys balance: a key that a scan shows is found again by a look-up. Here it is tried on a sample, because a table
that is right has no suspects to try it on. `verdict.absence` holds it for each suspect.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Final

from msgspec import Struct
from msgspec.structs import astuple, replace

from reconciler.compare.pairs import pair_rows
from reconciler.core import keys
from reconciler.core.catalogue import Kind, Table
from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan, Side
from reconciler.core.protocols import Billed, Database
from reconciler.durations import show_duration

if TYPE_CHECKING:
    import pyarrow as pa

SAMPLED_KEYS: Final = 40


class RowCounts(Struct, frozen=True):
    """What became of the rows that a scan read on one side."""

    loaded: int = 0
    current: int = 0
    """Neither marked as deleted nor superseded by a later row of the same key."""
    set_aside: int = 0
    """Of the current ones: outside the scope or the window, or kept by a warehouse that ignores deletes."""
    suspects: int = 0

    @property
    def paired(self) -> int:
        return self.current - self.set_aside - self.suspects


def total(parts: Iterable[RowCounts]) -> RowCounts:
    return RowCounts(*map(sum, zip(*map(astuple, parts), strict=True)))


def row_gaps(plan: Plan, source: RowCounts, warehouse: RowCounts, read: int | None = None) -> tuple[Gap, ...]:
    """`read` is how many rows both databases sent, if that is known."""
    loaded = source.loaded + warehouse.loaded
    if read is not None and read != loaded:
        problem = f"read {read:,} rows and compared {loaded:,}"
    elif source.paired != warehouse.paired:
        problem = f"paired {source.paired:,} of the source's rows with {warehouse.paired:,} of the warehouse's"
    else:
        return ()
    return (Gap("unreadable_keys", f"the last sweep {problem}; set tables.{plan.table}.key to other columns"),)


def scope_gaps(plan: Plan, current: int, compared: int) -> tuple[Gap, ...]:
    """Takes the rows of both sides together, before and after the scope."""
    if plan.scope_us is None or not current or compared:
        return ()
    detail = (
        f"the table has rows, and none is newer than {show_duration(plan.scope_us)}, so the last sweep compared "
        f"nothing; widen tables.{plan.table}.scope, or list nothing_compared in accept_gaps"
    )
    return (Gap("nothing_compared", detail),)


def filter_gaps(plan: Plan, database: Database, table: Table) -> tuple[Gap, ...]:
    """After a sweep that read no row. Blocks, to ask whether the source has any once its filters are taken off."""
    unfiltered = replace(table, where=None, parts=tuple(replace(part, where=None) for part in table.parts))
    if unfiltered == table or not any(batch.num_rows for batch in database.scan(unfiltered, table.columns[:1])):
        return ()
    detail = (
        "the table has rows, and none meets its where, so the last sweep compared nothing; "
        f"mend tables.{plan.table}.where, or list nothing_compared in accept_gaps"
    )
    return (Gap("nothing_compared", detail),)


def key_gaps(plan: Plan, name: str, database: Database, side: Side) -> tuple[Gap, ...]:
    """Looks up some of one side's keys. Blocks. Whole numbers have one spelling, and are not worth the reads."""
    if isinstance(database, Billed) or all(column.kind is Kind.INT for column in (*plan.key, *side.key)):
        return ()
    side = _key_only(side)
    sample = _first_keys(plan, database, side)
    values = keys.stored_keys(sample, plan.key, side.key)
    found = list(database.fetch(side.table, side.columns, side.key, values)) if values else []
    lost = sample - keys_in(plan, side, found)
    # A row may have been deleted since the first read, so only one that a second read still shows counts.
    if not (lost := lost and lost & _first_keys(plan, database, side)):
        return ()
    example = ", ".join(map(str, keys.decode(min(lost))))
    detail = (
        f"a look-up in the {name} does not find keys that a scan shows there, such as ({example}); "
        f"set tables.{plan.table}.key to other columns, or compare through a view that converts them"
    )
    return (Gap("unreadable_keys", detail),)


def keys_in(plan: Plan, side: Side, batches: Sequence["pa.RecordBatch"]) -> set[keys.Key]:
    """The key's columns come first in each batch."""
    return set(pair_rows(replace(plan, source=None, warehouse=_key_only(side), scope_us=None), batches, (), 0))


def _key_only(side: Side) -> Side:
    return replace(side, updated_at=None, compared=(), scope=None, latest_by=None, deleted_when=None)


def _first_keys(plan: Plan, database: Database, side: Side) -> set[keys.Key]:
    """Both ends of the first batch. In a small table they hold the lowest and the highest values."""
    first = next((batch for batch in database.scan(side.table, side.columns) if batch.num_rows), None)
    half = SAMPLED_KEYS // 2
    return set() if first is None else keys_in(plan, side, [first[:half], first[-half:]])
