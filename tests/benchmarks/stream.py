"""Events per CPU-second of the daemon, beside a bare loop and Quix Streams, and how soon it reports under load."""

import json
import sys
import threading
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.events import Topics
from tests.benchmarks.processes import Unwatched, measure
from tests.stack.programs import environment

PEERS = Path(__file__).parent / "peers"
GRACE_S = 20
LOAD_S = 60


def stream(bench):
    keys = bench.scaled(1_000_000)
    print(f"Stream: {keys:,} keys, a change and an acknowledgement each; per CPU-second, median of {bench.rounds}")
    quix = environment("quix") / "python"
    for label, scattered in (("keys that count up", False), ("scattered keys", True)):
        with Topics(bench.kafka, scattered=scattered) as topics:
            events = topics.fill(keys)
            runs = [
                [run_job(bench, job, topics, events)[0] for job in ("bare_loop", "daemon_job")]
                for _ in range(bench.rounds)
            ]
            peer = run_job(bench, "quix_job", topics, events, quix)[0]
        bare, own = map(median, zip(*runs, strict=True))
        ratios = ", ".join(f"1/{one / other:.1f}" for one, other in runs)
        print(f"  {label}: {own:,.0f} events, 1/{bare / own:.1f} of a bare loop's {bare:,.0f} (rounds: {ratios}),")
        print(f"    and {own / peer:.1f} times Quix Streams' {peer:,.0f} (one run)")


def latency(bench):
    with Topics(bench.kafka) as topics:
        top_rate = run_job(bench, "daemon_job", topics, topics.fill(bench.scaled(1_000_000)))[1]
    print(
        f"Latency: {LOAD_S} s at half of the top rate, which is {top_rate:,.0f} events a second; a row lost each second"
    )
    with Topics(bench.kafka) as topics, Unwatched(bench.directory(), bench.kafka, **topics.pipeline(GRACE_S)) as daemon:
        daemon.wait_for_table(judging=True)
        lost, found, sent = {}, {}, []
        load = threading.Thread(target=lambda: sent.append(send_steadily(topics, top_rate / 4, lost)))
        load.start()
        while load.is_alive() or found.keys() < lost.keys():
            found = dict.fromkeys(daemon.findings(), time.time()) | found
            assert found.keys() <= lost.keys() and time.time() < max(lost.values(), default=1e12) + 300
            time.sleep(0.1)
    delays = [found[key] - at - GRACE_S for key, at in lost.items()]
    print(f"  at {sent[0]:,.0f} events a second: found {median(delays):.1f} s after grace; {max(delays):.1f} s at most")


def send_steadily(topics, keys_per_second, lost):
    """Goes on until the last lost row is due. Returns the events a second that it managed."""
    began, n = time.time(), 0
    while (now := time.time()) < began + LOAD_S + GRACE_S + 10:
        if len(lost) < min(now - began, LOAD_S):
            lost[f"orders {topics.send(n, int(now * 1e6), acked=False)}"] = now
            n += 1
        due = range(n, min(int((now - began) * keys_per_second), n + 2000))
        for number in due:
            topics.send(number, int(now * 1e6), ack_delay_ms=0)
        n += len(due)
        time.sleep(0.005)
    topics.producer.flush()
    return 2 * n / (now - began)


def run_job(bench, name, topics, events, python=sys.executable):
    """Events per CPU-second of all the process's threads, its imports aside, and per second on the clock."""
    job = {
        "kafka": topics.kafka.settings,
        "changes": topics.changes,
        "acks": topics.acks,
        "partitions": topics.partitions,
        "events": events,
        "directory": str(bench.directory()),
        "pipeline": topics.pipeline(),
    }
    used = measure(python, PEERS / f"{name}.py", json.dumps(job))
    assert used.status == 0, name
    return events / float(used.output.split()[-1]), events / used.seconds
