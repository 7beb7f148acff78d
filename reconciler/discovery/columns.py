"""Which column is which: `updated_at` by its usual names, and a source's column in the warehouse."""

import re
from collections.abc import Iterable

from reconciler.config.settings import matches
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.versions import SECOND

USUAL_NAMES = (
    "updated_at",
    "modified_at",
    "last_modified_at",
    "last_updated_at",
    "last_modified",
    "last_updated",
    "last_update",
    "updated_on",
    "modified_on",
    "update_time",
    "updated_time",
    "modified_time",
    "date_modified",
    "date_updated",
    "modified_date",
    "gmt_modified",
    "updated",
    "modified",
)

_HOLD_TIME = (Kind.TIMESTAMP, Kind.DATE, Kind.INT, Kind.DECIMAL, Kind.TEXT, Kind.DOCUMENT)


def usual_updated_at(table: Table) -> Column | None:
    """In any spelling, such as `updatedAt`. A top-level field comes before a nested one."""
    ranks = {_plain(name): rank for rank, name in enumerate(USUAL_NAMES)}
    ranked = [
        (column.name.count("."), ranks[leaf], index)
        for index, column in enumerate(table.columns)
        if (leaf := _plain(column.name.rpartition(".")[2])) in ranks and holds_time(column)
        # `modified` may well be a flag or a name, unless its type says otherwise.
        if column.kind is Kind.TIMESTAMP or leaf not in ("updated", "modified")
    ]
    return table.columns[min(ranked)[2]] if ranked else None


def holds_time(column: Column) -> bool:
    return column.kind in _HOLD_TIME


def as_time(name: str) -> Column:
    """A schemaless table's field, read as a time. BSON keeps milliseconds."""
    return Column(name, Kind.TIMESTAMP, "date", scale=3, zoned=True)


def twin(name: str, table: Table) -> Column | None:
    """A source's column in another table. Loaders change case, put `_` for spaces, and flatten nested fields."""
    if exact := table.column(name):
        return exact
    if table.schemaless:
        return Column(name, Kind.DOCUMENT)
    alike = [column for column in table.columns if _plain(column.name) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def chosen(columns: Iterable[Column], wanted: tuple[str, ...], ignored: tuple[str, ...]) -> list[Column]:
    """By globs, in any case."""
    wanted, ignored = (tuple(glob.casefold() for glob in globs) for globs in (wanted, ignored))
    return [c for c in columns if matches(wanted, c.name.casefold()) and not matches(ignored, c.name.casefold())]


def is_held_nested(field: str, held: Iterable[str]) -> bool:
    """Whether a document's field is held inside its parent's column, or as the columns of its own fields."""
    return any(field.startswith(f"{name}.") or name.startswith(f"{field}.") for name in held)


def unit_us(column: Column) -> int:
    """The precision that a column declares."""
    if column.kind is Kind.DATE:
        return 86_400 * SECOND
    if column.kind is Kind.TIMESTAMP and column.scale is not None:
        return int(10 ** max(6 - column.scale, 0))
    return 1


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
