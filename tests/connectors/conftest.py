"""A small schema registry on loopback."""

import json

import pytest

from tests.stack.pages import PageServer


class Registry(PageServer):
    def __init__(self):
        super().__init__()
        self.pages, self.status = {}, None
        self.recorded = {}
        """By path: the status and the text that a real registry gave."""

    def add(self, schema, **more):
        """The head of a message with this schema."""
        number = len(self.pages) + 1
        self.pages[f"/schemas/ids/{number}"] = {"schema": json.dumps(schema), **more}
        return b"\0" + number.to_bytes(4)

    def page(self, path):
        if self.status:
            return self.status, {"error_code": self.status, "message": "No"}
        if path in self.recorded:
            return self.recorded[path]["status"], self.recorded[path]["text"].encode()
        return (200, self.pages[path]) if path in self.pages else (404, {"error_code": 40403, "message": "No"})


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Registry() as server:
        yield server
