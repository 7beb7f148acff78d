"""The daemon with ten million pending keys, and with a million findings."""

import time
from contextlib import contextmanager
from statistics import median, quantiles

from reconciler.durations import now_us
from reconciler.history.trend import SLOTS, SPANS_US, TrendStore
from tests.benchmarks.events import Topics
from tests.benchmarks.orders import fill_mysql, fill_postgres
from tests.benchmarks.processes import Unwatched, peak_megabytes

FINDINGS_PER_TABLE = 1000
REQUESTS = 200


def pending(bench):
    keys = bench.scaled(10_000_000)
    print(f"Pending: {keys:,} scattered keys that await their acknowledgement")
    with Topics(bench.kafka, scattered=True) as topics:
        topics.fill(keys, acked=False)
        with Unwatched(bench.directory(), bench.kafka, **topics.pipeline(grace_s=86_400)) as daemon:

            def holds_all():
                status = daemon.tables().get("orders", {})
                return status.get("in_flight") == keys and status["judging"]

            daemon.wait(holds_all, "every key", timeout=3600)
            size, megabytes = daemon.metric("ledger_size_bytes"), peak_megabytes(daemon.process)
            daemon.kill()
            began = time.monotonic()
            daemon.start()
            ready = time.monotonic() - began
            daemon.wait(holds_all, "every key again")
            print(f"  peak RSS {megabytes:.0f} MB; {size / keys:.0f} bytes of ledger a key")
            print(f"  after SIGKILL, ready in {ready:.1f} s, and judging in {time.monotonic() - began:.1f} s")


def findings(bench):
    tables = bench.scaled(1000)
    print(f"Findings: {tables * FINDINGS_PER_TABLE:,} over {tables:,} tables; of {REQUESTS} requests, in ms")
    with with_findings(bench, tables) as daemon:
        time_requests(daemon)
        print(f"  peak RSS {peak_megabytes(daemon.process):.0f} MB")


@contextmanager
def with_findings(bench, tables):
    """Beside the small tables, which the warehouse has empty, is a large one to sweep."""
    with bench.mysql.new_database() as source, bench.postgres.new_database() as warehouse:
        fill_mysql(source, bench.scaled(2_000_000))
        fill_postgres(warehouse, bench.scaled(2_000_000))
        columns = "(id bigint PRIMARY KEY, updated_at timestamp(6))"
        copy = f"SELECT id, updated_at FROM orders WHERE id <= {FINDINGS_PER_TABLE}"
        source.execute(";".join(f"CREATE TABLE t{n} {columns} {copy}" for n in range(tables)))
        warehouse.execute(";".join(f"CREATE TABLE t{n} {columns}" for n in range(tables)))
        settings = {"source": source.url, "warehouse": warehouse.url, "sweep": {"confirm_after": "0s"}}
        # A higher budget gets the findings confirmed sooner. They are measured under the default.
        with Unwatched(bench.directory(), **settings, lookups={"max_keys_per_minute": 10**7}) as daemon:
            daemon.wait(lambda: count_findings(daemon) == tables * FINDINGS_PER_TABLE, "every finding", 3600)
            daemon.stop()
            fill_trend(daemon.directory / "state", tables)
            del daemon.config["pipelines"]["shop"]["lookups"]
            daemon.start()
            yield daemon


def fill_trend(state_dir, tables):
    """As after a week with findings in every table."""
    store, now = TrendStore(state_dir), now_us()
    for step in (span // SLOTS for span in SPANS_US.values()):
        slots = range(now // step - SLOTS, now // step)
        store.add([(step, s, f"shop.t{n}", s * step, 1 + s % 999, 0) for s in slots for n in range(tables)])
    print(f"  a full trend takes {(state_dir / 'trend.db').stat().st_size / 10**6:.1f} MB")


def count_findings(daemon):
    time.sleep(3)
    return sum(status["diff_count"] for status in daemon.tables().values())


def time_requests(daemon):
    late = daemon.ask(f"/api/v1/stuck?table={max(daemon.tables())}").json["next"]
    paths = {
        "a scrape": "/metrics",
        "the first page of stuck": "/api/v1/stuck",
        "a late page": f"/api/v1/stuck?after={late}",
        "a page of one table": "/api/v1/stuck?table=shop.t7",
        "the front page": "/",
        "a table's page": "/?table=shop.t7",
    }
    for label, sweeping in (("between sweeps", False), ("during a sweep", True)):
        rounds = [[timed(daemon, path, sweeping) for path in paths.values()] for _ in range(REQUESTS)]
        for name, ms in zip(paths, zip(*rounds, strict=True), strict=True):
            tail = quantiles(ms, n=100, method="inclusive")[98]
            spread = f"median {median(ms):3.0f}, 99th percentile {tail:3.0f}, slowest {max(ms):3.0f}"
            print(f"  {label}, {name:24} {spread}")


def timed(daemon, path, sweeping):
    if sweeping and not daemon.ask("/api/v1/table?table=shop.orders").json["sweeping"]:
        daemon.recheck("orders")
    time.sleep(0.07)
    began = time.monotonic()
    assert daemon.ask(path).status == 200
    return (time.monotonic() - began) * 1000
