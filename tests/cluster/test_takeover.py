"""What a worker makes of shards that had different owners."""

from collections import defaultdict
from contextlib import closing

import pytest

from reconciler.core.versions import SECOND
from reconciler.ledger.shard import Shard
from reconciler.ledger.tables import encode
from reconciler.runtime.cluster.ledger import ClusterLedger
from reconciler.stream.kafka import open_consumer
from reconciler.stream.partitions import Bookmark, Partitions
from reconciler.stream.survey import Survey
from reconciler.verdict.observations import Note
from tests.core.scenario import START, MemoryStore
from tests.simulation.daemon import Transport


@pytest.mark.parametrize("side", ["changes", "acks"])
@pytest.mark.parametrize("dead", [0, 1])
def test_a_dead_workers_records_are_not_dated_by_how_far_the_survivor_had_read(kafka, side, dead):
    shards = {number: Shard(MemoryStore()) for number in range(2)}
    for number, shard in shards.items():
        read_to = START if number == dead else START + 15 * SECOND
        bookmark = Note(0, f"shop/{side}/orders/{number}", encode(Bookmark(0, START, "id")))
        shard.apply(shard.step([bookmark, Note(0, f"shop/{side}", b"%d" % read_to)]))
    notes = ClusterLedger(shards, 2, Transport(shards, defaultdict(list)), lambda table: []).notes("shop/")

    now, written_at = START + 20 * SECOND, START + SECOND
    survey = Survey(now, frozenset(["orders"]), {"orders": "id"}, spans={("orders", dead): (0, 1)})
    with closing(Partitions(open_consumer(kafka.settings), f"shop/{side}/", notes)) as partitions:
        assert partitions.follow(survey, ["orders"], False, now) == {"orders": START}
        assert partitions.lanes["orders", dead].take([0], [written_at], now) == [written_at]
