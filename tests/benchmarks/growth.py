"""Whether ten times a job takes at most twelve times as long, in under 1 GB."""

import time
from statistics import median_low

from tests.benchmarks.events import Topics
from tests.benchmarks.processes import RECONCILER, Unwatched, cpu_seconds, measure, peak_megabytes

MAX_RATIO, MAX_MEGABYTES = 12, 1000
DENSE_PER_SECOND = 100_000


def many_findings(bench):
    sizes = bench.scaled(200_000), bench.scaled(2_000_000)
    print(f"Growth: one sweep finds {sizes[0]:,} and {sizes[1]:,} rows missing, and `mute --all` mutes them")
    small, large = (find_and_mute(bench, rows) for rows in sizes)
    for job, *runs in zip(("findings", "mute --all"), small, large, strict=True):
        compare(job, *runs)


def backlog(bench):
    sizes = bench.scaled(300_000), bench.scaled(3_000_000)
    print(f"Growth: a backlog of {sizes[0]:,} and {sizes[1]:,} acknowledged changes, {DENSE_PER_SECOND:,} a second")
    with Topics(bench.kafka) as small, Topics(bench.kafka) as large:
        jobs = list(zip((small, large), sizes, strict=True))
        for topics, keys in jobs:
            topics.fill(keys, per_second=DENSE_PER_SECOND)
        rounds = [[catch_up(bench, *job) for job in jobs] for _ in range(bench.rounds)]
    compare(f"catching up, median of {bench.rounds}", *map(median_low, zip(*rounds, strict=True)))


def find_and_mute(bench, rows):
    with bench.postgres.new_database() as source, bench.postgres.new_database() as warehouse:
        for database in (source, warehouse):
            database.execute("CREATE TABLE orders (id bigint PRIMARY KEY, updated_at timestamp)")
        source.execute(f"INSERT INTO orders SELECT n, '2025-01-01' FROM generate_series(1, {rows}) n")
        source.execute("VACUUM ANALYZE orders")
        settings = {"source": source.url, "warehouse": warehouse.url, "sweep": {"confirm_after": "0s"}}
        with Unwatched(bench.directory(), **settings) as daemon:
            found = timed(daemon, lambda: wait_for_table(daemon, missing=rows, sweeping=False))
            command = ("mute", "shop.orders", "--all", "--for=1d", "--reason=benchmark")

            def mute():
                assert measure(*RECONCILER, *command, f"--url=http://127.0.0.1:{daemon.port}").status == 0
                wait_for_table(daemon, muted=rows)

            return found, timed(daemon, mute)


def catch_up(bench, topics, keys):
    with Unwatched(bench.directory(), bench.kafka, **topics.pipeline()) as daemon:
        return timed(daemon, lambda: wait_for_table(daemon, tracked_keys=keys, in_flight=0, diff_count=0))


def wait_for_table(daemon, **expected):
    daemon.wait(lambda: expected.items() <= daemon.tables().get("orders", {}).items(), str(expected), timeout=3600)


def timed(daemon, job):
    """Seconds on the clock and of the daemon's CPU, and its peak memory so far. Its start is not counted."""
    began, used = time.monotonic(), cpu_seconds(daemon.process)
    job()
    return time.monotonic() - began, cpu_seconds(daemon.process) - used, peak_megabytes(daemon.process)


def compare(job, small, large):
    ratio, megabytes = large[0] / small[0], max(small[2], large[2])
    verdict = "within" if ratio <= MAX_RATIO and megabytes < MAX_MEGABYTES else "OVER"
    cpu = f"CPU {small[1]:.1f} s and {large[1]:.1f} s"
    print(f"  {job}: {small[0]:.1f} s and {large[0]:.1f} s, {ratio:.1f} times ({cpu});")
    print(f"    peak RSS {megabytes:.0f} MB; {verdict} the limits of {MAX_RATIO} times and {MAX_MEGABYTES} MB")
