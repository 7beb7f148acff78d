"""However batches are split, repeated and cut off by a crash, a shard folds each record once and in order of time."""

import random
from itertools import count

import msgspec
import pytest

from reconciler.ledger.shard import Shard
from reconciler.runtime.cluster import messages
from reconciler.runtime.cluster.inbox import Inbox
from reconciler.runtime.cluster.messages import Batch, Mark
from reconciler.runtime.cluster.outbox import Outbox, shard_of
from reconciler.stream.partitions import Bookmark, PartitionLane
from reconciler.verdict.observations import Change
from tests.core.scenario import MemoryStore, encoded

SLOTS, END = 3, 300
BATCH = msgspec.msgpack.Decoder(Batch)


class Tailer:
    """Reads one slot's partition for shard 0. After a crash it goes back to an earlier offset."""

    def __init__(self, slot, rng):
        times = sorted(rng.randrange(1, END) for _ in range(60))
        self.log = [Change(at, "t", encoded(rng.randrange(50)), at, slot, offset) for offset, at in enumerate(times)]
        self._slot, self._rng, self._sent = slot, rng, 0
        self.crash()

    def crash(self):
        self._sent = self._rng.randint(0, self._sent)
        self._lane = PartitionLane(f"orders/{self._slot}", Bookmark(self._sent, 0, ""), 0)

    def send(self, now):
        lane, outbox = self._lane, Outbox(SLOTS)
        for change in self.log[lane.next_offset :]:
            if change.at < now:
                lane.observations.append(change)
                lane.offsets.append(change.offset)
                self._sent = lane.next_offset = change.offset + 1
        lane.dating.read_to = now
        outbox.broadcast(Mark([self._slot], outbox.release([lane], now)[1]))
        return messages.pack(Batch("shop", 0, outbox.take()[0]))


@pytest.mark.parametrize("seed", range(100))
def test_each_record_is_folded_once_and_in_order(seed, monkeypatch):
    monkeypatch.setattr(messages, "MAX_MESSAGE_BYTES", 100)
    rng, topic, folded = random.Random(seed), [], []
    tailers, shard = [Tailer(slot, rng) for slot in range(SLOTS)], Shard(MemoryStore())
    inbox = Inbox(shard, SLOTS)
    for now in count(1, 5):
        stormy = now < END
        for tailer in tailers:
            if stormy and rng.random() < 0.1:
                tailer.crash()
            if not stormy or rng.random() < 0.5:
                topic += tailer.send(now)
        for offset in range(inbox.next_batch, rng.randint(inbox.next_batch, len(topic)) if stormy else len(topic)):
            inbox.receive(offset, messages.decode(topic[offset], BATCH, ""), now)
        ready = inbox.release(["shop"], now)
        if stormy and rng.random() < 0.15:
            shard = Shard(shard.store)
            inbox = Inbox(shard, SLOTS)
            continue
        shard.apply(shard.step(ready))
        folded += [observation for observation in ready if isinstance(observation, Change)]
        if not stormy:
            break
    own = [change for tailer in tailers for change in tailer.log if shard_of(change.key, SLOTS) == 0]
    assert sorted(map(msgspec.structs.astuple, folded)) == sorted(map(msgspec.structs.astuple, own))
    assert [change.at for change in folded] == sorted(change.at for change in own)
    assert inbox.needed_from == len(topic)
