"""The stream's workload: Debezium envelopes of about 700 bytes, each acknowledged a second later."""

import time

from tests.stack.server import unique_name

PARTITIONS = 4
EVENTS_PER_SECOND = 20_000
"""How far apart the records' timestamps are, which decides how many keys are in flight at once."""

_ENVELOPE = (
    '{"before":null,"after":{"id":%(id)d,"customer_id":%(customer)d,"status":"confirmed","total":"AJiWfw==",'
    '"currency":"EUR","note":"leave the parcel with the neighbour at number %(customer)d","created_at":%(us)d,'
    '"updated_at":%(us)d},"source":{"version":"3.6.1.Final","connector":"mysql","name":"cdc","ts_ms":%(ms)d,'
    '"snapshot":"false","db":"shop","sequence":null,"ts_us":%(us)d,"ts_ns":%(us)d000,"table":"%(table)s",'
    '"server_id":1,"gtid":"bb69f2c0-0086-11f2-9c3e-02fc00000001:%(n)d","file":"binlog.000003","pos":%(pos)d,'
    '"row":0,"thread":63,"query":null},"transaction":null,"op":"c","ts_ms":%(ms)d,"ts_us":%(us)d,"ts_ns":%(us)d000}'
)


class Topics:
    def __init__(self, kafka, partitions=PARTITIONS, scattered=False):
        """Keys count up, as an auto-increment column's do. `scattered` ones come in no order, as UUIDs do."""
        self.scattered = scattered
        self.kafka, self.prefix, self.partitions = kafka, unique_name("bench"), partitions
        self.changes = kafka.create_topic(f"{self.prefix}.orders", partitions)
        self.acks = kafka.create_topic(f"{self.prefix}.acks", partitions)
        self.producer = kafka.producer(linger_ms=50, **{"queue.buffering.max.messages": 500_000})

    def send(self, n, at_us, acked=True, ack_delay_ms=1000):
        key_id = n * 2_654_435_761 % 2**32 if self.scattered else 1_000_000_000 + n
        key, ms = b'{"id":%d}' % key_id, at_us // 1000
        fields = {"id": key_id, "customer": n % 9973, "us": at_us, "ms": ms, "n": n, "pos": 400 * n + 4}
        table = self.table_of(n)
        self._produce(self.changes, _ENVELOPE % (fields | {"table": table}), key, n, ms)
        if acked:
            ack = b'{"table":"%s","key":%s,"updated_at":%d}' % (table.encode(), key, at_us)
            self._produce(self.acks, ack, key, n, ms + ack_delay_ms)
        return key_id

    def table_of(self, n):
        return "orders"

    def fill(self, keys, acked=True, per_second=EVENTS_PER_SECOND):
        """One change for each key, in the recent past. Returns the number of events."""
        step_us = 1_000_000 // per_second
        start = time.time_ns() // 1000 - keys * step_us - 10_000_000
        for n in range(keys):
            self.send(n, start + n * step_us, acked)
        self.producer.flush()
        return keys * (1 + acked)

    def pipeline(self, grace_s=300):
        tables = {"orders": {"key": ["id"], "updated_at": "updated_at"}}
        return {"changes": f"{self.prefix}.{{table}}", "acks": self.acks, "tables": tables, "grace": f"{grace_s}s"}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kafka.delete_topic(self.changes)
        self.kafka.delete_topic(self.acks)

    def _produce(self, topic, value, key, n, ms):
        while True:
            try:
                return self.producer.produce(topic, value, key, partition=n % self.partitions, timestamp=ms)
            except BufferError:
                self.producer.poll(0.05)
