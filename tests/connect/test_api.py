import ssl
from contextlib import closing

import pytest
import trustme

from reconciler.config import parse_config
from reconciler.core.catalogue import Table
from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.discovery.connect.api import ConnectApi
from reconciler.discovery.connect.reading import read_connect
from tests.connect.stand_in import SECRET, SINK, SOURCE, StandIn

AVRO = {"value.converter": "io.confluent.connect.avro.AvroConverter", "value.converter.schema.registry.url": "http://a"}


def pipeline(url, sink=(), connect=None, **settings):
    connect = {"url": url, "source": "source", "sink": list(sink)} | (connect or {})
    document = {"pipelines": {"shop": {"source": "sqlite:///shop.db", "connect": connect, **settings}}}
    return parse_config(document).pipelines["shop"]


@pytest.mark.parametrize(
    ("task", "down"),
    [
        ({"state": "RUNNING"}, None),
        ({"state": "UNASSIGNED"}, None),
        ({"state": "PAUSED"}, "is paused"),
        ({"state": "FAILED"}, "has failed (Connect gives no trace)"),
        ({"state": "FAILED", "trace": "Exception: no binlog\r\n\tat Task.java"}, "has failed (Exception: no binlog)"),
        (
            {"state": "FAILED", "trace": f"{SECRET} pepper mysql://me:other@db?password=third&a=1 fourth"},
            "has failed (*** *** mysql://me:***@db?password=***&a=1 ***)",
        ),
    ],
)
def test_a_connectors_state(stand_in, task, down):
    stand_in.tasks["source"] = task
    stand_in.configs["source"] |= {"column.mask.hash.MD5.with.salt.pepper": ".*", "url": "jdbc://me:fourth@db"}
    assert read_connect(pipeline(stand_in.url)).connectors.sources[0].down == down


def test_a_deleted_connector_keeps_its_settings_and_a_misspelt_one_is_an_error(stand_in):
    stand_in.configs = {"a/b c": SOURCE}
    with closing(ConnectApi(pipeline(stand_in.url).connect.address)) as api:
        known = api.connectors(["a/b c"], [])
        with pytest.raises(UnavailableError, match=r"has no connector source \(it has a/b c\)"):
            api.connectors(["source"], [], known)
        stand_in.configs.clear()
        (gone,) = api.connectors(["a/b c"], [], known).sources
        assert (gone.settings, gone.down) == (known.sources[0].settings, "is gone from Kafka Connect")


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ((409, {"error_code": 409, "message": SECRET}), "HTTP 409"),
        ((401, b""), "check connect's user and password"),
        ((404, b"<html>a proxy's page</html>"), "HTTP 404"),
        ((404, {"error_code": 404}), "has no /connectors"),
        ((200, f"<html>{SECRET}".encode()), "as Kafka Connect does"),
        ((200, [SECRET]), "as Kafka Connect does"),
        ((200, b" " * 17 * 2**20), "over 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_answer_that_is_not_connects_says_nothing_of_a_connector(stand_in, answer, complaint):
    stand_in.answer = answer
    with pytest.raises(UnavailableError, match=complaint) as raised:
        read_connect(pipeline(stand_in.url))
    assert SECRET not in str(raised.value)


def test_the_login_is_sent_and_its_file_is_read_again(stand_in, tmp_path):
    (path := tmp_path / "password").write_text("secret")
    settings = pipeline(stand_in.url.replace("//", "//me@"), connect={"password_file": str(path)})
    with closing(ConnectApi(settings.connect.address)) as api:
        api.names()
        path.write_text("rotated")
        api.names()
    assert stand_in.logins == ["Basic bWU6c2VjcmV0", "Basic bWU6cm90YXRlZA=="]


def test_https_is_trusted_only_with_its_authority(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    authority, context, server = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), StandIn()
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server.socket, url = context.wrap_socket(server.socket, server_side=True), server.url.replace("http", "https")
    with server:
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            read_connect(pipeline(url))
        assert read_connect(pipeline(url, connect={"ca_file": tmp_path / "ca.pem"})).connectors.sources[0].down is None


def test_connect_supplies_settings_and_the_file_wins(stand_in):
    stand_in.configs = {"source": SOURCE | AVRO | {"time.precision.mode": "connect"}, "sink": SINK}
    found = read_connect(pipeline(stand_in.url, ["sink"])).settings
    assert (found.format, found.schema_registry, found.sink_group) == (
        "debezium-avro",
        {"url": "http://a"},
        "connect-sink",
    )
    assert found.debezium["time.precision.mode"] == "connect"
    own = {"schema_registry": {"url": "http://b"}, "sink_group": "loaders", "debezium": {"topic.prefix": "x"}}
    found = read_connect(pipeline(stand_in.url, ["sink"], format="debezium-json-schema", **own)).settings
    assert (found.format, found.schema_registry, found.sink_group) == (
        "debezium-json-schema",
        {"url": "http://b"},
        "loaders",
    )
    assert (found.debezium["topic.prefix"], found.debezium["time.precision.mode"]) == ("x", "connect")


def test_the_file_fills_in_a_placeholder(stand_in):
    stand_in.configs["source"]["topic.prefix"] = "${env:PREFIX}"
    facts = read_connect(pipeline(stand_in.url, debezium={"topic.prefix": "prod"})).facts
    assert facts.about(Table("shop", "orders")).topic == "prod.shop.orders"


@pytest.mark.parametrize(
    ("configs", "named", "complaint"),
    [
        ({"source": SINK}, {}, "must name a Debezium source"),
        ({"sink": SOURCE}, {"sink": "sink"}, "must name a sink"),
        ({"other": SOURCE | AVRO}, {"source": "source, other"}, "differ in value.converter"),
        ({"source": SOURCE | AVRO | {"value.converter.schema.registry.url": "${env:URL}"}}, {}, "set schema_registry"),
    ],
)
def test_connectors_that_cannot_be_read_are_refused(stand_in, configs, named, complaint):
    stand_in.configs |= configs
    with pytest.raises(ConfigError, match=complaint):
        read_connect(pipeline(stand_in.url, connect=named))


@pytest.mark.parametrize(
    ("connect", "complaint"),
    [
        ({"url": "kafka://127.0.0.1:9092"}, "such as http://connect:8083"),
        ({"url": "http://127.0.0.1:port"}, "[Pp]ort"),
        ({"password": "without-a-user"}, "no user"),
        ({"ca_file": "absent.pem"}, "cannot be read"),
        ({"source": []}, "connect.source"),
    ],
)
def test_a_wrong_connect_section_is_refused(connect, complaint):
    with pytest.raises(ConfigError, match=complaint):
        pipeline("http://127.0.0.1:1", connect=connect)
