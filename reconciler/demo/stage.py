"""Sets the demo up: an embedded broker, two SQLite files, the shop, the loader and the daemon."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from confluent_kafka import Producer

from reconciler.config import Config, parse_config
from reconciler.demo.loader import ACKS, GROUP, Loader
from reconciler.demo.script import script
from reconciler.demo.shop import CHANGES, HEARTBEATS, Database, Shop, stock
from reconciler.runtime.local import Daemon
from reconciler.runtime.recorder import recording
from reconciler.status.types import Service
from reconciler.web.server import ListenError, serve, url_of

GRACE = "2s"
SWEEP_EVERY = "10s"

_TRADE_EVERY_S = 0.5


@dataclass
class Stage:
    service: Service
    url: str
    events: SimpleQueue[str] = field(default_factory=SimpleQueue)
    """What the script has done."""


@contextmanager
def staged(listen: str | None, stop: threading.Event) -> Iterator[Stage]:
    """Without `listen`, takes the default address or a free port. A failure sets `stop`, and is raised on leaving."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="cdc-reconciler-demo-")))
        source, warehouse = (stack.enter_context(closing(Database(directory / n))) for n in ("shop.db", "warehouse.db"))
        stock(source, warehouse)
        producer = Producer({"test.mock.num.brokers": 1, "log_level": 2})
        stack.callback(producer.flush, 2)
        for topic in (ACKS, HEARTBEATS):  # The embedded broker makes a topic when it is asked about it.
            (broker,) = producer.list_topics(topic, timeout=10).brokers.values()
        kafka = {"bootstrap.servers": f"{broker.host}:{broker.port}"}
        loader = stack.enter_context(closing(Loader(warehouse, producer, kafka)))
        config = _config(directory, kafka, source, warehouse, listen)

        daemon = stack.enter_context(Daemon(config))
        try:
            address = stack.enter_context(serve(daemon.service, config))
        except ListenError:
            if listen:
                raise
            address = stack.enter_context(serve(daemon.service, config.model_copy(update={"listen": "127.0.0.1:0"})))
        stack.enter_context(recording(daemon.service, config))
        stage = Stage(daemon.service, url_of(address))
        stack.enter_context(_running(lambda: daemon.run(stop), stop))
        stack.enter_context(_running(lambda: _play(Shop(source, producer), loader, stage, stop), stop))
        yield stage


def _config(
    directory: Path, kafka: dict[str, str], source: Database, warehouse: Database, listen: str | None
) -> Config:
    pipeline = {
        "source": source.url,
        "warehouse": warehouse.url,
        "changes": CHANGES,
        "acks": ACKS,
        "sink_group": GROUP,
        "grace": GRACE,
        "max_silence": "1m",
        "discover_every": "3s",
        "sweep": {"every": SWEEP_EVERY, "confirm_after": "1s"},
    }
    return parse_config(
        {"kafka": kafka, "state_dir": directory / "state", "listen": listen, "pipelines": {"shop": pipeline}}
    )


@contextmanager
def _running(work: Callable[[], object], stop: threading.Event) -> Iterator[None]:
    with ThreadPoolExecutor(1, "demo") as thread:
        running = thread.submit(work)
        running.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            stop.set()
    running.result()


def _play(shop: Shop, loader: Loader, stage: Stage, stop: threading.Event) -> None:
    # A table is `new` only if it appears after the first discovery.
    while not (stage.service.tables() or stop.wait(0.05)):
        pass
    acts = script(shop, loader)
    act_at = trade_at = time.monotonic()
    while not stop.is_set():
        while time.monotonic() >= act_at:
            if isinstance(act := next(acts), str):
                stage.events.put(act)
            else:
                act_at = time.monotonic() + act
        if time.monotonic() >= trade_at:
            shop.trade()
            trade_at = time.monotonic() + _TRADE_EVERY_S
        loader.step(0.1)
