"""One Trino node, with a catalogue `memory` and a catalogue `iceberg` whose tables are local files."""

import json

import httpx

from tests.stack.hosts import Process
from tests.stack.kafka import FRUGAL_JVM, java_command, write_properties
from tests.stack.programs import conda
from tests.stack.server import USER, Server
from tests.stack.waiting import listening

_EVERY_PRIVILEGE = ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"]
_RULES = {"tables": [{"user": USER, "privileges": _EVERY_PRIVILEGE}], "procedures": [{"privileges": ["EXECUTE"]}]}


class TrinoServer(Server):
    @staticmethod
    def install():
        return conda("trino-server").parent

    def execute(self, sql, schema="default"):
        import trino

        with trino.dbapi.connect(self.host, self.port, USER, catalog="memory", schema=schema, timezone="UTC") as client:
            return list(map(tuple, client.cursor().execute(sql).fetchall()))

    def _process(self):
        prefix, etc = self.install(), self.directory / "etc"
        home = prefix / "opt/trino-server"
        (etc / "catalog").mkdir(parents=True)
        (self.directory / "plugin").mkdir()
        for plugin in "memory", "iceberg":  # Each of the others would add to the time that it takes to start.
            (self.directory / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
        write_properties(etc / "catalog/memory.properties", {"connector.name": "memory"})
        iceberg = {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": f"file://{self.directory}/metastore",
            "iceberg.register-table-procedure.enabled": "true",
        }
        write_properties(etc / "catalog/iceberg.properties", iceberg)
        (etc / "rules.json").write_text(json.dumps(_RULES))
        access = {"access-control.name": "file", "security.config-file": etc / "rules.json"}
        write_properties(etc / "access-control.properties", access)
        settings = {
            "node.environment": "tests",
            "node.bind-ip": self.host,
            "node.internal-address": self.host,
            "http-server.http.port": self.port,
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://{self.host}:{self.port}",
            "web-ui.enabled": "false",
            "task.concurrency": 1,
        }
        write_properties(etc / "config.properties", settings)
        options = [*FRUGAL_JVM, "-Xmx1500m", "-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
        command = [prefix / "bin/java", *java_command(home / "lib", options), "io.trino.server.TrinoServer"]
        return Process(command, self.directory)

    _container = _process

    def _ready(self):
        if not listening(self.port):
            return False
        reply = httpx.get(f"http://{self.host}:{self.port}/v1/info", trust_env=False, timeout=60)
        return reply.is_success and not reply.json()["starting"]
