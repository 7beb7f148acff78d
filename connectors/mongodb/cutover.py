"""Whether MongoDB's collections were written while `verify` ran."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Final

from bson import Timestamp
from pymongo import MongoClient

from connectors.mongodb.sampling import Document
from reconciler.core.catalogue import Table
from reconciler.core.cutover import Stillness

_LONGEST_WAIT_S: Final = 300
_TIME_FIRST: Final = "82"
"""A resume token begins with this type byte, and then the 8 bytes of its time."""


class OplogWatch:
    """If the oplog has moved, a change stream from the first moment tells whether these collections were written."""

    def __init__(
        self, connected: Callable[[str], AbstractContextManager[MongoClient[Document]]], tables: Sequence[Table]
    ) -> None:
        self._connected, self._tables = connected, tables
        self._before = self._position()

    def finish(self) -> Stillness:
        before, after = self._before, self._position()
        if before is None or after is None:
            return Stillness(None, "only a replica set shows its last write; this is a single server or a mongos")
        return Stillness(*self._judge(before, after), *(f"{at.time}:{at.inc}" for at in (before, after)))

    def _position(self) -> Timestamp | None:
        with self._connected("the oplog's position") as client:
            last_write = client.admin.command("hello").get("lastWrite")
        return last_write["opTime"]["ts"] if last_write else None

    def _judge(self, before: Timestamp, after: Timestamp) -> tuple[bool | None, str]:
        if before == after:
            return True, "the oplog did not move"
        for schema in dict.fromkeys(table.schema for table in self._tables):
            still, why = self._changes_in(schema, before, after)
            if not still:
                return still, why
        if view := next((table for table in self._tables if table.view), None):
            return None, f"the oplog moved, and {view.name} is a view, which has no change stream"
        return True, "the oplog holds no write to these collections"

    def _changes_in(self, schema: str, before: Timestamp, after: Timestamp) -> tuple[bool | None, str]:
        names = {"$in": [table.name for table in self._tables if table.schema == schema]}
        wanted = {"clusterTime": {"$gt": before, "$lte": after}, "$or": [{"ns.coll": names}, {"to.coll": names}]}
        stages: list[Document] = [{"$match": wanted}, {"$project": {"ns": 1}}]
        deadline = time.monotonic() + _LONGEST_WAIT_S
        with (
            self._connected(f"the changes of {schema}") as client,
            client[schema].watch(stages, start_at_operation_time=before, max_await_time_ms=100) as changes,
        ):
            while changes.alive and time.monotonic() < deadline:
                if change := changes.try_next():
                    return False, f"the oplog holds a write to {schema}.{change['ns'].get('coll', '')}"
                # An empty answer may only mean that the server is still searching. Its token says how far it got.
                token = str((changes.resume_token or {}).get("_data", ""))
                if token.startswith(_TIME_FIRST) and int(token[2:18], 16) >= (after.time << 32 | after.inc):
                    return True, ""
        return None, f"the change stream of {schema} did not reach the end of the run"
