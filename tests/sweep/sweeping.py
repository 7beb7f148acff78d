"""Runs `reconciler sweep` in this process, on a config of one pipeline, `shop`."""

from collections import defaultdict

import yaml

from tests.cli.invoking import reconciler

NOON = "2026-03-01 12:00:00"


class Sweeper:
    def __init__(self, directory, engine="local", spark=None):
        self.directory, self.engine, self.spark = directory, engine, spark or {}

    def config(self, source, warehouse, **settings):
        """A database is a fixture, a URL, or its section of the config."""
        sides = {"source": getattr(source, "url", source), "warehouse": getattr(warehouse, "url", warehouse)}
        sweep = {"engine": self.engine} | settings.pop("sweep", {})
        pipeline = sides | {"grace": "0s", "sweep": sweep} | settings
        path = self.directory / "reconciler.yaml"
        path.write_text(yaml.safe_dump({"pipelines": {"shop": pipeline}, "spark": self.spark}))
        return path

    def run(self, source, warehouse, *arguments, **settings):
        return reconciler("sweep", "-c", self.config(source, warehouse, **settings), *arguments)

    def __call__(self, source, warehouse, *arguments, **settings):
        return Outcome(self.run(source, warehouse, "--json", "--keys", *arguments, **settings))


class Outcome:
    def __init__(self, done):
        assert done.out, done.err
        self.status, self.err = done.status, done.err
        self.tables = {status["table"].removeprefix("shop."): status for status in done.json["tables"]}
        self.findings = defaultdict(dict)
        """By table: each key's state. A key of one part is that part."""
        for found in done.json["keys"]:
            key = found["key"][0] if len(found["key"]) == 1 else tuple(found["key"])
            self.findings[found["table"].removeprefix("shop.")][key] = found["state"]

    def counts(self, table, *names):
        return tuple(self.tables[table][name] for name in names)


def fill(database, table, columns, rows=()):
    database.execute(f"CREATE TABLE {table} ({columns})")
    if rows := list(rows):
        database.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(rows[0]))})", rows)


def fill_orders(mysql, postgres, source, warehouse, table="orders"):
    """Rows of `id` and `updated_at`; a bare id was updated at noon. The warehouse has no key, as is usual."""
    for database, columns, rows in (
        (mysql, "id int PRIMARY KEY, updated_at datetime(6)", source),
        (postgres, "id int, updated_at timestamp", warehouse),
    ):
        fill(database, table, columns, [row if isinstance(row, tuple) else (row, NOON) for row in rows])


def fill_counted(mysql, postgres, rows, table="orders", index=""):
    """Ids from 1, each updated so many seconds into 2025. Both sides have a primary key, and perhaps an `index`."""
    mysql.execute(f"""
        CREATE TABLE {table} (id int PRIMARY KEY, updated_at datetime(6)); SET cte_max_recursion_depth = {rows};
        INSERT INTO {table} WITH RECURSIVE ids (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ids WHERE n < {rows})
        SELECT n, TIMESTAMP '2025-01-01 00:00:00' + INTERVAL n SECOND FROM ids; ANALYZE TABLE {table}""")
    postgres.execute(f"""
        CREATE TABLE {table} (id int PRIMARY KEY, updated_at timestamp);
        INSERT INTO {table} SELECT n, TIMESTAMP '2025-01-01' + n * INTERVAL '1 second'
        FROM generate_series(1, {rows}) n; ANALYZE {table}""")
    for database in (mysql, postgres) if index else ():
        database.execute(f"CREATE INDEX {table}_{index} ON {table} ({index})")


def rows_read(mysql):
    """By the whole server, which serves one test at a time."""
    return int(mysql.query("SHOW GLOBAL STATUS LIKE 'Innodb_rows_read'")[0][1])
