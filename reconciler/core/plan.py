"""A plan is all that discovery and the config say about one route: what to read, and how to judge it."""

from functools import cached_property
from hashlib import blake2b
from typing import Final

import msgspec
from msgspec import Struct

from reconciler.core.catalogue import Column, Table
from reconciler.core.gaps import Gap
from reconciler.core.routes import Member, member_number
from reconciler.core.versions import SECOND

UNINDEXED_SHARE: Final = 0.1
"""Of the time, at most, in which a table that has no index on its key is being looked up."""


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
    """The key's types. Empty for a table that is compared as a bag of rows. Kind.ANY leaves the type to the events."""
    updated_at: Column | None = None
    """As events carry it. None for a table that is compared by presence."""
    topic: str | None = None
    """The first member's. `topics` has them all."""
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
    show_values: tuple[str, ...] = ()
    """Globs for the columns whose values a daemon may show."""
    route: tuple[Member, ...] = ()
    """Empty for one table on a topic of its own. Read `members`, which is never empty."""
    last_member_number: int = 0
    """The highest that the route has ever given."""
    kept_id: str = ""
    """The id of an earlier plan, whose findings and mutes this one keeps."""
    needs_source: bool = False
    """An event may be about a row that is not the route's, as under a filter, so only the source can tell."""
    unindexed: tuple[str, ...] = ()
    """For each side on which no index serves the key: that, and the statement that adds one."""
    topic_prefix: str | None = None
    """Of the one connector that sends the table's changes, where Kafka Connect has told it."""
    sweep_recent_us: int | None = None
    """How often the rows that were lately updated are swept."""
    lookups_together: bool = False
    """Look-ups start only at multiples of `lookup_every_us`, so that all tables share one waking of the warehouse."""

    @property
    def name(self) -> str:
        return f"{self.pipeline}.{self.table}"

    @cached_property
    def id(self) -> str:
        """Changes when what the ledger holds about the table stops being usable."""
        if self.kept_id:
            return self.kept_id
        key = [(column.name, column.kind, column.padded, column.scale) for column in self.key]
        identity = (self.name, self.topic, key, self.updated_at and self.updated_at.name)
        return blake2b(msgspec.json.encode(identity), digest_size=6).hexdigest()

    @cached_property
    def members(self) -> tuple[Member, ...]:
        """The source tables, partitions included."""
        if self.route:
            return self.route
        schema, _, table = self.table.rpartition(".")
        if self.source:
            schema, table = self.source.table.schema, self.source.table.name
        return (Member(self.table, schema, table, self.topic),)

    @cached_property
    def topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(member.topic for member in self.members if member.topic))

    def has_member(self, name: str) -> bool:
        """By its name, with or without the pipeline's."""
        return any(name in (member.name, f"{self.pipeline}.{member.name}") for member in self.members)

    def member_of(self, partition: int) -> Member | None:
        """By a partition as the fold knows it. None for a member that has left the route."""
        return self.numbered.get(member_number(partition))

    @cached_property
    def numbered(self) -> dict[int, Member]:
        return {member.number: member for member in self.members}

    @property
    def compares_columns(self) -> bool:
        return self.source is not None and self.warehouse is not None and bool(self.source.compared)
