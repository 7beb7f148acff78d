"""Sorts what one worker learns of a pipeline by shard. No I/O and no clock.

Both classes stand in for the timeline of one machine, so that the tailer, look-ups and sweeps need not know.
"""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any
from zlib import crc32

from reconciler.core.keys import Key
from reconciler.runtime.cluster.messages import Item, Parcel, Run
from reconciler.stream.partitions import PartitionLane
from reconciler.stream.survey import Partition
from reconciler.stream.timeline import Lane, Timeline
from reconciler.verdict.observations import Ack, Change, Checkpoint, Observation, Reading, Swept, SweptRecent

_AT = attrgetter("at")


def shard_of(key: Key, shards: int) -> int:
    return crc32(key) % shards


def slot_of(partition: Partition, shards: int) -> int:
    """One topic's partitions go to one slot after another."""
    return (crc32(partition[0].encode()) + partition[1]) % shards


class Outbox(Timeline):
    def __init__(self, shards: int) -> None:
        super().__init__()
        self.ahead = 0
        """Observations of the stream that are sent, and that the shards cannot fold yet."""
        self._shards = shards
        self._items: defaultdict[int, list[Item]] = defaultdict(list)
        self._last: list[Item] = []
        self._sent: deque[tuple[int, int]] = deque()
        self._parcels: deque[tuple[int, int]] = deque()

    def hold(self, observations: Sequence[Observation], until: int) -> None:
        """The shards hold them. Each gets the readings of its own keys, and all that concerns no key."""
        parcels: defaultdict[int, list[Observation]] = defaultdict(list)
        for observation in observations:
            if isinstance(observation, Reading):
                parcels[shard_of(observation.key, self._shards)].append(observation)
            else:
                for shard in range(self._shards):
                    parcels[shard].append(observation)
        for shard, parcel in parcels.items():
            # Shard 0 schedules the sweeps, so it hears how far one has come only when the other shards have been told.
            last = shard == 0 and isinstance(parcel[0], Swept | SweptRecent | Checkpoint)
            (self._last if last else self._items[shard]).append(Parcel(until, parcel))
        if until:
            self._parcels.append((until, len(observations)))
            self.held += len(observations)

    def release(self, lanes: Iterable[Lane], known_at: int) -> tuple[list[Observation], int]:
        lanes = list(lanes)
        frontier = min([known_at, *(lane.complete_to for lane in lanes)])
        count = 0
        for lane in lanes:
            assert isinstance(lane, PartitionLane)
            if lane.rewound:
                lane.rewound = False
                self.broadcast(Run(lane.name, [], [], 0, rewound=True))
            if lane.observations and (end := bisect_right(lane.observations, frontier, key=_AT)):
                self._deal(lane, end)
                count += end
        if count:
            self._sent.append((frontier, count))
            self.ahead += count
        return [], frontier

    def broadcast(self, item: Item) -> None:
        for shard in range(self._shards):
            self._items[shard].append(item)

    def folded(self, clock: int) -> None:
        while self._sent and self._sent[0][0] <= clock:
            self.ahead -= self._sent.popleft()[1]
        while self._parcels and self._parcels[0][0] <= clock:
            self.held -= self._parcels.popleft()[1]

    @property
    def sent_to(self) -> int:
        """The frontier of the oldest observations that are ahead."""
        return self._sent[0][0] if self._sent else 0

    @property
    def empty(self) -> bool:
        return not (self._items or self._last)

    def take(self) -> dict[int, list[Item]]:
        """By shard. All of it must have landed before the next call."""
        items, self._items = self._items, defaultdict(list)
        if self._last:
            self._items[0], self._last = self._last, []
        return items

    def _deal(self, lane: PartitionLane, end: int) -> None:
        shards = self._shards
        runs = [Run(lane.name, [], [], lane.offsets[end - 1] + 1) for _ in range(shards)]
        observation: Any
        for observation, offset in zip(lane.observations[:end], lane.offsets, strict=False):
            if type(observation) is Change or type(observation) is Ack:
                run = runs[crc32(observation.key) % shards]
                run.observations.append(observation)
                run.offsets.append(offset)
            else:
                for run in runs:
                    run.observations.append(observation)
                    run.offsets.append(offset)
        del lane.observations[:end], lane.offsets[:end]
        for shard, run in enumerate(runs):
            if run.offsets:
                self._items[shard].append(run)


class OwnTimelines(Timeline):
    """A worker looks up the keys of its own shards, so the readings need not travel."""

    def __init__(self, timelines: Mapping[int, Timeline], shards: int) -> None:
        super().__init__()
        self._timelines, self._shards = timelines, shards

    def hold(self, observations: Sequence[Any], until: int) -> None:
        readings: defaultdict[int, list[Observation]] = defaultdict(list)
        for reading in observations:
            readings[shard_of(reading.key, self._shards)].append(reading)
        for shard, own in readings.items():
            self._timelines[shard].hold(own, until)
