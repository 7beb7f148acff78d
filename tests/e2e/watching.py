"""A daemon in a process of its own, as users run it, and a pipeline whose events a test writes by hand."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from http.client import HTTPException
from urllib.parse import urlencode

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.stack.server import unique_name
from tests.stack.waiting import free_port, listening, wait_for
from tests.web.scripted import Served

UPDATED_US = 1_772_359_200_000_000
UPDATED_AT = "2026-03-01 10:00:00"


class Watcher(Served):
    """Keeps, in `ever`, each key that was a finding at any time."""

    flags = ()

    def __init__(self, directory, kafka=None, **pipeline):
        directory.mkdir(exist_ok=True)
        self.directory, self.port, self.ever = directory, free_port(), set()
        self.config = {"listen": f"127.0.0.1:{self.port}", "pipelines": {"shop": pipeline}}
        self.config |= {"kafka": kafka.settings} if kafka else {}
        self._done = threading.Event()
        self._poller = threading.Thread(target=self._remember_findings)

    def __enter__(self):
        self.start()
        self.watch()
        return self

    def watch(self):
        self._poller.start()

    def __exit__(self, *error):
        self._done.set()
        self._poller.join()
        self.kill()
        if error[0]:
            print(self.log[-6000:])

    def launch(self, **options):
        (self.directory / "config.yaml").write_text(yaml.safe_dump(self.config))
        command = [sys.executable, "-m", "reconciler", "run", "-c", "config.yaml", *self.flags]
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, cwd=self.directory, **options)

    def start(self, **options):
        self.process = self.launch(**options)
        self.wait(lambda: listening(self.port) and self.ask("/-/ready").status == 200, "the daemon to be ready")

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def tables(self):
        return {status["table"].removeprefix("shop."): status for status in self.ask("/api/v1/tables").json["tables"]}

    def findings(self, **filters):
        keys = self.ask(f"/api/v1/stuck?{urlencode({'limit': 1000} | filters)}").json["keys"]
        return {f"{k['table'].removeprefix('shop.')} {','.join(k['key'])}": f"{k['state']} {k['cause']}" for k in keys}

    def story(self, table, *key):
        return self.ask(f"/api/v1/key?{urlencode({'table': f'shop.{table}', 'key': key}, doseq=True)}").json

    def metric(self, name, **labels):
        """The sum of the matching series; None if there is none."""
        samples = (s for family in text_string_to_metric_families(self.ask("/metrics").text) for s in family.samples)
        values = [s.value for s in samples if s.name == f"cdc_reconciler_{name}" and labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def recheck(self, table):
        assert self.ask("/api/v1/recheck", {"table": f"shop.{table}"}, content_type="application/json").status < 300

    def wait(self, condition, what, timeout=90):
        def holds():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(holds, what, timeout)

    def wait_for_findings(self, expected):
        self._wait_for_value(self.findings, expected)

    def wait_for_table(self, table="orders", **expected):
        def shown():
            return {name: value for name, value in self.tables().get(table, {}).items() if name in expected}

        self._wait_for_value(shown, expected)

    def wait_until_clean(self, table="orders", **expected):
        self.wait_for_table(table, judging=True, error=None, in_flight=0, diff_count=0, unverified=0, **expected)

    def _wait_for_value(self, read, expected):
        try:
            self.wait(lambda: read() == expected, "a value")
        except TimeoutError:
            assert read() == expected, self.tables()

    def _remember_findings(self):
        while not self._done.wait(0.3):
            with contextlib.suppress(OSError, HTTPException, KeyError):
                self.ever |= self.findings().keys()


class HandWritten:
    """Debezium's envelopes for a table `orders (id, updated_at)`, and their acknowledgements."""

    def __init__(self, kafka, partitions=1, **topic_config):
        self.kafka, prefix = kafka, unique_name("hand")
        self.topic = kafka.create_topic(f"{prefix}.orders", partitions, **topic_config)
        self.acks = kafka.create_topic(f"{prefix}.acks", **topic_config)
        self.changes = f"{prefix}.{{table}}"
        self.alone = {
            "changes": self.changes,
            "acks": {"topic": self.acks},
            "tables": {"orders": {"key": ["id"], "updated_at": "updated_at"}},
            "grace": "1s",
        }
        self.renew()

    def renew(self):
        """After the topic's partitions have changed."""
        self._producer = self.kafka.producer()

    def change(self, *ids, version=0, partition=0, op="c", acked=False):
        for key in ids:
            row = {"id": key, "updated_at": UPDATED_US + version * 1_000_000}
            value = {"before": None, "after": None if op == "d" else row, "op": op, "source": {"connector": "mysql"}}
            self.send(self.topic, json.dumps(value), json.dumps({"id": key}), partition)
            if acked:
                claim = {"deleted": True} if op == "d" else {"updated_at": row["updated_at"]}
                self.send(self.acks, json.dumps({"table": "orders", "key": {"id": key}} | claim))
        self.flush()

    def ack(self, message):
        self.send(self.acks, message if isinstance(message, bytes) else json.dumps(message))
        self.flush()

    def send(self, topic, value, key=None, partition=0):
        while len(self._producer) > 50_000:
            self._producer.poll(0.05)
        self._producer.produce(topic, value, key, partition=partition, timestamp=time.time_ns() // 10**6)

    def flush(self):
        assert self._producer.flush(60) == 0


def create_orders(*databases, ids=()):
    for database in databases:
        kind = "datetime(6)" if database.url.startswith("mysql") else "timestamp"
        database.execute(f"CREATE TABLE orders (id int PRIMARY KEY, updated_at {kind})")
        insert_orders(database, *ids)


def insert_orders(database, *ids):
    if ids:
        database.executemany("INSERT INTO orders VALUES (%s, %s)", [(key, UPDATED_AT) for key in ids])
