"""`reconciler sweep` beside reladiff, what it costs the network and the databases, and on ten times the rows."""

import json
import math
import subprocess
import time
from datetime import datetime, timedelta
from statistics import median

import yaml

from tests.benchmarks.orders import fill_mysql, fill_postgres
from tests.benchmarks.processes import RECONCILER, measure
from tests.benchmarks.relay import Relay
from tests.stack.programs import environment
from tests.stack.waiting import wait_for

RELADIFF_SETTINGS = [(2, 10**7), (32, 100_000), (2, 100_000), (8, 16_384), (32, 16_384), (32, 2_000), (256, 1_000)]
"""reladiff's bisection factor and threshold. No one pair is best on every case, so each case tries them all."""


def sweep(bench):
    _beside_reladiff(bench, "on loopback", lambda database: database.url)


def slow_sweep(bench):
    relay = bench.enter_context(Relay(50 * 10**6, 0.02))
    _beside_reladiff(bench, "through a relay of 50 Mbit/s and 20 ms", relay.url)


def _beside_reladiff(bench, where, url_of):
    rows = bench.scaled(2_000_000)
    print(f"Sweep {where}: {rows:,} rows, MySQL against PostgreSQL, 1 µs apart; median of {bench.rounds}")
    reladiff = environment("reladiff") / "reladiff"
    with bench.mysql.new_database() as source:
        fill_mysql(source, rows)
        for label, stale in (("identical", 0), ("100 differ", 100), ("1% differ", rows // 100)):
            with bench.postgres.new_database() as warehouse:
                fill_stale(warehouse, rows, stale)
                case = url_of(source), url_of(warehouse), stale
                best, first = best_settings(reladiff, *case)
                peer = median([first, *(theirs(reladiff, *case, *best) for _ in range(bench.rounds - 1))])
                own = median(ours(bench, *case).seconds for _ in range(bench.rounds))
            print(f"  {label:10} {own:5.1f} s; reladiff {peer:5.1f} s at {best}; {peer / own:.1f} times as fast")


def sweep_cost(bench):
    rows = bench.scaled(1_000_000)
    print(f"A sweep's cost: {rows:,} rows, MySQL against PostgreSQL, both sides and both directions together")
    relay = bench.enter_context(Relay())
    with bench.mysql.new_database() as source:
        fill_mysql(source, rows)
        for label, stale in (("identical", 0), ("0.01% differ", rows // 10_000)):
            with bench.postgres.new_database() as warehouse:
                fill_stale(warehouse, rows, stale)
                for method in ("auto", "pull"):
                    before = relay.bytes
                    ours(bench, relay.url(source), relay.url(warehouse), stale, method=method)
                    print(f"  {label:12} {method:4} {(relay.bytes - before) / rows:6.2f} bytes for each row")
        with bench.postgres.new_database() as warehouse:
            fill_stale(warehouse, rows, 0)
            for database in (source, warehouse):
                database.execute("CREATE INDEX by_time ON orders (updated_at)")
            since = datetime(2025, 1, 1) + timedelta(seconds=rows - rows // 1000)
            before = rows_read(source, warehouse)
            ours(bench, source.url, warehouse.url, 0, "--since", f"{since:%Y-%m-%dT%H:%M:%S}Z")
            shares = [(after - start) / rows for start, after in zip(before, rows_read(source, warehouse), strict=True)]
            print(f"  an indexed window of 0.1%: MySQL reads {shares[0]:.2%} of its rows, PostgreSQL {shares[1]:.2%}")


def rows_read(source, warehouse):
    """By each server's own count. MySQL's includes the rows of its catalogue."""
    # A session reports its counts to PostgreSQL's statistics as it ends.
    others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    wait_for(lambda: not warehouse.query(others), "the other sessions to end")
    ((_, mysql_rows),) = source.query("SHOW GLOBAL STATUS LIKE 'Innodb_rows_read'")
    ((postgres_rows,),) = warehouse.query(
        "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables) + sum(idx_tup_read) FROM pg_stat_user_indexes"
    )
    return int(mysql_rows), int(postgres_rows)


def large_sweep(bench):
    rows = bench.scaled(20_000_000)
    print(f"Large sweep: {rows:,} rows, MySQL against PostgreSQL")
    with bench.mysql.new_database() as source:
        fill_mysql(source, rows)
        for label, stale in (("identical", 0), ("1% differ", rows // 100)):
            with bench.postgres.new_database() as warehouse:
                fill_stale(warehouse, rows, stale)
                used = ours(bench, source.url, warehouse.url, stale)
            print(f"  {label:10} {used.seconds:5.1f} s  peak RSS {used.megabytes:.0f} MB")


def fill_stale(warehouse, rows, stale):
    fill_postgres(warehouse, rows, f"CASE WHEN n % {rows // stale} = 0 THEN 122 ELSE 123 END" if stale else "123")


def ours(bench, source, warehouse, stale, *arguments, **sweep):
    config = bench.directory() / "config.yaml"
    pipeline = {"source": source, "warehouse": warehouse, "grace": "0s", "sweep": sweep}
    config.write_text(yaml.safe_dump({"pipelines": {"shop": pipeline}}))
    used = measure(*RECONCILER, "sweep", "-c", config, "--json", *arguments)
    (status,) = json.loads(used.output)["tables"]
    assert (status["stale"], status["diff_count"], status["error"]) == (stale, stale, None), status
    return used


def best_settings(*case):
    """A trial ends once it has lost, as some would take many minutes."""
    times = {}
    for pair in RELADIFF_SETTINGS:
        times[pair] = theirs(*case, *pair, timeout=min(times.values(), default=None))
    return min(times.items(), key=lambda trial: trial[1])


def theirs(reladiff, source, warehouse, stale, factor, threshold, timeout=None):
    options = (
        f"-k id -t updated_at -j 2 --assume-unique-key --bisection-factor {factor} --bisection-threshold {threshold}"
    )
    command, began = [reladiff, source, "orders", warehouse, "orders", *options.split()], time.monotonic()
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=timeout).stdout
    except subprocess.TimeoutExpired:
        return math.inf
    assert len(output.splitlines()) == 2 * stale, output[:500]
    return time.monotonic() - began
