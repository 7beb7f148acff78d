"""Keys that arrive together are indexed as a group. They are judged as any other."""

import pytest

from reconciler.ledger import layout
from reconciler.verdict.observations import Change
from tests.core.scenario import Scenario, encoded, version

KEYS = range(200)


def groups(shop):
    lane = layout.lane_prefix(shop.table.indexes, layout.JOURNAL)
    return len(shop.shard.store.scan(lane, layout.after(lane), 10))


@pytest.mark.parametrize("restart_after", [None, 0, 7, 20])
def test_the_lost_among_them_are_found_on_time(restart_after):
    shop = Scenario()
    shop.fold(*(Change(shop.now, shop.plan.id, encoded(key), version(1), 0, key) for key in KEYS))
    assert groups(shop) == 1
    for key in KEYS[2:]:
        shop.ack(key, 1)
    for second in range(59):
        if second == restart_after:
            shop.restart()
        shop.wait(1)
    assert (shop.ever_found, shop.status().in_flight, groups(shop)) == (set(), 2, 0)
    shop.wait(8)
    assert shop.findings() == {0: "missing not_loaded", 1: "missing not_loaded"}
