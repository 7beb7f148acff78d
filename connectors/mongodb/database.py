"""The Database Protocol on MongoDB: a database is a schema, a collection a table, and a dotted path a column."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, Final

import bson
import pyarrow as pa
from bson import json_util
from bson.errors import BSONError
from msgspec.structs import replace
from pymongo import MongoClient, collection, uri_parser
from pymongo.errors import OperationFailure, PyMongoError

from connectors.mongodb import sampling, values
from connectors.mongodb.cutover import OplogWatch
from connectors.mongodb.sampling import Document
from connectors.mongodb.signals import MongoSignals
from reconciler.core.address import Address
from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.cutover import WriteWatch
from reconciler.core.errors import ConfigError, DatabaseError, MissingTableError
from reconciler.core.protocols import Range

BATCH_ROWS: Final = 20_000
BATCH_CHARACTERS: Final = 16 * 2**20

_KEYS_PER_QUERY: Final = 250
"""With keys of the greatest length, a query stays under MongoDB's 16 MiB."""
_COLLECTIONS_PER_PIPELINE: Final = 400
"""A pipeline can have 1,000 stages."""
_WRITES: Final[Document] = {"$collStats": {"latencyStats": {}, "count": {}}}
_DEFAULTS: Final = {
    "appname": "cdc-reconciler",
    "serverSelectionTimeoutMS": 10_000,
    "connectTimeoutMS": 10_000,
    "socketTimeoutMS": 300_000,
}
_EXACT_JSON: Final = json_util.CANONICAL_JSON_OPTIONS
_OWN_DATABASES: Final = ("admin", "config", "local")
_FIXES: Final = {
    13: "grant the user the read role on this database",
    18: "check the user and the password, and add ?authSource=admin if the user is defined there",
}


