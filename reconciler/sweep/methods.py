"""The three ways to read a range, and the choice among them. All give the findings and the counts of a pull.

- Pull: every row of both sides.
- Checksum: each side sums a hash of its rows by bucket, and only the buckets that differ are pulled.
- Narrow: each side lists the keys in the window or the scope, and only those keys are read, on both sides. So a row
  that is in the window on one side only is still compared with its other half.

Rows are read from the warehouse first: one that it holds and the source lacks afterwards cannot be in flight.
"""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from random import Random
from typing import TYPE_CHECKING, Final, TypeAlias
from zoneinfo import ZoneInfo

from reconciler.core import keys, versions
from reconciler.core.catalogue import Kind
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.ranges import HashBuckets, Interval, Spans
from reconciler.durations import now_us
from reconciler.sweep import checksums
from reconciler.sweep.background import in_background
from reconciler.sweep.balance import keys_in
from reconciler.sweep.buffer import RowBuffer
from reconciler.sweep.job import SweepJob
from reconciler.sweep.ranges import KeyRange
from reconciler.sweep.sides import SideReader
from reconciler.sweep.windows import scope_intervals, window_intervals

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

ROWS_PER_BUCKET: Final = 256
"""A bucket's sums cost about 70 bytes, and one that differs costs about 50 for each of its rows."""

_MAX_HASH_BUCKETS: Final = 2_048
_MAX_BUCKETS: Final = 200_000
_WORTHWHILE_SHARE: Final = 0.25
"""Where more of the buckets differ, summing and then pulling them takes longer than pulling all."""
_NARROW_SHARE: Final = 0.03
"""Reading a row by its key takes about thirty times as long as reading it in a page."""
_MIN_NARROW_KEYS: Final = 2_000
_MAX_NARROW_KEYS: Final = 300_000
_MAX_UNINDEXED_KEYS: Final = 10_000
_CLEAN_RANGES_AFTER_A_DIFFERENCE: Final = 4

Intervals: TypeAlias = tuple[Interval | None, Interval | None]
"""The source's and the warehouse's."""
_Sums: TypeAlias = dict[int | None, tuple[int, int]]


@dataclass
class RangeRead:
    part: KeyRange
    source: RowBuffer
    warehouse: RowBuffer
    began: int = field(default_factory=now_us)
    ended: int = 0
    seconds: float = 0.0
    equal_rows: int = 0
    """Rows that are known to be the same on both sides. They are in neither buffer."""
    newest_us: int = 0
    """The highest version among those."""
    skipped_rows: bool = False
    """The table has rows, and those outside the scope were not read."""


