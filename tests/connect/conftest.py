from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition

from tests.connect.stand_in import StandIn
from tests.stack.waiting import wait_for


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with StandIn() as server:
        yield server


@pytest.fixture(autouse=True)
def _groups_are_served(request):
    """A sink's broker has a group coordinator. librdkafka has crashed when asked for offsets before there was one."""
    if "kafka" not in request.fixturenames:
        return
    with closing(Consumer(request.getfixturevalue("kafka").settings | {"group.id": "first"})) as consumer:

        def served():
            with suppress(KafkaException):
                return consumer.committed([TopicPartition("any", 0)], timeout=5)

        wait_for(served, "the broker to have a group coordinator")
