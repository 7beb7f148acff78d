"""Delta Lake, through delta-rs, whose scan applies deletion vectors and column mapping, and skips files."""

import json
import os
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector, FileType

from connectors.lake.columns import to_column
from connectors.lake.database import Lake, UnreadableTableError
from connectors.lake.scratch import Scratch
from connectors.sql.database import quoted
from connectors.sql.wanted import Ranges
from reconciler.core.address import Address
from reconciler.core.catalogue import Table
from reconciler.core.errors import DatabaseError, MissingTableError

_SECRET_OF = {
    **dict.fromkeys(["s3", "s3a"], "aws_secret_access_key"),
    **dict.fromkeys(["az", "abfs", "abfss"], "azure_storage_account_key"),
    "gs": "google_service_account_key",
}
"""The stores, and the storage option of each that `password` stands for."""
_HOW = "write delta:///absolute/folder, delta://./relative/folder or delta+s3://bucket/prefix"


class Delta(Lake):
    """The URL's folder is the one schema, and each of its subfolders a table."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        scheme, _, path = address.url.partition("?")[0].partition("://")
        self._store = scheme.lower().partition("+")[2]
        if self._store in _SECRET_OF and path.strip("/"):
            self._root = f"{self._store}://{path.strip('/')}"
        elif not self._store and path.startswith(("/", ".", "~")):
            self._root = os.path.realpath(os.path.expanduser(unquote(path)))
            if self._url.options:
                raise self._url.error(f"has the option {min(self._url.options)!r}, and a local folder takes none")
        else:
            raise self._url.error(f"names no folder; {_HOW}")
        self.default_schema = os.path.basename(self._root)

    def _connect(self) -> dict[str, str]:
        """There is nothing to connect to, so the storage options stand for a connection."""
        if not self._store:
            if not os.path.isdir(self._root):
                raise DatabaseError(f"there is no folder {self._root}; {_HOW}")
            return {}
        url, password = self._url, self._address.password
        patience = {
            "connect_timeout": f"{url.connect_timeout_s}s",
            "timeout": f"{url.read_timeout_s}s",
            "retry_timeout": f"{url.connect_timeout_s}s",
        }
        return patience | url.options | ({_SECRET_OF[self._store]: password} if password else {})

    def _schemas(self, connection: Any) -> list[str]:
        self._tables(connection, self.default_schema)  # It fails if the store cannot be read.
        return [self.default_schema]

    def _tables(self, connection: Any, schema: str) -> list[str]:
        if schema != self.default_schema:
            return []
        if self._store:
            entries = DeltaStorageHandler(self._root, connection).get_file_info_selector(FileSelector(""))
            folders = [entry.base_name for entry in entries if entry.type == FileType.Directory]
        else:
            folders = [entry.name for entry in os.scandir(self._root) if entry.is_dir()]
        if "_delta_log" in folders:
            raise DatabaseError("the folder is itself a table; name the folder that holds it")
        return folders

    def _open(self, connection: Any, schema: str, name: str) -> "_Snapshot":
        location = f"{self._root}/{quote(name)}" if self._store else Path(self._root, name).as_uri()
        # delta-rs would create a local folder that is not there.
        if not (self._store or os.path.isdir(os.path.join(self._root, name, "_delta_log"))):
            raise MissingTableError("there is no such table")
        try:
            return _Snapshot(schema, name, DeltaTable(location, storage_options=connection))
        except TableNotFoundError:
            raise MissingTableError("there is no such table") from None
        except DeltaError as error:
            raise UnreadableTableError(
                f"delta-rs cannot read it: {error}; upgrade deltalake, or read the table through Trino"
            ) from None


class _Snapshot:
    def __init__(self, schema: str, name: str, delta: Any) -> None:
        self._delta = delta
        self.arrow_schema = pa.schema(delta.schema().to_arrow())
        types = [field["type"] for field in json.loads(delta.schema().to_json())["fields"]]
        declared = [type_ if isinstance(type_, str) else type_["type"] for type_ in types]
        self.table = Table(schema, name, tuple(map(to_column, self.arrow_schema, declared)))
        self._variants = {
            field.name for field, type_ in zip(self.arrow_schema, types, strict=True) if _holds_variant(type_)
        }

    def read(self, names: Sequence[str], ranges: Ranges, scratch: Scratch) -> Iterator[pa.RecordBatch]:
        if variants := self._variants.intersection(names):
            raise DatabaseError(f"column {min(variants)} is a variant, which cannot be read; add it to ignore_columns")
        predicate = " AND ".join(_within_any(name, spans) for name, spans in ranges.items())
        for batch in pa.RecordBatchReader.from_stream(self._delta.scan(list(names), predicate or None)):
            # The scan returns strings as views, which few of Arrow's functions take.
            yield batch.cast(pa.schema(map(self.arrow_schema.field, batch.schema.names)))


def _holds_variant(type_: Any) -> bool:
    if isinstance(type_, str):
        return type_ == "variant"
    inner = [field["type"] for field in type_.get("fields", ())]
    return any(map(_holds_variant, [*inner, type_.get("elementType", ""), type_.get("valueType", "")]))


def _within_any(name: str, spans: Sequence[tuple[Any, Any]]) -> str:
    column = quoted(name, '"')
    terms = (f"({column} >= {_literal(low)} AND {column} <= {_literal(high)})" for low, high in spans)
    return f"({' OR '.join(terms)})"


def _literal(value: int | str | date) -> str:
    if isinstance(value, date):
        return f"DATE '{value}'"
    # The SQL parser reads a quote after a backslash in its own way, and hexadecimal has no such doubts.
    return f"CAST(X'{value.encode().hex()}' AS VARCHAR)" if isinstance(value, str) else str(value)
