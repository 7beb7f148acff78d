"""Logins to Kafka that need more than librdkafka's own settings. AWS's signer computes tokens with no network."""

import os
from pathlib import Path

import pytest

from reconciler.core.errors import ConfigError
from reconciler.stream.kafka import check_settings
from reconciler.stream.msk import Tokens
from tests.cluster.workers import Workers
from tests.e2e.watching import HandWritten
from tests.stack.kafka import KafkaServer
from tests.stack.programs import java, run

IAM = {"bootstrap.servers": "127.0.0.1:1", "security.protocol": "SASL_SSL", "sasl.mechanism": "AWS_MSK_IAM"}


@pytest.fixture(autouse=True)
def made_up_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")


class IamBroker(KafkaServer):
    """Its SASL listener takes OAUTHBEARER, and checks tokens with IamCheck.java."""

    def __init__(self):
        listener = "listener.name.sasl_plaintext.oauthbearer"
        module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
        self._login = {
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{listener}.sasl.jaas.config": f'{module} required unsecuredLoginStringClaim_sub="broker";',
            f"{listener}.sasl.server.callback.handler.class": "IamCheck",
        }
        super().__init__()

    def _process(self):
        plain, libraries = super()._process(), f"{self.install()}/*"
        run(
            java().resolve().with_name("javac"),
            "-cp",
            libraries,
            "-d",
            self.directory,
            Path(__file__).parent / "IamCheck.java",
        )
        self._overrides |= self._login
        self._configure(self.directory / "server.properties", "data")
        plain._command[plain._command.index(libraries)] += f":{self.directory}"
        return plain

    _container = _process


@pytest.mark.stack
def test_a_cluster_logs_in_with_iam(tmp_path):
    """A worker has every kind of client: librdkafka's consumer, producer and admin, and Faust's."""
    with IamBroker() as kafka:
        events = HandWritten(kafka)
        events.change(1, 2)
        events.change(2, version=1, acked=True)
        listener = {name: kafka.sasl_settings[name] for name in ("bootstrap.servers", "security.protocol")}
        top = {"kafka": IAM | listener | {"aws.region": "eu-west-1"}}
        with Workers(tmp_path, kafka, top, shards=1, **events.alone) as workers:
            (worker,) = workers.add()
            workers.wait_until_settled()
            events.change(3)
            worker.wait(lambda: "orders 3" in worker.findings(), "a finding")
            assert "made-up-secret" not in worker.log


@pytest.mark.parametrize(
    "host",
    [
        "b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098",
        "boot-a.c1.kafka-serverless.eu-west-1.amazonaws.com:9098",
    ],
)
def test_the_region_is_read_from_a_brokers_name(host):
    assert Tokens(IAM | {"bootstrap.servers": host}).region == "eu-west-1"


def test_without_credentials_a_check_fails_and_a_running_client_goes_on(monkeypatch, caplog):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    settings = IAM | {"aws.region": "eu-west-1"}
    with pytest.raises(ConfigError, match="no AWS credentials"):
        check_settings(settings)
    assert Tokens(settings).new_or_refused()[0] == "none"
    assert "no AWS credentials" in caplog.text


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (IAM, "set aws.region"),
        (IAM | {"aws.region": "eu-west-1", "security.protocol": "SSL"}, "needs security.protocol: SASL_SSL"),
        (IAM | {"sasl.mechanism": "GSSAPI"}, "Kerberos is not supported"),
        ({"bootstrap.servers": "127.0.0.1:1", "security.protocol": "SASL_SSL"}, "also its default"),
    ],
)
def test_a_login_that_cannot_work_is_refused(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        check_settings(settings)
