"""One clock for a pipeline: what its partitions and reads bring is released in order of time. No I/O and no clock."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter

from reconciler.verdict.observations import Observation

_AT = attrgetter("at")


class Lane:
    """One partition. Its observations are appended in order of time, each beside the offset of its record."""

    __slots__ = ("head_start_us", "next_offset", "observations", "offsets")

    def __init__(self, next_offset: int) -> None:
        self.next_offset = next_offset
        self.head_start_us = 0
        """How far past the frontier its observations may be released."""
        self.observations: list[Observation] = []
        self.offsets: list[int] = []

    @property
    def complete_to(self) -> int:
        """No observation that is still to come will be dated before this."""
        raise NotImplementedError

    @property
    def resume_offset(self) -> int:
        """Of the first record that has not been released."""
        return self.offsets[0] if self.offsets else self.next_offset


class Timeline:
    def __init__(self) -> None:
        self.held = 0
        """Observations of reads that await their turn."""
        self._reads: list[tuple[int, int, Sequence[Observation]]] = []
        self._order = count()

    def hold(self, observations: Sequence[Observation], until: int) -> None:
        """Keeps the results of a read until every change that it could have seen has been released."""
        heappush(self._reads, (until, next(self._order), observations))
        self.held += len(observations)

    def release(self, lanes: Iterable[Lane], known_at: int) -> tuple[list[Observation], int]:
        """What is ready to fold, and the time up to which that is everything.

        `known_at` is when these lanes were last known to be all that there are.
        """
        lanes = list(lanes)
        frontier = min([known_at, *(lane.complete_to for lane in lanes)])
        ready: list[Observation] = []
        for lane in lanes:
            if lane.observations and (end := bisect_right(lane.observations, frontier + lane.head_start_us, key=_AT)):
                ready += lane.observations[:end]
                del lane.observations[:end], lane.offsets[:end]
        ready.sort(key=_AT)
        while self._reads and self._reads[0][0] <= frontier:
            observations = heappop(self._reads)[2]
            self.held -= len(observations)
            ready += observations
        return ready, frontier
