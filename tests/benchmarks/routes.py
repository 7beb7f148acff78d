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
    filled = [bench.enter_context(layout(bench.kafka)) for layout in layouts.values()]
    jobs = [(topics, topics.fill(keys)) for topics in filled]
    # The layouts take turns, so that a slow spell of the machine falls on all of them.
    rounds = [[1e6 / run_job(bench, "daemon_job", *job)[0] for job in jobs] for _ in range(bench.rounds)]
    costs = list(map(median, zip(*rounds, strict=True)))
    for label, cost in zip(layouts, costs, strict=True):
        print(f"  {label}: {cost:.2f} µs, {cost / costs[0] - 1:+.0%}")
