"""An explanation claims no row that merely resembles it."""

import random

import pyarrow as pa
import pytest

from reconciler.compare.engine import connect
from reconciler.compare.explanations import Subject, classify, explain_stale, tally
from reconciler.compare.spool import ArrowStream
from reconciler.core.catalogue import ZERO_DATE_US, Column, Kind
from reconciler.core.versions import SECOND

T, HOUR = 1_750_000_000 * SECOND, 3600 * SECOND
TIME, TEXT = Column("c", Kind.TIMESTAMP), Column("c", Kind.TEXT)
MONEY, FLOAT, INT = Column("c", Kind.DECIMAL), Column("c", Kind.FLOAT, bits=64), Column("c", Kind.INT, bits=64)
CHANCE = random.Random(1)


@pytest.fixture(scope="module")
def db():
    with connect(threads=1) as connection:
        yield connection


def explain(db, column, pairs):
    old, new = ([None if value is None else str(value) for value in side] for side in zip(*pairs, strict=True))
    db.register("pairs", ArrowStream(pa.table({"old": pa.array(old, pa.string()), "new": pa.array(new, pa.string())})))
    micros = "old::BIGINT AS old_us, new::BIGINT" if column is TIME else "NULL::BIGINT AS old_us, NULL::BIGINT"
    db.execute(f"CREATE OR REPLACE TABLE t AS SELECT 0 AS key, *, {micros} AS new_us, false AS behind FROM pairs")
    return tally(db, classify(db, "FROM t", Subject(column, column)))


@pytest.mark.parametrize(
    ("column", "pairs", "kinds"),
    [
        (MONEY, [(f"1.{cents:02}", f"1.{cents + 1:02}") for cents in range(99)], {"unexplained": 99}),
        (
            MONEY,
            [("-2.555", "-2.56"), ("2.559", "2.55"), ("2.5", "2.504"), ("2.551", "2.56")],
            {"rounding": 3, "unexplained": 1},
        ),
        (MONEY, [("1" * 60, "2" * 60), ("1" * 30 + ".5", "1" * 30), ("NaN", "1")], {"unexplained": 3}),
        (
            FLOAT,
            [("0.1234567891", "0.12345679"), ("1e+300", "inf"), ("nan", "1e-300")],
            {"precision_loss": 1, "unexplained": 2},
        ),
        (INT, [(300, 44), (2**31, -(2**31)), (2**40, 2**40 + 2**32)], {"integer_wrap": 1, "unexplained": 2}),
        (TEXT, [("abc", "abcd"), ("abc", ""), ("a b", "ab"), ("a\0", "b"), (None, "\0")], {"unexplained": 5}),
        # Edits that leave a prefix: one alone, one made to many rows, and several that end anywhere.
        (TEXT, [("paid in full", "paid")], {"unexplained": 1}),
        (TEXT, [("paid in full", "paid")] * 9, {"unexplained": 9}),
        (TEXT, [(f"note {n} to the end", f"note {n} to the end"[: 7 + n]) for n in range(9)], {"unexplained": 9}),
        (Column("c", Kind.TEXT, length=4), [("paid in full", "paid")], {"truncated_text": 1}),
        (TEXT, [(None, "it's n/a")] * 5, {"null_became_default": 5}),
        (TEXT, [(None, f"value {n % 3}") for n in range(30)], {"unexplained": 30}),
        (TIME, [(T + 400, T + 1000), (T + 1, T + HOUR + 2), (2**63 - 1, -(2**63) + 1)], {"unexplained": 3}),
        # A loader that stamps each row a few minutes on is no backfill, however many rows share a minute.
        (TIME, [(T + n * 99_991, T + n * 99_991 + 200 * SECOND + n) for n in range(1, 999)], {"unexplained": 998}),
        (
            TIME,
            [(T + n * SECOND, T + (n - CHANCE.randrange(1, 10**5)) * SECOND) for n in range(9000)],
            {"unexplained": 9000},
        ),
        (TIME, [(T + n * HOUR, T + 12 * HOUR) for n in range(10)], {"backfill_timestamp": 10}),
        (TIME, [(T + n * HOUR, T + n * HOUR + 37 * SECOND) for n in range(10)], {"time_shift": 10}),
    ],
)
def test_only_what_is_proven_is_claimed(db, column, pairs, kinds):
    assert {found.kind: found.rows for found in explain(db, column, pairs)} == kinds


def test_summer_and_winter_give_two_offsets(db):
    [shift] = explain(db, TIME, [(T + n * HOUR, T + (n - 1 - (n > 2)) * HOUR) for n in range(10)])
    assert (shift.rows, shift.details) == (10, [str(-2 * HOUR), str(-HOUR)])
    assert shift.text.startswith("New is exactly 2 hours earlier or 1 hour earlier than old")


@pytest.mark.parametrize(
    ("column", "pairs", "text"),
    [
        (TEXT, [("", None)], "Old holds an empty value, and new holds NULL."),
        (TEXT, [(None, "")], "New holds an empty value, and old holds NULL."),
        (
            TEXT,
            [("abcd", "abc"), ("bcdef", "bcd"), ("cdefgh", "cde")],
            "New holds only the first 3 characters of old's value.",
        ),
        (Column("c", Kind.TEXT, length=3), [("abc", "abcd")], "Old holds only the first 3 characters of new's value."),
        (TIME, [(ZERO_DATE_US, 0)], "Old holds the zero date 0000-00-00, and new holds 1970-01-01."),
        (
            TIME,
            [(T + n * HOUR, T + (n - 25) * HOUR - 1_500_000) for n in range(5)],
            "New is exactly 1 day 1 hour 1.5 seconds earlier than old.",
        ),
    ],
)
def test_the_sentence_says_which_side_holds_what(db, column, pairs, text):
    assert [found.text for found in explain(db, column, pairs)] == [text]


def test_a_sweeps_stale_keys(db):
    stale = f"VALUES ({T + 123}, {T}), ({T}, {T + HOUR}), ({T + 9 * HOUR + 1}, {T - 5}), ({T}, {T - 7 * SECOND})"
    found = explain_stale(db, stale, paired=100, newest_us=T + 2 * HOUR)
    assert found == {"precision_loss": 1, "time_shift": 1, "not_refreshed_yet": 1, "unexplained": 1}
