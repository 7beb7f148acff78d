"""`reconciler sweep` beside reladiff, and on ten times the rows."""

import json
import math
import subprocess
import time
from statistics import median

import yaml

from tests.benchmarks.orders import fill_mysql, fill_postgres
from tests.benchmarks.processes import RECONCILER, measure
from tests.stack.programs import environment

RELADIFF_SETTINGS = [(2, 10**7), (32, 100_000), (2, 100_000), (8, 16_384), (32, 16_384), (32, 2_000), (256, 1_000)]
"""reladiff's bisection factor and threshold. No one pair is best on every case, so each case tries them all."""


def sweep(bench):
    rows = bench.scaled(2_000_000)
    print(f"Sweep: {rows:,} rows, MySQL against PostgreSQL; a difference is one microsecond; median of {bench.rounds}")
    reladiff = environment("reladiff") / "reladiff"
    with bench.mysql.new_database() as source:
        fill_mysql(source, rows)
        for label, stale in (("identical", 0), ("100 differ", 100), ("1% differ", rows // 100)):
            with bench.postgres.new_database() as warehouse:
                fill_stale(warehouse, rows, stale)
                best = best_settings(reladiff, source, warehouse, stale)
                runs = [
                    (ours(bench, source, warehouse, stale).seconds, theirs(reladiff, source, warehouse, stale, *best))
                    for _ in range(bench.rounds)
                ]
            own, peer = map(median, zip(*runs, strict=True))
            print(f"  {label:10} {own:5.1f} s; reladiff {peer:5.1f} s at {best}; {peer / own:.1f} times as fast")


def large_sweep(bench):
    rows = bench.scaled(20_000_000)
    print(f"Large sweep: {rows:,} rows, MySQL against PostgreSQL")
    with bench.mysql.new_database() as source:
        fill_mysql(source, rows)
        for label, stale in (("identical", 0), ("1% differ", rows // 100)):
            with bench.postgres.new_database() as warehouse:
                fill_stale(warehouse, rows, stale)
                used = ours(bench, source, warehouse, stale)
            print(f"  {label:10} {used.seconds:5.1f} s  peak RSS {used.megabytes:.0f} MB")


def fill_stale(warehouse, rows, stale):
    fill_postgres(warehouse, rows, f"CASE WHEN n % {rows // stale} = 0 THEN 122 ELSE 123 END" if stale else "123")


def ours(bench, source, warehouse, stale):
    config = bench.directory() / "config.yaml"
    pipeline = {"source": source.url, "warehouse": warehouse.url, "grace": "0s"}
    config.write_text(yaml.safe_dump({"pipelines": {"shop": pipeline}}))
    used = measure(*RECONCILER, "sweep", "-c", config, "--json")
    (status,) = json.loads(used.output)["tables"]
    assert (status["stale"], status["diff_count"], status["error"]) == (stale, stale, None), status
    return used


def best_settings(*case):
    """A trial ends once it has lost, as some would take many minutes."""
    times = {}
    for pair in RELADIFF_SETTINGS:
        times[pair] = theirs(*case, *pair, timeout=min(times.values(), default=None))
    return min(times, key=times.get)


def theirs(reladiff, source, warehouse, stale, factor, threshold, timeout=None):
    options = (
        f"-k id -t updated_at -j 2 --assume-unique-key --bisection-factor {factor} --bisection-threshold {threshold}"
    )
    command, began = [reladiff, source.url, "orders", warehouse.url, "orders", *options.split()], time.monotonic()
    try:
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=timeout).stdout
    except subprocess.TimeoutExpired:
        return math.inf
    assert len(output.splitlines()) == 2 * stale, output[:500]
    return time.monotonic() - began
