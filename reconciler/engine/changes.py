"""Notices a source table that changes while no event comes, as behind a stopped or misrouted connector. No I/O.

1. A few times in each discovery round, the source is asked for hints at which tables may have changed.
2. A table whose hint has moved while no event came is read, since a rollback moves a hint too.
3. If that read shows a change, and `grace` passes with no event, the table has the gap `no_events`.
"""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Final

import msgspec

from reconciler.core.gaps import Gap
from reconciler.core.plan import Plan
from reconciler.core.routes import member_number
from reconciler.core.versions import SECOND, iso
from reconciler.engine.ledger import Channel, Ledger
from reconciler.ledger.tables import TableLedger, encode
from reconciler.lookup.source import Hints, SourceId, SourceReader, Summarised, sources_of
from reconciler.verdict.observations import ACK_WAIT_US, Note, SweepWanted
from reconciler.verdict.records import TableState
from reconciler.verdict.source_changes import SourceActivity, needs_an_event

HINTS_PER_ROUND: Final = 3
LARGE_ROWS: Final = 1_000_000
"""A larger table is read only if its hint moves long after its last event, as the read may scan it."""

_LARGE_QUIET_US = 60 * SECOND
_PAUSE_PER_READ = 20
"""Reads take a twentieth of the source's time, apart from a first ten seconds."""
_BURST_US = 10 * SECOND * _PAUSE_PER_READ
_PAUSE_PER_NEEDLESS_READ = 200
"""For one table whose hint moves for nothing, as every table's does on a replica of a busy database."""


class _Source:
    """One table on one server."""

    def __init__(self, activity: SourceActivity, started_at: int) -> None:
        self.activity = activity
        self.hint: str | None = None
        self.moved = True
        """The hint has moved since the last read."""
        self.moved_alone_at = 0
        """When it first moved long after the last event."""
        self.heard_at = 0 if activity.quiet or not activity.events else started_at
        """When its last event was noticed. That time is not stored, so after a restart it is the latest possible."""
        self.read_after = 0


