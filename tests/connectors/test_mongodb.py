import pickle
import socket
from contextlib import closing
from datetime import UTC, datetime
from uuid import UUID

import pytest
from bson import Binary, DatetimeMS, Decimal128, Int64, MaxKey, MinKey, ObjectId, Timestamp
from msgspec.structs import replace

from connectors.mongodb import MongoDB
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.testing import DatabaseContract

ID = [Column("_id", Kind.ANY)]
HEX = "65ed1a3fde5271007814e8a2"
A_UUID = "059a91e1-c527-4279-91c3-42505f877031"
MOMENT = datetime(2024, 3, 10, 2, 30, 0, 29_000, UTC)
MICROS = 1_710_037_800_029_000
EVERY_TYPE = [
    (ObjectId(HEX), HEX),
    (HEX, HEX),
    (bytes.fromhex(HEX), HEX),
    (7, "7"),
    ("7", "7"),
    ("07", "07"),
    (8.0, "8"),
    (2.5, "2.5"),
    (1e20, "100000000000000000000"),
    (float("nan"), "nan"),
    (float("-inf"), "-inf"),
    (Int64(2**63 - 1), "9223372036854775807"),
    (Decimal128("10.10"), "10.1"),
    (Decimal128("1E+6000"), "1E+6000"),
    (True, "true"),
    (None, None),
    (Binary.from_uuid(UUID(A_UUID)), A_UUID),
    (Binary(b"\1" * 16, 3), "01" * 16),
    (Binary(b"\1", 200), '{"$binary":{"base64":"AQ==","subType":"c8"}}'),
    (MOMENT, "2024-03-10T02:30:00.029000Z"),
    (DatetimeMS(2**60), '{"$date":{"$numberLong":"1152921504606846976"}}'),
    (Timestamp(5, 1), '{"$timestamp":{"t":5,"i":1}}'),
    ({"z": "é", "a": [ObjectId(HEX)]}, f'{{"z":"é","a":[{{"$oid":"{HEX}"}}]}}'),
    (MinKey(), '{"$minKey":1}'),
    (MaxKey(), '{"$maxKey":1}'),
]


class TestContract(DatabaseContract):
    lacks = ("declared columns", "composite keys", "keyless tables", "queries")
    key_name = "_id"

    @pytest.fixture
    def url(self, mongo):
        self.db = mongo.db
        return mongo.url

    def create(self, name, columns, key):
        self.db.create_collection(name)

    def insert(self, name, columns, rows):
        self.db[name].insert_many(dict(zip(columns, row, strict=True)) for row in rows)

    def filled(self, database, name, columns, key, rows):
        """Fields are described as DOCUMENT, and a plan asks for those that hold a time as TIMESTAMP."""
        table = super().filled(database, name, columns, key, rows)
        asked = [replace(c, kind=Kind.TIMESTAMP) if columns[c.name] is Kind.TIMESTAMP else c for c in table.columns]
        return replace(table, columns=tuple(asked))


@pytest.fixture
def database(mongo):
    with closing(MongoDB(Address.parse(mongo.url))) as database:
        yield database


def filled(mongo, database, documents):
    mongo.db.c.insert_many(documents)
    return database.describe(mongo.name, ["c"])[0]


def cells(batches, index=0):
    arrays = [batch[index] for batch in batches]
    return [cell for array in arrays for cell in (array if array.type == "string" else array.cast("int64")).to_pylist()]


def test_every_type_of_id_is_shown_and_fetched_by_its_shown_form(mongo, database):
    table = filled(mongo, database, [{"_id": value} for value, _ in EVERY_TYPE])
    shown = [form for _, form in EVERY_TYPE]
    assert cells(database.scan(table, ID)) == shown
    for form in set(shown):
        assert cells(database.fetch(table, ID, ID, [[form]])) == [form] * shown.count(form)
    queries = ['{"$ne":null}', '{"$regularExpression":{"pattern":".","options":""}}', "{", "7.0", HEX.upper()]
    assert cells(database.fetch(table, ID, ID, [[query] for query in queries])) == []


def test_ranges_over_mixed_types_miss_nothing(mongo, database):
    ids = [value for n in range(100, 400) for value in (n, n + 0.5, f"k{n}", ObjectId(), {"n": n})]
    table = filled(mongo, database, [{"_id": value} for value in ids])
    parts = pickle.loads(pickle.dumps(database.split(table, 10)))
    mongo.db.c.insert_many({"_id": value} for value, _ in EVERY_TYPE)
    found = [cells(database.scan(table, ID, part)) for part in parts]
    everything = cells(database.scan(table, ID))
    assert len(everything) == len(ids) + len(EVERY_TYPE)
    assert sorted(str(form) for part in found for form in part) == sorted(map(str, everything))
    assert len(parts) == 10
    assert max(map(len, found)) < len(ids) * 0.6


