"""A worker's place in the group. Faust assigns the shards, fails them over, and feeds their replicas the changelog.

It runs on a thread of its own. Its offsets are not used: a shard stores where it is in its batches with its state.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import faust
from faust.stores.memory import Store as MemoryStore
from faust.types import TP
from msgspec import Struct

from reconciler.config.settings import Cluster
from reconciler.runtime.cluster.changelog import Replica
from reconciler.runtime.cluster.messages import ClusterError
from reconciler.runtime.cluster.topics import Topics

log = logging.getLogger(__name__)
_FAUST_LOG = logging.getLogger("faust.tables")

SESSION_S = 10.0
"""After this long without a heartbeat, a worker's shards go to others."""
_STOP_S = 8.0
_PULSE_S = 0.2


class Assignment(Struct, eq=False):
    replicas: dict[int, Replica]
    """Of the shards that this worker owns."""
    owners: dict[int, str]
    """The URL of each shard's owner."""


class Membership:
    def __init__(self, cluster: Cluster, settings: Mapping[str, Any], topics: Topics, directory: Path) -> None:
        self.progress_at = time.monotonic()
        """When the group last moved, or a changelog entry was last followed."""
        self._cluster, self._settings, self._topics, self._directory = cluster, settings, topics, directory
        self._replicas: dict[int, Replica] = {}
        self._assignment: Assignment | None = None
        self._recovering = False
        self._in_use = threading.Lock()
        self._pulse_at = time.monotonic()
        self._failure: BaseException | None = None
        self._stop = threading.Event()

    @contextmanager
    def joined(self, url: str) -> Iterator[None]:
        # At each rebalance Faust warns of things that are normal.
        for name in ("faust", "mode", "aiokafka"):
            logging.getLogger(name).setLevel(logging.INFO if log.isEnabledFor(logging.DEBUG) else logging.ERROR)
        # A broker makes its offsets topic for the first group that asks, and that request is repeated.
        logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(_is_not_first_use)
        self._directory.mkdir(exist_ok=True)
        thread = threading.Thread(target=self._run, args=(url,), name="faust", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join(_STOP_S + 1)
            if not thread.is_alive():
                self._keep_only(())

    @contextmanager
    def pinned(self) -> Iterator[Assignment | None]:
        """The group does not rebalance while this is held. None while it does, and while shards are recovered."""
        self.check()
        if self._assignment is None:
            yield None
        else:
            with self._in_use:
                yield self._assignment

    def check(self) -> None:
        """Before a write. One by a former owner would not count, but would cost the new owner a restart."""
        if self._failure is not None:
            raise self._failure
        if self._assignment and (stalled := time.monotonic() - self._pulse_at) > SESSION_S:
            raise ClusterError(
                f"this worker stood still for {stalled:.0f} s, so its shards have gone to others; "
                "start it again, and it recovers"
            )

    def replica(self, shard: int) -> Replica:
        if shard not in self._replicas:
            self._replicas[shard] = Replica(shard, self._directory, self._topics)
        return self._replicas[shard]

    def follow(self, events: Iterable[Any]) -> None:
        with self._failures_kept():
            for message in (event.message for event in events):
                owned = self._assignment is not None and message.partition in self._assignment.replicas
                if message.partition in self._replicas and not owned:
                    self._replicas[message.partition].follow(message.offset, message.value or b"")
                    self.progress_at = time.monotonic()

    def _run(self, url: str) -> None:
        with self._failures_kept():
            asyncio.run(self._be_member(url))

    async def _be_member(self, url: str) -> None:
        app = self._app(url)
        starting = asyncio.ensure_future(app.start())
        self._pulse_at = time.monotonic()
        try:
            while not self._stop.is_set():
                await asyncio.sleep(_PULSE_S)
                self.check()
                self._pulse_at = time.monotonic()
                if app.crashed or (starting.done() and starting.exception()):
                    reason = app.crash_reason or starting.exception()
                    raise ClusterError(f"this worker has lost its place in the group: {reason!r}")
                if self._recovering and not app.rebalancing:
                    self._recovering = False
                    self._take_up(app.assignor)
        except BaseException as failure:
            self._failure = self._failure or failure
        # Leaving the group spares the others the wait for our session to end.
        with suppress(Exception):
            await asyncio.wait_for(app.stop(), _STOP_S)

    def _app(self, url: str) -> Any:
        app: Any = faust.App(
            self._cluster.name,
            **self._settings,
            canonical_url=url,
            datadir=self._directory / "faust",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            broker_session_timeout=SESSION_S,
            broker_heartbeat_interval=1.0,
            broker_rebalance_timeout=2 * SESSION_S,
            # Its messages are up to a megabyte each.
            stream_buffer_maxsize=32,
            table_standby_replicas=1,
            # A replica that is ahead of its changelog is wiped before its first step.
            recovery_consistency_check=False,
            Table=_Ledgers,
        )
        changelog = app.topic(
            self._topics.changelog, key_serializer="raw", value_serializer="raw", acks=False, allow_empty=True
        )
        # With a recovery buffer of one, Faust would go on feeding a shard's owner its own entries.
        app.Table(
            "ledger", changelog_topic=changelog, recovery_buffer_size=2, standby_buffer_size=1, options={"of": self}
        )

        async def revoked(*_: object, **__: object) -> None:
            self._assignment, self._recovering, self.progress_at = None, False, time.monotonic()
            await asyncio.to_thread(self._in_use.acquire)
            self._in_use.release()

        async def assigned(*_: object, **__: object) -> None:
            self._recovering, self.progress_at = True, time.monotonic()

        app.on_partitions_revoked.connect(revoked, weak=False)
        app.on_partitions_assigned.connect(assigned, weak=False)
        return app

    def _take_up(self, assignor: Any) -> None:
        owned = sorted(place.partition for place in assignor.assigned_actives())
        self._keep_only({*owned, *(place.partition for place in assignor.assigned_standbys())})
        owners = {
            shard: url
            for url, topics in assignor.changelog_distribution.items()
            for shard in topics.get(self._topics.changelog, ())
        }
        self._pulse_at = self.progress_at = time.monotonic()
        self._assignment = Assignment({shard: self.replica(shard) for shard in owned}, owners)

    def _keep_only(self, shards: Collection[int]) -> None:
        """The files stay, and spare most of a recovery if the shard comes back soon."""
        for shard in self._replicas.keys() - shards:
            self._replicas.pop(shard).store.close()

    @contextmanager
    def _failures_kept(self) -> Iterator[None]:
        """Faust only logs what a store raises."""
        try:
            yield
        except Exception as failure:
            self._failure = self._failure or failure


def _is_not_first_use(record: logging.LogRecord) -> bool:
    return "GroupCoordinatorNotAvailableError" not in record.getMessage()


class _Replicas(MemoryStore):  # type: ignore[type-arg]
    """Holds nothing itself."""

    logger = _FAUST_LOG

    @property
    def _membership(self) -> Membership:
        return cast(Membership, (self.options or {})["of"])

    def persisted_offset(self, tp: TP) -> int | None:
        offset = self._membership.replica(tp.partition).position.offset
        return offset - 1 if offset else None

    def apply_changelog_batch(self, batch: Iterable[Any], to_key: Any, to_value: Any) -> None:
        self._membership.follow(batch)


class _Ledgers(faust.Table):  # type: ignore[type-arg]
    logger = _FAUST_LOG

    def _new_store(self) -> _Replicas:
        return _Replicas("memory://", self.app, self, options=self.options, loop=self.loop)

    async def on_start(self) -> None:
        """Unlike Faust's own, this declares no topic."""
        await self.add_runtime_dependency(self.data)
