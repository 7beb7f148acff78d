"""Reads a row store in pages of its primary key, so that no statement, snapshot or lock lasts long.

A row keeps its key when it is updated, but not its place on disk, so only pages of the key hold each row once. Pages
are bounded by the database's own comparisons, which makes them right under any collation.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import TYPE_CHECKING, Any

from connectors.sql.database import BATCH_BYTES, BATCH_ROWS
from connectors.sql.ranged import RangedDatabase, both, paced
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.protocols import Range
from reconciler.core.ranges import Interval, Pace

if TYPE_CHECKING:
    import pyarrow as pa

Bound = tuple[str, ...] | None
"""A key as SQL. A range holds the keys above its first bound, up to and including its second. None is no limit."""

_FIRST_PAGE_ROWS = 2_000
_LONGEST_STEP_ROWS = 1_000_000
_MAX_GAPS = 4
"""Where there are at most so many whole numbers for each row, adding to a bound saves a walk along the index."""
_MAX_ADDED_PAGES = 16
_FIXED_WIDTH = (Kind.INT, Kind.FLOAT, Kind.BOOL, Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.UUID)


class PagedDatabase(RangedDatabase):
    """Rows travel as CSV, which Arrow parses many times faster than a driver makes Python values."""

    _key_is_indexed = True

    @abstractmethod
    def _lines(self, table: Table, columns: Sequence[Column], where: str) -> Iterator[bytes]:
        """The rows as CSV, in pieces of about BATCH_BYTES that end with a line."""

    @abstractmethod
    def _packed(self, table: Table, columns: Sequence[Column], where: str) -> tuple[int, bytes] | None:
        """A page's row count, and its CSV as the database joined it. None if that may be too large."""

    @abstractmethod
    def _bound(self, value: Any, column: Column) -> str:
        """A value that `_rows` returned, as SQL."""

    def split(self, table: Table, parts: int) -> list[Range]:
        key = self._page_key(table)
        if not key or parts < 2:
            return [None]
        bounds = self._even_bounds(table, key, parts) or self._walked_bounds(table, key, parts)
        return list(pairwise([None, *bounds, None]))

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator["pa.RecordBatch"]:
        return self._scan(table, columns, self._page_key(table), part or (None, None), BATCH_ROWS)

    def count(self, table: Table) -> int:
        key = self._page_key(table)
        if not key:
            return super().count(table)
        bounds: list[Bound] = [None]
        while bound := self._step(table, key, bounds[-1], None, _LONGEST_STEP_ROWS):
            bounds.append(bound)
        pages = [self._unordered(key), *(self._between(key, low, high) for low, high in pairwise([*bounds, None]))]
        counting = f"SELECT count(*) FROM {self._relation(table)} WHERE "
        return sum(int(self._rows(counting + page, table)[0][0]) for page in pages if page)

    def _page_key(self, table: Table) -> list[Column]:
        """The columns by which the table is paged. With none, it is read by one statement."""
        columns = {column.name: column for column in table.columns}
        return [columns[name] for name in table.key] if columns.keys() >= set(table.key) else []

    def _scan_interval(
        self, table: Table, columns: Sequence[Column], interval: Interval | None, pace: Pace, only: str
    ) -> Iterator["pa.RecordBatch"]:
        if interval is not None and not self.is_indexed(table, interval.column):
            only = both(self._within(interval), only)
        if not only:
            table, key, part = self._paging(table, interval)
            yield from paced(self._scan(table, columns, key, part, min(BATCH_ROWS, pace.page_rows)), pace)
            return
        # The database reads rows that it does not send, so a page is sized, and charged, by what it reads.
        rows = min(BATCH_ROWS, pace.page_rows)
        for place, page in enumerate(self._pages_of(table, interval, rows)):
            pace.spend(rows if place else 0)
            yield from paced(self._select(table, columns, both(page, only)), pace)

    def _pages_of(self, table: Table, interval: Interval | None, rows: int) -> Iterator[str]:
        narrowed, key, part = self._paging(table, interval)
        within = self._within(interval)
        if not key:
            yield within
            return
        if part[0] is None and (unordered := self._unordered(key)):
            yield both(unordered, within)
        for page in self._pages(narrowed, key, part, lambda: rows):
            yield both(page, within)

    def _paging(self, table: Table, interval: Interval | None) -> tuple[Table, list[Column], tuple[Bound, Bound]]:
        """What to page through to read an interval: a table, a key, and the key's range."""
        key = self._page_key(table)
        if interval is None or not self.is_indexed(table, interval.column):
            return table, key, (None, None)
        column = interval.column
        if [part.name for part in key] == [column.name] and column.kind is Kind.INT and not column.nullable:
            low, high = (None if bound is None else (str(bound - 1),) for bound in (interval.low, interval.high))
            return table, key, (low, high)
        leads = bool(key) and key[0].name == column.name
        return self._narrowed(table, self._within(interval)), key if leads else [column], (None, None)

    def _scan(
        self, table: Table, columns: Sequence[Column], key: list[Column], part: tuple[Bound, Bound], most_rows: int
    ) -> Iterator["pa.RecordBatch"]:
        """A page is sized by the width of the rows in the one before."""
        if not key:
            yield from self._select(table, columns, "1 = 1")
            return
        if part[0] is None and (unordered := self._unordered(key)):
            yield from self._select(table, columns, unordered)
        narrow = part != (None, None) and len(columns) < 4 and all(column.kind in _FIXED_WIDTH for column in columns)
        page_rows = most_rows if narrow else min(most_rows, _FIRST_PAGE_ROWS)
        pages = self._pages(table, key, part, lambda: page_rows)
        for page in pages:
            rows = size = 0
            for batch in self._page(table, columns, page):
                rows, size = rows + batch.num_rows, size + batch.nbytes
                yield batch
            if rows:
                page_rows = max(1, min(most_rows, 8 * page_rows, rows * BATCH_BYTES // (3 * size + 1)))

    def _pages(
        self, table: Table, key: list[Column], part: tuple[Bound, Bound], page_rows: Callable[[], int]
    ) -> Iterator[str]:
        """Conditions that hold the range's rows in turn. `page_rows` is asked before each."""
        low, end = part
        stop = _integer(key, end)
        may_add = key == self._page_key(table) and (end is None or stop is not None)
        to_add = 0
        for done in count(1):
            rows, start = page_rows(), _integer(key, low) if may_add else None
            if start is not None and (to_add or (stop is not None and stop - start <= _MAX_ADDED_PAGES * rows)):
                high: Bound = (str(start + rows),) if stop is None or start + rows < stop else None
                to_add = max(0, to_add - 1)
            else:
                high = self._step(table, key, low, end, rows)
                reached = _integer(key, high)
                if start is not None and reached is not None and reached - start <= _MAX_GAPS * rows:
                    to_add = min(done, _MAX_ADDED_PAGES)
            yield self._between(key, low, high or end)
            if high is None:
                return
            low = high

    def _select_few(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        return self._page(table, columns, where)

    def _select(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        for lines in self._lines(table, columns, where):
            yield self._parse(table, columns, lines)

    def _page(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        if packed := self._packed(table, columns, where):
            rows, lines = packed
            if not rows:
                return
            if lines and (batch := self._parse(table, columns, lines)).num_rows == rows:
                yield batch
                return
        yield from self._select(table, columns, where)

    def _parse(self, table: Table, columns: Sequence[Column], lines: bytes) -> "pa.RecordBatch":
        from connectors.sql.arrow import from_csv  # Arrow is slow to import, and a URL is checked without it.

        try:
            return from_csv(lines, columns)
        except ValueError as error:
            raise self._error(table, str(error)) from None

    def _unordered(self, key: Sequence[Column]) -> str:
        """The rows that lie in no page. Only SQLite lets a primary key hold NULL."""
        return " OR ".join(f"{self._quote(column.name)} IS NULL" for column in key if column.nullable)

    def _between(self, key: Sequence[Column], low: Bound, high: Bound) -> str:
        terms = [f"{self._quote(column.name)} IS NOT NULL" for column in key if column.nullable]
        terms += [self._compare(key, operator, bound) for operator, bound in ((">", low), ("<=", high)) if bound]
        return " AND ".join(terms) or "1 = 1"

    def _compare(self, key: Sequence[Column], operator: str, bound: Sequence[str]) -> str:
        return f"({self._names(key)}) {operator} ({', '.join(bound)})"

    def _step(self, table: Table, key: Sequence[Column], low: Bound, end: Bound, rows: int) -> Bound:
        """The key that lies so many rows above `low`; None if the range ends first."""
        names, where = self._names(key), self._between(key, low, end)
        sql = f"SELECT {names} FROM {self._relation(table)} WHERE {where} ORDER BY {names} LIMIT 1 OFFSET {rows - 1}"
        found = self._rows(sql, table)
        bound = tuple(map(self._bound, found[0], key)) if found else None
        return None if bound == low else bound

    def _even_bounds(self, table: Table, key: Sequence[Column], parts: int) -> list[Bound]:
        """Bounds by arithmetic, for a key of whole numbers with few gaps."""
        if len(key) > 1 or key[0].kind is not Kind.INT or not table.estimated_rows:
            return []
        first, last = self.extent(table, key[0]) or (0, 0)
        if not parts <= last - first <= 2 * table.estimated_rows:
            return []
        return [(str(first + (last - first) * part // parts),) for part in range(1, parts)]

    def _walked_bounds(self, table: Table, key: Sequence[Column], parts: int) -> list[Bound]:
        """Bounds from one walk along the index. The steps lengthen as it goes, since the estimate may be too low."""
        marks: list[Bound] = []
        rows = 1
        while mark := self._step(table, key, marks[-1] if marks else None, None, rows):
            marks.append(mark)
            if len(marks) == 8 * parts and 2 * rows <= _LONGEST_STEP_ROWS:
                marks, rows = marks[1::2], 2 * rows
        places = sorted({len(marks) * part // parts for part in range(1, parts)} - {0})
        return [marks[place - 1] for place in places]


def pieces(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Joins lines. The last piece comes only once `lines` has ended, so a page's statement is over by then."""
    piece = bytearray()
    for rows, line in enumerate(lines, 1):
        piece += line
        if len(piece) > BATCH_BYTES or not rows % (2 * BATCH_ROWS):
            yield bytes(piece)
            piece.clear()
    if piece:
        yield bytes(piece)


def _integer(key: Sequence[Column], bound: Bound) -> int | None:
    """The bound of a lone whole-number key, if adding a page to it cannot overflow."""
    if bound and len(key) == 1 and key[0].kind is Kind.INT and bound[0].removeprefix("-").isdecimal():
        return int(bound[0]) if int(bound[0]) < 2**63 - _LONGEST_STEP_ROWS else None
    return None
