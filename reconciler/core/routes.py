"""A route is one or more source tables, their topics, and one warehouse table. Partitions, shards, routers and row
filters are all this one shape.

The Protocols here are optional. A connector without them serves routes of one whole table on a topic of its own.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from reconciler.core.catalogue import Column, Table

if TYPE_CHECKING:
    import pyarrow as pa

# The ledger has 32 bits for a partition. They hold a member's number, and then the topic's own partition.
PARTITION_BITS: Final = 14
MAX_PARTITIONS: Final = 2**PARTITION_BITS
MAX_MEMBER_NUMBER: Final = 2 ** (32 - PARTITION_BITS) - 1


class Member(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One source table of a route, and where its changes come. Fields are stored: append, and never reorder."""

    name: str
    """As users see it: `orders_1`, `eu.orders`, or `db2/orders` where there are several sources."""
    schema: str
    table: str
    topic: str | None = None
    number: int = 0
    """Stays while the member keeps its topic, and is never given to another member of the route."""
    shares_topic: bool = False
    """Other tables' events come on the topic too, so each event's table must be looked at."""
    origin: str | None = None
    """The first part of its rows' keys."""
    server: str = ""
    """Which of several sources holds it."""


def route_partition(member: int, partition: int) -> int:
    """A number for a member's share of a topic's partition, unique within the route. Member 0 keeps Kafka's own."""
    return member << PARTITION_BITS | partition


def member_number(partition: int) -> int:
    """Of a `route_partition`."""
    return partition >> PARTITION_BITS


def topic_partition(partition: int) -> int:
    """Of a `route_partition`."""
    return partition & MAX_PARTITIONS - 1


@runtime_checkable
class Filtering(Protocol):
    """A database that can read some of a table's rows."""

    def filtered(self, table: Table, predicate: str) -> Table:
        """A table of the rows that meet the predicate and any earlier one, which every other method takes.

        The predicate is SQL in the database's dialect, or a filter document as Extended JSON. Does not connect.
        Raises ConfigError if it does not parse.
        """


class Descendant(NamedTuple):
    """A table whose rows are also read through its parent."""

    schema: str
    name: str
    parent_schema: str
    parent_name: str
    is_partition: bool
    """Otherwise it inherits, and `describe` lists it like any table."""
    holds_rows: bool
    """False for a partition that has only partitions of its own."""


@runtime_checkable
class Inheriting(Protocol):
    """A database whose partitions are tables, or whose tables inherit. It heeds `Table.only`."""

    def descendants(self) -> list[Descendant]:
        """Of all schemas, and at any depth, each with its direct parent."""


@runtime_checkable
class NamingHolders(Protocol):
    """An `Inheriting` database that can tell in which descendant a row lies."""

    def fetch_by_holder(
        self, table: Table, key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[tuple[tuple[str, str], "pa.RecordBatch"]]:
        """The keys that `fetch` finds, each batch with the schema and the name of the table that holds its rows."""


class TableName(NamedTuple):
    server: str
    """The connector's name for the source, such as Debezium's `topic.prefix`; empty if events do not say."""
    schema: str
    """The database, on MySQL and MongoDB. Empty if events do not say."""
    table: str
    origin: str | None = None
    """What a router put into the key to tell merged tables apart, for a record that does not name its table."""


@runtime_checkable
class NamingTables(Protocol):
    """An event format whose records name their table, so that several tables can share a topic."""

    def table_of(self, key: bytes | None, value: bytes | None) -> TableName | None:
        """None for a record that is no table's change, and for a tombstone that names no table.

        Raises UndecodableError for a change that names none, or UnavailableError to be called again. It is called for
        each record of a shared topic, before that table's decoder.
        """
