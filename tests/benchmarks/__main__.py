"""The figures of docs/performance.md: python -m tests.benchmarks [NAME...]"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from tests.benchmarks import cluster, growth, lakes, report, routes, scale, stream, sweep, verify
from tests.stack.kafka import KafkaServer
from tests.stack.mysql import MySQLServer
from tests.stack.postgres import PostgresServer

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(stream.stream, stream.latency, scale.pending, scale.findings, cluster.cluster),
        *(growth.many_findings, growth.backlog, routes.routes),
        *(
            sweep.sweep,
            sweep.slow_sweep,
            sweep.sweep_cost,
            sweep.large_sweep,
            lakes.lakes,
            report.report,
            verify.verify,
        ),
    )
}


class Bench(ExitStack):
    """One benchmark's servers, each started when it is first asked for."""

    def __init__(self, share, rounds):
        super().__init__()
        self._share, self.rounds = share, rounds

    def scaled(self, size):
        return round(size * self._share)

    def directory(self):
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reconciler-bench-")))

    @cached_property
    def kafka(self):
        return self.enter_context(KafkaServer(full_speed=True))

    @cached_property
    def mysql(self):
        return self.enter_context(MySQLServer("--innodb-buffer-pool-size=4G", "--innodb-redo-log-capacity=1G"))

    @cached_property
    def postgres(self):
        return self.enter_context(PostgresServer("--shared_buffers=2GB", "--max_wal_size=4GB"))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(BENCHMARKS)}")
    parser.add_argument("--scale", type=float, default=1, help="a share of each size, such as 0.1")
    parser.add_argument("--rounds", type=int, default=3, help="how many runs a median is taken of")
    options = parser.parse_args()
    for name in set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {name}; choose from {', '.join(BENCHMARKS)}")
    sys.stdout.reconfigure(line_buffering=True)
    if len(options.names) == 1:
        with Bench(options.scale, options.rounds) as bench:
            BENCHMARKS[options.names[0]](bench)
        return
    for name in options.names or BENCHMARKS:
        flags = [f"--scale={options.scale}", f"--rounds={options.rounds}"]
        subprocess.run([sys.executable, "-m", "tests.benchmarks", name, *flags], check=True)


if __name__ == "__main__":
    main()
