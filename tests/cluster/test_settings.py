import ssl

import pytest
import trustme

from reconciler.config import parse_config
from reconciler.core.errors import ConfigError
from reconciler.runtime.cluster.faust_settings import translate
from reconciler.runtime.cluster.worker import Worker

BROKERS = {"bootstrap.servers": "127.0.0.1:1, SASL_SSL://127.0.0.1:2,"}


def test_plain_brokers_need_no_login():
    settings = translate(BROKERS)
    assert settings["broker"] == ["kafka://127.0.0.1:1", "kafka://127.0.0.1:2"]
    assert "broker_credentials" not in settings


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
@pytest.mark.parametrize("protocol", ["SASL_SSL", "sasl_plaintext"])
def test_a_password_login(protocol, mechanism):
    login = {"security.protocol": protocol, "sasl.mechanisms": mechanism, "sasl.username": "u", "sasl.password": "p"}
    made = translate(BROKERS | login)["broker_credentials"]
    assert (made.protocol.value, made.mechanism.value) == (protocol.upper(), mechanism)
    assert (made.username, made.password) == ("u", "p")


@pytest.mark.parametrize(
    ("more", "checks"),
    [
        ({}, (True, ssl.CERT_REQUIRED)),
        ({"ssl.endpoint.identification.algorithm": "none"}, (False, ssl.CERT_REQUIRED)),
        ({"enable.ssl.certificate.verification": "false"}, (False, ssl.CERT_NONE)),
    ],
)
def test_tls_trusts_the_given_authority_alone_and_verifies_unless_told_not_to(tmp_path, more, checks):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("worker").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    files = {"ssl.ca.location": f"{tmp_path}/ca.pem", "ssl.certificate.location": f"{tmp_path}/own.pem"}
    context = translate(BROKERS | {"security.protocol": "ssl"} | files | more)["broker_credentials"].context
    assert (context.check_hostname, context.verify_mode) == checks
    assert len(context.get_ca_certs()) == 1


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"security.protocol": "sasl_ssl", "sasl.mechanism": "OAUTHBEARER"}, "use PLAIN, SCRAM"),
        ({"security.protocol": "ssl", "ssl.keystore.location": "own.p12"}, "give PEM files"),
        ({"security.protocol": "ssl", "ssl.ca.location": "absent.pem"}, "cannot be used"),
    ],
)
def test_a_login_that_faust_cannot_make_is_refused(settings, complaint):
    with pytest.raises(ConfigError, match=complaint):
        translate(BROKERS | settings)


def test_workers_on_other_machines_need_a_token():
    pipeline = {"changes": "cdc.{table}", "tables": {"orders": {"key": ["id"]}}}
    config = {"kafka": {"bootstrap.servers": "127.0.0.1:1"}, "pipelines": {"shop": pipeline}}
    with pytest.raises(ConfigError, match="set api_token"):
        Worker(parse_config(config | {"cluster": {"advertise": "worker-0.invalid:8642"}}))
