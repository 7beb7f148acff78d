"""Tables with no key are compared as bags, by the same equality as tables with one."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.compare.bags import compare_bags
from reconciler.compare.engine import Comparison, connect
from reconciler.core.plan import Side
from tests.compare.tables import TABLE, batch, column, seeded
from tests.compare.test_values import CASES

_DB = connect(threads=1)


def surpluses(old_columns, old_rows, new_columns, new_rows, **options):
    old, new = (Side(TABLE, compared=tuple(columns)) for columns in (old_columns, new_columns))
    with _DB.cursor() as db:
        comparison = Comparison(db, old, new)
        comparison.load("old", [batch(old, old_rows)])
        comparison.load("new", [batch(new, new_rows)])
        comparison.join()
        return compare_bags(comparison, **options)


@pytest.mark.parametrize("case", CASES)
def test_values_pair_up_exactly_when_they_are_equal(case):
    old, new, equal, different = CASES[case][:4]
    pairs, place = [*equal, *different], column("int", "place")
    rows = [[(index, pair[side]) for index, pair in enumerate(pairs)] for side in (0, 1)]
    for surplus in surpluses((place, old), rows[0], (place, new), rows[1], listed=100):
        assert sorted(int(row.values[0]) for row in surplus.listed) == list(range(len(equal), len(pairs)))


ROWS = st.lists(st.tuples(st.sampled_from([None, "", "a", "a:", "1:a"]), st.sampled_from([None, 0, -1])), max_size=12)


@seeded(25)
@given(ROWS, ROWS)
def test_the_surplus_is_the_difference_of_two_bags(old, new):
    columns = (column("text", "a"), column("int", "b"))
    for surplus, own, other in zip(
        surpluses(columns, old, columns, new, listed=99), (old, new), (new, old), strict=True
    ):
        expected = {
            (a, b if b is None else str(b)): (own.count((a, b)), count)
            for (a, b), count in (Counter(own) - Counter(other)).items()
        }
        assert {row.values: (row.copies, row.unpaired) for row in surplus.listed} == expected
        assert surplus.rows == sum(count for _, count in expected.values())


def test_one_column_may_be_cut_and_another_rounded():
    old = (column("timestamp", "a", scale=6), column("timestamp", "b", scale=6))
    new = (column("timestamp", "a", scale=3), column("timestamp", "b", scale=0))
    source = [(1_900, 700_000), (1_901, 700_001), (-1, -400_000), (5_000, 0)]
    only_old, only_new = surpluses(old, source, new, [(1_000, 1_000_000), (1_000, 1_000_000), (-1_000, 0)])
    assert (only_old.rows, only_new.rows) == (1, 0)
    assert only_old.listed[0].values == ("1970-01-01T00:00:00.005000Z", "1970-01-01T00:00:00.000000Z")


def test_long_values_are_listed_in_part():
    columns = (column("text", "a"), column("binary", "b"))
    (row,) = surpluses(columns, [("x" * 9_000, b"y" * 9_000)], columns, [])[0].listed
    assert row.values == ("x" * 200 + "…", "79" * 100 + "…")
