"""One worker of a cluster: wiring, and the one thread that tails, folds and writes."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.config.values import split_listen
from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.durations import now_us
from reconciler.engine.threads import Threads
from reconciler.runtime.cluster import faust_settings, peers
from reconciler.runtime.cluster.desk import Desk, View
from reconciler.runtime.cluster.membership import Assignment, Membership
from reconciler.runtime.cluster.outbox import shard_of
from reconciler.runtime.cluster.reports import Reporter
from reconciler.runtime.cluster.service import ClusterService
from reconciler.runtime.cluster.term import Term
from reconciler.runtime.cluster.topics import Sender, Topics
from reconciler.runtime.recorder import recording
from reconciler.runtime.service import STALLED_AFTER_S, Command
from reconciler.runtime.state_dir import own_state_dir
from reconciler.status.types import PipelineVitals, Vitals
from reconciler.stream.kafka import check_settings
from reconciler.verdict.observations import Mute
from reconciler.web.access import is_loopback
from reconciler.web.server import serve, url_of

log = logging.getLogger(__name__)

MAX_REBALANCE_S = 180.0
"""A rebalance in which nothing happens for this long has hung."""
_IDLE_S = 0.05
_SNAPSHOT_S = 0.5


def run_worker(config: Config, stop: threading.Event) -> None:
    """Blocks until `stop` is set. Raises ReconcilerError."""
    with Worker(config).serving() as worker:
        worker.run(stop)


class Worker:
    def __init__(self, config: Config) -> None:
        """Checks the config, and connects to nothing."""
        check_settings(config.kafka)
        self._config, self._faust = config, faust_settings.translate(config.kafka)
        self._host = _advertised_host(config)
        self._desk = Desk(config.cluster)
        self.service = ClusterService(config, self._desk, self._vitals)
        self._own = Vitals(healthy=True, ready=False, exports_tables=False)
        self._turned_at = time.monotonic()
        self._assignment: Assignment | None = None
        self._term: tuple[Term, Reporter] | None = None
        self._unanswered: list[Command] = []

    @contextmanager
    def serving(self) -> Iterator["Worker"]:
        config, service = self._config, self.service
        with ExitStack() as stack:
            stack.enter_context(own_state_dir(config.state_dir))
            address = stack.enter_context(serve(service, config, [peers.route(self._desk.answer)]))
            stack.enter_context(recording(service, config, lambda: self._own.exports_tables and not service.trouble))
            advertise = config.cluster.advertise
            service.url = url_of((self._host, split_listen(advertise)[1] if advertise else address[1]))
            log.info("listening on %s, and known to the other workers as %s", url_of(address), service.url)
            if config.history is None:
                log.warning("each worker has a history of its own in state_dir; set history to one database for all")
            yield self

    def run(self, stop: threading.Event) -> None:
        config = self._config
        topics = Topics(config.cluster, config.kafka)
        self._turned_at = float("inf")  # Kafka being down is no reason to be restarted.
        if not topics.prepare(stop):
            return
        sender = Sender(config.kafka)
        membership = Membership(config.cluster, self._faust, topics, config.state_dir / "shards")
        with closing(Threads()) as threads, membership.joined(self.service.url), ExitStack() as ending:
            ending.callback(self._end_term)
            threads.start("reports", self.service.keep_refreshing)
            while not stop.is_set():
                threads.check()
                with membership.holding() as assignment:
                    if assignment is not None and assignment is not self._assignment:
                        self._begin_term(assignment, topics, sender)
                    more = assignment is not None and self._turn(membership, stop)
                if assignment is None:
                    self._end_term()
                if assignment is not None or time.monotonic() < membership.progress_at + MAX_REBALANCE_S:
                    self._turned_at = time.monotonic()
                if not more:
                    time.sleep(_IDLE_S)

    def _begin_term(self, assignment: Assignment, topics: Topics, sender: Sender) -> None:
        self._end_term()
        owned, workers = list(assignment.replicas), len(set(assignment.owners.values()))
        log.info("owns the shards %s; workers with shards: %d", owned, workers)
        if owned:
            term = Term(self._config, topics, sender, assignment, self.service.suspects)
            self._term = term, Reporter(term)
        self._own = Vitals(healthy=True, ready=self._own.ready or not owned, exports_tables=0 in owned)
        self._assignment = assignment
        self.service.follow(assignment.owners)

    def _end_term(self) -> None:
        term, self._term, self._assignment, self._desk.view = self._term, None, None, None
        self.service.follow({})
        while not self._desk.commands.empty():
            self._unanswered.append(self._desk.commands.get())
        while self._unanswered:
            self._unanswered.pop().done.set_exception(UnavailableError("the shards were handed over; ask again"))
        if term is not None:
            term[0].close()

    def _turn(self, membership: Membership, stop: threading.Event) -> bool:
        if self._term is None:
            return False
        term, reporter = self._term
        self._take_commands(term)
        for name, pipeline in term.pipelines.items():
            pipeline.bytes.elsewhere = self.service.billed_elsewhere.get(name, 0)
        more, view = term.turn(membership.check, stop), self._desk.view
        every_s = _SNAPSHOT_S + len(term.holding.tables) * len(term.holding.shards) / 10_000
        if self._unanswered or view is None or time.monotonic() >= view.taken_at + every_s:
            self._publish(term, reporter)
        return more

    def _take_commands(self, term: Term) -> None:
        while not self._desk.commands.empty():
            command = self._desk.commands.get()
            self._unanswered.append(command)
            if not isinstance(what := command.what, Mute):
                term.pipelines[what.pipeline].sweeps.ask(what, now_us())
                continue
            for number, own in term.holding.shards.items():
                keys = what.keys and tuple(key for key in what.keys if shard_of(key, term.holding.count) == number)
                own.waiting.append(replace(what, keys=keys))

    def _publish(self, term: Term, reporter: Reporter) -> None:
        now, owned, snapshots = now_us(), term.holding.shards, reporter.snapshots
        ledgers = {
            number: (
                own.shard.store,
                {t.plan.name: t for t in own.shard.tables.values() if t.plan.pipeline in snapshots},
            )
            for number, own in owned.items()
        }
        self._desk.view = View(reporter.report(now), ledgers, time.monotonic())
        shards = [own.shard for own in owned.values()]
        self._own = Vitals(
            healthy=True,
            ready=self._own.ready or all(pipeline.discovery is not None for pipeline in term.pipelines.values()),
            pipelines={name: pipeline.vitals(now) for name, pipeline in snapshots.items()},
            tables={
                name: counts for pipeline in snapshots.values() for name, counts in pipeline.counters(shards).items()
            },
            ledger_bytes=sum(own.replica.store.size_bytes() for own in owned.values()),
            exports_tables=0 in owned,
        )
        walks = (walk for shard in shards for table in shard.tables.values() for walk in table.state.walks)
        if self._unanswered and not any(walk.purpose == "mute" for walk in walks):
            while self._unanswered:
                self._unanswered.pop().done.set_result(None)

    def _vitals(self) -> Vitals:
        vitals = self._own
        if trouble := self.service.trouble:
            pipelines = {name: vitals.pipelines.get(name, PipelineVitals()) for name in self._config.pipelines}
            vitals = replace(
                vitals, pipelines={n: replace(p, errors=[trouble, *p.errors]) for n, p in pipelines.items()}
            )
        stalled = time.monotonic() - self._turned_at > STALLED_AFTER_S
        return replace(vitals, healthy=False, ready=False) if stalled else vitals


def _advertised_host(config: Config) -> str:
    host = split_listen(config.cluster.advertise or config.listen)[0]
    if host in ("0.0.0.0", "::"):
        host = socket.getfqdn()
    if not is_loopback(host) and config.api_token is None:
        raise ConfigError(f"api_token: the other workers ask this one at {host}, which needs a token; set api_token")
    return host
