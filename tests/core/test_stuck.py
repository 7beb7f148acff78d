"""Paging and filters of the list of stuck keys."""

import pytest

from reconciler.core.versions import SECOND
from reconciler.status import queries
from reconciler.status.types import BadRequestError, StuckQuery
from reconciler.verdict.observations import Mute, SinkOffsets
from tests.core.scenario import Scenario, encoded


@pytest.fixture(scope="module")
def s():
    """Keys 1 to 3 are stale, 4 to 8 missing, 9 muted, 10 unverified and 11 in flight. The sink has not reached 7."""
    s = Scenario()
    for key in (1, 2, 3):
        s.deliver(key, 1)
    s.wait(10)
    for key in (1, 2, 3):
        s.change(key, 2)
    s.wait(10)
    offsets = [s.change(key, 1) for key in range(4, 11)]
    s.change(10, None)
    s.tell(SinkOffsets, {0: offsets[3]})
    s.wait(70)
    s.tell(Mute, (encoded(9),), s.now + 1000 * SECOND)
    s.change(11, 1)
    return s


def ask(s, **query):
    query = StuckQuery(**query)
    page = queries.page(queries.stuck([(s.shard.store, s.table)], query, s.now), query.limit)
    return [int(found.key[0]) for found in page.keys], page.next


@pytest.mark.parametrize("limit", [1, 2, 3, 8, 9])
def test_pages_give_every_finding_once_oldest_first(s, limit):
    listed, after = ask(s, limit=limit)
    while after:
        more, after = ask(s, limit=limit, after=after)
        assert 0 < len(more) <= limit
        listed += more
    assert listed == [1, 2, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"state": "stale"}, [1, 2, 3]),
        ({"cause": "loader_behind"}, [7, 8]),
        ({"state": "missing", "cause": "not_loaded"}, [4, 5, 6]),
        ({"state": "muted"}, [9]),
        ({"state": "unverified"}, [10]),
        ({"state": "in_flight"}, [11]),
        ({"state": "extra"}, []),
        ({"older_than_us": 75 * SECOND}, [1, 2, 3]),
        ({"newer_than_us": 75 * SECOND}, [4, 5, 6, 7, 8]),
    ],
)
def test_filters(s, query, expected):
    assert ask(s, **query) == (expected, None)


@pytest.mark.parametrize("query", [{"state": "mising"}, {"cause": "x"}, {"limit": 0}, {"after": "!"}, {"after": "YQ"}])
def test_a_bad_query_names_its_parameter(s, query):
    with pytest.raises(BadRequestError, match=next(iter(query))):
        ask(s, **query)
