"""The page's addresses. They are relative, so that it works under a proxy's prefix."""

import json
from typing import Any
from urllib.parse import urlencode

from reconciler.core.keys import Parts

FILTERS = ("table", "state", "cause", "older_than", "newer_than", "limit")


def link(**parameters: Any) -> str:
    given = {name: value for name, value in parameters.items() if value is not None and value != ""}
    return f"./?{urlencode(given, doseq=True, errors='surrogatepass')}" if given else "./"


def key_link(table: str, parts: Parts, **more: Any) -> str:
    if all(part is not None and part.isprintable() for part in parts):
        return link(table=table, key=parts, **more)
    return link(table=table, key_json=json.dumps(parts), **more)