def test_describes_nested_fields_and_every_type_of_id(mongo, database):
    documents = [{"_id": n, "meta": {"at": MOMENT}, "tags": [{"a": 1}], "odd.name": 1} for n in range(150)]
    documents += [{"_id": "between"}, {"_id": Binary.from_uuid(UUID(A_UUID))}]
    table = filled(mongo, database, documents + [{"meta": {"at": 5}} for _ in range(150)])
    assert (table.key, table.schemaless, table.estimated_rows) == (("_id",), True, 302)
    assert [(column.name, column.kind, column.declared) for column in table.columns] == [
        ("_id", Kind.ANY, "int|objectid|string|uuid"),
        ("meta", Kind.DOCUMENT, "object"),
        ("meta.at", Kind.DOCUMENT, "date|int"),
        ("tags", Kind.DOCUMENT, "array"),
        ("odd.name", Kind.DOCUMENT, "int"),
    ]


def test_any_path_is_read_as_a_time_or_as_a_document(mongo, database):
    times = [MOMENT, MICROS // 1_000, MICROS, Decimal128("1710037800.029"), "2024-03-10T03:30:00.029+01:00"]
    others = [Timestamp(5, 1), None, "soon", True, [MOMENT]]
    documents = [{"meta": {"at": value}} for value in times + others] + [{}, {"meta": 1}, {"meta": [{"at": MOMENT}]}]
    table = filled(mongo, database, documents)
    columns = [Column("meta.at", Kind.TIMESTAMP), *(Column(name, Kind.DOCUMENT) for name in ("meta", "meta.at", "$x"))]
    batches = list(database.scan(table, columns))
    assert cells(batches) == [MICROS] * 5 + [5_000_000] + [None] * 7
    assert cells(batches, 1)[:2] == ['{"at":{"$date":"2024-03-10T02:30:00.029Z"}}', '{"at":1710037800029}']
    assert cells(batches, 2)[6:9] == [None, '"soon"', "true"]
    assert set(cells(batches, 3)) == {None}


def test_fetches_by_other_fields(mongo, database):
    rows = [(1, "eu"), (1, "us"), (2, "eu"), (2, "us"), (1, None), ([1], "eu")]
    table = filled(mongo, database, [{"_id": n, "a": a, "b": {"c": c}} for n, (a, c) in enumerate(rows)])
    key = [Column("a", Kind.ANY), Column("b.c", Kind.ANY)]
    assert sorted(cells(database.fetch(table, ID, key, [["1", "eu"], ["2", "us"], ["1", None]]))) == ["0", "3", "4"]


def test_large_documents_come_in_bounded_batches(mongo, database):
    table = filled(mongo, database, [{"text": "x" * 2**22} for _ in range(6)])
    assert [batch.num_rows for batch in database.scan(table, [Column("text", Kind.DOCUMENT)])] == [4, 2]


def test_a_reader_sees_collections_and_views_and_a_broken_view_stops_no_other(mongo):
    mongo.db.c.insert_one({"_id": 1})
    mongo.db.command("create", "good", viewOn="c", pipeline=[])
    mongo.db.command("create", "broken", viewOn="c", pipeline=[{"$set": {"x": {"$divide": ["$_id", 0]}}}])
    mongo.db.command("createUser", "reader", pwd="p@ss/word", roles=["read"])
    url = f"mongodb://reader:p@ss/word@{mongo.host}:{mongo.port}/{mongo.name}"
    with closing(MongoDB(Address.parse(url))) as database:
        broken, collection, good = database.describe(database.default_schema)
        assert (database.schemas(), collection.error, good.view) == ([mongo.name], None, True)
        assert "divide" in broken.error
        assert [cells(database.scan(good, ID, part)) for part in database.split(good, 4)] == [["1"]]
    refused = pytest.raises(DatabaseError, match="check the user and the password")
    with closing(MongoDB(Address.parse(url, "wrong-secret"))) as database, refused as raised:
        database.schemas()
    assert "wrong-secret" not in str(raised.value)


def test_a_server_that_is_down_is_an_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"mongodb://reader:secret@127.0.0.1:{unused.getsockname()[1]}/shop?serverSelectionTimeoutMS=50"
        with pytest.raises(DatabaseError, match=r"cannot read shop at mongodb://reader@127\.0\.0\.1") as raised:
            MongoDB(Address.parse(url)).describe("shop")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "mongodb+srv://reader:secret@cluster0.db.invalid/shop?srvServiceName=db&retryWrites=true&w=majority",
        "mongodb://reader:secret@a.invalid:27017,b.invalid:27018/shop?replicaSet=rs0&readPreference=secondary",
    ],
)
def test_the_constructor_neither_connects_nor_resolves(url, monkeypatch):
    def refuse(*arguments, **options):
        pytest.fail("the network was used")

    monkeypatch.setattr(socket, "socket", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    assert MongoDB(Address.parse(url)).default_schema == "shop"


@pytest.mark.parametrize(
    "url", ["mongodb://u:secret@db:port/shop", "mongodb://u:secret@db/shop?tls=maybe", "mongodb://"]
)
def test_a_wrong_url_is_refused(url):
    with pytest.raises(ConfigError, match="is not a MongoDB URL") as raised:
        MongoDB(Address.parse(url))
    assert "secret" not in str(raised.value)
