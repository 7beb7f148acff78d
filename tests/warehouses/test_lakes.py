"""Iceberg and Delta, on tables that PyIceberg and delta-rs wrote, in a folder and in an object store."""

import json
import random
import struct
import zlib
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import FileFormat
from pyiceberg.types import StringType
from pyroaring import BitMap64

from reconciler.core.catalogue import Kind
from reconciler.core.errors import ConfigError, DatabaseError
from tests.connectors.sql_tables import described, fetched, opened, rows, scanned
from tests.stack.s3 import BUCKET, REGION, S3Server
from tests.stack.server import PASSWORD, USER, unique_name
from tests.warehouses import lakes
from tests.warehouses.contract import WarehouseContract
from tests.warehouses.lakes import arrow_table, data_files, equality_deletes, row_delta

pytestmark = pytest.mark.slow
COLUMNS = {"id": Kind.INT, "region": Kind.TEXT, "version": Kind.INT}


class TestIceberg(WarehouseContract):
    declares_keys = False  # Identifier fields have no order, so they have a test of their own.

    @pytest.fixture
    def url(self, tmp_path):
        self.catalogue, url = lakes.iceberg_catalogue(tmp_path)
        self.folder = tmp_path.as_uri()
        return url

    def create(self, name, columns, key):
        location = f"{self.folder}/{unique_name('table')}"  # PyIceberg would cut a path short at its `?`.
        self.catalogue.create_table(("shop", name), arrow_table(columns, []).schema, location)

    def insert(self, name, columns, rows):
        self.catalogue.load_table(("shop", name)).append(arrow_table(columns, rows))


class TestDelta(WarehouseContract):
    kinds = tuple(kind for kind in lakes.TYPES if kind not in (Kind.UUID, Kind.TIME))
    declares_keys = False
    odd_names = tuple(name for name in WarehouseContract.odd_names if "\\" not in name)  # delta-rs refuses that path.

    @pytest.fixture
    def url(self, tmp_path):
        self.folder = tmp_path / "lake"
        self.folder.mkdir()
        return f"delta://{self.folder}"

    def create(self, name, columns, key):
        DeltaTable.create((self.folder / name).as_uri(), arrow_table(columns, []).schema)

    def insert(self, name, columns, rows):
        write_deltalake((self.folder / name).as_uri(), arrow_table(columns, rows), mode="append")


@pytest.fixture
def iceberg(tmp_path):
    """An empty table `t` of COLUMNS, and a connector."""
    catalogue, url = lakes.iceberg_catalogue(tmp_path)
    with opened(url) as database:
        yield catalogue.create_table("shop.t", arrow_table(COLUMNS, []).schema), database


def everything(database):
    return sorted(scanned(database, described(database)), key=repr)


@pytest.mark.parametrize("seed", range(4))
def test_iceberg_applies_each_delete_to_the_rows_that_the_specification_names(iceberg, seed):
    table, database = iceberg
    live = lakes.random_history(table, random.Random(seed), partitioned=seed % 2)
    assert everything(database) == sorted(live, key=repr)
    assert database.count(described(database)) == len(live)
    for key in range(0, 12, 3):
        found = fetched(database, described(database), [key], [None])
        assert sorted(found, key=repr) == sorted((row for row in live if row[0] in (key, None)), key=repr)


def test_iceberg_does_not_skip_an_equality_delete_by_a_column_that_it_does_not_match(iceberg):
    table, database = iceberg
    row_delta(table, arrow_table(COLUMNS, [(1, "eu", 1), (2, "us", 1)]))
    row_delta(table, deletes=equality_deletes(table, arrow_table(COLUMNS, [(99, "eu", 0)]), ["region"]))
    assert fetched(database, described(database), [1], [2]) == [(2, "us", 1)]


def test_iceberg_follows_columns_that_were_renamed_dropped_and_added(iceberg):
    table, database = iceberg
    row_delta(table, arrow_table(COLUMNS, [(1, "eu", 1), (2, "us", 1)]))
    row_delta(table, deletes=equality_deletes(table, arrow_table(COLUMNS, [(1, "eu", 1)]), ["region"]))
    table.update_schema().delete_column("region").rename_column("id", "order_id").commit()
    table.update_schema().add_column("region", StringType()).commit()
    assert everything(database) == fetched(database, described(database), [1], [2]) == [(2, 1, None)]
    renewed = described(database)
    assert rows(database.scan(renewed, [renewed.column("region")])) == [(None,)]


