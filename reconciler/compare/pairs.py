"""What a plan's two databases hold for each key, in the fold's terms.

Arrow and DuckDB are imported where they are used. They are slow to load, and a clean sweep needs neither.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from reconciler.core.catalogue import Column
from reconciler.core.errors import ConfigError
from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.versions import Version
from reconciler.verdict.observations import RowImage

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

    from reconciler.compare.engine import Comparison

_ABSENT = RowImage()


class Pair(Struct):
    warehouse: RowImage
    source: RowImage
    differing: tuple[str, ...]
    """By the source's names."""
    out_of_scope: bool


def pair_rows(
    plan: Plan, warehouse: Sequence["pa.RecordBatch"], source: Sequence["pa.RecordBatch"], now_us: int
) -> dict[Key, Pair]:
    """Every key in either input, for up to some thousand keys. Safe to call from several threads."""
    if not any(batch.num_rows for batch in (*warehouse, *source)):
        return {}
    with _shared().cursor() as db:
        comparison = comparison_of(plan, db)
        comparison.load("new", warehouse)
        comparison.load("old", source)
        comparison.join()
        rows = db.execute(f"SELECT {pair_fields(plan, now_us)} FROM joined").fetchall()
        pairs = {row[0]: to_pair(plan, row) for row in rows}
        if comparison.old.deleted_when or comparison.new.deleted_when:
            for (key,) in db.execute(comparison.loaded_keys()).fetchall():
                pairs.setdefault(key, Pair(_ABSENT, _ABSENT, (), False))
        return pairs


def versions_in(batches: Iterable["pa.RecordBatch"], column: Column, timezone: str | None) -> list[Version]:
    """Of batches that hold this one column. A value that is no time is left out."""
    import pyarrow as pa

    from reconciler.compare.moments import version_term
    from reconciler.compare.spool import ArrowStream
    from reconciler.compare.terms import raw_type

    term = version_term(column, timezone)
    values = [term.apply(batch.column(0).cast(raw_type(column))) for batch in batches]
    if not values:
        return []
    with _shared().cursor() as db:
        db.register("updated", ArrowStream(pa.table({"value": pa.chunked_array(values)})))
        found = db.execute(f"SELECT {term.on('value')} FROM updated").fetchall()
    return [version for (version,) in found if version is not None]


def comparison_of(plan: Plan, db: "DuckDBPyConnection") -> "Comparison":
    """A side that the plan lacks is like the other, and stays empty."""
    from reconciler.compare.engine import Comparison

    source, warehouse = plan.source or plan.warehouse, plan.warehouse or plan.source
    if source is None or warehouse is None:
        raise ConfigError(f"{plan.name} has no database to read; set source or warehouse")
    return Comparison(db, source, warehouse, key=plan.key, unit_us=plan.unit_us, precision_us=plan.precision_us)


def out_of_scope(plan: Plan, now_us: int, scope: str = "coalesce(old_scope, new_scope)") -> str:
    """SQL. A row whose scope column is NULL has no age, and stays in."""
    if plan.scope_us is None:
        return "false"
    return f"({scope} <> 0 AND {scope} < {now_us - plan.scope_us})"


def pair_fields(plan: Plan, now_us: int) -> str:
    """What to select of `joined` for `to_pair`."""
    sightings = "new_version, new_rows, new_digest, old_version, old_rows, old_digest"
    differs = "".join(f", differs_{index}" for index in range(len(plan.source.compared if plan.source else ())))
    return f"key, {sightings}, {out_of_scope(plan, now_us)} AS out_of_scope{differs}"


def to_pair(plan: Plan, row: Sequence[Any]) -> Pair:
    differing: tuple[str, ...] = ()
    if plan.source and any(row[8:]):
        differing = tuple(column.name for column, differs in zip(plan.source.compared, row[8:], strict=True) if differs)
    return Pair(
        RowImage(*row[1:4]) if row[2] else _ABSENT, RowImage(*row[4:7]) if row[5] else _ABSENT, differing, row[7]
    )


@cache
def _shared() -> "DuckDBPyConnection":
    """Starting DuckDB takes longer than a look-up, so each takes a connection to this one."""
    from reconciler.compare.engine import connect

    return connect(threads=1, temp_directory="")
