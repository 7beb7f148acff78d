"""Sends the matrix from a source through real Debezium and its JDBC sink, into PostgreSQL.

Each type has a table `v<N>` with a value of that type, and perhaps `k<N>` with one in its key. Each value is written
twice: once before the snapshot, and once after it, with STREAMED added to its id.
"""

import base64
import json
import struct
from collections import defaultdict

import bson
from bson.raw_bson import RawBSONDocument

from tests.stack.waiting import wait_for
from tests.types.matrix import MONGODB, MYSQL, POSTGRESQL, POSTGRESQL_SETUP, Raw

ALTERED, STREAMED = 50, 100
"""The first id of the values that the pipeline changes, and of the rows that are written after the snapshot."""
LOOSE = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';"


def numbered(type_, altered=True):
    return [*enumerate(type_.values), *enumerate(type_.altered if altered else (), ALTERED)]


def create_sql(scheme, table, declared, keyed):
    prefix = "(8)" if scheme == "mysql" and declared.endswith(("text", "blob")) else ""
    return f"CREATE TABLE {table} (id int, v {declared}, PRIMARY KEY (id{f', v{prefix}' * keyed}));"


def insert_sql(table, rows, first=0):
    return f"INSERT INTO {table} VALUES {', '.join(f'({first + id_}, {value})' for id_, value in rows)};"


class Pipeline:
    """`tables` has each table's type and rows. `events` has its records, by table."""

    def __init__(self, source, warehouse, kafka, connect):
        self.source, self.warehouse, self.kafka, self.connect = source, warehouse, kafka, connect
        self.tables = {}
        for number, type_ in enumerate(self.types):
            # The first letter says which of two topics a table's events go to, and the sink reads only one.
            sunk = "x" if type_.held else "s"
            self.tables[f"{sunk}v{number}"] = type_, numbered(type_)
            if type_.key:
                self.tables[f"{sunk}k{number}"] = type_, numbered(type_, altered=False)
        self.create()
        self.insert(0)
        self.connector = self.capture()
        self.insert(STREAMED)
        self.events = self.read_events()
        self.load()

    def capture(self, **settings):
        route = {
            "transforms": "route",
            "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.route.regex": r"([^.]+)\.[^.]+\.([sx]).*",
            "transforms.route.replacement": "$1.$2",
        }
        return self.connect.capture(self.source, schemas=True, **route | settings)

    def topics(self):
        return {f"{self.connector.prefix}.{table[0]}" for table in self.tables}

    def read_events(self):
        def complete():
            events = defaultdict(list)
            for topic in self.topics() if self.topics() <= set(self.kafka.topics()) else ():
                for message in self.kafka.read(topic):
                    source = json.loads(message.value())["payload"]["source"]
                    events[source.get("table") or source["collection"]].append((message.key(), message.value()))
            self.connector.state()
            return all(len(events[table]) >= self.rows(table) for table in self.tables) and events

        return wait_for(complete, "every event", timeout=180)

    def rows(self, table):
        return 2 * len(self.tables[table][1])

    def sink(self, **settings):
        sink = self.connect.jdbc_sink(rf"{self.connector.prefix}\.(.*\.)?s[^.]*", self.warehouse, **settings)
        waiting = [table for table in self.tables if table[0] == "s"]

        def loaded():
            sink.state()
            made = {name for (name,) in self.warehouse.query("SELECT tablename FROM pg_tables")}
            if made.issuperset(waiting):
                counts = self.warehouse.query(" UNION ALL ".join(f"SELECT '{t}', count(*) FROM {t}" for t in waiting))
                waiting[:] = [table for table, count in counts if count < self.rows(table)]
            return not waiting

        wait_for(loaded, "the sink to load every row", timeout=240)
        sink.delete()
        self.connector.delete()


