"""A plan is all that discovery and the config say about one table: what to read, and how to judge it."""

from functools import cached_property
from hashlib import blake2b

import msgspec
from msgspec import Struct

from reconciler.core.catalogue import Column, Table
from reconciler.core.gaps import Gap
from reconciler.core.versions import SECOND


class Side(Struct, frozen=True, omit_defaults=True):
    """What to read of a table in one database. `key` and `compared` pair up, by position, with the other side's."""

    table: Table
    key: tuple[Column, ...] = ()
    updated_at: Column | None = None
    """Of any kind: a number takes its unit from its size, and text is ISO-8601."""
    compared: tuple[Column, ...] = ()
    scope: Column | None = None
    timezone: str | None = None
    """Of the TIMESTAMP columns that are not zoned, keys aside. None is UTC."""
    latest_by: Column | None = None
    """Of several rows with one key, the current one is the one with the highest value here."""
    deleted_when: Column | None = None
    """A current row counts as absent if this is set: not NULL, false, 0, '', 'false' or '0'."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """Every column to read, once."""
        wanted = (*self.key, self.updated_at, *self.compared, self.scope, self.latest_by, self.deleted_when)
        return tuple(dict.fromkeys(column for column in wanted if column is not None))


class Plan(Struct, frozen=True, omit_defaults=True, kw_only=True, dict=True):
    pipeline: str
    table: str
    """Within the pipeline: `orders`, or `eu.orders` where `schema` is a glob."""
    key: tuple[Column, ...] = ()
    """The key's types. Empty for a table that is compared by row count. Kind.ANY leaves the type to the events."""
    updated_at: Column | None = None
    """As events carry it. None for a table that is compared by presence."""
    topic: str | None = None
    source: Side | None = None
    warehouse: Side | None = None
    source_scheme: str | None = None
    """`mysql`, `postgresql`, `mongodb` and so on."""
    unit_us: int = 1
    """The coarsest precision on the path of `updated_at`."""
    precision_us: int = 1
    """The `precision` setting, which also applies to compared columns."""
    loses_precision: bool = False
    """The source keeps `updated_at` more finely than `unit_us`."""
    scope_us: int | None = None
    """Only rows whose scope column is younger than this are compared."""
    ignore_deletes: bool = False
    acks: bool = False
    lookups: bool = False
    grace_us: int = 300 * SECOND
    confirm_us: int = 300 * SECOND
    lookup_every_us: int = 30 * SECOND
    lag_us: int = 0
    sweep_every_us: int | None = None
    sweep_engine: str = "local"
    error: str | None = None
    """Why the table cannot be judged at all."""
    blind_spots: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """Those that discovery can see, such as a column that the warehouse lacks."""
    accept_gaps: tuple[str, ...] = ()
    """Kinds of gap that are shown as blind spots."""

    @property
    def name(self) -> str:
        return f"{self.pipeline}.{self.table}"

    @cached_property
    def id(self) -> str:
        """Changes when what the ledger holds about the table stops being usable."""
        key = [(column.name, column.kind, column.padded, column.scale) for column in self.key]
        identity = (self.name, self.topic, key, self.updated_at and self.updated_at.name)
        return blake2b(msgspec.json.encode(identity), digest_size=6).hexdigest()

    @property
    def compares_columns(self) -> bool:
        return self.source is not None and self.warehouse is not None and bool(self.source.compared)
