"""Whether an SQLite file was written while `verify` ran."""

import os
import sqlite3
from contextlib import closing

from reconciler.core.cutover import Stillness
from reconciler.core.errors import DatabaseError


class DataVersionWatch:
    """On one connection, `data_version` changes when any other connection commits. It covers the whole file."""

    def __init__(self, path: str, connection: sqlite3.Connection) -> None:
        self._path, self._connection = path, connection
        self._before = self._position()

    def finish(self) -> Stillness:
        with closing(self._connection):
            before, after = self._before, self._position()
        still = before == after
        return Stillness(still, f"the file was {'not written' if still else 'written or replaced'}", before, after)

    def _position(self) -> str:
        try:
            ((version,),) = self._connection.execute("PRAGMA data_version").fetchall()
            return f"file {os.stat(self._path).st_ino}, data version {version}"
        except (sqlite3.Error, OSError) as error:
            raise DatabaseError(f"cannot read {self._path}: {error}") from None