class RangeReader:
    """Several threads may read at once. `learn` is for the thread that takes the results, in order."""

    def __init__(self, job: SweepJob, source: SideReader, warehouse: SideReader) -> None:
        self._job, self._plan, self._sides = job, job.plan, (source, warehouse)
        self._among = self._filters()
        self._formulas = None
        if job.method != "pull" and not (
            job.window or checksums.obstacle(job.plan, (source.can_hash, warehouse.can_hash))
        ):
            self._formulas = checksums.formulas(job.plan, Random())
        self._as_read = job.method != "pull" and not job.window and checksums.compares_as_read(job.plan)
        self._by_spans = len(job.plan.key) == 1 and all(side.side.key[0].kind is Kind.INT for side in self._sides)
        self._summing = self._worth_summing(job.last_suspect_share)
        self._narrowing, self._has_rows = bool(self._among), False
        self._until_coarse = 0 if job.last_suspect_share == 0 else 2
        """After so many more clean ranges, each is summed as one bucket, which costs the database 40% less."""

    def keys_are_indexed(self) -> bool:
        return all(any(map(reader.is_indexed, reader.side.key)) for reader in self._sides)

    def may_skip_pull(self) -> bool:
        """For a table that is one range. It gives no sample, so `auto` goes by its last sweep."""
        known = self._job.method == "checksum" or self._job.last_suspect_share is not None
        return self._narrowing or (self._formulas is not None and self._summing and known)

    def read(self, part: KeyRange, intervals: Intervals) -> RangeRead:
        """Blocks."""
        return self.read_briefly(part, intervals) or self._pull(self._begin(part), intervals)

    def read_briefly(self, part: KeyRange, intervals: Intervals) -> RangeRead | None:
        """None if the range has to be pulled."""
        read = self._begin(part)
        if self._narrowing and self._narrow(read, intervals, self._among):
            return self._end(read)
        if self._formulas and self._summing and self._try_checksums(read, intervals):
            return self._end(read)
        return None

    def read_by_index(self) -> RangeRead | None:
        """The whole window or scope at once, if the source has an index on its column and it holds few rows."""
        source = self._sides[0]
        if not (self._among and source.is_indexed(self._among[0][0].column)):
            return None
        read = self._begin(KeyRange(rows=source.side.table.estimated_rows or 0))
        if self._narrow(read, (None, None), self._among):
            return self._end(read)
        self._narrowing = False
        return None

    def learn(self, read: RangeRead, compared: int, suspects: int) -> None:
        """Takes the source's rows in the window and the scope, and the keys that differ."""
        self._narrowing = bool(self._among) and compared <= _few_keys(read.part)
        if compared or suspects:
            self._summing = self._worth_summing(suspects / max(compared, suspects))
        self._until_coarse = _CLEAN_RANGES_AFTER_A_DIFFERENCE if suspects else max(0, self._until_coarse - 1)

    def _worth_summing(self, suspect_share: float | None) -> bool:
        if self._job.method == "checksum" or not suspect_share:
            return True
        # No index finds the rows of a hash bucket, so one that differs costs a second read of the whole range.
        return self._by_spans and suspect_share * ROWS_PER_BUCKET <= _WORTHWHILE_SHARE

    def _begin(self, part: KeyRange) -> RangeRead:
        return RangeRead(part, RowBuffer(self._job.work_dir), RowBuffer(self._job.work_dir), seconds=-time.monotonic())

    def _end(self, read: RangeRead) -> RangeRead:
        read.ended, read.seconds = now_us(), read.seconds + time.monotonic()
        return read

    def _pull(self, read: RangeRead, intervals: Intervals) -> RangeRead:
        read.warehouse.extend(self._sides[1].scan(intervals[1]))
        read.source.extend(self._sides[0].scan(intervals[0]))
        if self._as_read and all(buffer.rows and not buffer.spilled for buffer in (read.source, read.warehouse)):
            from reconciler.sweep.equal_rows import without_equal_rows

            if rest := without_equal_rows(read.source.held, read.warehouse.held, self._sides[1].side):
                read.source.keep(rest.source)
                read.warehouse.keep(rest.warehouse)
                read.equal_rows = rest.equal_rows
                read.newest_us = rest.highest_version and _version(rest.highest_version, self._sides[1])
        return self._end(read)

    def _try_checksums(self, read: RangeRead, intervals: Intervals) -> bool:
        try:
            differing, buckets = self._compare_sums(read, intervals)
        except DatabaseError as error:
            if self._job.method == "checksum" or isinstance(error, MissingTableError):
                raise
            # A server that only speaks another's protocol may lack a function. Any other fault shows again in the pull.
            log.info("%s is pulled, as its checksums failed: %s", self._plan.name, error)
            self._formulas = None
            return False
        if differing is None:
            return False
        if differing and buckets:
            read.warehouse.extend(self._sides[1].scan_buckets(intervals[1], buckets[1], differing))
            read.source.extend(self._sides[0].scan_buckets(intervals[0], buckets[0], differing))
        return True

    def _compare_sums(
        self, read: RangeRead, intervals: Intervals
    ) -> tuple[list[int] | None, Sequence[Spans | HashBuckets]]:
        """The buckets that differ, or None if most do."""
        coarse = not self._until_coarse
        for buckets in ([], self._buckets(read.part)) if coarse else (self._buckets(read.part),):
            warehouse = in_background(self._sums, 1, intervals[1], buckets[1] if buckets else None)
            old, _ = self._sums(0, intervals[0], buckets[0] if buckets else None)
            new, read.newest_us = warehouse.result()
            differing = {bucket for bucket in old.keys() | new.keys() if old.get(bucket) != new.get(bucket)}
            if not differing:
                break
        if None in differing or max(len(old), len(new)) > _MAX_BUCKETS or 2 * len(differing) > max(len(old), len(new)):
            return None, ()
        read.equal_rows = sum(rows for bucket, (rows, _) in old.items() if bucket not in differing)
        return [bucket for bucket in differing if bucket is not None], buckets

    def _buckets(self, part: KeyRange) -> Sequence[Spans | HashBuckets]:
        count = max(1, part.rows // ROWS_PER_BUCKET)
        if self._by_spans and part.span is not None:
            width = min(max(ROWS_PER_BUCKET, part.span // count), 2**62)
            return [Spans(reader.side.key[0], width) for reader in self._sides]
        count = min(count, _MAX_HASH_BUCKETS) if part.rows else _MAX_HASH_BUCKETS
        return [HashBuckets(formulas.key, count) for formulas in self._formulas or ()]

    def _sums(self, index: int, interval: Interval | None, buckets: Spans | HashBuckets | None) -> tuple[_Sums, int]:
        """Each bucket's rows and checksum, and the warehouse's highest version."""
        reader, formulas = self._sides[index], self._formulas
        if formulas is None:
            raise DatabaseError("checksums failed in another range")
        column = reader.side.updated_at if index else None
        sums: _Sums = {}
        highest = 0
        for found in reader.checksums(interval, formulas[index].row, buckets, column):
            rows, checksum = sums.get(found.bucket, (0, 0))
            sums[found.bucket] = rows + found.rows, checksum + found.checksum
            if found.newest is not None:
                highest = max(highest, found.newest)
            if len(sums) > _MAX_BUCKETS:
                break
        return sums, highest and _version(highest, reader)

    def _filters(self) -> list[list[Interval]]:
        """For each side, intervals that hold its rows in the window, or else in the scope. Empty if one has none."""
        window, scope_us, found = self._job.window, self._plan.scope_us, []
        for reader in self._sides:
            side = reader.side
            column = side.updated_at if window else side.scope
            if column is None or reader.is_billed or not reader.can_range(column):
                return []
            if window:
                found.append(window_intervals(window, column, side.timezone))
            elif scope_us is not None:
                found.append(scope_intervals(now_us() - scope_us, column, side.timezone))
        return found if all(found) else []

    def _narrow(self, read: RangeRead, intervals: Intervals, among: list[list[Interval]]) -> bool:
        """Returns whether there were few enough keys, and each was found again."""
        most = min(_few_keys(read.part), _MAX_NARROW_KEYS if self.keys_are_indexed() else _MAX_UNINDEXED_KEYS)
        listed = []
        for reader, interval, filters in zip(self._sides, intervals, among, strict=True):
            if (found := self._keys_in(reader, interval, filters, most)) is None:
                return False
            listed.append(found)
        wanted = sorted(listed[0] | listed[1])
        for index, buffer in ((1, read.warehouse), (0, read.source)):
            reader = self._sides[index]
            batches = list(reader.fetch(keys.stored_keys(wanted, self._plan.key, reader.side.key)))
            # A key that is still listed has not been deleted meanwhile, so it is one that no look-up can find.
            if lost := listed[index] - keys_in(self._plan, reader.side, batches):
                still = self._keys_in(reader, intervals[index], among[index], 2 * most)
                if still is None or lost & still:
                    return False
            buffer.extend(batches)
        if not self._job.window and not wanted and not self._has_rows:
            self._has_rows = any(reader.has_rows() for reader in self._sides)
        read.skipped_rows = self._has_rows
        return True

    def _keys_in(
        self, reader: SideReader, interval: Interval | None, among: list[Interval], most: int
    ) -> set[keys.Key] | None:
        """None if there are too many."""
        key = reader.side.key
        if interval is None and reader.is_indexed(among[0].column):
            scanned: Iterable[pa.RecordBatch] = chain.from_iterable(reader.scan(one, (), key) for one in among)
        else:
            scanned = reader.scan(interval, among, key)
        batches, rows = [], 0
        for batch in scanned:
            batches.append(batch)
            if (rows := rows + batch.num_rows) > most:
                return None
        return keys_in(self._plan, reader.side, batches)


def _few_keys(part: KeyRange) -> int:
    """Up to so many are read more quickly by key than by pulling the range."""
    return max(_MIN_NARROW_KEYS, int(_NARROW_SHARE * part.rows))


def _version(value: int, reader: SideReader) -> int:
    column = reader.side.updated_at
    assert column is not None
    if column.kind is Kind.INT:
        return versions.from_number(value)
    zone = None if column.zoned or column.kind is Kind.DATE else reader.side.timezone
    return versions.from_wall_clock(value, ZoneInfo(zone)) if zone else versions.from_micros(value)
