"""Reads one side of a sweep by interval, by bucket or by key, whether it is one table or a union of several."""

import threading
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from queue import LifoQueue
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from msgspec.structs import replace

from reconciler.compare.union import Connections, with_origin
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Part, Table
from reconciler.core.plan import Side
from reconciler.core.protocols import Billed
from reconciler.core.ranges import BucketSum, Checksummed, Formula, HashBuckets, Interval, Ranged, Spans
from reconciler.sweep.job import SweepJob
from reconciler.sweep.pacing import Pacer

if TYPE_CHECKING:
    import pyarrow as pa


class _Member(NamedTuple):
    table: Table
    pace: Pacer
    part: Part | None = None

    def database(self, connections: Connections) -> Checksummed:
        """The caller has asked `can_range` or `can_hash`, so the connector has the methods that it needs."""
        return cast(Checksummed, connections.to(self.part.server if self.part else ""))

    def own(self, column: Column) -> Column:
        return (self.part and self.table.column(column.name)) or column

    def interval(self, interval: Interval) -> Interval:
        return replace(interval, column=self.own(interval.column))


class SideReader:
    """Any thread may call it. A call waits for one of `connections`."""

    def __init__(self, job: SweepJob, address: Address, side: Side) -> None:
        self.side, table = side, side.table
        self._address, self._limit, self.paced = address, job.connections, job.max_rows_per_second is not None
        self._stopped = threading.Event()
        self._first = Connections(address)
        self._idle: LifoQueue[Connections] = LifoQueue()
        for one in (*(Connections(address) for _ in range(job.connections - 1)), self._first):
            self._idle.put(one)
        urls = {shard.name: shard.url for shard in address.others}
        self.pace = Pacer(job, address.url, self._stopped)
        self._members = [
            _Member(table.part(part), Pacer(job, urls.get(part.server, address.url), self._stopped), part)
            for part in table.parts
        ] or [_Member(table, self.pace)]

    @property
    def is_billed(self) -> bool:
        return isinstance(self._first.first, Billed)

    @property
    def rows_read(self) -> int:
        return sum(pace.rows for pace in {self.pace, *(member.pace for member in self._members)})

    def can_range(self, column: Column) -> bool:
        database = self._first.first
        return isinstance(database, Ranged) and self._holds_alike(column) and database.can_range(column)

    def can_hash(self, column: Column) -> bool:
        database = self._first.first
        own = all(member.own(column).declared == column.declared for member in self._members)
        return isinstance(database, Checksummed) and own and database.can_hash(column)

    def is_indexed(self, column: Column) -> bool:
        if not isinstance(self._first.first, Ranged):
            return False
        with self._connections() as held:
            return all(member.database(held).is_indexed(member.table, column) for member in self._members)

    def extent(self, column: Column) -> tuple[int, int] | None:
        with self._connections() as held:
            found = [member.database(held).extent(member.table, member.own(column)) for member in self._members]
        ends = [end for both in found if both for end in both]
        return (min(ends), max(ends)) if ends else None

    def values_after(self, column: Column, low: Any, rows: int) -> list[str]:
        """One from each member that has its share of so many rows above `low`."""
        each = max(2, rows // len(self._members))
        with self._connections() as held:
            found = [one.database(held).value_after(one.table, one.own(column), low, each) for one in self._members]
        return [value for value in found if value is not None]

    def scan(
        self, interval: Interval | None, among: Sequence[Interval] = (), columns: Sequence[Column] = ()
    ) -> Iterator["pa.RecordBatch"]:
        """The side's own columns by default."""
        table, columns = self.side.table, columns or self.side.columns
        with self._connections() as held:
            for member in self._members:
                stored = [member.own(column) for column in columns if column.name != table.origin]
                own = interval and member.interval(interval), member.pace, list(map(member.interval, among))
                for batch in member.database(held).scan_interval(member.table, stored, *own):
                    yield with_origin(table, member.part, columns, batch) if member.part else batch

    def scan_whole(self, side: Side) -> Generator["pa.RecordBatch", None, None]:
        """`side` is this one, or one that reads other columns of its table."""
        if self.paced and isinstance(self._first.first, Ranged):
            yield from self.scan(None, (), side.columns)
            return
        from reconciler.compare.ranges import read_ranges

        self._first.close()
        with closing(read_ranges(self._address, side, 1 if self.paced else self._limit)) as batches:
            for batch in batches:
                self.pace.spend(batch.num_rows)
                yield batch

    def has_rows(self) -> bool:
        with self._connections() as held:
            return any(batch.num_rows for batch in held.of(self.side).scan(self.side.table, self.side.key))

    def fetch(self, values: Sequence[Sequence[Any]]) -> Iterator["pa.RecordBatch"]:
        side, each = self.side, self.pace.page_rows
        with self._connections() as held:
            for start in range(0, len(values), each):
                for batch in held.of(side).fetch(side.table, side.columns, side.key, values[start : start + each]):
                    self.pace.spend(batch.num_rows)
                    yield batch

    def checksums(
        self, interval: Interval | None, formula: Formula, buckets: Spans | HashBuckets | None, newest: Column | None
    ) -> Iterator[BucketSum]:
        with self._connections() as held:
            for member in self._members:
                own = interval and member.interval(interval)
                yield from member.database(held).checksums(member.table, own, formula, buckets, member.pace, newest)

    def scan_buckets(
        self, interval: Interval | None, buckets: Spans | HashBuckets, chosen: Collection[int]
    ) -> Iterator["pa.RecordBatch"]:
        with self._connections() as held:
            for member in self._members:
                own, database = interval and member.interval(interval), member.database(held)
                yield from database.scan_buckets(member.table, self.side.columns, own, buckets, chosen, member.pace)

    def close(self) -> None:
        """Does not wait. A read that is under way ends after its statement, and closes its own connection."""
        self._stopped.set()
        for connections in list(self._idle.queue):
            connections.close()

    def _holds_alike(self, column: Column) -> bool:
        own = (member.own(column) for member in self._members)
        return column.name != self.side.table.origin and all(other.kind is column.kind for other in own)

    @contextmanager
    def _connections(self) -> Iterator[Connections]:
        connections = self._idle.get()
        try:
            self.pace.spend(0)
            yield connections
        finally:
            self._idle.put(connections)
            if self._stopped.is_set():
                connections.close()
