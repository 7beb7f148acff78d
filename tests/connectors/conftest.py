"""A small schema registry on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


class Registry(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.status = {}, [], None
        self.recorded = {}
        """By path: the status and the text that a real registry gave."""

    def add(self, schema, **more):
        """The head of a message with this schema."""
        number = len(self.pages) + 1
        self.pages[f"/schemas/ids/{number}"] = {"schema": json.dumps(schema), **more}
        return b"\0" + number.to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers["Authorization"])
        page = None if self.server.status else self.server.pages.get(self.path.partition("?")[0])
        status = self.server.status or (200 if page else 404)
        body = json.dumps(page or {"error_code": self.server.status or 40403, "message": "No"}).encode()
        if recorded := not self.server.status and self.server.recorded.get(self.path):
            status, body = recorded["status"], recorded["text"].encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Registry() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
