"""What an event costs the daemon when 1,000 source tables share the stream, beside one table with the same events."""

from statistics import median

from tests.benchmarks.events import Topics
from tests.benchmarks.stream import run_job

TABLES = 1000


class SharedTopic(Topics):
    """The tables take turns, which is the worst order for anything that is done once for each table."""

    def table_of(self, n):
        return f"orders_{n // self.partitions % TABLES}"

    def pipeline(self, grace_s=300):
        pipeline = super().pipeline(grace_s)
        names = [f"orders_{n}" for n in range(TABLES)]
        return pipeline | pipeline["tables"]["orders"] | {"changes": self.changes, "tables": names}


class Shards(SharedTopic):
    def pipeline(self, grace_s=300):
        return super().pipeline(grace_s) | {"warehouse_table": "orders"}


def routes(bench):
    keys = bench.scaled(1_000_000)
    print(f"Routes: {keys:,} keys, a change and an acknowledgement each; CPU for each event, median of {bench.rounds}")
    layouts = {
        "one table": Topics,
        f"{TABLES:,} shards into one table": Shards,
        f"{TABLES:,} tables on one topic": SharedTopic,
    }
    costs = {}
    for label, layout in layouts.items():
        with layout(bench.kafka) as topics:
            events = topics.fill(keys)
            costs[label] = 1e6 / median(run_job(bench, "daemon_job", topics, events)[0] for _ in range(bench.rounds))
        print(f"  {label}: {costs[label]:.2f} µs, {costs[label] / costs['one table'] - 1:+.0%}")
