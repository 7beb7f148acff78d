"""Kafka Connect, with Debezium's four source connectors and its JDBC sink."""

import http.client
import itertools
import json
import shlex

from tests.stack.hosts import Container, Process
from tests.stack.kafka import FRUGAL_JVM, KafkaServer, dotted, java_command, write_properties
from tests.stack.mongo import REPLICA_SET
from tests.stack.programs import jars, java
from tests.stack.server import Server, unique_name
from tests.stack.waiting import listening, wait_for

PLUGINS = {
    "mysql": ["io.debezium:debezium-connector-mysql:3.6.1.Final"],
    "mariadb": ["io.debezium:debezium-connector-mariadb:3.6.1.Final"],
    "postgres": ["io.debezium:debezium-connector-postgres:3.6.1.Final"],
    "mongodb": ["io.debezium:debezium-connector-mongodb:3.6.1.Final"],
    "jdbc": [
        "io.debezium:debezium-connector-jdbc:3.6.0.Final",
        "org.hibernate.orm:hibernate-core:7.2.19.Final",
        "org.hibernate.orm:hibernate-agroal:7.2.19.Final",
    ],
}
# The worker supplies Kafka and Jackson. The sink asks for a patch release of Hibernate that not every mirror has.
_LEFT_OUT = ["org.apache.kafka", "com.fasterxml.jackson.core", "org.hibernate"]
_IMAGE = "quay.io/debezium/connect:3.6"
_MAIN = "org.apache.kafka.connect.cli.ConnectStandalone"
# Connect calls a task RUNNING before its snapshot. Only this logger tells when the snapshot is over.
_COORDINATOR = "io.debezium.pipeline.ChangeEventSourceCoordinator"
_replica_ids = itertools.count(1000)


