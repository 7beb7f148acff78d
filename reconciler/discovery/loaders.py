"""Fits a loader's preset to one warehouse table, whose columns tell in which mode the loader wrote it."""

from reconciler.config.settings import Loader
from reconciler.core.address import Address
from reconciler.core.catalogue import Table
from reconciler.core.routes import Filtering
from reconciler.plugins import open_database

_ALTINITY_MARKERS = ("__is_deleted", "_is_deleted", "is_deleted")
"""Altinity's ClickHouse sink puts underscores before its marker's name where the source has a column of that name."""
_FIVETRAN_ACTIVE = "_fivetran_active"


def fitted(loader: Loader, warehouse: Table | None, source: Table | None = None) -> Loader:
    """With the delete marker that this table has. A column that the source has too is the user's own."""
    if warehouse is None or (loader.preset, loader.deleted_when) != ("clickhouse", "is_deleted"):
        return loader
    own = [name for name in _ALTINITY_MARKERS if warehouse.column(name) and not (source and source.column(name))]
    ignore = (*own[:1], *(name for name in loader.ignore if name != "is_deleted"))
    return loader.model_copy(update={"deleted_when": own[0] if own else None, "ignore": ignore})


def without_history(loader: Loader, warehouse: Table, address: Address) -> Table:
    """In history mode Fivetran keeps every version of a row, and marks the current one. A deleted row has none."""
    if loader.preset == "fivetran" and warehouse.column(_FIVETRAN_ACTIVE):
        database = open_database(address)
        if isinstance(database, Filtering):
            return database.filtered(warehouse, _FIVETRAN_ACTIVE)
    return warehouse
