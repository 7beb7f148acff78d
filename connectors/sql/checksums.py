"""Sums checksums by bucket, for `reconciler.core.ranges.Checksummed`. A connector gives only its own spellings."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from connectors.sql.ranged import RangedDatabase, both, paced
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.ranges import BucketSum, Formula, HashBuckets, Hashed, Interval, Pace, Spans
from reconciler.core.versions import MIN_US

if TYPE_CHECKING:
    import pyarrow as pa

_TIMES = (Kind.DATE, Kind.TIMESTAMP)
_SPANS_PER_STATEMENT = 200
_MAX_DIGESTS_PER_STATEMENT = 200_000
"""Hashing text takes the database about ten times as long as hashing numbers."""


class Hashing(ABC):
    """One database's SQL for the parts of a `Formula`. Each `value` is an expression, and NULL gives NULL."""

    @abstractmethod
    def covers(self, column: Column) -> bool: ...

    @abstractmethod
    def remainder(self, value: str, column: Column, prime: int) -> str:
        """An INT or a BOOL modulo the prime, as a signed 64-bit integer."""

    @abstractmethod
    def micros(self, value: str, column: Column) -> str:
        """Since 0001-01-01 00:00. NULL for a time that no calendar has. It may be negative before that year."""

    @abstractmethod
    def text(self, value: str, column: Column) -> str: ...

    @abstractmethod
    def digest(self, line: str) -> str:
        """The first 15 hex digits of the SHA-256, as a signed 64-bit integer."""

    def joined(self, texts: Sequence[str]) -> str:
        return f"({' || '.join(texts)})"

    def trimmed(self, text: str, character: str) -> str:
        return f"TRIM(TRAILING '{character}' FROM {text})"

    def plain_decimal(self, digits: str) -> str:
        """For digits that have a point."""
        return self.trimmed(self.trimmed(digits, "0"), ".")


class ChecksummedDatabase(RangedDatabase):
    _hashing: ClassVar[Hashing | None] = None
    """None in a subclass whose server lacks the functions."""

    def can_hash(self, column: Column) -> bool:
        return self._hashing is not None and self._hashing.covers(column)

    def checksums(
        self,
        table: Table,
        interval: Interval | None,
        formula: Formula,
        buckets: Spans | HashBuckets | None,
        pace: Pace,
        newest: Column | None = None,
    ) -> Iterator[BucketSum]:
        fields = f"{self._bucket(buckets)}, count(*), sum({self._hash(formula)}), {self._highest(newest)}"
        grouped = "" if buckets is None else " GROUP BY 1"
        page_rows = min(pace.page_rows, _MAX_DIGESTS_PER_STATEMENT) if formula.texts else pace.page_rows
        for page in self._pages_of(table, interval, page_rows):
            found = self._rows(f"SELECT {fields} FROM {self._relation(table)} WHERE {page}{grouped}", table)
            sums = [
                BucketSum(_integer(bucket), int(rows), int(checksum), _integer(highest))
                for bucket, rows, checksum, highest in found
                if checksum is not None
            ]
            pace.spend(sum(one.rows for one in sums))
            yield from sums

    def scan_buckets(
        self,
        table: Table,
        columns: Sequence[Column],
        interval: Interval | None,
        buckets: Spans | HashBuckets,
        chosen: Collection[int],
        pace: Pace,
    ) -> Iterator["pa.RecordBatch"]:
        if not (isinstance(buckets, Spans) and self.is_indexed(table, buckets.column)):
            among = f"{self._bucket(buckets)} IN ({', '.join(map(str, sorted(chosen)))})"
            yield from self._scan_interval(table, columns, interval, pace, among)
            return
        spans = [self._within(Interval(buckets.column, *buckets.interval(bucket))) for bucket in sorted(chosen)]
        each = max(1, min(_SPANS_PER_STATEMENT, pace.page_rows // buckets.width))
        for start in range(0, len(spans), each):
            where = both(self._within(interval), " OR ".join(spans[start : start + each]))
            yield from paced(self._select_few(table, columns, where), pace)

    def _bucket(self, buckets: Spans | HashBuckets | None) -> str:
        if isinstance(buckets, Spans):
            name = self._quote(buckets.column.name)
            return f"({name} - {name} % {buckets.width})"
        return "0" if buckets is None else f"({self._hash(buckets.key)} % {buckets.count})"

    def _hash(self, formula: Formula) -> str:
        """Each value appears once in the expression, since a database would work out a repeated one again."""
        prime = formula.prime
        terms = [(self._number(hashed, prime), hashed.factor) for hashed in formula.numbers]
        if formula.texts:
            terms.append((self._digest(formula), formula.text_factor))
        mixed = ""
        for number, factor in terms:
            mixed = f"({mixed} + {number}) % {prime} * {factor}" if mixed else f"{number} % {prime} * {factor}"
        return f"({formula.dividend} % ({mixed} % {prime} + {2 * prime}))"

    def _number(self, hashed: Hashed, prime: int) -> str:
        assert self._hashing is not None
        column, name = hashed.column, self._quote(hashed.column.name)
        if column.kind not in _TIMES:
            return f"COALESCE({self._hashing.remainder(name, column, prime)}, {hashed.null})"
        micros = self._hashing.micros(name, column)
        if hashed.unit_us > 10 ** (6 - (6 if column.scale is None else column.scale)):
            micros = f"{micros} - {micros} % {hashed.unit_us}"
        if hashed.odd == hashed.null:
            return f"COALESCE({micros}, {hashed.null})"
        # In MySQL, IS NULL is also true of a zero date.
        return f"COALESCE({micros}, CASE WHEN {name} = {name} THEN {hashed.odd} ELSE {hashed.null} END)"

    def _digest(self, formula: Formula) -> str:
        hashing = self._hashing
        assert hashing is not None
        fields = [f"'{formula.salt}'"]
        for column in formula.texts:
            text = hashing.text(self._quote(column.name), column)
            if column.kind is Kind.BINARY:
                text = hashing.trimmed(text, "0") if formula.trims else text
            elif column.kind is Kind.TEXT and (column.padded or formula.trims):
                text = hashing.trimmed(text, " ")
            if column in formula.uuids:
                text = f"LOWER(REPLACE({text}, '-', ''))"
            if column.kind in (Kind.TEXT, Kind.JSON):
                text = f"""REPLACE({text}, '"', '""')"""
            # MySQL gives NULL for a text over max_allowed_packet, which must not pass for a NULL in the table.
            quoted = hashing.joined(["""',"'""", text, """'"'"""])
            fields.append(f"CASE WHEN {self._quote(column.name)} IS NULL THEN ',' ELSE {quoted} END")
        return hashing.digest(hashing.joined(fields))

    def _highest(self, column: Column | None) -> str:
        if column is None or self._hashing is None:
            return "NULL"
        highest = f"max({self._quote(column.name)})"
        return f"{self._hashing.micros(highest, column)} - {-MIN_US}" if column.kind in _TIMES else highest


def _integer(value: str | int | None) -> int | None:
    return None if value is None else int(value)
