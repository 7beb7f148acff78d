"""What a database connector and an event format provide."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from msgspec import Raw

from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Table
from reconciler.core.keys import Key
from reconciler.core.plan import Plan
from reconciler.core.versions import Version

if TYPE_CHECKING:
    import pyarrow as pa

Range: TypeAlias = Any
"""A part of a table, in terms that only its connector knows. It can be pickled. None is the whole table."""


class Database(Protocol):
    """One read-only connection, used by one thread at a time. Entry point group: `cdc_reconciler.databases`.

    Every method but the constructor blocks, for a bounded time, and raises DatabaseError (MissingTableError for a
    table or column that is not there). The call after a failure connects again. No call writes, locks, or leaves a
    transaction open. Batches hold the columns asked for, in that order, in the Arrow types that `Kind` gives.
    """

    def __init__(self, address: Address) -> None:
        """Checks the URL and raises ConfigError. Does not connect."""

    @property
    def dialect(self) -> str | None:
        """sqlglot's name for this database's SQL; None if it has none."""

    @property
    def default_schema(self) -> str:
        """Where a table with no schema lies: the URL's database, or `public` on PostgreSQL."""

    def schemas(self) -> list[str]:
        """All but the database's own."""

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        """The schema's tables and views, or those of `names` that exist, ignoring case. Empty for an unknown schema."""

    def describe_query(self, query: str) -> Table:
        """The result of a user's SELECT, as a table that can be scanned and counted."""

    def split(self, table: Table, parts: int) -> list[Range]:
        """About `parts` ranges of similar size. Together they hold each row once, rows written later included."""

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator["pa.RecordBatch"]:
        """The rows of a range in any order, in batches of bounded size."""

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator["pa.RecordBatch"]:
        """Every row whose `key` columns equal one of `values`, once. None matches NULL.

        Values are as `keys.stored_forms` gives them, and any number may come. Rows that only a collation or padding
        makes equal may be returned too. A value that the column cannot hold matches nothing, and is no error.
        """

    def count(self, table: Table) -> int:
        """Exact."""

    def close(self) -> None:
        """Never raises."""


@runtime_checkable
class Billed(Protocol):
    """A database that bills by the byte."""

    def estimate_bytes(self, table: Table, columns: Sequence[Column], keys: int | None = None) -> int:
        """At most what one scan of these columns, or a fetch of that many keys, will be billed. Costs nothing."""


@runtime_checkable
class BilledByTime(Protocol):
    """A database whose compute is woken by a read, and bills for as long as it is awake."""

    @property
    def least_billed_s(self) -> int:
        """What a read costs if it has to wake the compute."""


class Decoder(Protocol):
    """Reads one table's messages. Each method raises UndecodableError, or UnavailableError to be called again."""

    def change(self, key: bytes | None, value: bytes | None) -> tuple[Key | None, Version, int] | None:
        """A record's key, version and position in the source's log; None for a record that is no change.

        The version of a delete or a tombstone is ABSENT. That of an update that does not show it is UNKNOWN. A
        truncate has no key. Positions order a table's changes against its truncates; 0 is an unknown position.
        """

    def key(self, fields: Raw | bytes) -> Key:
        """An acknowledgement's `key`, as JSON text."""

    def version(self, value: Any) -> Version:
        """An acknowledgement's `updated_at`, parsed from JSON."""


@runtime_checkable
class NoticesSnapshots(Protocol):
    """A decoder that can tell a snapshot's row from a change, so that a sweep follows each snapshot."""

    saw_snapshot: bool
    """Set by `change`, and cleared by its caller."""


class EventFormat(Protocol):
    """The format of a pipeline's change events. Entry point group: `cdc_reconciler.formats`."""

    def __init__(self, settings: Mapping[str, str], schema_registry: Mapping[str, str] | None) -> None:
        """Takes the pipeline's `debezium` and `schema_registry` settings, and raises ConfigError. Does not connect."""

    def heartbeat_topic(self, changes: str) -> str | None:
        """Where the connector sends heartbeats, given the pipeline's `changes` template."""

    def unit_us(self, updated_at: Column) -> int:
        """The precision that events keep of this column: 1,000 if they are cut to milliseconds."""

    def decoder(self, plan: Plan) -> Decoder:
        """For a table that has a key."""
