"""Two optional abilities of a database, which make sweeps cheaper: reading an interval, and summing checksums.

A connector that has neither is read whole, by `Database.scan`, with the same findings.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from reconciler.core.catalogue import Column, Table

if TYPE_CHECKING:
    import pyarrow as pa


class Interval(Struct, frozen=True):
    """The rows with `low <= column < high`. Bounds are as `keys.stored_forms` gives them, and None is no limit."""

    column: Column
    low: Any = None
    high: Any = None
    nulls: bool = False
    """Also the rows in which the column is NULL."""


class Pace(Protocol):
    """Keeps a read within the database's allowance of rows."""

    @property
    def page_rows(self) -> int:
        """The most rows that one statement should read."""

    def spend(self, rows: int) -> None:
        """Call it after the database has read so many rows, whether it sent them or not. May block, and may raise."""


@runtime_checkable
class Ranged(Protocol):
    """A database that can read an interval of a column."""

    def can_range(self, column: Column) -> bool:
        """Whether it orders the column by value: numbers and times as usual, UUIDs and binary values by their bytes."""

    def is_indexed(self, table: Table, column: Column) -> bool:
        """Whether an interval of the column can be read without reading the other rows."""

    def extent(self, table: Table, column: Column) -> tuple[int, int] | None:
        """The lowest and the highest value of an INT column. None if it has no value."""

    def value_after(self, table: Table, column: Column, low: Any, rows: int) -> str | None:
        """The value that lies so many rows above `low`, as `keys.show` gives it. None if the table ends first."""

    def scan_interval(
        self,
        table: Table,
        columns: Sequence[Column],
        interval: Interval | None,
        pace: Pace,
        among: Sequence[Interval] = (),
    ) -> Iterator["pa.RecordBatch"]:
        """As `Database.scan`. None is the whole table. With `among`, only rows that also lie in one of those."""


class Hashed(Struct, frozen=True):
    """How one column enters a checksum as a number.

    An INT or a BOOL is its value modulo the prime. A DATE or a TIMESTAMP is its microseconds since 0001-01-01 00:00,
    cut to a multiple of `unit_us`.
    """

    column: Column
    factor: int
    null: int
    """Stands for NULL."""
    odd: int
    """Stands for a time outside the years 1 to 9999, such as a zero date."""
    unit_us: int = 1


class Formula(Struct, frozen=True):
    """A hash of some of a row's columns, in 64-bit integers. `%` keeps the sign of its left operand, as in SQL.

        x = 0
        for each of `numbers`:  x = (x + its number) % prime * its factor
        if there are `texts`:   x = (x + digest) % prime * text_factor
        hash = dividend % (x % prime + 2 * prime)

    The last step is not linear, so that equal errors in several rows do not cancel in a sum.

    `digest` is the first 15 hex digits of the SHA-256 of a line in UTF-8: the salt, and for each of `texts` a comma
    and then, unless it is NULL, its text in double quotes, with its own double quotes doubled. The text of a padded
    column has no trailing spaces. That of a number has no needless zeros or point. Binary is lower-case hex.
    """

    prime: int
    dividend: int
    numbers: tuple[Hashed, ...] = ()
    texts: tuple[Column, ...] = ()
    text_factor: int = 1
    salt: int = 0
    trims: bool = False
    """Every text loses its trailing spaces, and every hex its trailing zeros."""
    uuids: tuple[Column, ...] = ()
    """Those of `texts` that are read in lower case and without hyphens."""


class Spans(Struct, frozen=True):
    """Buckets of neighbouring whole numbers. A row's bucket is `column - column % width`."""

    column: Column
    width: int

    def interval(self, bucket: int) -> tuple[int, int]:
        """`%` keeps the sign, so the bucket 0 reaches both ways."""
        return bucket if bucket > 0 else bucket - self.width + 1, bucket + 1 if bucket < 0 else bucket + self.width


class HashBuckets(Struct, frozen=True):
    """A row's bucket is the hash of its key, modulo `count`."""

    key: Formula
    count: int


class BucketSum(NamedTuple):
    bucket: int | None
    """None for rows whose `Spans.column` is NULL."""
    rows: int
    checksum: int
    newest: int | None
    """The highest value of the column that was asked for: an INT as it is, a time in microseconds since the epoch."""


@runtime_checkable
class Checksummed(Ranged, Protocol):
    """A database that can sum a hash of its rows."""

    def can_hash(self, column: Column) -> bool:
        """Whether two values of the column that `scan` tells apart also differ as `Formula` reads them."""

    def checksums(
        self,
        table: Table,
        interval: Interval | None,
        formula: Formula,
        buckets: Spans | HashBuckets | None,
        pace: Pace,
        newest: Column | None = None,
    ) -> Iterator[BucketSum]:
        """A bucket may come several times, each time for some of its rows. With no `buckets`, all are in bucket 0."""

    def scan_buckets(
        self,
        table: Table,
        columns: Sequence[Column],
        interval: Interval | None,
        buckets: Spans | HashBuckets,
        chosen: Collection[int],
        pace: Pace,
    ) -> Iterator["pa.RecordBatch"]:
        """The rows of the interval that lie in the chosen buckets."""
