"""One seed, from its setup to the checker's verdict."""

from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from reconciler.ledger.store import RocksStore
from tests.core.scenario import MemoryStore
from tests.simulation.checker import check
from tests.simulation.daemon import Daemon
from tests.simulation.setup import S, draw, with_backlog, with_connector_fault, with_key_fault, with_members
from tests.simulation.world import World

ROCKSDB_EVERY = 100
MEMBERS_EVERY = 6
KEY_FAULTS_EVERY = 7
BACKLOG_EVERY = 5


def run(seed, tell=None):
    """Returns the checker's counts, or raises. `tell` is given the run's story, a line at a time."""
    random, weather = Random(seed), Random(f"weather {seed}")
    setup = draw(random, weather)
    tally = _run(seed, World(setup, random, weather), random, tell)
    if setup.healthy and setup.stream and setup.sweeps:
        tally += _run(seed, World(with_connector_fault(setup, random), random, weather), random, tell)
    if setup.stream and not seed % MEMBERS_EVERY:
        random, weather = Random(f"members {seed}"), Random(f"members' weather {seed}")
        route = _run(seed, World(with_members(setup, random), random, weather), random, tell)
        tally += Counter({f"routes of several members: {name}": count for name, count in route.items()})
    if setup.acks and not seed % BACKLOG_EVERY:
        random, weather = Random(seed), Random(f"weather {seed}")
        replay = _run(seed, World(with_backlog(draw(random, weather), random), random, weather), random, tell)
        tally += Counter({f"long backlogs with wrong clocks: {name}": count for name, count in replay.items()})
    if setup.sweeps and not seed % KEY_FAULTS_EVERY:
        random, weather = Random(f"keys {seed}"), Random(f"key weather {seed}")
        tally += _run(seed, World(with_key_fault(setup, random), random, weather), random, tell)
    return tally


def _run(seed, world, random, tell):
    with ExitStack() as stack:
        if seed % ROCKSDB_EVERY:
            stores = [MemoryStore() for _ in range(world.setup.shards)]
        else:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            stores = [stack.enter_context(closing(RocksStore(folder / str(n)))) for n in range(world.setup.shards)]
        daemon = Daemon(world, random, stores)
        daemon.trace = [] if tell else None
        daemon.run()
    if tell:
        for line in _story(world, daemon):
            tell(line)
    return check(world, daemon.reports, daemon.verdicts, daemon.sweeps, daemon.counters)


def _story(world, daemon):
    yield f"{world.setup} removed={world.removed}"
    lines = [(at, getattr(seen, "key", b"*").decode(), f"folded {seen}") for at, seen in daemon.trace]
    lines += [(at, "*", f"VERDICT {verdict} {gaps}") for at, verdict, gaps in daemon.verdicts]
    for key in world.keys:
        lines += [(w.at, key, f"source {w.row}" + " uncaptured" * (not w.captured)) for w in world.source[key][1:]]
        lines += [(held.at, key, f"warehouse {held.row} {held.accident or ''}") for held in world.warehouse[key][1:]]
        lines += [(at, key, f"REPORTED {state} {cause}") for at, state, cause in daemon.reports[key][1:]]
    for at, key, text in sorted(lines, key=lambda line: line[0]):
        yield f"{at / S:.3f} key {key} {text}"