def test_iceberg_reads_files_that_were_added_without_field_ids(iceberg, tmp_path):
    table, database = iceberg
    pq.write_table(arrow_table({"version": Kind.INT, "id": Kind.INT}, [(7, 1), (8, 2)]), tmp_path / "old.parquet")
    table.add_files([(tmp_path / "old.parquet").as_uri()])
    assert everything(database) == [(1, None, 7), (2, None, 8)]
    added = described(database)
    assert rows(database.scan(added, [added.column("region")])) == [(None,), (None,)]


def vector(positions):
    """A deletion vector, which both formats frame alike."""
    body = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def test_iceberg_applies_a_deletion_vector(iceberg):
    table, database = iceberg
    row_delta(table, arrow_table(COLUMNS, [(key, "eu", 1) for key in range(300_000)]))
    (file,), gone = data_files(table), [0, 131_072, 299_999]
    blob = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1, "offset": 4}
    blob |= {"length": len(vector(gone)), "properties": {"referenced-data-file": file.file_path, "cardinality": "3"}}
    footer = json.dumps({"blobs": [blob]}).encode()
    puffin = b"PFA1" + vector(gone) + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
    row_delta(table, deletes=[lakes.delete_file(table, file, FileFormat.PUFFIN, puffin, 3)])
    held = described(database)
    assert set(range(300_000)) - {key for (key,) in rows(database.scan(held, held.columns[:1]))} == set(gone)
    assert fetched(database, held, [131_072], [131_073]) == [(131_073, "eu", 1)]


def test_iceberg_refuses_files_that_it_cannot_read(iceberg):
    table, database = iceberg
    row_delta(table, arrow_table(COLUMNS, [(1, "eu", 1)]))
    row_delta(table, deletes=[lakes.delete_file(table, data_files(table)[0], FileFormat.AVRO, b"Obj", 1)])
    with pytest.raises(DatabaseError, match=r"shop\.t in .* has AVRO files.*Trino"):
        everything(database)
    metadata = Path(table.metadata_location.removeprefix("file://"))
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"format-version": 9}))
    assert "cannot read its metadata" in described(database).error


def test_iceberg_takes_identifier_fields_for_the_key(tmp_path):
    catalogue, url = lakes.iceberg_catalogue(tmp_path)
    table = catalogue.create_table("shop.t", arrow_table(COLUMNS, [], ["id", "region"]).schema)
    with table.update_schema() as update:
        update.set_identifier_fields("id", "region")
    with opened(url) as database:
        assert described(database).key == ("id", "region")


