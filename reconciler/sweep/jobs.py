"""A table's sweep, as the daemon and the `sweep` command both set it up."""

import logging
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.core.errors import ConfigError
from reconciler.lookup.budget import ByteBudget
from reconciler.plugins import open_database
from reconciler.sweep.checksums import obstacle
from reconciler.sweep.job import SweepJob
from reconciler.sweep.schedule import Order
from reconciler.sweep.sides import SideReader
from reconciler.sweep.windows import Window

log = logging.getLogger(__name__)


def make_job(config: Config, order: Order, work_dir: Path, budget: ByteBudget) -> SweepJob:
    """Blocks while a database that bills by the byte gives its estimate. Raises ReconcilerError."""
    plan = order.plan
    pipeline = config.pipelines[plan.pipeline]
    if not (pipeline.source and pipeline.warehouse and plan.source and plan.warehouse):
        raise ConfigError(plan.error or "a sweep reads both databases; set source and warehouse")
    for connection, side in ((pipeline.source, plan.source), (pipeline.warehouse, plan.warehouse)):
        with closing(open_database(connection.address)) as database:
            budget.charge(database, side.table, side.columns)
    table = plan.source.table
    settings = pipeline.settings_of(plan.table, table.name, f"{table.schema}.{table.name}")
    sweep = settings.sweep
    job = SweepJob(
        replace(plan, sweep_engine="local") if order.recent else plan,
        pipeline.source.address,
        pipeline.warehouse.address,
        work_dir,
        sweep.connections,
        sweep.memory_limit,
        window=order.recent or Window(),
        spark=config.spark,
        method=sweep.method,
        max_rows_per_second=sweep.max_rows_per_second,
        last_suspect_share=order.last_suspect_share,
        resume=order.resume,
        show_values=settings.show_values,
    )
    if sweep.method == "checksum" and not order.recent:
        hashers = (SideReader(job, address, side).can_hash for address, side in job.sides)
        if reason := obstacle(plan, hashers):
            log.warning("%s is pulled, though sweep.method is checksum: %s", plan.name, reason)
    return job
