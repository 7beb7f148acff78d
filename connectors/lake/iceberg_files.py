"""Reads an Iceberg snapshot's data files without their deleted rows, by the specification's "Scan Planning".

PyIceberg refuses a table that has equality deletes, which is what the writers of change data capture produce. Each
file has a sequence number. A position delete or a deletion vector removes rows of files as old as itself or older. An
equality delete removes rows of older files only, so an upsert can delete a key and write it again in one commit.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import (
    ArrowScan,
    _get_column_projection_values,
    _read_deletes,
    _to_requested_schema,
    pyarrow_to_schema,
)
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask
from pyiceberg.table.delete_file_index import DeleteFileIndex

from connectors.lake.scratch import Scratch, row_numbers
from connectors.sql.arrow import resized
from reconciler.core.errors import DatabaseError

_BUFFER_BYTES = 4 << 20
_ROWS_PER_READ = 65_536
_EVERY_PARTITION = -1
_THROUGH_TRINO = "read the table through Trino"


class Files:
    """`deletes` are the manifest entries of the delete files."""

    def __init__(self, table: Any, deletes: Sequence[Any], scratch: Scratch) -> None:
        self._table, self._scratch = table, scratch
        # A column that was dropped still counts in the equality deletes that name it.
        schemas = [*table.metadata.schemas, table.schema()]
        self._fields = {field.field_id: field for schema in schemas for field in schema.fields}
        self._position_deletes = DeleteFileIndex()
        self._positions: dict[str, dict[str, pa.ChunkedArray]] = {}
        """By delete file, and then by data file."""
        self._partitions: dict[tuple[int, Any], int] = {}
        self._newest: defaultdict[tuple[int, ...], dict[int, int]] = defaultdict(dict)
        """By the ids of the columns that they match, and by partition: the latest equality delete's sequence number."""
        for entry in deletes:
            if entry.data_file.content == DataFileContent.EQUALITY_DELETES:
                self._load_equality_deletes(entry)
            else:
                self._position_deletes.add_delete_file(entry, entry.data_file.partition)

    def live_rows(self, entry: Any, ids: Sequence[int], wanted: Any) -> Iterator[pa.RecordBatch]:
        """The columns with these ids. Rows that do not meet the expression `wanted` may be left out."""
        file, sequence = entry.data_file, entry.sequence_number or 0
        scopes = (_EVERY_PARTITION, self._partition(file))
        matched = [by for by, newest in self._newest.items() if any(newest.get(s, 0) > sequence for s in scopes)]
        read = list(dict.fromkeys([*ids, *(id_ for by in matched for id_ in by)]))
        positions = self._deleted_positions(file, sequence)
        # Positions count every row of the file, so none may be skipped before they are applied.
        batches = self._batches(file, read, wanted if positions is None else AlwaysTrue())
        start = 0
        for batch in batches:
            rows = batch.num_rows
            if positions is not None:
                here = positions.filter(pc.and_(pc.greater_equal(positions, start), pc.less(positions, start + rows)))
                batch = batch.filter(pc.invert(pc.is_in(row_numbers(rows), pc.subtract(here, start))))
            start += rows
            for by in matched:
                batch = batch.filter(pc.invert(self._equals_a_delete(batch, by, sequence, scopes)))
            yield batch.select(range(len(ids)))

    def _batches(self, file: Any, ids: Sequence[int], wanted: Any) -> Iterator[pa.RecordBatch]:
        """Column `c7` holds the field with the id 7, under whatever name and type the file has it."""
        _check_readable(file, FileFormat.PARQUET, FileFormat.ORC)
        columns = Schema(*(self._fields[id_].model_copy(update={"name": f"c{id_}"}) for id_ in ids))
        if file.file_format == FileFormat.PARQUET and wanted == AlwaysTrue():
            return resized(self._whole_parquet(file, columns))
        scan = ArrowScan(self._table.metadata, self._table.io, columns, wanted)
        # This skips row groups by their statistics. The public method would also gather the file's rows in a list.
        return resized(scan._record_batches_from_scan_tasks_and_deletes([FileScanTask(file)], {}))

    def _whole_parquet(self, file: Any, columns: Any) -> Iterator[pa.RecordBatch]:
        """PyIceberg's own scan reads ahead without limit, and so would hold the whole file in memory."""
        table = self._table
        with table.io.new_input(file.file_path).open() as stream:
            parquet = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            stored = pyarrow_to_schema(parquet.schema_arrow, table.name_mapping(), True, table.format_version)
            # A file need not hold a column that its partition gives.
            spec = table.specs()[file.spec_id]
            given = _get_column_projection_values(file, columns, table.schema(), spec, stored.field_ids)
            held = Schema(*(field for field in stored.fields if field.field_id in columns.field_ids))
            for batch in parquet.iter_batches(_ROWS_PER_READ, columns=[field.name for field in held.fields]):
                yield _to_requested_schema(
                    columns, held, batch, True, projected_missing_fields=given, allow_timestamp_tz_mismatch=True
                )

    def _partition(self, file: Any) -> int:
        return self._partitions.setdefault((file.spec_id, file.partition), len(self._partitions))

    def _deleted_positions(self, file: Any, sequence: int) -> pa.Array | None:
        found = []
        for deletes in self._position_deletes.for_data_file(sequence, file, file.partition):
            if deletes.file_path not in self._positions:
                _check_readable(deletes, FileFormat.PARQUET, FileFormat.ORC, FileFormat.PUFFIN)
                self._positions[deletes.file_path] = _read_deletes(self._table.io, deletes)
            if (positions := self._positions[deletes.file_path].pop(file.file_path, None)) is not None:
                found += [chunk.cast(pa.int64()) for chunk in positions.chunks]
        return pa.concat_arrays(found) if found else None

    def _load_equality_deletes(self, entry: Any) -> None:
        file, sequence = entry.data_file, entry.sequence_number
        by = tuple(sorted(file.equality_ids or ()))
        if not by or not self._fields.keys() >= set(by):
            raise DatabaseError(f"it has equality deletes by a field within a struct; {_THROUGH_TRINO}")
        scope = _EVERY_PARTITION if self._table.specs()[file.spec_id].is_unpartitioned() else self._partition(file)
        for batch in self._batches(file, by, AlwaysTrue()):
            into = f"INSERT INTO {_deletes_by(by)}" if by in self._newest else f"CREATE TABLE {_deletes_by(by)} AS"
            self._scratch.run(f"{into} SELECT *, {sequence}::BIGINT AS sequence, {scope} AS scope FROM _batch", batch)
            self._newest[by][scope] = max(sequence, self._newest[by].get(scope, 0))

    def _equals_a_delete(
        self, batch: pa.RecordBatch, by: tuple[int, ...], sequence: int, scopes: tuple[int, int]
    ) -> pa.Array:
        equal = " AND ".join(f"d.c{id_} IS NOT DISTINCT FROM _batch.c{id_}" for id_ in by)
        newer = f"(FROM {_deletes_by(by)} WHERE sequence > {sequence} AND scope IN {scopes})"
        keys = batch.select([f"c{id_}" for id_ in by])
        return self._scratch.matching(keys, f"EXISTS (FROM {newer} AS d WHERE {equal})")


def _deletes_by(ids: tuple[int, ...]) -> str:
    return "_deletes_by_" + "_".join(map(str, ids))


def _check_readable(file: Any, *formats: Any) -> None:
    if file.key_metadata:
        raise DatabaseError(f"its files are encrypted, which cannot be read; {_THROUGH_TRINO}")
    if file.file_format not in formats:
        raise DatabaseError(f"it has {file.file_format.name} files, which cannot be read; {_THROUGH_TRINO}")
