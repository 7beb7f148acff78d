"""What `reconciler.core.protocols.Database` promises, as tests."""

import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, TypeVar

import pyarrow as pa
import pytest
from msgspec.structs import replace

from reconciler.core import keys
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.errors import DatabaseError, MissingTableError
from reconciler.core.protocols import Database
from reconciler.plugins import open_database
from reconciler.testing.samples import ARROW_TYPES, TEXTS, VALUES, as_written

Row = Sequence[Any]
_Test = TypeVar("_Test", bound=Callable[..., None])
_NOON = datetime(2026, 3, 1, 12)
_NEEDS: dict[str, str] = {}


def _needs(feature: str) -> Callable[[_Test], _Test]:
    def note(test: _Test) -> _Test:
        _NEEDS[test.__name__] = feature
        return test

    return note


class DatabaseContract:
    """Subclass it as `TestSomething`, with a `url` fixture for an empty database, and `create` and `insert`."""

    lacks: ClassVar[Collection[str]] = ()
    """Any of `declared columns`, `composite keys`, `keyless tables` and `queries`. Their tests are left out."""
    kinds: ClassVar[Collection[Kind]] = tuple(VALUES)
    """The kinds that a column can be declared as."""
    declares_keys: ClassVar[bool] = True
    """Whether the catalogue gives a table's primary key."""
    keeps_case: ClassVar[bool] = True
    """False if the database turns every name into lower case."""
    key_name: ClassVar[str] = "id"
    odd_names: ClassVar[Sequence[str]] = ("select", "Mixed Case", "100% %s", 'it\'s "a" `b`', "a\\b; -- {c} ?", "größe")
    """Each names a table and a column."""
    many_rows: ClassVar[int] = 12_000

    def __init_subclass__(cls) -> None:
        if unknown := set(cls.lacks) - set(_NEEDS.values()):
            raise ValueError(f"{cls.__name__}.lacks has {sorted(unknown)}; choose from {sorted(set(_NEEDS.values()))}")
        for test, feature in _NEEDS.items():
            if feature in cls.lacks:
                setattr(cls, test, None)

    def create(self, name: str, columns: Mapping[str, Kind], key: Sequence[str]) -> None:
        """Make an empty table in the default schema. Columns outside the primary key, `key`, can hold NULL.

        An INT has 64 bits, a DECIMAL 20 digits with 4 after the point, and a TEXT room for 100 characters.
        """
        raise NotImplementedError

    def insert(self, name: str, columns: Mapping[str, Kind], rows: Sequence[Row]) -> None:
        """Add rows. Values are as `keys.stored_forms` gives them: a TIME is a timedelta, a TIMESTAMP is in UTC."""
        raise NotImplementedError

    def in_query(self, name: str) -> str:
        """How a query spells a plain, lower-case name that `create` was given."""
        return name

    @pytest.fixture
    def database(self, url: str) -> Iterator[Database]:
        database = open_database(Address.parse(url))
        yield database
        database.close()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "kind" in metafunc.fixturenames:
            metafunc.parametrize("kind", list(self.kinds))

    def filled(
        self, database: Database, name: str, columns: Mapping[str, Kind], key: Sequence[str], rows: Sequence[Row]
    ) -> Table:
        """Create a table, fill it and describe it."""
        self.create(name, columns, key)
        if rows:
            self.insert(name, columns, rows)
        (table,) = database.describe(database.default_schema, [name])
        assert table.error is None
        return table

    def _orders(self, database: Database, ids: Iterable[Any], name: str = "orders", kind: Kind = Kind.INT) -> Table:
        rows = [(key, _NOON + timedelta(milliseconds=place)) for place, key in enumerate(ids)]
        return self.filled(database, name, {self.key_name: kind, "updated_at": Kind.TIMESTAMP}, [self.key_name], rows)

    def _ids(self, database: Database, table: Table, part: Any = None) -> list[str]:
        key = _columns(table, self.key_name)
        return sorted(str(value) for (value,) in _read(database.scan(table, key, part), key))

    def _fetched(self, database: Database, table: Table, parts: Iterable[str]) -> list[str]:
        key = _columns(table, self.key_name)
        values = [[form] for part in parts for form in keys.stored_forms(part, key[0], key[0])]
        return sorted(str(value) for (value,) in _read(database.fetch(table, key, key, values), key))

    def test_describes_tables(self, database: Database) -> None:
        table = self._orders(database, [1])
        self._orders(database, [1], "others")
        assert (table.schema, table.name) == (database.default_schema, "orders")
        assert table.key == ((self.key_name,) if self.declares_keys else ())
        assert [column.name for column in table.columns] == [self.key_name, "updated_at"]
        assert table.columns[1].kind is Kind.TIMESTAMP
        assert not table.view
        assert table.schema in database.schemas()
        assert sorted(found.name for found in database.describe(table.schema)) == ["orders", "others"]

    def test_describes_only_the_named_tables_in_any_case(self, database: Database) -> None:
        schema = self._orders(database, [1], "Orders").schema
        self._orders(database, [1], "others")
        found = database.describe(schema, ["oRDERS", "absent", "o%", "'"])
        assert [table.name for table in found] == ["Orders" if self.keeps_case else "orders"]
        assert database.describe(schema, []) == []
        assert database.describe("no_such_schema") == []

    def test_scans_the_columns_in_the_order_asked(self, database: Database) -> None:
        table = self._orders(database, [7])
        columns = _columns(table, "updated_at", self.key_name)
        ((updated_at, key),) = _read(database.scan(table, columns), columns)
        assert (updated_at, str(key)) == (_NOON, "7")

    def test_reads_an_empty_table(self, database: Database) -> None:
        table = self._orders(database, [])
        assert database.count(table) == 0
        assert [key for part in database.split(table, 4) for key in self._ids(database, table, part)] == []
        assert self._fetched(database, table, ["1"]) == []

    @pytest.mark.parametrize("key_kind", [Kind.INT, Kind.TEXT])
    def test_ranges_hold_each_row_once_even_if_written_later(self, database: Database, key_kind: Kind) -> None:
        numbers = [*range(self.many_rows // 2), *range(10**6, 10**6 + self.many_rows * 50, 100)]
        ids: list[Any] = numbers if key_kind is Kind.INT else [f"{'aB_Z é'[n % 6]}{n}" for n in numbers]
        later: list[Any] = [-(2**40), 999_999, 2**40] if key_kind is Kind.INT else ["!", "m", "zzz"]
        table = self._orders(database, ids, kind=key_kind)
        parts = pickle.loads(pickle.dumps(database.split(table, 4)))
        self.insert("orders", {self.key_name: key_kind, "updated_at": Kind.TIMESTAMP}, [(key, _NOON) for key in later])
        expected = sorted(map(str, ids + later))
        assert 1 <= len(parts) <= 8
        assert sorted(key for part in parts for key in self._ids(database, table, part)) == expected
        assert self._ids(database, table) == expected
        assert database.count(table) == len(expected)

    def test_fetches_any_number_of_keys_each_once(self, database: Database) -> None:
        table = self._orders(database, range(0, self.many_rows, 2))
        wanted = [*map(str, range(self.many_rows)), "0", "0"]
        assert self._fetched(database, table, wanted) == sorted(map(str, range(0, self.many_rows, 2)))
        assert self._fetched(database, table, ["4", "5", str(2**63 - 1)]) == ["4"]
        assert self._fetched(database, table, []) == []

    def test_no_key_becomes_a_statement(self, database: Database) -> None:
        table = self._orders(database, TEXTS, kind=Kind.TEXT)
        for text in TEXTS:
            assert self._fetched(database, table, [text, "' OR ''='", "\\' OR 1=1 -- "]) == [text]
        assert self._fetched(database, table, ["it's", "a\0b", "\ud800"]) == ["it's"]
        assert self._ids(database, table) == sorted(TEXTS)

    def test_any_name_works(self, database: Database) -> None:
        for name in self.odd_names:
            kinds = {self.key_name: Kind.INT, name: Kind.TIMESTAMP}
            table = self.filled(database, name, kinds, [self.key_name], [(1, _NOON), (2, _NOON)])
            odd = _columns(table, name)
            scanned = [row for part in database.split(table, 2) for row in _read(database.scan(table, odd, part), odd)]
            assert (table.name, scanned, database.count(table)) == (name, [(_NOON,)] * 2, 2)
            assert self._fetched(database, table, ["2"]) == ["2"]

    def test_a_missing_table_is_an_error_and_the_next_call_works(self, database: Database) -> None:
        table = self._orders(database, [1])
        gone = replace(table, name="gone")
        with pytest.raises(MissingTableError, match="gone"):
            self._ids(database, gone)
        with pytest.raises(MissingTableError, match="gone"):
            self._fetched(database, gone, ["1"])
        with pytest.raises(MissingTableError, match="gone"):
            database.count(gone)
        assert self._ids(database, table) == ["1"]

    def test_sees_new_rows_after_an_abandoned_scan_and_after_closing(self, database: Database) -> None:
        table = self._orders(database, [1])
        next(iter(database.scan(table, table.columns)))
        self.insert("orders", {self.key_name: Kind.INT, "updated_at": Kind.TIMESTAMP}, [(2, _NOON)])
        assert self._ids(database, table) == ["1", "2"]
        database.close()
        database.close()
        assert database.count(table) == 2

    @_needs("declared columns")
    def test_a_missing_column_is_an_error(self, database: Database) -> None:
        table = self._orders(database, [1])
        with pytest.raises(MissingTableError, match="gone"):
            list(database.scan(table, [Column("gone", Kind.TEXT)]))

    @_needs("declared columns")
    def test_values_come_back_exactly_and_serve_as_keys(self, database: Database, kind: Kind) -> None:
        rows = list(enumerate([*VALUES[kind], None]))
        table = self.filled(database, "typed", {self.key_name: Kind.INT, "value": kind}, [self.key_name], rows)
        columns, value = table.columns, table.columns[1:]
        assert value[0].kind is kind
        assert sorted(_read(database.scan(table, columns), columns)) == rows
        assert Counter(_read(database.scan(table, value), value)) == Counter(row[1:] for row in rows)
        assert sorted(_read(database.fetch(table, columns, value, [row[1:] for row in rows]), columns)) == rows
        assert _read(database.fetch(table, columns, value, [rows[1][1:]]), columns) == [rows[1]]

    @_needs("composite keys")
    def test_a_composite_key_keeps_its_order_and_its_pairs(self, database: Database) -> None:
        rows = [(number // 3, "aB'"[number % 3]) for number in range(self.many_rows // 2)]
        table = self.filled(database, "lines", {"line": Kind.INT, "region": Kind.TEXT}, ["region", "line"], rows)
        columns = table.columns
        assert table.key == (("region", "line") if self.declares_keys else ())
        scanned = [
            row for part in database.split(table, 3) for row in _read(database.scan(table, columns, part), columns)
        ]
        assert sorted(scanned) == sorted(rows)
        for wanted in (rows[:1], rows[::7]):
            assert sorted(_read(database.fetch(table, columns, columns, [*wanted, (1, "c")]), columns)) == sorted(
                wanted
            )

    @_needs("keyless tables")
    def test_a_keyless_table_keeps_its_repeats_and_nulls(self, database: Database) -> None:
        rows = [(1, "eu"), (1, "eu"), (1, None), (None, None), (2, "us"), (2, None)]
        table = self.filled(database, "log", {"account": Kind.INT, "region": Kind.TEXT}, [], rows)
        columns = table.columns
        scanned = [
            row for part in database.split(table, 3) for row in _read(database.scan(table, columns, part), columns)
        ]
        assert (table.key, Counter(scanned), database.count(table)) == ((), Counter(rows), 6)
        fetched = _read(database.fetch(table, columns, columns, rows[:4]), columns)
        assert Counter(fetched) == Counter(rows[:4])

    @_needs("queries")
    def test_a_query_is_read_like_a_table(self, database: Database) -> None:
        self._orders(database, [1, 2, 3])
        name, moment, orders = map(self.in_query, (self.key_name, "updated_at", "orders"))
        query = database.describe_query(f"SELECT {name}, {moment} FROM {orders} WHERE {name} > 1 AND 'a' LIKE '%';\n")
        assert database.dialect
        assert [column.kind for column in query.columns] == [Kind.INT, Kind.TIMESTAMP]
        assert [key for part in database.split(query, 2) for key in self._ids(database, query, part)] == ["2", "3"]
        assert self._fetched(database, query, ["1", "2"]) == ["2"]
        assert database.count(database.describe_query(f"SELECT * FROM {orders} -- all of them")) == 3

    @_needs("queries")
    def test_a_query_cannot_write(self, database: Database) -> None:
        table = self._orders(database, [1])
        for query in (
            "DELETE FROM orders WHERE true",
            "SELECT 1) AS a; DELETE FROM orders WHERE true; SELECT * FROM (SELECT 1",
        ):
            with pytest.raises(DatabaseError):
                database.describe_query(query)
        assert database.count(table) == 1


def _columns(table: Table, *names: str) -> list[Column]:
    by_name = {column.name: column for column in table.columns}
    return [by_name[name] for name in names]


def _read(batches: Iterable[pa.RecordBatch], columns: Sequence[Column]) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []
    for batch in batches:
        assert batch.schema.names == [column.name for column in columns]
        assert batch.schema.types == [ARROW_TYPES.get(column.kind, pa.string()) for column in columns]
        pairs = zip(batch.columns, columns, strict=True)
        values = [[as_written(value, column.kind) for value in array.to_pylist()] for array, column in pairs]
        rows += zip(*values, strict=True)
    return rows
