"""A stand-in for Kafka Connect's REST API, for the states and the answers that a real worker is slow to give."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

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


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.configs, self.tasks, self.logins = {"source": dict(SOURCE)}, {}, []
        self.answer = None
        """A status and a body for every request."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def page(self, path):
        match list(map(unquote, path.strip("/").split("/"))):
            case ["connectors"]:
                return 200, list(self.configs)
            case ["connectors", name, "config"] if name in self.configs:
                return 200, self.configs[name]
            case ["connectors", name, "status"] if name in self.configs:
                return 200, {"connector": {"state": "RUNNING"}, "tasks": [self.tasks.get(name, {"state": "RUNNING"})]}
        return 404, {"error_code": 404, "message": "Not found"}


class _Handler(BaseHTTPRequestHandler):
    """Any method but GET is answered 501."""

    def do_GET(self):
        self.server.logins.append(self.headers["Authorization"])
        status, page = self.server.answer or self.server.page(self.path)
        body = page if isinstance(page, bytes) else json.dumps(page).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
