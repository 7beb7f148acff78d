"""`reconciler diff` as a user runs it, but in this process, which saves a second a run."""

import contextlib
import io
import json
import sqlite3
import sys
from typing import NamedTuple
from unittest import mock

from reconciler.cli.main import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


def run_diff(*arguments):
    return run_command("diff", *arguments)


def run_command(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    argv = ["reconciler", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as ended:
            status = ended.code
    return Run(status, out.buffer.getvalue().decode(), err.getvalue())


def report_of(*arguments):
    run = run_diff(*arguments, "--json")
    assert run.status in (0, 1), run.err
    report = json.loads(run.out)
    assert run.status == (0 if report["passed"] else 1)
    return report


def explained(report):
    """`{column: {kind: rows}}`."""
    return {c["name"]: {e["kind"]: e["rows"] for e in c["explanations"]} for c in report["columns"]}


def states(report):
    return {state: report[state] for state in ("missing", "extra", "changed", "duplicate") if report[state]}


def exported(path):
    """`{key: (state, columns)}`, from a .jsonl export."""
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    found = {tuple(row["key"]): (row["state"], row["columns"]) for row in rows}
    assert len(found) == len(rows)
    return found


def sqlite_sides(directory, columns, old, new, new_columns=None):
    """The four arguments for two tables of these rows in one SQLite file."""
    path = directory / "sides.db"
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        for name, declared, rows in (("old", columns, old), ("new", new_columns or columns, new)):
            connection.execute(f"DROP TABLE IF EXISTS {name}")
            connection.execute(f"CREATE TABLE {name} ({declared})")
            for row in rows:
                connection.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)
    return f"sqlite:///{path}", "old", f"sqlite:///{path}", "new"
