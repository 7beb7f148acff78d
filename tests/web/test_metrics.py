import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from reconciler.core.gaps import Gap
from reconciler.status.types import PipelineVitals, TableCounters
from reconciler.web.metrics import METRICS, PREFIX, Exposition
from tests.stack.programs import program
from tests.web.scripted import ODD_TEXT, SINCE, Scripted, served, shop


def values(exposition, name, **labels):
    families = text_string_to_metric_families(exposition.render().decode())
    samples = [sample for family in families for sample in family.samples if sample.name == PREFIX + name]
    return [sample.value for sample in samples if labels.items() <= sample.labels.items()]


def knowing_everything():
    service = shop()
    moments = dict.fromkeys(("swept_at", "oldest_divergence_at", "last_change_at"), SINCE)
    sweep = {"source_rows": 9, "warehouse_rows": 8, "sweep_every_seconds": 60.0, "sweep_duration_seconds": 1.5}
    service.overrides["shop.orders"] = moments | sweep | {"sweep_seconds_left": 30.0}
    service.own.ledger_bytes = 4096
    service.own.pipelines["shop"] = PipelineVitals(
        up={"kafka": True, "source": False},
        lag_records=0,
        lag_seconds=5.0,
        billed_bytes_today=1,
        clock_skew_seconds={"connector": 8},
    )
    service.own.tables["shop.orders"] = TableCounters(latency_buckets=[1, 2, 0, 0, 0, 0, 4], latency_sum_s=9000.0)
    return service


def test_unknown_is_absent_and_counters_start_at_zero():
    service = Scripted()
    service.add("orders", tracked_keys=None, diff_percent=None, judging=False)
    exposition = Exposition(service)
    for name in ("tracked_keys", "diff_percent", "sweep_success_timestamp_seconds", "consumer_lag_records"):
        assert values(exposition, name) == []
    assert values(exposition, "divergent_keys", pipeline="shop", table="orders") == [0] * 5
    assert values(exposition, "events_total") == [0, 0]
    for name in ("judging", "sweep_failures_total", "settle_latency_seconds_count"):
        assert values(exposition, name) == [0]


def test_values_and_labels():
    exposition = Exposition(knowing_everything())
    assert values(exposition, "divergent_keys", table="orders", state="missing") == [3]
    assert values(exposition, "last_change_timestamp_seconds") == [1772359200.25]
    assert values(exposition, "settle_latency_seconds_bucket", table="orders") == [1, 3, 3, 3, 3, 3, 7]
    assert values(exposition, "connection_up", connection="source") == [0]
    assert values(exposition, "table_error", table=ODD_TEXT) == [1]
    assert all(values(exposition, name) for name in METRICS if name != "settle_latency_seconds")


def test_a_scrape_follows_changes_and_forgets_dropped_tables():
    service = knowing_everything()
    exposition = Exposition(service)
    exposition.render()
    counters = service.own.tables["shop.orders"]
    counters.rejected["too_large"] = 2
    counters.latency_buckets[0] += 1
    service.find("orders", "11")
    assert values(exposition, "rejected_events_total", table="orders", reason="too_large") == [2]
    assert values(exposition, "settle_latency_seconds_count", table="orders") == [8]
    assert values(exposition, "divergent_keys", table="orders", state="missing") == [4]
    del service.plans["shop.items"]
    assert b'table="items"' not in exposition.render()


def test_a_worker_that_does_not_own_the_gauges_exports_its_counters_alone():
    service = knowing_everything()
    exposition = Exposition(service)
    exposition.render()
    service.own.exports_tables = False
    assert values(exposition, "divergent_keys") == values(exposition, "ties_total") == []
    assert values(exposition, "settle_latency_seconds_count", table="orders") == [7]


def test_every_metric_is_in_the_docs():
    docs = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    assert [name for name in METRICS if f"`{name}`" not in docs and f"`{name}{{" not in docs] == []


@pytest.mark.stack
def test_promtool_accepts_a_scrape():
    with served(knowing_everything()) as daemon:
        text = daemon.ask("/metrics").text
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert "\nprocess_resident_memory_bytes " in text


def test_verdicts_and_gaps_are_each_0_or_1():
    service = Scripted()
    service.add("orders", gaps=[Gap("missing_column", "coupon"), Gap("missing_column", "note")])
    exposition = Exposition(service)
    assert sorted(values(exposition, "coverage_gap")) == [0] * 5 + values(
        exposition, "coverage_gap", kind="missing_column"
    )
    assert sorted(values(exposition, "table_verdict")) == [0] * 7 + values(
        exposition, "table_verdict", verdict="partial"
    )
    assert sum(values(exposition, "coverage_gap")) == sum(values(exposition, "table_verdict")) == 1
