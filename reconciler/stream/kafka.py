"""librdkafka clients. Only a cluster writes, and only to its own topics."""

import logging
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.stream import msk

log = logging.getLogger("reconciler.kafka")

_DEFAULTS = {"client.id": "cdc-reconciler", "reconnect.backoff.max.ms": "3000", "log_level": "3"}
_CONSUMER_DEFAULTS = {
    # No group is joined and nothing is committed, but librdkafka wants a name.
    "group.id": "cdc-reconciler",
    "queued.max.messages.kbytes": "16384",
    "fetch.max.bytes": "8388608",
    "fetch.wait.max.ms": "200",
    # The default of a second would leave a fast reader idle each time its queue has been full.
    "fetch.queue.backoff.ms": "10",
}
_CONSUMER_NEEDS = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "enable.partition.eof": "true",
    "allow.auto.create.topics": "false",
}
_PRODUCER_NEEDS = {
    "enable.idempotence": "true",
    "enable.gapless.guarantee": "true",
    "acks": "all",
    "compression.type": "lz4",
    "message.max.bytes": "1000000",
    "allow.auto.create.topics": "false",
}


class Complaints:
    """Keeps librdkafka's last word on why a broker cannot be used, which its time-outs do not repeat."""

    def __init__(self) -> None:
        self.last = ""

    def __call__(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last = error.str()


def open_admin(settings: Mapping[str, str], complaints: Complaints) -> AdminClient:
    admin: AdminClient = _open(AdminClient, {**settings, "allow.auto.create.topics": "false", "error_cb": complaints})
    return admin


def open_consumer(settings: Mapping[str, str], reset: str = "error") -> Consumer:
    """`reset` says what happens at an offset that is gone."""
    needs = _CONSUMER_NEEDS | {"auto.offset.reset": reset}
    consumer: Consumer = _open(Consumer, {**_CONSUMER_DEFAULTS, **settings, **needs})
    return consumer


def open_producer(settings: Mapping[str, str]) -> Producer:
    producer: Producer = _open(Producer, {**settings, **_PRODUCER_NEEDS})
    return producer


def check_settings(settings: Mapping[str, str]) -> None:
    """Raises ConfigError. With no broker named, the client cannot connect."""
    brokers = ("bootstrap.servers", "metadata.broker.list")
    if not any(settings.get(name) for name in brokers):
        raise ConfigError('kafka: changes are read from Kafka; set kafka: {bootstrap.servers: "host:9092"}')
    if msk.uses_iam(settings):
        tokens = msk.Tokens(settings)
        settings = {**settings, msk.REGION_SETTING: tokens.region}
        try:
            tokens.new()
        except UnavailableError as error:
            raise ConfigError(str(error)) from None
    open_consumer({name: value for name, value in settings.items() if name not in brokers}).close()


def last_records(settings: Mapping[str, str], places: Mapping[str, tuple[int, int]]) -> dict[str, Message]:
    """The record at each topic's partition and offset, if it comes within a few seconds."""
    found: dict[str, Message] = {}
    unread = set(places)
    with closing(open_consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, *place) for topic, place in places.items()])
        while unread and (message := consumer.poll(5)) is not None:
            unread.discard(message.topic() or "")
            if not message.error():
                found.setdefault(message.topic() or "", message)
    return found


def _open(client: Any, settings: dict[str, Any]) -> Any:
    if msk.uses_iam(settings):
        settings = msk.without_iam(settings) | {"oauth_cb": msk.Tokens(settings).new_or_refused}
    try:
        return client({**_DEFAULTS, **settings, "logger": logging.getLogger("librdkafka")})
    except KafkaException as error:
        if "No provider for SASL mechanism GSSAPI" in error.args[0].str():
            raise ConfigError(
                "kafka: sasl.mechanism is GSSAPI, which is also its default, and Kerberos is not supported; "
                f"set it to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or {msk.MECHANISM}"
            ) from None
        raise ConfigError(f"kafka: {error.args[0].str()}; these are librdkafka's settings, not Java's") from None
    except (TypeError, ValueError) as error:
        raise ConfigError(f"kafka: {error}") from None
