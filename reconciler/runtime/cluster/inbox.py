"""One clock for a shard: what all workers send it is released in order of time, and once. No I/O and no clock.

Each input partition belongs to a slot, and is read by the owner of the shard of that number. A shard has everything up
to the earliest of the slots' frontiers. What is not yet released is not stored, but read again after a recovery.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Collection

import msgspec

from reconciler.core.versions import SECOND
from reconciler.ledger.shard import Shard
from reconciler.ledger.tables import encode
from reconciler.runtime.cluster.messages import Batch, Listing, Mark, Parcel, Run
from reconciler.stream.timeline import Lane, Timeline
from reconciler.verdict.observations import MissedRecords, Note, Observation, Progress, TableDropped, TableFound

_PLACE = "/inbox"
_FOR_EVER = 2**62
_ABANDONED_AFTER_US = 600 * SECOND


class _Lane(Lane):
    __slots__ = ("rewound_at",)

    def __init__(self, next_offset: int = 0, rewound_at: int = -1) -> None:
        super().__init__(next_offset)
        self.rewound_at = rewound_at
        """The offset of the batch that rewound it last."""

    @property
    def complete_to(self) -> int:
        """The workers' marks say how far the shard has everything."""
        return _FOR_EVER


class Inbox:
    def __init__(self, shard: Shard, slots: int) -> None:
        self._shard, self._slots = shard, slots
        stored = shard.notes(_PLACE).get(_PLACE)
        place = msgspec.msgpack.decode(stored, type=tuple[int, int]) if stored else (0, 0)
        self.needed_from, self._seen_before = self._place = place
        """The first batch that holds something unreleased, and the first that no earlier owner has seen."""
        self.next_batch = self.needed_from
        self._pipelines: dict[str, PipelineInbox] = {}

    def of(self, pipeline: str) -> "PipelineInbox":
        if pipeline not in self._pipelines:
            self._pipelines[pipeline] = PipelineInbox(pipeline, self._shard, self._slots)
        return self._pipelines[pipeline]

    def receive(self, offset: int, batch: Batch, now: int) -> None:
        self.next_batch = offset + 1
        self.of(batch.pipeline).receive(offset, batch, offset < self._seen_before, now)

    def release(self, configured: Collection[str], now: int) -> list[Observation]:
        """All that is ready to be folded, in one step. Workers with another config may send other pipelines."""
        ready: list[Observation] = []
        for name, pipeline in self._pipelines.items():
            ready += pipeline.release(
                abandoned=name not in configured and now > pipeline.heard_at + _ABANDONED_AFTER_US
            )
        held = [pipeline.held_from for pipeline in self._pipelines.values() if pipeline.held_from is not None]
        place = min(held, default=self.next_batch), max(self.next_batch, self._seen_before)
        if ready and place != self._place:
            self.needed_from, self._place = place[0], place
            ready.append(Note(now, _PLACE, encode(place)))
        return ready