def append_to_log(folder, *actions):
    version = len(list((folder / "_delta_log").glob("*.json")))
    (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def with_features(*features):
    return {
        "protocol": {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": features,
            "writerFeatures": features,
        }
    }


def test_delta_applies_a_deletion_vector(tmp_path):
    """delta-rs does not write them, so the vector and its commit follow the protocol's text."""
    write_deltalake(tmp_path / "t", arrow_table(COLUMNS, [(key, "eu", 1) for key in range(20_000)]))
    log = map(json.loads, next((tmp_path / "t/_delta_log").glob("*.json")).read_text().splitlines())
    (add,), gone = [action["add"] for action in log if "add" in action], [0, 9_000, 19_999]
    (tmp_path / "t/vector.bin").write_bytes(b"\x01" + vector(gone))
    place = {"storageType": "p", "pathOrInlineDv": (tmp_path / "t/vector.bin").as_uri(), "offset": 1}
    add_again = add | {"deletionVector": place | {"sizeInBytes": len(vector(gone)) - 8, "cardinality": 3}}
    remove = {"path": add["path"], "dataChange": True}
    append_to_log(tmp_path / "t", with_features("deletionVectors"), {"remove": remove}, {"add": add_again})
    with opened(f"delta://{tmp_path}") as database:
        assert set(range(20_000)) - {row[0] for row in everything(database)} == set(gone)
        assert fetched(database, described(database), [9_000], [9_001], [19_999]) == [(9_001, "eu", 1)]
        assert database.count(described(database)) == 19_997


def test_delta_reads_partitions_after_a_merge_a_delete_and_a_new_column(tmp_path):
    write_deltalake(
        tmp_path / "t", arrow_table(COLUMNS, [(1, "eu", 1), (2, "u s", 1), (3, None, 1)]), partition_by="region"
    )
    merge = DeltaTable(tmp_path / "t").merge(arrow_table(COLUMNS, [(2, "u s", 2)]), "s.id = t.id", "s", "t")
    merge.when_matched_update_all().execute()
    DeltaTable(tmp_path / "t").delete("id = 1")
    wider = arrow_table(COLUMNS | {"paid": Kind.BOOL}, [(4, "eu", 1, True)])
    write_deltalake(tmp_path / "t", wider, mode="append", schema_mode="merge")
    with opened(f"delta://{tmp_path}") as database:
        table = described(database)
        held = sorted(rows(database.scan(table, [table.column(name) for name in wider.column_names])))
        assert held == [(2, "u s", 2, None), (3, None, 1, None), (4, "eu", 1, True)]
        assert rows(database.fetch(table, table.columns[:1], [table.column("region")], [["u s"]])) == [(2,)]


def test_delta_reads_mapped_columns_by_their_physical_names_and_refuses_a_variant(tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"col-1": [1, 2], "col-2": ["eu", "us"]}))
    log = map(json.loads, next((tmp_path / "t/_delta_log").glob("*.json")).read_text().splitlines())
    (metadata,) = (action["metaData"] for action in log if "metaData" in action)
    fields = [
        {"name": name, "type": type_, "nullable": True}
        | {"metadata": {"delta.columnMapping.id": id_, "delta.columnMapping.physicalName": f"col-{id_}"}}
        for id_, name, type_ in ((1, "id", "long"), (2, "sales region", "string"), (3, "doc", "variant"))
    ]
    metadata["schemaString"] = json.dumps({"type": "struct", "fields": fields})
    metadata["configuration"] = {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"}
    append_to_log(tmp_path / "t", with_features("columnMapping", "variantType"), {"metaData": metadata})
    with opened(f"delta://{tmp_path}") as database:
        table = described(database)
        assert rows(database.fetch(table, table.columns[:2], table.columns[:1], [[2]])) == [(2, "us")]
        with pytest.raises(DatabaseError, match=r"doc is a variant.*ignore_columns"):
            scanned(database, table)


def test_a_delta_feature_that_cannot_be_read_is_that_tables_error(tmp_path):
    for name in "t", "other":
        write_deltalake(tmp_path / name, arrow_table(COLUMNS, [(1, "eu", 1)]))
    (tmp_path / "notes").mkdir()
    with opened(f"delta://{tmp_path}") as database:
        table = described(database)
        append_to_log(tmp_path / "t", with_features("fromTheFuture"))
        other, unreadable = database.describe(database.default_schema)
        assert (other.error, "fromTheFuture" in unreadable.error) == (None, True)
        with pytest.raises(DatabaseError, match="fromTheFuture"):
            scanned(database, table)


@pytest.fixture(params=["iceberg", "delta"])
def lake(request, tmp_path):
    """A call that appends to the table `t`, and a connector."""
    if request.param == "iceberg":
        catalogue, url = lakes.iceberg_catalogue(tmp_path)

        def append(rows):
            catalogue.create_table_if_not_exists("shop.t", rows.schema).append(rows)
    else:
        url = f"delta://{tmp_path}"

        def append(rows):
            write_deltalake(tmp_path / "t", rows, mode="append")

    with opened(url) as database:
        yield append, database


@pytest.mark.parametrize("by", ["id", "region"])
def test_a_look_up_opens_only_the_files_that_can_hold_its_keys(lake, tmp_path, by):
    append, database = lake
    for start in 0, 1000, 2000:
        append(arrow_table(COLUMNS, [(key, f"{key:04}", 1) for key in range(start, start + 1000)]))
    (middle,) = (file for file in tmp_path.rglob("*.parquet") if pq.read_table(file)["id"][0].as_py() == 1000)
    middle.write_bytes(b"broken")
    table, wanted = described(database), [*range(100), *range(2900, 3000)] if by == "id" else [7, 2007]
    values = [[key if by == "id" else f"{key:04}"] for key in wanted]
    assert sorted(rows(database.fetch(table, table.columns[:1], [table.column(by)], values))) == [(n,) for n in wanted]
    with pytest.raises(DatabaseError):
        scanned(database, table)


def test_a_sweep_reads_one_snapshot(lake):
    append, database = lake
    for _ in range(3):
        append(pa.table({"id": range(150_000)}))
    table = described(database)
    (part,) = database.split(table, 8)
    batches = database.scan(table, table.columns, part)
    first = next(batches).num_rows
    append(pa.table({"id": [-1]}))
    assert first < first + sum(batch.num_rows for batch in batches) == 450_000


def test_narrow_zoned_and_nested_types(lake):
    append, database = lake
    moment = datetime(1970, 1, 1, 0, 0, 1, 5, UTC)
    columns = {
        "small": pa.array([7], pa.int32()),
        "single": pa.array([7.654321], pa.float32()),
        "tiny": pa.array(["1e-10"]).cast(pa.decimal128(38, 10)),
        "at": pa.array([moment], pa.timestamp("us", "UTC")),
        "tags": [["a", None]],
        "address": [{"zip": 1}],
        "labels": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
    }
    append(pa.table(columns))
    table = described(database)
    row = (7, 7.654321193695068, "0.0000000001", 1_000_005, '["a",null]', '{"zip":1}', '{"a":1}')
    assert scanned(database, table) == fetched(database, table, [7], [2**40]) == [row]
    assert table.column("at").zoned


@pytest.mark.parametrize(
    ("url", "error", "words"),
    [
        ("delta://lake", ConfigError, "delta:///absolute/folder"),
        ("delta://{0}?region=eu", ConfigError, "a local folder takes none"),
        ("delta://{0}/absent", DatabaseError, "there is no folder"),
        ("iceberg://lake", ConfigError, "a catalogue and a namespace"),
        ("iceberg://lake/shop?type=sql&uri=sqlite:///{0}/absent.db", DatabaseError, "check the path in uri"),
    ],
)
def test_a_wrong_url_names_its_fix_and_creates_nothing(url, error, words, tmp_path):
    with pytest.raises(error, match=words), opened(url.format(tmp_path)) as database:
        database.schemas()
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def s3():
    with S3Server() as server:
        yield server


@pytest.mark.stack
@pytest.mark.parametrize("table_format", ["iceberg", "delta"])
def test_a_table_in_an_object_store(table_format, s3, tmp_path):
    place, first = f"{BUCKET}/{unique_name('lake')}", arrow_table(COLUMNS, [(1, "eu", 1), (2, "us", 1)])
    if table_format == "iceberg":
        options = {"s3.endpoint": s3.endpoint, "s3.region": REGION, "s3.access-key-id": USER}
        options |= {"s3.secret-access-key": PASSWORD, "warehouse": f"s3://{place}"}
        catalogue, url = lakes.iceberg_catalogue(tmp_path, **options)
        table = catalogue.create_table("shop.t", first.schema)
        row_delta(table, first)
        row_delta(table, deletes=equality_deletes(table, first[:1], ["id"]))
    else:
        options = {"aws_endpoint_url": s3.endpoint, "aws_region": REGION, "aws_allow_http": "true"}
        options |= {"aws_access_key_id": USER, "aws_secret_access_key": PASSWORD}
        write_deltalake(f"s3://{place}/t", first, storage_options=options)
        DeltaTable(f"s3://{place}/t", storage_options=options).delete("id = 1")
        url = f"delta+s3://{place}?{urlencode(options)}"
    with opened(url) as database:
        assert [table.name for table in database.describe(database.default_schema)] == ["t"]
        assert everything(database) == fetched(database, described(database), [1], [2]) == [(2, "us", 1)]
    with opened(url.replace(PASSWORD, "hunter2")) as database, pytest.raises(DatabaseError) as failure:
        everything(database)
    assert "check the credentials" in str(failure.value)
    assert "hunter2" not in str(failure.value)
