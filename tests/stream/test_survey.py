"""Reading a sink's offsets, on a broker of the test's own."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from reconciler.stream.survey import TopicWatcher
from tests.stack.kafka import KafkaServer
from tests.stack.waiting import wait_for


@pytest.mark.stack
def test_a_group_that_has_no_coordinator_yet_is_asked_again_and_never_joined():
    """A new broker makes its offsets topic for the first group that asks, and meanwhile says NOT_COORDINATOR."""
    with KafkaServer() as kafka:
        watcher = TopicWatcher(kafka.settings, "sink")
        watcher.topics = frozenset([kafka.create_topic("orders")])

        def surveyed():
            return watcher.try_survey() and watcher.latest

        wait_for(lambda: "has committed no offset" in (getattr(surveyed(), "sink_error", None) or ""), "an answer")
        assert not kafka.admin.list_consumer_groups().result().valid
        with closing(Consumer(kafka.settings | {"group.id": "sink"})) as sink:
            sink.commit(offsets=[TopicPartition("orders", 0, 7)], asynchronous=False)
        assert wait_for(lambda: getattr(surveyed(), "sink", None), "the offset") == {("orders", 0): 7}