class PipelineInbox:
    def __init__(self, name: str, shard: Shard, slots: int) -> None:
        self._name, self._shard = name, shard
        self._prefix = f"{name}/inbox/"
        notes = {note.removeprefix(self._prefix): value for note, value in shard.notes(self._prefix).items()}
        self.catalogue = int(notes.pop("catalogue", 0))
        self.timeline = Timeline()
        """Also holds the readings of this worker's look-ups."""
        self.heard_at = 0
        self._acks_told = notes.pop("acks_told", None) is not None
        self._lanes = {lane: _Lane(*msgspec.msgpack.decode(value)) for lane, value in notes.items()}
        self._unreleased: dict[str, _Lane] = {}
        self._marks: list[tuple[int, Mark] | None] = [None] * slots
        self._notices: list[Observation] = []
        self._held: deque[tuple[int, int]] = deque()
        """The offset of each batch that is not all released, and the time at which it will be."""

    @property
    def held_from(self) -> int | None:
        return self._held[0][0] if self._held else None

    @property
    def late_slots(self) -> list[int]:
        """Those that have not been heard from since this catalogue came."""
        return [slot for slot, heard in enumerate(self._marks) if heard is None or heard[0] != self.catalogue]

    def receive(self, offset: int, batch: Batch, again: bool, now: int) -> None:
        """A batch that comes `again` was received by an earlier owner, which may have folded part of it."""
        self.heard_at, until = now, 0
        for item in batch.items:
            if isinstance(item, Run):
                until = max(until, self._extend(item, offset))
            elif isinstance(item, Mark):
                for slot in item.slots:
                    self._marks[slot] = batch.catalogue, item
            elif isinstance(item, Parcel) and item.until:
                if not again or item.until > self._shard.clocks.get(self._name, 0):
                    self.timeline.hold(item.observations, item.until)
                    until = max(until, item.until)
            elif not again:
                self._notice(item, batch.catalogue, now)
        if until:
            self._held.append((offset, until))

    def release(self, abandoned: bool) -> list[Observation]:
        ready, self._notices = self._notices, []
        marks = [] if self.late_slots else [heard[1] for heard in self._marks if heard]
        frontier = _FOR_EVER if abandoned else min((mark.frontier for mark in marks), default=0)
        if frontier and marks and not self._acks_told and (acks_from := min(mark.acks_from for mark in marks)):
            # Each sender knows only when its own partitions of the topic begin.
            self._acks_told = True
            ready += [MissedRecords(acks_from - 1, table, acks=True) for table in self._tables(ready)]
            ready.append(Note(frontier, f"{self._prefix}acks_told", b"1"))
        before = {name: len(lane.offsets) for name, lane in self._unreleased.items()}
        ready += self.timeline.release(self._unreleased.values(), frontier)[0]
        for name, waiting in before.items():
            lane = self._unreleased[name]
            if len(lane.offsets) < waiting:
                ready.append(self._bookmark(name, lane))
            if not lane.offsets:
                del self._unreleased[name]
        while self._held and self._held[0][1] <= frontier:
            self._held.popleft()
        if not abandoned and frontier > self._shard.clocks.get(self._name, 0):
            ready.append(Progress(frontier, self._name))
        return ready

    def _extend(self, run: Run, batch_offset: int) -> int:
        """Returns the time of the last observation that is new."""
        lane = self._lanes.get(run.lane) or self._lanes.setdefault(run.lane, _Lane())
        if batch_offset < lane.rewound_at:
            return 0
        if run.rewound and batch_offset > lane.rewound_at:
            lane = self._lanes[run.lane] = _Lane(0, batch_offset)
            self._unreleased.pop(run.lane, None)
            self._notices.append(self._bookmark(run.lane, lane))
        seen = bisect_left(run.offsets, lane.next_offset)
        lane.next_offset = max(lane.next_offset, run.next_offset)
        observations = run.observations[seen:]
        if not observations:
            return 0
        # A partition's new reader may date a record earlier than the former did the one before it.
        for observation in observations if lane.observations else ():
            if observation.at >= lane.observations[-1].at:
                break
            observation.at = lane.observations[-1].at
        lane.observations += observations
        lane.offsets += run.offsets[seen:]
        self._unreleased[run.lane] = lane
        return max(observations[-1].at, 1)

    def _notice(self, item: Parcel | Listing, catalogue: int, now: int) -> None:
        outdated = catalogue < self.catalogue
        if isinstance(item, Parcel):
            self._notices += [o for o in item.observations if not (outdated and isinstance(o, TableFound))]
        elif not outdated:
            self.catalogue = catalogue
            self._notices += [TableDropped(now, table) for table in self._tables(self._notices) - set(item.tables)]
            self._notices.append(Note(now, f"{self._prefix}catalogue", b"%d" % catalogue))

    def _tables(self, notices: list[Observation]) -> set[str]:
        """The ids that the shard will have had, once it has folded these."""
        stored = {table.id for table in self._shard.tables.values() if table.plan.pipeline == self._name}
        return stored | {notice.plan.id for notice in notices if isinstance(notice, TableFound)}

    def _bookmark(self, name: str, lane: _Lane) -> Note:
        return Note(0, self._prefix + name, encode((lane.resume_offset, lane.rewound_at)))
