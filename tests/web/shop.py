"""A real daemon on two SQLite files, with a table for each test so that they can share it."""

import contextlib
import sqlite3

from tests.e2e.watching import Watcher

COLUMNS = "(id INTEGER PRIMARY KEY, total INTEGER, email TEXT, note TEXT, updated_at TIMESTAMP)"
ROWS = 20


class Shop(Watcher):
    def __init__(self, directory, copied, absent=(), **settings):
        """The tables that are `absent` are in the source alone."""
        for side, names in (("source", [*copied, *absent]), ("warehouse", copied)):
            with contextlib.closing(sqlite3.connect(directory / f"{side}.db")) as database, database:
                for name in names:
                    database.execute(f'CREATE TABLE "{name}" {COLUMNS}')
                    rows = [(n, 10 * n, f"{n}@example.com", "a", "2026-03-01 10:00:00") for n in range(1, ROWS + 1)]
                    database.executemany(f'INSERT INTO "{name}" VALUES (?, ?, ?, ?, ?)', rows)
        urls = {side: f"sqlite:///{directory}/{side}.db" for side in ("source", "warehouse")}
        super().__init__(directory, **urls | {"grace": "0s"} | settings)

    def damage(self, script):
        with contextlib.closing(sqlite3.connect(self.directory / "warehouse.db", timeout=30)) as database:
            database.executescript(script)

    def sweep(self, table, **expected):
        self.recheck(table)
        self.wait_for_table(table, **{"sweeping": False} | expected)

    def muted(self, table):
        keys = self.ask(f"/api/v1/stuck?table={table}&state=muted").json["keys"]
        return {int(stuck["key"][0]): stuck["mute_reason"] for stuck in keys}
