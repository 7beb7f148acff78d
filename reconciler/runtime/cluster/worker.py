"""One worker of a cluster. After each rebalance it starts the engine afresh, on the shards that Faust has given it."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from msgspec.structs import replace

from reconciler.config import Config, Pipeline
from reconciler.config.values import split_listen
from reconciler.core.errors import ConfigError
from reconciler.engine.ledger import Ledger
from reconciler.runtime.answers import ShardAnswers
from reconciler.runtime.cluster import faust_settings
from reconciler.runtime.cluster.ledger import ClusterLedger
from reconciler.runtime.cluster.membership import Assignment, Membership
from reconciler.runtime.cluster.outbox import slot_of
from reconciler.runtime.cluster.peers import REBALANCING, Peers
from reconciler.runtime.cluster.topics import Sender, Topics
from reconciler.runtime.cluster.transport import KafkaTransport
from reconciler.runtime.host import IDLE_S, STALLED_AFTER_S, Host
from reconciler.runtime.recorder import recording
from reconciler.runtime.reloading import NEED_A_RESTART, Reloader
from reconciler.runtime.service import DaemonService
from reconciler.runtime.state_dir import own_state_dir
from reconciler.runtime.threads import Threads
from reconciler.status.types import PipelineVitals, Vitals
from reconciler.stream.kafka import check_settings
from reconciler.stream.survey import Survey
from reconciler.stream.tailer import Tailer
from reconciler.verdict.observations import Observation
from reconciler.web.access import is_loopback
from reconciler.web.server import serve, url_of

log = logging.getLogger(__name__)

MAX_REBALANCE_S = 180.0
"""A rebalance in which nothing happens for this long has hung."""
_POLL_S = 0.5


class Worker:
    def __init__(self, config: Config, load_config: Callable[[], Config] | None = None) -> None:
        """Checks the config, and connects to nothing. `service.reload` calls `load_config`."""
        check_settings(config.kafka)
        self._config, self._faust = config, faust_settings.translate(config.kafka)
        self._advertised_host = _advertised_host(config)
        self._peers = Peers(config)
        reloader = Reloader(config, load_config, self._reconfigure, (*NEED_A_RESTART, "kafka"))
        self.service = DaemonService(self._peers, self._vitals, reloader.reload, REBALANCING)
        self._own = Vitals(healthy=True, ready=False, exports_tables=False)
        self._turned_at = time.monotonic()
        self._assignment: Assignment | None = None
        self._host: Host | None = None
        self._owned = ExitStack()
        """All that lasts until the next rebalance."""

    @contextmanager
    def serving(self) -> Iterator["Worker"]:
        config, service, peers = self._config, self.service, self._peers
        with ExitStack() as stack:
            stack.enter_context(own_state_dir(config.state_dir))
            address = stack.enter_context(serve(service, config, [peers.route()]))
            stack.enter_context(
                recording(service, config, lambda: self._own.exports_tables and not service.trouble, peers)
            )
            advertise = config.cluster.advertise
            peers.url = url_of((self._advertised_host, split_listen(advertise)[1] if advertise else address[1]))
            log.info("listening on %s, and known to the other workers as %s", url_of(address), peers.url)
            if config.history is None:
                log.warning("each worker has a history of its own in state_dir; set history to one database for all")
            yield self

    def run(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set. Raises ReconcilerError."""
        config = self._config
        topics = Topics(config.cluster, config.kafka)
        self._turned_at = float("inf")  # Kafka being down is no reason to be restarted.
        if not topics.prepare(stop):
            return
        membership = Membership(config.cluster, self._faust, topics, config.state_dir / "shards")
        sender = Sender(config.kafka)
        with closing(Threads("cluster")) as threads, membership.joined(self._peers.url), ExitStack() as ending:
            ending.callback(self._give_up_shards)
            threads.add(self._keep_refreshing)
            while not stop.is_set():
                threads.keep_running()
                with membership.pinned() as assignment:
                    if assignment is not None and assignment is not self._assignment:
                        self._take_shards(assignment, topics, sender, membership, stop)
                    more = assignment is not None and self._turn()
                if assignment is None:
                    self._give_up_shards()
                if assignment is not None or time.monotonic() < membership.progress_at + MAX_REBALANCE_S:
                    self._turned_at = time.monotonic()
                if not more:
                    time.sleep(IDLE_S)

    def _take_shards(
        self, assignment: Assignment, topics: Topics, sender: Sender, membership: Membership, stop: threading.Event
    ) -> None:
        self._give_up_shards()
        config, owned = self._config, assignment.replicas
        log.info("owns the shards %s; workers with shards: %d", list(owned), len(set(assignment.owners.values())))
        if owned:
            transport = KafkaTransport(config.kafka, topics, sender, owned, membership.check, stop)
            self._owned.enter_context(closing(transport))
            ledger = ClusterLedger(transport.shards, config.cluster.shards, transport, self._peers.states_elsewhere)
            host = Host(config, ledger, transport.size_bytes, partial(_SlotTailer, ledger=ledger))
            self._host, self._peers.own = self._owned.enter_context(closing(host)), ShardAnswers(host)
        self._own = Vitals(healthy=True, ready=self._own.ready or not owned, exports_tables=0 in owned)
        self._assignment = assignment
        self._peers.follow(assignment.owners)

    def _give_up_shards(self) -> None:
        self._assignment = self._host = self._peers.own = None
        self._peers.follow({})
        self._owned.close()

    def _reconfigure(self, config: Config) -> None:
        """The next turn takes it up, whichever shards this worker has by then."""
        self._config = config

    def _turn(self) -> bool:
        if (host := self._host) is None:
            return False
        if host.pipelines.config is not (config := self._config):
            host.pipelines.reconfigure(config)
        for name, pipeline in host.engine.pipelines.items():
            pipeline.ports.bytes.elsewhere = self._peers.billed_elsewhere.get(name, 0)
        return host.turn(lambda: self._note_vitals(host.snapshot.vitals))

    def _note_vitals(self, vitals: Vitals) -> None:
        """A worker stays ready through a rebalance, since the others reach it through the same service."""
        self._own = replace(vitals, ready=self._own.ready or vitals.ready)

    def _keep_refreshing(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_S + len(self.service.tables()) / 1000):
            self.service.refresh()

    def _vitals(self) -> Vitals:
        vitals = self._own
        if trouble := self.service.trouble:
            pipelines = {name: vitals.pipelines.get(name, PipelineVitals()) for name in self._config.pipelines}
            vitals = replace(
                vitals, pipelines={n: replace(p, errors=[trouble, *p.errors]) for n, p in pipelines.items()}
            )
        stalled = time.monotonic() - self._turned_at > STALLED_AFTER_S
        return replace(vitals, healthy=False, ready=False) if stalled else vitals


class _SlotTailer(Tailer):
    """Reads only the partitions whose slot has the number of one of our shards."""

    def __init__(
        self, name: str, pipeline: Pipeline, kafka: Mapping[str, str], notes: Mapping[str, bytes], ledger: Ledger
    ) -> None:
        super().__init__(name, pipeline, kafka, notes)
        self._leading = ledger.leading
        for partitions in filter(None, (self._changes, self._acks)):
            partitions.owns = lambda partition: slot_of(partition, ledger.count) in ledger.shards

    def _sink_moves(self, survey: Survey) -> list[Observation]:
        return super()._sink_moves(survey) if self._leading else []

    def _before_acks(self) -> list[Observation]:
        """The shards work it out, from all workers' marks."""
        return []


def _advertised_host(config: Config) -> str:
    host = split_listen(config.cluster.advertise or config.listen)[0]
    if host in ("0.0.0.0", "::"):
        host = socket.getfqdn()
    if not is_loopback(host) and config.api_token is None:
        raise ConfigError(f"api_token: the other workers ask this one at {host}, which needs a token; set api_token")
    return host
