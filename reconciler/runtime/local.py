"""The daemon on one machine."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, Self

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.core.keys import Key
from reconciler.engine.loop import TICK_US
from reconciler.engine.single import SingleLedger
from reconciler.ledger.shard import Shard
from reconciler.ledger.store import RocksStore
from reconciler.runtime.answers import ShardAnswers
from reconciler.runtime.host import IDLE_S, STALLED_AFTER_S, Host
from reconciler.runtime.reloading import Reloader, check_kafka
from reconciler.runtime.requests import Question
from reconciler.runtime.service import DaemonService
from reconciler.runtime.state_dir import own_state_dir
from reconciler.status.reports import Report
from reconciler.status.types import Vitals


class Daemon:
    """Entering opens the ledger, and raises ReconcilerError. `service` answers from then on, for any thread."""

    service: DaemonService

    def __init__(self, config: Config, load_config: Callable[[], Config] | None = None) -> None:
        """`service.reload` calls `load_config`."""
        self._config = config
        self._reloader = Reloader(config, load_config, self._reconfigure)

    def __enter__(self) -> Self:
        config = self._config
        check_kafka(config)
        with ExitStack() as stack:
            stack.enter_context(own_state_dir(config.state_dir))
            store = stack.enter_context(closing(RocksStore(config.state_dir / "ledger")))
            self._host = stack.enter_context(
                closing(Host(config, SingleLedger(Shard(store), TICK_US), store.size_bytes))
            )
            self.service = DaemonService(_OnlyOwner(ShardAnswers(self._host)), self._vitals, self._reloader.reload)
            self.service.refresh()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set. A failed write, or a thread that dies, ends it with that error."""
        # A batch allocates many objects that live briefly and form no cycles.
        gc.set_threshold(100_000)
        while not stop.is_set():
            if not self._host.turn(self.service.refresh):
                time.sleep(IDLE_S)

    def _reconfigure(self, config: Config) -> None:
        self._host.run_on_loop(lambda: self._host.pipelines.reconfigure(config))

    def _vitals(self) -> Vitals:
        snapshot = self._host.snapshot
        stalled = time.monotonic() - snapshot.taken_at > STALLED_AFTER_S
        return replace(snapshot.vitals, healthy=False, ready=False) if stalled else snapshot.vitals


class _OnlyOwner:
    def __init__(self, own: ShardAnswers) -> None:
        self._own = own

    def reports(self) -> tuple[list[Report], None]:
        return [self._own.snapshot.report], None

    def ask_all(self, question: Question, answer: Any) -> list[Any]:
        return [self._own.answer(question)]

    def ask_one(self, question: Question, answer: Any, key: Key | None = None) -> Any:
        return self._own.answer(question)
