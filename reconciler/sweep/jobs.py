"""A table's sweep, as the daemon and the `sweep` command both set it up."""

from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from reconciler.config import Config
from reconciler.core.errors import ConfigError
from reconciler.core.plan import Plan
from reconciler.lookup.budget import ByteBudget
from reconciler.plugins import open_database
from reconciler.sweep.job import SweepJob

MANY_SUSPECTS = 100_000
"""More than this are confirmed by scanning again, not by look-ups."""


def make_job(config: Config, plan: Plan, work_dir: Path, budget: ByteBudget) -> SweepJob:
    """Blocks while a database that bills by the byte gives its estimate. Raises ReconcilerError."""
    pipeline = config.pipelines[plan.pipeline]
    if not (pipeline.source and pipeline.warehouse and plan.source and plan.warehouse):
        raise ConfigError(plan.error or "a sweep reads both databases; set source and warehouse")
    for connection, side in ((pipeline.source, plan.source), (pipeline.warehouse, plan.warehouse)):
        with closing(open_database(connection.address)) as database:
            budget.charge(database, side.table, side.columns)
    table = plan.source.table
    sweep = pipeline.settings_of(plan.table, table.name, f"{table.schema}.{table.name}").sweep
    addresses = (pipeline.source.address, pipeline.warehouse.address)
    job = SweepJob(plan, *addresses, work_dir, sweep.connections, sweep.memory_limit, spark=config.spark)
    return replace(job, method=sweep.method, max_rows_per_second=sweep.max_rows_per_second)


def confirm_wait_us(plan: Plan) -> int:
    return plan.confirm_us + plan.lag_us
