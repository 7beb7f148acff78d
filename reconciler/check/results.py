"""What `check` answers."""

from msgspec import Struct

from reconciler.core.gaps import Gap
from reconciler.discovery.sources import Unwatched


class ConnectionCheck(Struct):
    name: str
    where: str
    error: str | None = None
    fix: str | None = None


class TableCheck(Struct, kw_only=True):
    table: str
    key: list[str]
    updated_at: str | None
    precision: str | None
    topic: str | None
    warehouse_table: str | None
    compared_columns: list[str]
    estimated_rows: int | None
    error: str | None
    blind_spots: list[str]
    lookup_cost: str = "off"
    sweep_cost: str = "off"
    billed_bytes_per_lookup: int | None = None
    billed_bytes_per_sweep: int | None = None
    gaps: list[Gap] = []
    """Those that the catalogues show. With any, the table cannot be `ok`."""
    warnings: list[str] = []
    members: list[str] = []
    """Empty for a route of one table."""
    uncompared_columns: list[str] = []


class Checkup(Struct):
    ok: bool = True
    connections: list[ConnectionCheck] = []
    tables: list[TableCheck] = []
    notes: list[str] = []
    unwatched_tables: list[Unwatched] = []
    unwatched_schemas: list[Unwatched] = []
