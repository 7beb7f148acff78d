"""One process's own health and counters."""

from reconciler.core.versions import SECOND
from reconciler.engine.ledger import Ledger
from reconciler.engine.loop import Engine
from reconciler.engine.pipeline import RunningPipeline
from reconciler.ledger.tables import TableLedger
from reconciler.status.conditions import database_errors
from reconciler.status.types import PipelineVitals, TableCounters, Vitals


def vitals_of(engine: Engine, ledger_bytes: int) -> Vitals:
    ledger, pipelines, now = engine.ledger, engine.pipelines, engine.clock()
    return Vitals(
        healthy=True,
        ready=all(pipeline.discovery is not None for pipeline in pipelines.values()),
        pipelines={name: _pipeline_vitals(pipeline, ledger, now) for name, pipeline in pipelines.items()},
        tables={
            t.plan.name: _counters(pipeline, t, ledger) for pipeline in pipelines.values() for t in pipeline.tables
        },
        ledger_bytes=ledger_bytes,
        exports_tables=ledger.leading,
        leftover_pipelines=engine.leftover_pipelines(),
    )


def _pipeline_vitals(pipeline: RunningPipeline, ledger: Ledger, now: int) -> PipelineVitals:
    vitals, discovery = PipelineVitals(billed_bytes_today=pipeline.ports.bytes.bytes_today()), pipeline.discovery
    if discovery is not None:
        sides = [side for side in ("source", "warehouse") if getattr(pipeline.settings, side) and ledger.leading]
        vitals.up = {side: side not in discovery.errors for side in sides}
        vitals.errors += database_errors(discovery.errors)
        if not discovery.plans and not discovery.errors:
            vitals.errors.append("the source shows no table; check schema, include and the grants")
    if health := pipeline.health:
        if health.up is not None:
            vitals.up["kafka"] = health.up
        vitals.errors += filter(None, (health.error, *health.warnings))
        vitals.lag_records = health.lag_records
        vitals.lag_seconds = (now - pipeline.frontier) / SECOND if pipeline.frontier else None
        vitals.clock_skew_seconds = {clock: round(micros / SECOND) for clock, micros in health.clock_skews.items()}
        vitals.rejected = dict(health.rejected.get(None, {}))
    return vitals


def _counters(pipeline: RunningPipeline, table: TableLedger, ledger: Ledger) -> TableCounters:
    name, health, parts = table.plan.name, pipeline.health, ledger.parts_of(table.id)
    changes, acks = health.counts.get(name, (0, 0)) if health else (0, 0)
    lookups = pipeline.lookups.tables[table.id]
    return TableCounters(
        changes=changes,
        acks=acks,
        rejected=dict(health.rejected.get(name, {})) if health else {},
        looked_up_keys=lookups.keys,
        lookup_failures=lookups.failures,
        sweep_failures=pipeline.sweeps.failures(table.plan),
        latency_buckets=[sum(counts) for counts in zip(*(part.latency_counts for part in parts), strict=True)],
        latency_sum_s=sum(part.latency_sum_us for part in parts) / SECOND,
    )
