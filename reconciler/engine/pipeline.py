"""One pipeline's half of each turn: what its ports have learned goes to the ledger, and reads that are due start."""

import logging
from collections.abc import Collection

from msgspec.structs import replace

from reconciler.config import Pipeline
from reconciler.core.plan import Plan
from reconciler.core.versions import SECOND
from reconciler.discovery.tables import CONNECTORS, Discovery
from reconciler.engine.changes import ChangeBalance
from reconciler.engine.ledger import Ledger
from reconciler.engine.ports import Ports
from reconciler.ledger.tables import TableLedger
from reconciler.lookup.budget import KeyBudget
from reconciler.lookup.schedule import Lookups
from reconciler.stream.health import StreamHealth
from reconciler.sweep.schedule import Sweeps
from reconciler.verdict.observations import ACK_WAIT_US, Note, SweepWanted

log = logging.getLogger(__name__)

_MAX_LAG_TO_READ_US = 60 * SECOND


class RunningPipeline:
    def __init__(self, name: str, settings: Pipeline, ports: Ports, ledger: Ledger, tick_us: int, now: int) -> None:
        self.name, self.settings, self.ports, self.started_at = name, settings, ports, now
        self._ledger, self._channel, self._tick_us = ledger, ledger.open_channel(name), tick_us
        wait_us = ACK_WAIT_US if ports.stream else 0
        budget = KeyBudget(max(settings.lookups.max_keys_per_minute * len(ledger.shards) // ledger.count, 1))
        self.lookups = Lookups(ports.readers, budget, wait_us, 2 * tick_us, ports.catalogue.refresh)
        self.sweeps = Sweeps(ports.scanner, wait_us)
        self.discovery: Discovery | None = None
        """The tables that our shards have; None until they have been told."""
        self.catalogue = 0
        """The number of that list of tables."""
        self.health: StreamHealth | None = None
        self.busy = False
        """Whether the last turn left something to do at once."""
        notes = ledger.notes(f"{name}/")
        self.changes: ChangeBalance | None = None
        if ports.source and ledger.leading:
            self.changes = ChangeBalance(name, ports.source, ledger, self._channel, notes, settings.discover_every, now)
        self._discovered = f"{name}/discovered" in notes
        watched = notes.get(f"{name}/watched")
        self._watched = {table.id for table in self.tables} if watched is None else set(watched.decode().split())
        self._asked_to_scan_at: dict[str, int] = {}
        self._announced: Discovery | None = None
        self._billed = ports.bytes.stored()
        self._dispatched_at = self._swept_for_silence_at = 0

    @property
    def tables(self) -> list[TableLedger]:
        return [table for table in self._ledger.tables.values() if table.plan.pipeline == self.name]

    @property
    def frontier(self) -> int:
        """The time up to which our shards have folded everything."""
        return self._ledger.clock(self.name)

    def observe(self, now: int) -> None:
        """Before a step."""
        self._adopt_tables(now)
        self.busy = self._ledger.leading and self._announce_tables(now)
        if self.discovery is None:
            return
        looked_up = self.lookups.collect(self._channel.lookup_timeline, now)
        if self.sweeps.collect(self._channel.timeline, now) or looked_up:
            # The next read need not wait for the next tick.
            self.busy, self._dispatched_at = True, 0
        self._read_stream(now)
        self._store_billed_bytes(now)

    def dispatch(self, now: int) -> None:
        """After a step: starts the reads that are due. While we are far behind, they would only have to wait."""
        if self.discovery is None or now < self._dispatched_at + self._tick_us // 2:
            return
        self._dispatched_at, tables, frontier = now, self.tables, self.frontier
        keeping_up = now - frontier < _MAX_LAG_TO_READ_US
        if keeping_up:
            self.busy |= self.lookups.dispatch(self._ledger, tables, self._channel.lookup_timeline, frontier, now)
        if self.ports.stream:
            self.health = self.ports.stream.health()
            for reason in self.health.new_rejections:
                self.ports.catalogue.refresh(reason)
        if self.changes and self.health and frontier >= self.started_at:
            self.changes.turn(tables, frontier, self.health.uncommitted, now)
        self._ask_for_second_scans(tables, now)
        if self._ledger.leading:
            self._sweep_if_silent(tables, now)
            facts = ((table.plan, table.state, table.suspects) for table in tables)
            self.busy |= self.sweeps.dispatch(facts, now, may_start=keeping_up and not self.discovery.errors)

    def _announce_tables(self, now: int) -> bool:
        """Returns whether they changed. A new leader always does, as the last may have told only some shards."""
        latest, former = self.ports.catalogue.latest, self._announced
        if latest is None or latest is former:
            return False
        self._announced = latest
        if self.discovery is not None:
            self.discovery = replace(latest, plans=self.discovery.plans)
        if changed := former is None or former.plans != latest.plans:
            self._log_changes(latest.plans)
            # A renamed table must take its new name before another table takes its old one, which would replace it.
            plans = sorted(latest.plans, key=lambda plan: plan.id not in self._ledger.tables)
            self._channel.announce(plans, self._discovered, now)
        if not self._discovered and latest.errors.keys().isdisjoint(("source", CONNECTORS)):
            self._discovered = True
            self._note("discovered", b"1", now)
        return changed

    def _adopt_tables(self, now: int) -> None:
        if self._channel.catalogue == self.catalogue:
            return
        self.catalogue, plans = self._channel.catalogue, [table.plan for table in self.tables]
        self.discovery = replace(self._announced or Discovery([]), plans=plans)
        if self.ports.stream:
            added = [plan for plan in plans if plan.id not in self._watched]
            self._watched = {plan.id for plan in plans}
            self._channel.send(self.ports.stream.watch(plans, added, now))
            self._note("watched", " ".join(sorted(self._watched)).encode(), now)

    def _read_stream(self, now: int) -> None:
        stream, channel = self.ports.stream, self._channel
        if not channel.has_room:
            return
        observations, frontier = stream.turn(channel.timeline, now) if stream else channel.timeline.release((), now)
        channel.send(observations)
        channel.advance(frontier, stream.acks_from if stream else 0, now)
        self.busy |= stream is not None and stream.saturated

    def _store_billed_bytes(self, now: int) -> None:
        if (billed := self.ports.bytes.stored()) != self._billed:
            self._billed = billed
            self._note("billed", billed, now)

    def _note(self, name: str, value: bytes | None, now: int) -> None:
        self._channel.send([Note(now, f"{self.name}/{name}", value)])

    def _log_changes(self, plans: Collection[Plan]) -> None:
        ids, names = {plan.id for plan in plans}, {plan.name for plan in plans}
        for table in self.tables:
            if table.id not in ids and table.plan.name not in names:
                log.info("%s is gone from the source or the config, and is no longer watched", table.plan.name)
        for plan in plans:
            known = self._ledger.tables.get(plan.id)
            if known is None:
                log.info("%s is watched%s", plan.name, f", but cannot be judged: {plan.error}" if plan.error else "")
            elif plan.name != known.plan.name:
                log.info("%s is now %s", known.plan.name, plan.name)
            elif plan.error and not known.plan.error:
                log.warning("%s cannot be judged, and is tried again: %s", plan.name, plan.error)
            elif known.plan.error and not plan.error:
                log.info("%s can be judged again", plan.name)

    def _ask_for_second_scans(self, tables: list[TableLedger], now: int) -> None:
        """A look-up that found a key on neither side is known only to that key's shard."""
        for table in tables:
            unfound_at = max(part.state.unfound_at for part in self._ledger.parts_of(table.id))
            if unfound_at > self._asked_to_scan_at.get(table.id, 0):
                self._asked_to_scan_at[table.id] = at = max(now, unfound_at)
                self._channel.send([SweepWanted(at, table.id, second_scan=True)])

    def _sweep_if_silent(self, tables: list[TableLedger], now: int) -> None:
        """When silence begins, each time that it has doubled, and when it ends."""
        since, swept_at = self.health.silent_since if self.health else None, self._swept_for_silence_at
        if since is None and swept_at:
            self._swept_for_silence_at = 0
        elif since is not None and now - since >= 2 * (swept_at - since):
            if swept_at < since:
                log.warning("%s: no change and no heartbeat within max_silence; check the connector", self.name)
            self._swept_for_silence_at = now
        else:
            return
        self._channel.send([SweepWanted(now, table.id) for table in tables])
