import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.status.typed_keys import read_key, read_keys
from reconciler.status.types import BadRequestError, TableStatus
from reconciler.status.verdicts import show_key, show_percent

_PARTS = st.none() | st.text(' ,"[]\\NULa7é\n\x00\u202e😀') | st.sampled_from(["NULL", "null"])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(_PARTS, min_size=2, max_size=4))
def test_a_key_can_be_typed_as_it_is_shown(parts):
    assert show_key(parts).isprintable()
    assert read_key(show_key(parts), parts) == read_key(json.dumps(parts), parts) == parts


@pytest.mark.parametrize("words", [["1,2", "3,4"], ["1", "2", "3", "4"], ["[1, 2]", '["3","4"]']])
def test_keys_come_whole_or_part_by_part(words):
    assert read_keys(words, ["a", "b"]) == [["1", "2"], ["3", "4"]]


def test_a_key_of_one_column_is_taken_as_it_stands():
    assert read_keys(["1,2", " NULL", "-"], ["a"], null="-") == [["1,2"], [" NULL"], [None]]


@pytest.mark.parametrize("words", [["1"], ["1", "2", "3"], ['1,"2'], ["1,2,3"]])
def test_a_key_of_the_wrong_length_names_the_columns(words):
    with pytest.raises(BadRequestError, match=r"\(a, b\)"):
        read_keys(words, ["a", "b"])


@pytest.mark.parametrize(
    ("status", "word"),
    [
        ({}, "ok"),
        ({"in_flight": 9}, "ok"),
        ({"muted": 3}, "partial"),
        ({"diff_count": 1, "judging": False}, "diverged"),
        ({"error": "no such table"}, "error"),
        ({"judging": False}, "not judging"),
        ({"diff_percent": None}, "not judging"),
        ({"silent": True}, "silent"),
        ({"unverified": 1}, "unverified"),
        ({"suspects": 1}, "confirming"),
    ],
)
def test_only_a_table_beyond_doubt_is_ok(status, word):
    assert TableStatus(table="shop.orders", **{"judging": True, "diff_percent": 0.0} | status).verdict == word


def test_a_percent_never_rounds_a_finding_away():
    shown = [show_percent(percent) for percent in (None, 0, 1e-6, 0.003, 0.3, 10, 100)]
    assert shown == ["?", "0%", "<0.001%", "0.003%", "0.3%", "10%", "100%"]