class ConnectServer(Server):
    """One standalone worker, which has no rebalances to wait for. It forgets its connectors when it is stopped."""

    def __init__(self, kafka):
        super().__init__()
        self.kafka = kafka
        self.url = f"http://{self.host}:{self.port}"

    @staticmethod
    def install():
        """The entries of plugin.path: each holds the directory of one plugin."""
        return [jars(f"debezium-{name}", artifacts, _LEFT_OUT).parent for name, artifacts in PLUGINS.items()]

    def capture(self, database, prefix=None, schemas=False, **settings):
        """Start Debezium on every table of a database, and wait until its snapshot is over and it is streaming."""
        prefix = prefix or unique_name("cdc")
        config = {"topic.prefix": prefix, **self._source_settings(database), **_json(schemas), **dotted(settings)}
        return Source(self, config, database)

    def jdbc_sink(self, topics_regex, database, **settings):
        """Load topics captured with `schemas=True` into PostgreSQL tables named as at the source, made if need be."""
        config = {
            "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
            "topics.regex": topics_regex,
            "connection.url": f"jdbc:postgresql://{database.host}:{database.port}/{database.name}",
            "connection.username": database.user,
            "connection.password": database.password,
            "connection.pool.min_size": "1",
            "collection.name.format": "${source.table}",
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
            "schema.evolution": "basic",
        }
        return Sink(self, config | _json(schemas=True) | dotted(settings), database)

    def delete_connectors(self):
        self.start()
        for name in self.call("GET", "/connectors"):
            self.delete_connector(name)

    def delete_connector(self, name):
        if self._runner:  # A database may outlive the worker that read it.
            self.kafka.start()  # A task that cannot flush takes long to end.
            self.start()
            self.call("DELETE", f"/connectors/{name}")

    def call(self, method, path, body=None):
        """One request to Connect's REST API. None if the answer is empty or 404."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=120)
        try:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        if response.status == 404:
            return None
        if response.status >= 400:
            raise RuntimeError(f"Kafka Connect answered {response.status} to {method} {path}: {text}")
        return json.loads(text) if text else None

    def _source_settings(self, database):
        common = {"poll.interval.ms": "50"}
        if database.scheme == "mongodb":
            return common | {
                "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
                "mongodb.connection.string": f"{database.url}&replicaSet={REPLICA_SET}",
                "database.include.list": database.name,
            }
        common |= {
            "database.hostname": database.host,
            "database.port": str(database.port),
            "database.user": database.user,
            "database.password": database.password,
        }
        if database.scheme == "postgresql":
            return common | {
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "database.dbname": database.name,
                "plugin.name": "pgoutput",
                "slot.name": unique_name("slot"),
            }
        connector = "mariadb.MariaDbConnector" if database.scheme == "mariadb" else "mysql.MySqlConnector"
        return common | {
            "connector.class": f"io.debezium.connector.{connector}",
            "database.server.id": str(next(_replica_ids)),
            "database.include.list": database.name,
            "include.schema.changes": "false",
            "schema.history.internal.kafka.bootstrap.servers": self.kafka.bootstrap,
            "schema.history.internal.kafka.topic": unique_name("history"),
            "schema.history.internal.store.only.captured.databases.ddl": "true",
        }

    def _configure(self, plugins, offsets, discovery):
        settings = {
            "bootstrap.servers": self.kafka.bootstrap,
            "listeners": self.url,
            "plugin.path": ",".join(map(str, plugins)),
            "plugin.discovery": discovery,
            "offset.storage.file.filename": offsets,
            "offset.flush.interval.ms": 500,
            "consumer.metadata.max.age.ms": 500,
            **_json(schemas=False),
        }
        write_properties(self.directory / "worker.properties", settings)

    def _process(self):
        self._configure(self.install(), "offsets", "service_load")
        options = [*FRUGAL_JVM, f"-Dorg.slf4j.simpleLogger.log.{_COORDINATOR}=info"]
        command = [java(), *java_command(KafkaServer.install(), options), _MAIN, "worker.properties"]
        return Process(command, self.directory)

    def _container(self):
        # The image has more plugins, and not all of them need declare themselves for service_load.
        self._configure(["/kafka/connect"], "/tmp/offsets", "hybrid_warn")
        logging = {
            "appender.out.type": "Console",
            "appender.out.name": "out",
            "appender.out.layout.type": "PatternLayout",
            "appender.out.layout.pattern": "[%t] %p %c - %m%n",
            "rootLogger": "WARN, out",
            "logger.coordinator.name": _COORDINATOR,
            "logger.coordinator.level": "INFO",
        }
        write_properties(self.directory / "log4j2.properties", logging)
        options = [*FRUGAL_JVM, "-Dlog4j2.configurationFile=/stack/log4j2.properties"]
        command = ["java", *java_command("/kafka/libs", options), _MAIN, "/stack/worker.properties"]
        return Container(_IMAGE, f"exec {shlex.join(command)}", self.directory)

    def _ready(self):
        if not listening(self.port):
            return False
        try:
            return self.call("GET", "/health")
        except RuntimeError:  # 503, while it starts.
            return False


class Connector:
    """Each call returns once Connect has done it, and raises with the Java trace if the connector has failed."""

    def __init__(self, server, config, database):
        self.name = unique_name("connector")
        self.config = config
        self.database = database
        self._server = server
        self._path = f"/connectors/{self.name}"
        database.dependents.callback(self.delete)
        self._start("/config", config)

    def state(self):
        """RUNNING, PAUSED or STOPPED; None in between."""
        status = self._status()
        if not status:
            return None
        parts = [status["connector"], *status["tasks"]]
        for part in parts:
            if part["state"] == "FAILED":
                raise RuntimeError(f"{self.config['connector.class']} failed:\n{part.get('trace')}")
        state = parts[0]["state"]
        settled = all(part["state"] == state for part in parts) and bool(status["tasks"]) != (state == "STOPPED")
        return state if settled else None

    def pause(self):
        """It keeps its connections, and hands nothing on."""
        self._put("/pause", "PAUSED")

    def stop(self):
        """It closes its connections, and keeps its position."""
        self._server.call("PUT", f"{self._path}/stop")
        wait_for(lambda: not self._status()["tasks"], f"the tasks of {self.name} to end", timeout=120)
        wait_for(lambda: self._status()["connector"]["state"] == "STOPPED", f"{self.name} to stop")

    def restart(self):
        """Debezium's MySQL task fails for good when its server goes away, and needs this as it would in production."""
        self.stop()
        self.resume()

    def resume(self):
        """Go on after `pause` or `stop`."""
        if self.state() == "STOPPED":
            self._start("/resume")
        else:
            self._put("/resume", "RUNNING")

    def delete(self):
        self._server.delete_connector(self.name)

    def _status(self):
        return self._server.call("GET", f"{self._path}/status")

    def _start(self, action, body=None):
        self._put(action, "RUNNING", body)

    def _put(self, action, state, body=None):
        self._server.call("PUT", self._path + action, body)
        wait_for(lambda: self.state() == state, f"{self.config['connector.class']} to be {state}", timeout=120)


class Source(Connector):
    @property
    def prefix(self):
        return self.config["topic.prefix"]

    def topic(self, table, schema=None):
        schema = schema or ("public" if self.database.scheme == "postgresql" else self.database.name)
        return f"{self.prefix}.{schema}.{table}"

    def _start(self, action, body=None):
        def streaming():
            self.state()
            lines = self._server.log()[earlier:].splitlines()
            # The line names its thread, and the thread its topic prefix.
            return any(f"-{self.prefix}-" in line and "Starting streaming" in line for line in lines)

        earlier = len(self._server.log())
        super()._start(action, body)
        wait_for(streaming, f"Debezium to stream from {self.database.name}", timeout=120)


class Sink(Connector):
    @property
    def group(self):
        return f"connect-{self.name}"


def _json(schemas):
    settings = {}
    for part in ("key", "value"):
        settings[f"{part}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
        settings[f"{part}.converter.schemas.enable"] = str(schemas).lower()
    return settings
