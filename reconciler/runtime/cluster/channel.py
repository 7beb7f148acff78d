"""Takes what one worker learns of a pipeline to the shards of all workers. No I/O and no clock.

The owner of shard 0 tells the shards its tables as a numbered catalogue, and every worker tails what its own first
shard was told.
"""

from collections.abc import Mapping, Sequence

from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.runtime.cluster.inbox import PipelineInbox
from reconciler.runtime.cluster.messages import Batch, Listing, Mark
from reconciler.runtime.cluster.outbox import Outbox, OwnTimelines
from reconciler.verdict.observations import Note, Observation, TableFound

MAX_AHEAD = 300_000
"""Observations that wait in the shards for a slower worker. Past this, we wait too."""

_TICK_US = SECOND // 2
_REPEAT_US = 2 * SECOND


class ClusterChannel:
    def __init__(self, pipeline: str, inboxes: Mapping[int, PipelineInbox], shards: int) -> None:
        """`inboxes` are those of our own shards, and `shards` is the cluster's number."""
        self.timeline = Outbox(shards)
        self.lookup_timeline = OwnTimelines({number: inbox.timeline for number, inbox in inboxes.items()}, shards)
        self._pipeline, self._slots, self._shards = pipeline, list(inboxes), shards
        self._first = next(iter(inboxes.values()))
        self._announcement: list[tuple[int, Batch]] = []
        self._notes: list[Note] = []
        self._notes_due: list[Note] = []
        self._announced = self._read_under = self._acks_from = 0
        self._read_to = self._marked_to = self._marked_at = 0

    @property
    def catalogue(self) -> int:
        return self._first.catalogue

    @property
    def has_room(self) -> bool:
        # A new topic's backlog sets our frontier back, and then what we sent before waits for us.
        set_back = self.timeline.sent_to > self._read_to or self._read_under != self.catalogue
        return self.timeline.ahead < MAX_AHEAD or set_back

    def announce(self, plans: Sequence[Plan], new: bool, now: int) -> None:
        self._announced, outbox = max(now, self._announced + 1, self.catalogue + 1), Outbox(self._shards)
        outbox.hold([TableFound(now, plan, new) for plan in plans], 0)
        outbox.broadcast(Listing([plan.id for plan in plans]))
        self._announcement += self._batches(outbox, self._announced)

    def send(self, observations: list[Observation]) -> None:
        self._notes += [observation for observation in observations if isinstance(observation, Note)]
        self.timeline.hold([observation for observation in observations if not isinstance(observation, Note)], 0)

    def advance(self, frontier: int, acks_from: int, now: int) -> None:
        self._read_to, self._acks_from, self._read_under = frontier, acks_from, self.catalogue

    def take_batches(self, now: int) -> list[tuple[int, Batch]]:
        """Each with its shard. They must have landed before the next call."""
        # A shard that has just been recovered knows no marks, so they are repeated even while we wait.
        moved = abs(self._read_to - self._marked_to) >= _TICK_US
        if self._read_under and (moved or not self.timeline.empty or now >= self._marked_at + _REPEAT_US):
            self._marked_to, self._marked_at = self._read_to, now
            self.timeline.broadcast(Mark(self._slots, self._read_to, self._acks_from))
        announcement, self._announcement = self._announcement, []
        return announcement + self._batches(self.timeline, self._read_under)

    def take_notes(self) -> list[Note]:
        """Those of the turn before: a bookmark is stored only once every shard has been sent what precedes it."""
        due, self._notes_due, self._notes = self._notes_due, self._notes, []
        return due

    def _batches(self, outbox: Outbox, catalogue: int) -> list[tuple[int, Batch]]:
        return [(shard, Batch(self._pipeline, catalogue, items)) for shard, items in outbox.take().items()]
