"""Writes Iceberg and Delta tables with their makers' libraries."""

import uuid
from datetime import datetime, timedelta
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import load_catalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
)
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update.snapshot import _FastAppendFiles

from reconciler.core.catalogue import Kind

TYPES = {
    Kind.INT: pa.int64(),
    Kind.DECIMAL: pa.decimal128(20, 4),
    Kind.FLOAT: pa.float64(),
    Kind.BOOL: pa.bool_(),
    Kind.TEXT: pa.string(),
    Kind.BINARY: pa.binary(),
    Kind.UUID: pa.uuid(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.TIMESTAMP: pa.timestamp("us"),
}
_POSITIONS = pa.schema(
    pa.field(name, type_, nullable=False, metadata={"PARQUET:field_id": str(id_)})
    for name, type_, id_ in (("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545))
)


def arrow_table(columns, rows, key=()):
    def stored(value):
        if isinstance(value, timedelta):
            return (datetime.min + value).time()
        return value.bytes if isinstance(value, uuid.UUID) else value

    schema = pa.schema(pa.field(name, TYPES[kind], name not in key) for name, kind in columns.items())
    return pa.table(
        [pa.array([stored(row[at]) for row in rows], field.type) for at, field in enumerate(schema)], schema
    )


def iceberg_catalogue(directory, **properties):
    """A catalogue with the namespace `shop`, and the URL that reads it."""
    properties = {
        "type": "sql",
        "uri": f"sqlite:///{directory}/catalogue.db",
        "warehouse": f"file://{directory}",
    } | properties
    catalogue = load_catalog("lake", **properties)
    catalogue.create_namespace("shop")
    return catalogue, f"iceberg://lake/shop?{urlencode(properties)}"


def row_delta(table, rows=None, deletes=()):
    """Commits new rows and delete files together, as a writer of change data capture does.

    PyIceberg writes the files, the manifests and the snapshot. It has no public call that commits a delete file.
    """
    with table.transaction() as transaction, _RowDelta(Operation.OVERWRITE, transaction, table.io) as commit:
        commit.deletes = deletes
        for file in _dataframe_to_data_files(table.metadata, rows, table.io) if rows else ():
            commit.append_data_file(file)


def equality_deletes(table, rows, by):
    """A file for each partition of `rows`, with statistics. It holds all their columns, as Flink's files can."""
    ids = [table.schema().find_field(name).field_id for name in by]
    kept = (
        "file_path",
        "file_format",
        "partition",
        "record_count",
        "file_size_in_bytes",
        "lower_bounds",
        "upper_bounds",
    )
    return [
        DataFile.from_args(
            content=DataFileContent.EQUALITY_DELETES, equality_ids=ids, **{name: getattr(file, name) for name in kept}
        )
        for file in _dataframe_to_data_files(table.metadata, rows, table.io)
    ]


def position_deletes(table, data_file, positions):
    rows = pa.table([[data_file.file_path] * len(positions), sorted(positions)], _POSITIONS)
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink)
    return delete_file(table, data_file, FileFormat.PARQUET, sink.getvalue().to_pybytes(), len(positions))


def delete_file(table, data_file, file_format, content, rows):
    path = f"{table.location()}/data/deletes-{uuid.uuid4()}"
    with table.io.new_output(path).create() as file:
        file.write(content)
    return DataFile.from_args(
        content=DataFileContent.POSITION_DELETES,
        file_path=path,
        file_format=file_format,
        partition=data_file.partition,
        record_count=rows,
        file_size_in_bytes=len(content),
    )


def data_files(table):
    manifests = table.current_snapshot().manifests(table.io)
    entries = (
        entry for m in manifests if m.content == ManifestContent.DATA for entry in m.fetch_manifest_entry(table.io)
    )
    return [entry.data_file for entry in entries]


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}

    def _with_partition(self, format_version):
        """The specification's `equality_ids` are ints, as Java writes them. PyIceberg would write longs."""
        text = super()._with_partition(format_version).model_dump_json()
        longs = '"element-id":136,"element":"long"'
        assert longs in text
        return Schema.model_validate_json(text.replace(longs, longs.replace("long", "int")))


class _RowDelta(_FastAppendFiles):
    deletes = ()

    def _manifests(self):
        if not self.deletes:
            return super()._manifests()
        metadata = self._transaction.table_metadata
        output = self.new_manifest_output()
        with _DeleteManifest(metadata.spec(), metadata.schema(), output, self._snapshot_id, "deflate") as writer:
            for file in self.deletes:
                status = ManifestEntryStatus.ADDED
                writer.add(ManifestEntry.from_args(status=status, snapshot_id=self._snapshot_id, data_file=file))
        return [*super()._manifests(), writer.to_manifest_file()]


def random_history(table, chance, partitioned):
    """Upserts and deletes in a table of `id`, `region` and `version`. Returns the rows that are left."""
    columns = {"id": Kind.INT, "region": Kind.TEXT, "version": Kind.INT}
    if partitioned:
        table.update_spec().add_identity("region").commit()
    live, files = [], []
    for version in range(8):
        keys = chance.sample([*range(12), None], 6)
        written = [(key, chance.choice(["eu", "us", None]), version) for key in keys[:4]]
        deleted = [(key, chance.choice(["eu", "us", None]), 0) for key in keys[2:]]
        by = chance.choice([["id"], ["id", "region"]])
        # A delete file reaches only its own partition.
        width = 2 if partitioned else len(by)
        live = [row for row in live if row[:width] not in {gone[:width] for gone in deleted}]
        deletes = equality_deletes(table, arrow_table(columns, deleted), by)
        if files:
            file = chance.choice(files)
            position = chance.randrange(file.record_count)
            row = tuple(pq.ParquetFile(file.file_path.removeprefix("file://")).read().to_pylist()[position].values())
            live = [kept for kept in live if kept != row]
            deletes.append(position_deletes(table, file, [position]))
        row_delta(table, arrow_table(columns, written), deletes)
        live, files = live + written, data_files(table)
    return live
