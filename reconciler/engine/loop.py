"""The one loop. The daemon, a cluster's worker, the `sweep` command and the simulation each call `Engine.turn`."""

from typing import Final

from reconciler.config import Pipeline
from reconciler.core.versions import SECOND
from reconciler.engine.ledger import Ledger
from reconciler.engine.pipeline import RunningPipeline
from reconciler.engine.ports import Clock, Ports

TICK_US: Final = SECOND // 4
"""How often an idle daemon moves its clocks on, and looks for reads that are due."""


class Engine:
    """Belongs to one thread."""

    def __init__(self, clock: Clock, ledger: Ledger, tick_us: int = TICK_US) -> None:
        self.clock, self.ledger, self._tick_us = clock, ledger, tick_us
        self.pipelines: dict[str, RunningPipeline] = {}

    def start(self, name: str, settings: Pipeline, ports: Ports) -> None:
        """The pipeline goes on from what the ledger holds."""
        self.pipelines[name] = RunningPipeline(name, settings, ports, self.ledger, self._tick_us, self.clock())

    def stop(self, name: str) -> None:
        """What the ledger holds of the pipeline stays."""
        del self.pipelines[name]
        self.ledger.close_channel(name)

    def leftover_pipelines(self) -> list[str]:
        """Those that the ledger holds, and that do not run."""
        return sorted({table.plan.pipeline for table in self.ledger.tables.values()} - self.pipelines.keys())

    def turn(self) -> bool:
        """Returns whether there is more to do at once."""
        ledger, pipelines, now = self.ledger, self.pipelines.values(), self.clock()
        for pipeline in pipelines:
            pipeline.observe(now)
        batches = ledger.receive(now)
        ledger.commit({n: shard.step(batches[n]) for n, shard in ledger.shards.items() if batches[n] or shard.busy})
        now = self.clock()
        for pipeline in pipelines:
            pipeline.dispatch(now)
        behind = ledger.backlog or any(shard.behind for shard in ledger.shards.values())
        return behind or any(pipeline.busy for pipeline in pipelines)