class MongoDB:
    dialect = None
    signal_dialect = MongoSignals()

    def __init__(self, address: Address) -> None:
        self._address = address
        self._client: MongoClient[Document] | None = None
        # Parsing a `+srv` URL would look it up, so its plain twin is checked.
        twin = re.sub(r"(?i)(?<=[?&])srv\w+=[^&]*&?", "", address.url.replace("mongodb+srv://", "mongodb://", 1))
        try:
            parsed = uri_parser.parse_uri(twin.rstrip("?&"))
        except (PyMongoError, ValueError, TypeError, OSError) as error:
            raise ConfigError(
                f"{address} is not a MongoDB URL ({address.scrub(str(error))}); "
                "write it like mongodb://reader@db:27017/shop"
            ) from None
        self.default_schema: str = parsed["database"] or ""
        given = {name.lower() for name in parsed["options"]}
        self._options: dict[str, Any] = {name: value for name, value in _DEFAULTS.items() if name.lower() not in given}

    def schemas(self) -> list[str]:
        with self._connected("the list of databases") as client:
            found = client.list_databases(nameOnly=True, authorizedDatabases=True)
            return sorted(database["name"] for database in found if database["name"] not in _OWN_DATABASES)

    def describe(self, schema: str, names: Collection[str] | None = None) -> list[Table]:
        wanted = None if names is None else {name.casefold() for name in names}
        with self._connected(schema) as client:
            return [
                self._describe(client, schema, name, kind)
                for name, kind in sorted(_collections(client, schema).items())
                if not name.startswith("system.") and (wanted is None or name.casefold() in wanted)
            ]

    def _describe(self, client: MongoClient[Document], schema: str, name: str, kind: str) -> Table:
        documents = client[schema].get_collection(name, values.CODEC)
        indexed = kind == "collection"
        try:
            columns = sampling.columns(documents, indexed)
            rows = documents.estimated_document_count() if indexed else None
        except (OperationFailure, BSONError) as error:
            return Table(schema, name, schemaless=True, error=self._explain(f"{schema}.{name}", error))
        return Table(schema, name, columns, ("_id",) if indexed else (), rows, schemaless=True, view=kind == "view")

    def describe_query(self, query: str) -> Table:
        raise DatabaseError("MongoDB runs no SQL queries; name a collection or a view instead")

    def filtered(self, table: Table, predicate: str) -> Table:
        try:
            condition = json_util.loads(predicate)
        except (ValueError, TypeError, ArithmeticError, RecursionError, BSONError):
            condition = None
        if not isinstance(condition, dict):
            raise ConfigError(f'{predicate[:200]!r} is not a filter document; write it like {{"tenant": 7}}')
        return replace(table, where=json_util.dumps(_within(table, condition), json_options=_EXACT_JSON))

    def split(self, table: Table, parts: int) -> list[Range]:
        with self._collection(table) as documents:
            if parts < 2 or table.key != ("_id",):
                return [None]
            return [bson.encode(condition) for condition in sampling.ranges(documents, parts)]

    def scan(self, table: Table, columns: Sequence[Column], part: Range = None) -> Iterator[pa.RecordBatch]:
        condition = _within(table, {} if part is None else bson.decode(part, values.CODEC))
        with self._collection(table) as documents, documents.find(condition, _projection(columns)) as found:
            yield from _batches(found, columns)

    def fetch(
        self, table: Table, columns: Sequence[Column], key: Sequence[Column], values: Sequence[Sequence[Any]]
    ) -> Iterator[pa.RecordBatch]:
        with self._collection(table) as documents:
            yield from _batches(_with_keys(documents, table, key, values, _projection([*columns, *key])), columns)

    def count(self, table: Table) -> int:
        with self._collection(table) as documents:
            return documents.count_documents(_within(table, {}))

    def change_hints(self, tables: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """Each collection's count of writes and of documents, on each shard. One pipeline asks about many."""
        hints: defaultdict[tuple[str, str], str] = defaultdict(str)
        for schema in {schema for schema, _ in tables}:
            with self._connected(schema) as client:
                kinds = _collections(client, schema)
                names = iter(sorted(n for s, n in tables if s == schema and kinds.get(n) == "collection"))
                while chunk := list(islice(names, _COLLECTIONS_PER_PIPELINE)):
                    others = ({"$unionWith": {"coll": name, "pipeline": [_WRITES]}} for name in chunk[1:])
                    for stats in client[schema][chunk[0]].aggregate([_WRITES, *others], batchSize=len(chunk) + 1):
                        name = stats["ns"].partition(".")[2]
                        hints[schema, name] += f"{stats['latencyStats']['writes']['ops']} {stats['count']} "
        return hints

    def highest(self, table: Table, column: Column, limit: int) -> Iterator[pa.RecordBatch]:
        with self._collection(table) as documents:
            found = documents.find(_within(table, {}), _projection([column])).sort(column.name, -1).limit(limit)
            yield from _batches(found, [column])

    def watch_writes(self, tables: Sequence[Table]) -> WriteWatch:
        return OplogWatch(self._connected, tables)

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(PyMongoError):
                client.close()

    @contextmanager
    def _collection(self, table: Table) -> Iterator[collection.Collection[Document]]:
        """MongoDB reads a collection that is not there as an empty one, which would make every row look lost."""
        name = f"{table.schema}.{table.name}"
        with self._connected(name) as client:
            if table.name not in _collections(client, table.schema, table.name):
                raise MissingTableError(f"{self._address} has no collection {name}")
            yield client[table.schema].get_collection(table.name, values.CODEC)

    @contextmanager
    def _connected(self, what: str) -> Iterator[MongoClient[Document]]:
        try:
            if self._client is None:
                if (password := self._address.password) is not None:
                    self._options["password"] = password
                self._client = MongoClient(self._address.url, **self._options)
            yield self._client
        except (PyMongoError, BSONError, OSError, ValueError) as error:
            self.close()
            raise DatabaseError(self._explain(what, error)) from None

    def _explain(self, what: str, error: Exception) -> str:
        cause = re.split(r", full error|, Timeout:| \(configured timeouts", str(error))[0]
        fix = _FIXES.get(error.code or 0) if isinstance(error, OperationFailure) else "check the URL and the server"
        return f"cannot read {what} at {self._address}: {self._address.scrub(cause)[:300]}" + (
            f"; {fix}" if fix else ""
        )


def _collections(client: MongoClient[Document], schema: str, name: str | None = None) -> dict[str, str]:
    """Each one's type. Asked like this, the list needs no privilege beyond reading the collections."""
    if not re.fullmatch(r'[^/\\. "$\x00]{1,63}', schema):
        return {}
    found = client[schema].list_collections(
        filter={} if name is None else {"name": name}, nameOnly=True, authorizedCollections=True
    )
    return {entry["name"]: entry["type"] for entry in found}


def _within(table: Table, condition: Document) -> Document:
    """The condition, and the table's filter if it has one."""
    return {"$and": [json_util.loads(table.where, json_options=_EXACT_JSON), condition]} if table.where else condition


def _is_path(name: str) -> bool:
    return "\0" not in name and all(step and not step.startswith("$") for step in name.split("."))


def _projection(columns: Sequence[Column]) -> Document | None:
    """MongoDB refuses a path beside one of its ancestors. No projection can name a field that has a dot in its name."""
    if any(column.path for column in columns):
        return None
    paths = {"_id", *(column.name for column in columns if _is_path(column.name))}
    return {path: 1 for path in paths if not any(path[:at] in paths for at, mark in enumerate(path) if mark == ".")}


def _with_keys(
    documents: collection.Collection[Document],
    table: Table,
    key: Sequence[Column],
    wanted: Sequence[Sequence[Any]],
    projection: Document | None,
) -> Iterator[Document]:
    if not all(_is_path(column.name) for column in key):
        raise MissingTableError(f"{documents.full_name} cannot have the fields {[column.name for column in key]}")
    paths = [column.name.split(".") for column in key]
    left = iter({tuple(map(_wanted_part, key, parts)) for parts in wanted})
    while chunk := set(islice(left, _KEYS_PER_QUERY)):
        condition = {
            column.name: {"$in": [value for part in set(parts) for value in values.showing_as(part)]}
            for column, parts in zip(key, zip(*chunk, strict=True), strict=True)
        }
        # The query also matches other mixes of the parts, and arrays that hold one.
        for document in documents.find(_within(table, condition), projection):
            if tuple(values.show(values.value_at(document, path)) for path in paths) in chunk:
                yield document


def _wanted_part(column: Column, part: Any) -> str | None:
    if column.kind is Kind.DOCUMENT and type(part) is str:
        with suppress(ValueError):
            return values.show(values.from_json(part))
    return values.show(part)


def _as_json(value: Any) -> str | None:
    return None if value is None or value is values.MISSING else values.to_json(value)


def _reader(column: Column) -> Callable[[Any], Any]:
    return {Kind.TIMESTAMP: values.version_of, Kind.DOCUMENT: _as_json}.get(column.kind, values.show)


def _batches(documents: Iterable[Document], columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    types = [pa.timestamp("us") if column.kind is Kind.TIMESTAMP else pa.string() for column in columns]
    readers = [(column, column.name.split("."), _reader(column)) for column in columns]
    left = iter(documents)
    while True:
        cells: list[list[Any]] = [[] for _ in columns]
        characters = 0
        for document in islice(left, BATCH_ROWS):
            for held, (column, path, read) in zip(cells, readers, strict=False):
                value = values.value_of(document, column) if column.path else values.value_at(document, path)
                held.append(cell := read(value))
                if type(cell) is str:
                    characters += len(cell)
            if characters > BATCH_CHARACTERS:
                break
        if not any(cells):
            return
        arrays = [pa.array(held, kind) for held, kind in zip(cells, types, strict=True)]
        yield pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])