class ChangeBalance:
    """One pipeline's, in the process that leads."""

    def __init__(
        self,
        pipeline: str,
        reader: SourceReader,
        ledger: Ledger,
        channel: Channel,
        notes: Mapping[str, bytes],
        round_us: int,
        now: int,
    ) -> None:
        self._reader, self._ledger, self._channel, self._round_us = reader, ledger, channel, round_us
        self._prefix, self._started_at = f"{pipeline}/source:", now
        self._sources: dict[SourceId, _Source] = {}
        self._stored = {name: value for name, value in notes.items() if name.startswith(self._prefix)}
        self._in_doubt: set[SourceId] = set()
        """Those that await an event, or have a gap."""
        self._to_read: deque[SourceId] = deque()
        self._hints = Hints({})
        self._uncommitted: Collection[str] = ()
        self._asked = False
        self._hints_at = self._read_at = 0

    def turn(self, tables: Sequence[TableLedger], frontier: int, uncommitted: Collection[str], now: int) -> None:
        """After a step. All events up to `frontier` have been folded, but for those of the `uncommitted` topics."""
        self._uncommitted = uncommitted
        if (answer := self._reader.take()) is not None:
            self._asked = False
            if isinstance(answer, Hints):
                self._take_hints(answer, tables, now)
            else:
                self._take_summary(answer, now)
        for source_id in list(self._in_doubt):
            self._judge(source_id, frontier, now)
        if not self._asked:
            self._ask(tables, now)

    def gaps(self, plan: Plan) -> list[Gap]:
        sources = ((source_id, self._source(source_id)) for source_id in sources_of(plan))
        return [_gap(plan, id_.server, s.activity.silent_since) for id_, s in sources if s.activity.silent_since]

    def blind_spot(self, plan: Plan) -> str | None:
        if why := next(filter(None, map(self._hints.lacking.get, sources_of(plan))), None):
            return f"a stopped connector may show only at the next sweep, as {why}"
        return None

    def _ask(self, tables: Sequence[TableLedger], now: int) -> None:
        if now >= self._hints_at:
            self._hints_at, self._asked = now + self._round_us // HINTS_PER_ROUND, True
            self._reader.ask_for_hints([table.plan for table in tables if sources_of(table.plan)])
        elif self._to_read and now >= self._read_at:
            source_id = self._to_read.popleft()
            if table := self._ledger.tables.get(source_id.table):
                self._source(source_id).moved, self._asked = False, True
                self._reader.ask_for_summary(table.plan, source_id)

    def _take_hints(self, hints: Hints, tables: Sequence[TableLedger], now: int) -> None:
        self._hints, due = hints, []
        for table in tables:
            for source_id in sources_of(table.plan):
                if self._count_events(source_id, now) is not None and source_id in hints.by_source:
                    source = self._source(source_id)
                    self._note_hint(source, hints.by_source[source_id], now)
                    due += [source_id] * _is_due(table.plan, source, now)
        # One that has a quiet baseline may show a gap at once. For the others, this read is only the first of two.
        self._to_read = deque(sorted(due, key=lambda source_id: not self._sources[source_id].activity.quiet))
        self._forget_all_but({source_id for table in tables for source_id in sources_of(table.plan)}, now)

    def _note_hint(self, source: _Source, hint: str, now: int) -> None:
        if source.hint not in (None, hint):
            source.moved = True
            if now > source.heard_at + min(_LARGE_QUIET_US, self._round_us):
                source.moved_alone_at = source.moved_alone_at or now
        source.hint = hint

    def _take_summary(self, answer: Summarised, now: int) -> None:
        source_id, summary, took_us = answer
        self._read_at = max(self._read_at, now - _BURST_US) + _PAUSE_PER_READ * took_us
        source, state = self._source(source_id), self._count_events(source_id, now)
        if summary is None or state is None:
            source.moved = True
            return
        activity, plan = source.activity, self._ledger.tables[source_id.table].plan
        if needs_an_event(activity, summary, state.highest_version, plan.unit_us):
            activity.awaits_event = summary
            self._in_doubt.add(source_id)
            self._store(source_id, now)
            return
        if activity.quiet and activity.baseline and activity.baseline.digest == summary.digest:
            source.read_after = now + _PAUSE_PER_NEEDLESS_READ * took_us
        # A replica shows a change up to `lag` after its event.
        activity.baseline, activity.quiet = summary, source.heard_at + plan.lag_us < summary.began
        source.moved |= not activity.quiet
        self._store(source_id, now)

    def _judge(self, source_id: SourceId, frontier: int, now: int) -> None:
        source = self._source(source_id)
        if self._count_events(source_id, now) is None or (summary := source.activity.awaits_event) is None:
            return
        activity, plan = source.activity, self._ledger.tables[source_id.table].plan
        if frontier >= summary.ended + max(plan.grace_us, ACK_WAIT_US):
            activity.silent_since = activity.baseline.began if activity.baseline else summary.began
            activity.awaits_event = None
            self._store(source_id, now)
            self._channel.send([SweepWanted(now, plan.id)])

    def _count_events(self, source_id: SourceId, now: int) -> TableState | None:
        """Any new event ends a doubt or a gap. Returns the table's state, unless some shard cannot be reached."""
        table = self._ledger.tables.get(source_id.table)
        if table is None or (state := self._ledger.whole_state(table)) is None:
            return None
        source, events = self._source(source_id), _events(table.plan, source_id.server, state)
        if events != source.activity.events or any(topic in self._uncommitted for topic in table.plan.topics):
            if source.activity.silent_since:
                self._channel.send([SweepWanted(now, table.id)])
            source.activity = SourceActivity(events, source.activity.baseline)
            source.heard_at, source.moved_alone_at = now, 0
            self._in_doubt.discard(source_id)
            self._store(source_id, now)
        return state

    def _source(self, source_id: SourceId) -> _Source:
        if source_id not in self._sources:
            stored = self._stored.get(self._note_name(source_id))
            activity = msgspec.msgpack.decode(stored, type=SourceActivity) if stored else SourceActivity()
            self._sources[source_id] = _Source(activity, self._started_at)
            if activity.silent_since or activity.awaits_event:
                self._in_doubt.add(source_id)
        return self._sources[source_id]

    def _store(self, source_id: SourceId, now: int) -> None:
        name = self._note_name(source_id)
        self._stored[name] = encode(self._sources[source_id].activity)
        self._channel.send([Note(now, name, self._stored[name])])

    def _forget_all_but(self, kept: set[SourceId], now: int) -> None:
        self._sources = {source_id: source for source_id, source in self._sources.items() if source_id in kept}
        self._in_doubt &= kept
        for name in self._stored.keys() - set(map(self._note_name, kept)):
            del self._stored[name]
            self._channel.send([Note(now, name, None)])

    def _note_name(self, source_id: SourceId) -> str:
        # A slash would make it a partition's note.
        return f"{self._prefix}{source_id.table}:{source_id.server.encode().hex()}"


def _is_due(plan: Plan, source: _Source, now: int) -> bool:
    """Whether to read the table. While its events keep coming, it is never read."""
    if not source.moved or source.activity.awaits_event or source.activity.silent_since:
        return False
    if now <= source.heard_at + plan.lag_us or now < source.read_after:
        return False
    is_large = plan.source is not None and (plan.source.table.estimated_rows or 0) > LARGE_ROWS
    return not is_large or 0 < source.moved_alone_at < now


def _events(plan: Plan, server: str, state: TableState) -> int:
    """A refused event shows that the connector is alive too."""
    own = {member.number for member in plan.members if member.server == server}
    return state.rejected_at + sum(
        offset + 1 for partition, offset in state.offsets.items() if member_number(partition) in own
    )


def _gap(plan: Plan, server: str, since: int) -> Gap:
    topic = next((member.topic for member in plan.members if member.server == server and member.topic), plan.topic)
    return Gap(
        "no_events",
        f"the source {server + ' ' if server else ''}has changed since {iso(since)[:19]}Z, and no event came on "
        f"{topic}; check that the connector runs, captures this table and writes to that topic (see changes)",
    )
