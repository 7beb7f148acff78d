"""Apache Iceberg. PyIceberg reads the catalogue and the manifests, and `iceberg_files.py` the rows."""

import os
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pydantic import ValidationError
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError, NoSuchTableError
from pyiceberg.exceptions import ValidationError as IcebergValidationError
from pyiceberg.expressions import AlwaysTrue, And, EqualTo, GreaterThanOrEqual, LessThanOrEqual, Or
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, ManifestContent
from pyiceberg.table import ManifestGroupPlanner
from sqlalchemy import make_url

from connectors.lake.columns import to_column
from connectors.lake.database import Lake, UnreadableTableError
from connectors.lake.iceberg_files import Files
from connectors.lake.scratch import Scratch
from connectors.sql.connection import within
from connectors.sql.wanted import Ranges
from reconciler.core.address import Address
from reconciler.core.catalogue import Table
from reconciler.core.errors import DatabaseError, MissingTableError


class Iceberg(Lake):
    """A namespace is a schema. One within another is written with dots."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._catalogue, _, namespace = address.url.partition("?")[0].partition("://")[2].partition("/")
        self.default_schema = unquote(namespace).strip("/").replace("/", ".")
        if not (self._catalogue and self.default_schema):
            raise self._url.error(
                "must name a catalogue and a namespace; write it like iceberg://prod/analytics?type=rest&uri=https://…"
            )

    def _connect(self) -> Any:
        url, password = self._url, self._address.password
        properties = {
            "s3.connect-timeout": str(url.connect_timeout_s),
            "s3.request-timeout": str(url.read_timeout_s),
            **url.options,
            "init_catalog_tables": "false",  # A SQL catalogue would create its own tables.
        }
        uri = properties.get("uri", "")
        if uri.startswith("sqlite"):
            if not os.path.isfile(make_url(uri).database or ""):  # SQLite would create it.
                raise DatabaseError("the catalogue's file is not there; check the path in uri")
        elif password and uri.startswith(("postgresql", "mysql")):
            properties["uri"] = make_url(uri).set(password=password).render_as_string(hide_password=False)
        elif password:
            properties["token"] = password
        return within(url.read_timeout_s, lambda: load_catalog(self._catalogue, **properties))

    def _schemas(self, connection: Any) -> list[str]:
        names = {".".join(namespace) for namespace in connection.list_namespaces()}
        if "." in self.default_schema and connection.namespace_exists(self.default_schema):
            names.add(self.default_schema)
        return list(names)

    def _tables(self, connection: Any, schema: str) -> list[str]:
        try:
            return [identifier[-1] for identifier in connection.list_tables(schema)]
        except NoSuchNamespaceError:
            return []

    def _open(self, connection: Any, schema: str, name: str) -> "_Snapshot":
        try:
            return _Snapshot(schema, name, connection.load_table((*schema.split("."), name)))
        except (NoSuchTableError, NoSuchNamespaceError):
            raise MissingTableError("there is no such table") from None
        except ForbiddenError as error:
            raise UnreadableTableError(f"{error}; grant the user the right to read the table") from None
        except (ValidationError, IcebergValidationError, FileNotFoundError) as error:
            cause = " ".join(str(error).split())[:300]
            raise UnreadableTableError(
                f"PyIceberg cannot read its metadata: {cause}; repair the table, or read it through Trino"
            ) from None


class _Snapshot:
    def __init__(self, schema: str, name: str, iceberg: Any) -> None:
        self._iceberg = iceberg
        self._schema, self._current = iceberg.schema(), iceberg.current_snapshot()
        self.arrow_schema = schema_to_pyarrow(self._schema, include_field_ids=False)
        declared = [str(field.field_type).partition("<")[0] for field in self._schema.fields]
        rows = self._current and self._current.summary and self._current.summary["total-records"]
        self.table = Table(
            schema,
            name,
            tuple(map(to_column, self.arrow_schema, declared)),
            tuple(map(self._schema.find_column_name, self._schema.identifier_field_ids)),
            int(rows) if rows else None,
        )

    def read(self, names: Sequence[str], ranges: Ranges, scratch: Scratch) -> Iterator[pa.RecordBatch]:
        if self._current is None:
            return
        manifests = self._current.manifests(self._iceberg.io)
        # PyIceberg takes a dot in a name for a path into a struct.
        ranges = {name: spans for name, spans in ranges.items() if "." not in name}
        wanted = reduce(And, (_within_any(name, spans) for name, spans in ranges.items()), AlwaysTrue())
        data = self._entries(manifests, ManifestContent.DATA, wanted)
        deletes = self._entries(manifests, ManifestContent.DELETES, wanted)
        if ranges:
            # A file of equality deletes can be skipped only by the statistics of the columns that it deletes by.
            ids = {self._schema.find_field(name).field_id for name in ranges}
            kept = {entry.data_file.file_path for entry in deletes}
            deletes += [
                entry
                for entry in self._entries(manifests, ManifestContent.DELETES, AlwaysTrue())
                if entry.data_file.content == DataFileContent.EQUALITY_DELETES
                and entry.data_file.file_path not in kept
                and not ids.issubset(entry.data_file.equality_ids)
            ]
        files = Files(self._iceberg, deletes if data else [], scratch)
        ids_by_name = {field.name: field.field_id for field in self._schema.fields}
        for entry in data:
            for batch in files.live_rows(entry, [ids_by_name[name] for name in names], wanted):
                yield batch.rename_columns(names)

    def _entries(self, manifests: list[Any], content: Any, wanted: Any) -> list[Any]:
        """The files whose partition and statistics allow a wanted row."""
        planner = ManifestGroupPlanner(self._iceberg.metadata, self._iceberg.io, wanted)
        return list(chain.from_iterable(planner.plan_manifest_entries(m for m in manifests if m.content == content)))


def _within_any(name: str, spans: Sequence[tuple[Any, Any]]) -> Any:
    """Only an equality can skip the partitions of a `bucket` transform."""
    terms = (
        EqualTo(name, low) if low == high else And(GreaterThanOrEqual(name, low), LessThanOrEqual(name, high))
        for low, high in spans
    )
    return reduce(Or, terms)
