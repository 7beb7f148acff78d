"""A SQL database: the statements that differ only in their spelling."""

import itertools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from connectors.sql.connection import Connector
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.protocols import Range
from reconciler.core.stored import SpecialValue

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_BYTES = 8 << 20
BATCH_ROWS = 100_000

Literals = tuple[str | None, ...]
"""A key's values as SQL. None is NULL."""


class UnfitValueError(DatabaseError):
    """The database refused a value, perhaps because its column cannot hold it."""


class SqlDatabase(Connector):
    dialect: str
    default_schema: str
    _quote_mark: ClassVar[str] = '"'
    _keys_per_statement: ClassVar[int] = 1000
    _statement_characters: ClassVar[int] = 800_000  # BigQuery takes a million.
    _takes_special_values: ClassVar[bool] = False
    """`_literals` can be given the text of an infinity, a NaN or a zero date, for a column that is not text."""

    @abstractmethod
    def _rows(self, sql: str, table: Table | None = None) -> Sequence[Sequence[Any]]:
        """The result of a statement that has a small one."""

    @abstractmethod
    def _select(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        """The rows that meet a condition, read by one statement."""

    @abstractmethod
    def _literals(self, value: Any, column: Column) -> list[str]:
        """Each way in which the column may hold a value, as SQL."""

    @abstractmethod
    def _query_columns(self, query: Table) -> Iterable[Column]: ...

    def describe_query(self, query: str) -> Table:
        query = one_statement(query, self.dialect)
        return query_table(query, self._query_columns(Table("", "query", query=query)))

    def filtered(self, table: Table, predicate: str) -> Table:
        return with_filter(table, predicate, self.dialect)

    def split(self, table: Table, parts: int) -> list[Range]:
        return [None]

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator["pa.RecordBatch"]:
        return self._select(table, columns, "1 = 1")

    def count(self, table: Table) -> int:
        return int(self._rows(f"SELECT count(*) FROM {self._relation(table)}", table)[0][0])

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator["pa.RecordBatch"]:
        wanted = list(dict.fromkeys(literals for value in values for literals in self._spellings(value, key)))
        return fetch_in_chunks(partial(self._fetch, table), columns, key, list(self._chunks(wanted)))

    def _quote(self, name: str) -> str:
        return quoted(name, self._quote_mark)

    def _names(self, columns: Iterable[Column]) -> str:
        return ", ".join(self._quote(column.name) for column in columns)

    def _relation(self, table: Table) -> str:
        if table.query:
            return f"(\n{table.query}\n) AS q"  # The query may end in a comment.
        if table.where:
            # Databases merge such a subquery into the statement, and so use the table's indexes. `*` would leave out
            # invisible columns.
            return f"(SELECT {self._names(table.columns)} FROM {self._stored(table)} WHERE ({table.where}\n)) AS q"
        return self._stored(table)

    def _stored(self, table: Table) -> str:
        """The table itself, with no filter, in a FROM clause."""
        return f"{self._quote(table.schema or self.default_schema)}.{self._quote(table.name)}"

    def _spellings(self, value: Sequence[Any], key: Sequence[Column]) -> Iterable[Literals]:
        if len(value) == 1 and type(value[0]) is int:  # Most keys are, and the checks below cost more than their read.
            return zip(self._literals(value[0], key[0]))
        if not all(map(is_storable, value)):
            return []
        if not self._takes_special_values and any(isinstance(part, SpecialValue) for part in value):
            return []
        pairs = zip(value, key, strict=True)
        return itertools.product(*([None] if part is None else self._literals(part, column) for part, column in pairs))

    def _chunks(self, wanted: list[Literals]) -> Iterator[list[Literals]]:
        chunk: list[Literals] = []
        size = 0
        for literals in wanted:
            chunk.append(literals)
            size += sum(len((literal or "").encode()) + 4 for literal in literals)
            if len(chunk) == self._keys_per_statement or size > self._statement_characters:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def _fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], wanted: list[Literals]
    ) -> Iterator["pa.RecordBatch"]:
        try:
            yield from self._select_few(table, columns, self._matching(table, key, wanted))
        except UnfitValueError:
            fit = self._fit(table, key, wanted)
            if len(fit) == len(wanted):
                raise
            yield from self._select_few(table, columns, self._matching(table, key, fit))

    def _select_few(self, table: Table, columns: Sequence[Column], where: str) -> Iterator["pa.RecordBatch"]:
        """As `_select`, where at most a page of rows is expected."""
        return self._select(table, columns, where)

    def _fit(self, table: Table, key: Sequence[Column], wanted: list[Literals]) -> list[Literals]:
        """The values that the database accepts. No row is read, so a fault in the data is not blamed on a value."""
        try:
            self._rows(f"SELECT 1 FROM {self._relation(table)} WHERE {self._matching(table, key, wanted)} LIMIT 0")
        except UnfitValueError:
            half = len(wanted) // 2
            return self._fit(table, key, wanted[:half]) + self._fit(table, key, wanted[half:]) if half else []
        return wanted

    def _matching(self, table: Table, key: Sequence[Column], wanted: list[Literals]) -> str:
        by_nulls = defaultdict(list)
        for literals in wanted:
            by_nulls[tuple(part is None for part in literals)].append([part for part in literals if part is not None])
        conditions = []
        for nulls, rows in by_nulls.items():
            terms = [f"{self._quote(column.name)} IS NULL" for column in itertools.compress(key, nulls)]
            given = [column for column, null in zip(key, nulls, strict=True) if not null]
            if len(given) == 1:
                terms.append(f"{self._operand(given[0])} IN ({', '.join(row[0] for row in rows)})")
            elif given:
                terms.append(self._among(table, given, rows))
            conditions.append(" AND ".join(terms))
        return " OR ".join(conditions) or "1 = 0"

    def _operand(self, column: Column) -> str:
        """What the column's literals are compared with."""
        return self._quote(column.name)

    def _among(self, table: Table, key: Sequence[Column], rows: list[list[str]]) -> str:
        """That several columns equal one of `rows`. MySQL and SQLite use an index for this form, whatever the types."""
        names = [self._quote(column.name) for column in key]
        return "(" + " OR ".join(" AND ".join(map("{} = {}".format, names, row)) for row in rows) + ")"


