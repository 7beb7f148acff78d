"""A stand-in for Kafka Connect's REST API, for the states and the answers that a real worker is slow to give."""

from urllib.parse import unquote

from tests.stack.pages import PageServer

SECRET = "connector-s3cret"
SOURCE = {
    "connector.class": "io.debezium.connector.mysql.MySqlConnector",
    "topic.prefix": "cdc",
    "database.password": SECRET,
}
SINK = {
    "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
    "topics.regex": ".*",
    "connection.password": SECRET,
    "primary.key.mode": "record_key",
}


def transforms(**by_alias):
    """Each is a class's name without its package, and its settings."""
    settings = {"transforms": ", ".join(by_alias)}
    for alias, (kind, own) in by_alias.items():
        debezium = kind in ("ByLogicalTableRouter", "ExtractNewRecordState")
        package = (
            "" if "." in kind else "io.debezium.transforms." if debezium else "org.apache.kafka.connect.transforms."
        )
        settings |= {f"transforms.{alias}.{name}": value for name, value in ({"type": package + kind} | own).items()}
    return settings


class StandIn(PageServer):
    def __init__(self):
        super().__init__()
        self.configs, self.tasks = {"source": dict(SOURCE)}, {}
        self.answer = None
        """A status and a body for every request."""

    def page(self, path):
        if self.answer:
            return self.answer
        match list(map(unquote, path.strip("/").split("/"))):
            case ["connectors"]:
                return 200, list(self.configs)
            case ["connectors", name, "config"] if name in self.configs:
                return 200, self.configs[name]
            case ["connectors", name, "status"] if name in self.configs:
                return 200, {"connector": {"state": "RUNNING"}, "tasks": [self.tasks.get(name, {"state": "RUNNING"})]}
        return 404, {"error_code": 404, "message": "Not found"}
