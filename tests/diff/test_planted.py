"""A report finds exactly the differences that were planted, and explains each as it was made."""

import contextlib
import sqlite3
from collections import Counter

import pytest

from tests.diff.commands import explained, exported, report_of, states
from tests.diff.planting import plant


def check(planted, sides, directory, *flags):
    report = report_of(*sides, "--key", ",".join(planted.key), "--out", directory / "keys.jsonl", *flags)
    assert exported(directory / "keys.jsonl") == planted.found
    assert states(report) == Counter(state for state, _ in planted.found.values())
    assert explained(report) == planted.explained
    return report


def in_sqlite(planted, directory):
    with contextlib.closing(sqlite3.connect(directory / "sides.db")) as connection:
        for side in ("old", "new"):
            connection.executescript(";".join(planted.statements("sqlite", side, side)))
    return f"sqlite:///{directory}/sides.db", "old", f"sqlite:///{directory}/sides.db", "new"


@pytest.mark.parametrize("seed", range(6))
def test_in_one_file(seed, tmp_path):
    planted = plant(seed)
    check(planted, in_sqlite(planted, tmp_path), tmp_path)


@pytest.mark.parametrize("seed", range(100, 103))
def test_between_mysql_and_postgres(seed, mysql, postgres, tmp_path):
    planted = plant(seed, every_type=True)
    mysql.execute(";".join(["SET time_zone = '+00:00'", *planted.statements("mysql", "old", "t")]))
    postgres.execute(";".join(planted.statements("postgres", "new", "t")))
    check(planted, (mysql.url, "t", postgres.url, "t"), tmp_path)