def fetch_in_chunks(
    fetch: Callable[[Sequence[Column], Sequence[Column], Any], Iterator["pa.RecordBatch"]],
    columns: Sequence[Column],
    key: Sequence[Column],
    chunks: Sequence[Any],
) -> Iterator["pa.RecordBatch"]:
    """Calls `fetch(columns, key, chunk)` for each chunk of a look-up's values, and yields each row once."""
    if len(chunks) == 1:
        yield from fetch(columns, key, chunks[0])
        return
    # Under a collation, values in two statements can match one row, which would then look like a duplicate.
    read = [*columns, *(column for column in key if column not in columns)]
    earlier: set[tuple[Any, ...]] = set()
    for chunk in chunks:
        found = []
        for batch in fetch(read, key, chunk):
            held = list(zip(*(_plain(batch.column(read.index(column))) for column in key), strict=True))
            found += held
            if not earlier.isdisjoint(held):
                batch = batch.filter([value not in earlier for value in held])
            yield batch.select(range(len(columns)))
        earlier.update(found)


def query_table(query: str, columns: Iterable[Column]) -> Table:
    columns = tuple(columns)
    if repeated := [name for name, times in Counter(column.name for column in columns).items() if times > 1]:
        raise DatabaseError(f"the query returns two columns named {repeated[0]}; rename one with AS")
    return Table("", "query", columns, query=query)


def with_filter(table: Table, predicate: str, dialect: str | None) -> Table:
    predicate = one_predicate(predicate, dialect)
    # A predicate may end in a comment.
    return replace(table, where=f"({table.where}\n) AND ({predicate}\n)" if table.where else predicate)


def is_storable(value: Any) -> bool:
    """False for text with half of a surrogate pair, which no database holds."""
    return not isinstance(value, str) or value.encode(errors="replace").decode() == value


def quoted(text: str, mark: str = "'") -> str:
    """A string or a name in standard SQL."""
    return mark + text.replace(mark, mark * 2) + mark


def is_named(name: str, names: Collection[str] | None) -> bool:
    return names is None or name.casefold() in map(str.casefold, names)


def tuples(rows: Iterable[Iterable[str]]) -> str:
    return ", ".join(f"({', '.join(row)})" for row in rows)


def sized(kind: Kind, declared: str) -> dict[str, Any]:
    """The `length` and `scale` that a type such as `decimal(10,2)` or `timestamp(3)` spells out."""
    numbers = [part.strip() for part in declared.partition("(")[2].partition(")")[0].split(",")]
    if not all(number.removeprefix("-").isdecimal() for number in numbers):
        return {}
    if kind is Kind.DECIMAL:
        return {"length": int(numbers[0]), "scale": int(numbers[1]) if numbers[1:] else 0}
    if kind in (Kind.TIME, Kind.TIMESTAMP):
        return {"scale": min(int(numbers[0]), 6)}
    return {"length": int(numbers[0])} if kind in (Kind.TEXT, Kind.BINARY) else {}


def literal_default(expression: str | None) -> str | None:
    """The value of a default that is a plain number, truth value or quoted text."""
    text = (expression or "").strip()
    if len(text) > 1 and text[0] == text[-1] == "'" and "'" not in text[1:-1].replace("''", ""):
        return text[1:-1].replace("''", "'")
    plain = text.lower() in ("true", "false") or text.removeprefix("-").replace(".", "", 1).isdecimal()
    return text.lower() if plain else None


def one_statement(query: str, dialect: str | None) -> str:
    """The query without its closing semicolon. Some databases would run whatever followed another."""
    import sqlglot  # It is slow to import, and only a query needs it.

    try:
        tokens = sqlglot.tokenize(query, dialect)
    except sqlglot.errors.TokenError:
        raise DatabaseError("the query has a quote or a comment that is not closed; close it") from None
    ends = [token.token_type is sqlglot.TokenType.SEMICOLON for token in tokens]
    if True not in ends:
        return query.strip()
    if not all(ends[ends.index(True) :]):
        raise DatabaseError("the query holds several statements; give one SELECT")
    return query[: tokens[ends.index(True)].start].strip()


@lru_cache(maxsize=256)
def one_predicate(predicate: str, dialect: str | None) -> str:
    import sqlglot  # It is slow to import, and only a filter needs it.

    predicate = predicate.strip().rstrip("; \n")
    try:
        conditions = sqlglot.Dialect.get_or_raise(dialect).parse_into(sqlglot.exp.Condition, predicate)
    except (sqlglot.errors.SqlglotError, RecursionError):
        conditions = []
    if len(conditions) != 1 or conditions[0] is None:
        raise ConfigError(f"{predicate[:200]!r} is not an SQL condition; write what would follow WHERE, as in id > 7")
    return predicate


def _plain(array: "pa.Array") -> list[Any]:
    """Dates stay numbers, as Python's calendar lacks some."""
    numbers = {"date32[day]": "int32", "timestamp[us]": "int64"}.get(str(array.type))
    return list((array.cast(numbers) if numbers else array).to_pylist())