class SqlPipeline(Pipeline):
    preamble = ""

    def create(self):
        scheme = self.source.scheme
        tables = (create_sql(scheme, name, type_.declared, name[1] == "k") for name, (type_, _) in self.tables.items())
        self.source.execute("".join(tables))

    def insert(self, first):
        inserts = (insert_sql(table, rows, first) for table, (_, rows) in self.tables.items())
        self.source.execute(self.preamble + "".join(inserts))

    def load(self):
        self.sink()
        for table, (type_, rows) in self.tables.items():
            if type_.held:
                rows = [(first + id_, value) for first in (0, STREAMED) for id_, value in rows]
                self.warehouse.execute(f"CREATE TABLE {table} (id int, v {type_.held})")
                self.warehouse.execute(insert_sql(table, self.shapes(table) if type_.held == "text" else rows))

    def shapes(self, table):
        """The sink needs PostGIS for a shape. This is each event's shape as PostGIS would print it."""
        for _, value in self.events[table]:
            row = json.loads(value)["payload"]["after"]
            data, srid = base64.b64decode(row["v"]["wkb"]), row["v"]["srid"]
            yield (
                row["id"],
                f"'{(data[:4] + b' ' + struct.pack('<I', srid) + data[5:] if srid else data).hex().upper()}'",
            )


class PostgreSQLPipeline(SqlPipeline):
    types = POSTGRESQL

    def create(self):
        for database in (self.source, self.warehouse):
            database.execute(POSTGRESQL_SETUP)
        super().create()

    def capture(self):
        return super().capture(include_unknown_datatypes="true")


class MySQLPipeline(SqlPipeline):
    types, preamble = MYSQL, LOOSE

    def create(self):
        self.source.execute(f"ALTER DATABASE {self.source.name} CHARACTER SET utf8mb4")
        super().create()


def document(**fields):
    elements = b"".join(
        bytes([value.code]) + name.encode() + b"\0" + value.data
        if isinstance(value, Raw)
        else bson.encode({name: value})[4:-1]
        for name, value in fields.items()
    )
    return RawBSONDocument(struct.pack("<i", len(elements) + 5) + elements + b"\0")


class MongoDBPipeline(Pipeline):
    """A key is a whole `_id`, so those collections hold each value once, and take turns before and after."""

    types = MONGODB

    def capture(self):
        """Once a document is flattened, only its topic names its collection."""
        return self.connect.capture(self.source, schemas=True)

    def topics(self):
        return {self.connector.topic(table) for table in self.tables}

    def create(self):
        """A collection is made by its first document."""

    def insert(self, first):
        for table, (_, rows) in self.tables.items():
            if table[1] == "v":
                documents = [document(_id=first + id_, id=first + id_, v=value) for id_, value in rows]
            else:
                documents = [document(_id=value, id=first + id_) for id_, value in rows[bool(first) :: 2]]
            self.source.db[table].insert_many(documents)

    def rows(self, table):
        return super().rows(table) // (1 if table[1] == "v" else 2)

    def load(self):
        flatten = {
            "transforms": "flat,name",
            "transforms.flat.type": "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
            "transforms.flat.flatten.struct": "true",
            "transforms.name.type": "org.apache.kafka.connect.transforms.RegexRouter",
            "transforms.name.regex": r".*\.(.*)",
            "transforms.name.replacement": "$1",
            "collection.name.format": "${topic}",
        }
        self.sink(**flatten, primary_key_mode="none", insert_mode="insert", delete_enabled="false")
        for table, (type_, _) in self.tables.items():
            if type_.held:
                rows = [json.loads(json.loads(value)["payload"]["after"]) for _, value in self.events[table]]
                self.warehouse.execute(f"CREATE TABLE {table} (_id int, id int, v jsonb)")
                values = [
                    (row["id"], row["id"], None if row["v"] == {"$undefined": True} else json.dumps(row["v"]))
                    for row in rows
                ]
                self.warehouse.executemany(f"INSERT INTO {table} VALUES (%s, %s, %s)", values)
