"""What the brokers are asked about topics, and about a sink's offsets."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from reconciler.stream.survey import TopicWatcher
from tests.stack.kafka import KafkaServer
from tests.stack.server import unique_name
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


def test_a_topic_with_too_many_partitions_is_refused_and_stops_no_other(kafka, monkeypatch):
    monkeypatch.setattr("reconciler.stream.survey.MAX_PARTITIONS", 2)
    at_the_limit, past_it = (kafka.create_topic(unique_name("orders"), partitions) for partitions in (2, 3))
    watcher = TopicWatcher(kafka.settings, None)
    watcher.topics = frozenset([at_the_limit, past_it])
    wait_for(lambda: watcher.try_survey() and watcher.latest.refused and watcher.latest.spans, "both topics")
    assert watcher.latest.refusals() == {
        past_it: f"{past_it} cannot be read: it has over 2 partitions; use a topic with fewer"
    }
    assert watcher.latest.spans.keys() == {(at_the_limit, 0), (at_the_limit, 1)}
