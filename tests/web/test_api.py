import base64
import socket
from unittest import mock
from urllib.parse import urlencode

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.status.types import StuckQuery
from reconciler.web import access
from reconciler.web.routes import ROUTES
from reconciler.web.server import MAX_BODY_BYTES
from tests.web.scripted import ODD_TEXT, SINCE, served, shop

MUTE = {"table": "shop.orders", "keys": [["7"]], "for": "7d", "reason": "known"}


@pytest.fixture
def daemon():
    with served(shop()) as started:
        yield started


def test_tables_give_null_for_what_is_not_known(daemon):
    orders = daemon.ask("/api/v1/tables").json["tables"][-1]
    assert (orders["table"], orders["missing"], orders["source_rows"]) == ("shop.orders", 3, None)


def test_stuck_passes_each_filter_on_and_ignores_empty_ones(daemon):
    page = daemon.ask("/api/v1/stuck?table=orders&state=missing&cause=&older_than=5m&newer_than=1h&limit=2&after=").json
    assert daemon.service.queries == [
        StuckQuery(table="shop.orders", state="missing", older_than_us=300 * 10**6, newer_than_us=3600 * 10**6, limit=2)
    ]
    assert [(key["key"], key["since"]) for key in page["keys"]] == [(["7"], SINCE), (["8"], SINCE)]
    assert daemon.ask(f"/api/v1/stuck?table=orders&state=missing&after={page['next']}").json["keys"][0]["key"] == ["9"]


@pytest.mark.parametrize(
    ("parameters", "key"),
    [
        ({"table": "shop.items", "key": ["1", "a, b"]}, ["1", "a, b"]),
        ({"table": "shop.items", "key_json": "[2, null]"}, ["2", None]),
        ({"table": f"shop.{ODD_TEXT}", "key": ODD_TEXT}, [ODD_TEXT]),
        ({"table": f"shop.{ODD_TEXT}", "key": ""}, [""]),
        ({"table": f"shop.{ODD_TEXT}", "key": "é" * 4096}, ["é" * 4096]),
        ({"table": f"shop.{ODD_TEXT}", "key_json": '["\\ud800"]'}, ["\ud800"]),
    ],
)
def test_any_key_can_be_asked_for(daemon, parameters, key):
    daemon.service.find(ODD_TEXT, *key)
    assert daemon.ask(f"/api/v1/key?{urlencode(parameters, doseq=True)}").json["key"] == key


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("stuck?limit=0", None, 400, "limit: '0' is not a whole number from 1 to 1000"),
        ("stuck?limit=1001", None, 400, "limit"),
        ("stuck?limit=ten", None, 400, "limit"),
        ("stuck?state=mising", None, 400, "state: there is no 'mising'; did you mean missing?"),
        ("stuck?state=stale&state=extra", None, 400, "state: is given 2 times"),
        ("stuck?cause=gremlins", None, 400, "cause"),
        ("stuck?older_than=5", None, 400, "older_than: '5' is not a duration"),
        ("stuck?tabel=orders", None, 400, "unknown parameter 'tabel'; did you mean table"),
        ("stuck?table=shop.order", None, 404, "did you mean shop.orders"),
        ("key?key=7", None, 400, "table: is required"),
        ("key?table=items&key=7", None, 400, "key: give one value for each of the key's columns (id, name)"),
        ("key?table=orders&key_json=7", None, 400, "key_json"),
        ("key?table=orders&key_json=" + "[" * 5000, None, 400, "key_json"),
        ("key?table=orders&key=404", None, 404, "nothing is known of key 404"),
        ("repair?table=orders&whole_table=maybe", None, 400, "whole_table"),
        ("mute", "{", 400, "body"),
        ("mute", b'{"table": "\xff"}', 400, "body"),
        ("mute", MUTE | {"for": "0s"}, 400, "for: must be longer"),
        ("mute", MUTE | {"for": "soon"}, 400, "for: 'soon'"),
        ("mute", MUTE | {"reason": " "}, 400, "reason"),
        ("mute", MUTE | {"keys": []}, 400, "either keys or all"),
        ("mute", MUTE | {"all": True}, 400, "either keys or all"),
        ("mute", MUTE | {"keys": [["7", "8"]]}, 400, "keys: give one value"),
        ("mute", MUTE | {"keys": [["7"]] * 10_001}, 400, "keys"),
        ("mute", MUTE | {"key": ["7"]}, 400, "unknown field `key`"),
        ("mute", " " * (MAX_BODY_BYTES + 1), 413, "size"),
        ("mute", None, 405, "there is no GET"),
        ("nothing", None, 404, "openapi.json"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(daemon, path, body, status, words):
    answer = daemon.ask(f"/api/v1/{path}", body)
    assert (answer.status, words in answer.json["error"]) == (status, True), answer.text
    assert not any(story.muted_until for story in daemon.service.stories)


def test_mute_unmute_and_recheck(daemon):
    assert daemon.ask("/api/v1/mute", MUTE | {"keys": [[7], ["8"]]}).json == {"muted": 2}
    assert [key["mute_reason"] for key in daemon.ask("/api/v1/stuck?state=muted").json["keys"]] == ["known"] * 2
    assert daemon.ask("/api/v1/unmute", {"table": "shop.orders", "keys": [["7"]]}).json == {"unmuted": 1}
    assert daemon.ask("/api/v1/table?table=orders").json["muted"] == 1
    assert daemon.ask("/api/v1/recheck", {"table": "orders"}).status == 202
    assert daemon.service.rechecked == ["shop.orders"]


def test_probes_follow_the_vitals(daemon):
    daemon.service.own.ready = False
    assert [daemon.ask(path).status for path in ("/-/healthy", "/-/ready")] == [200, 503]
    daemon.service.own.healthy = False
    assert daemon.ask("/-/healthy").status == 503


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [(UnavailableError("shard 3 is away"), 503, "shard 3"), (KeyError("hush"), 500, "log")],
)
def test_a_failure_is_never_an_empty_list(daemon, error, status, words):
    daemon.service.stuck = mock.Mock(side_effect=error)
    answer = daemon.ask("/api/v1/stuck")
    assert (answer.status, words in answer.text, "hush" in answer.text) == (status, True, False)


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(ConfigError, match=f"listen: {listen} is in use"), served(shop(), listen=listen):
            pass


def test_a_token_guards_all_but_metrics_and_probes():
    async def extra(request):
        return web.Response(text="shard")

    basic = "Basic " + base64.b64encode(b"anyone:s3cret").decode()
    with served(shop(), [web.get("/internal/shard", extra)], api_token="s3cret") as daemon:
        assert {daemon.ask(path).status for path in ("/metrics", "/-/healthy", "/-/ready")} == {200}
        for path in ("/", "/api/v1/tables", "/api/v1/openapi.json", "/internal/shard"):
            assert daemon.ask(path).status == 401
            for wrong in ("Bearer s3cre", "Bearer ", "Bearer é", "Basic %", "s3cret"):
                assert daemon.ask(path, Authorization=wrong).status == 401
            for right in ("Bearer s3cret", basic):
                assert daemon.ask(path, Authorization=right, Host="reconciler.example").status == 200
        assert daemon.ask("/").headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9000", 200), ("[::1]:1", 200), ("other.example", 403), ("127.0.0.1.example", 403), ("[", 403)],
)
def test_without_a_token_the_host_must_be_this_machine(daemon, host, status):
    assert [daemon.ask(path, Host=host).status for path in ("/", "/api/v1/tables", "/metrics")] == [status, status, 200]


@pytest.mark.parametrize(("peer", "allowed"), [("192.0.2.1", False), ("::ffff:127.0.0.1", True), ("::1", True)])
def test_without_a_token_the_peer_must_be_this_machine(peer, allowed):
    headers = {"Host": "localhost", "X-Forwarded-For": "127.0.0.1"}
    request = make_mocked_request("GET", "/api/v1/tables", headers).clone(remote=peer)
    if allowed:
        assert access.check(request, None) is None
    else:
        with pytest.raises(access.ForbiddenError, match="set api_token"):
            access.check(request, None)


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_site_can_change_nothing(daemon, headers):
    assert daemon.ask("/api/v1/mute", MUTE, **headers).status == 403
    assert daemon.ask("/mute", "table=shop.orders&all=true&for=7d&reason=x", **headers).status == 403
    assert daemon.ask("/recheck", "table=shop.orders", **headers).status == 403
    assert not daemon.service.rechecked and not any(story.muted_until for story in daemon.service.stories)
    assert daemon.ask("/?table=shop.orders", **headers).status == 200
    assert daemon.ask("/api/v1/mute", MUTE, Origin=daemon.url).status == 200


@pytest.mark.slow
def test_the_openapi_description_is_valid_and_true(daemon):
    from jsonschema import validate
    from openapi_spec_validator import validate as validate_description

    description = daemon.ask("/api/v1/openapi.json").json
    validate_description(description)
    bodies = {"mute": MUTE, "unmute": {"table": "orders", "all": True}, "recheck": {"table": "orders"}}
    bodies["forget"] = {"pipeline": "former"}
    for route in ROUTES:
        path = f"/api/v1/{route.name}"
        query = urlencode(
            {name: value for name, value in {"table": "orders", "key": 7}.items() if name in route.parameters}
        )
        answer = daemon.ask(f"{path}?{query}", bodies.get(route.name))
        response = description["paths"][path][route.method.lower()]["responses"][str(answer.status)]
        validate(
            answer.json, response["content"]["application/json"]["schema"] | {"components": description["components"]}
        )


@pytest.mark.parametrize("length", [70_000, 300_000])
def test_a_url_past_the_limit_is_refused_in_json_with_no_traceback(daemon, caplog, length):
    answer = daemon.ask("/api/v1/key?table=orders&key=" + "7" * length)
    assert (answer.status, answer.headers["Content-Type"]) == (400, "application/json; charset=utf-8")
    assert "longer than 65,536 bytes" in answer.json["error"]
    assert daemon.ask("/-/healthy").status == 200 and caplog.records == []


def test_mute_all_tells_the_daemon_of_every_key_once_in_bounded_batches(daemon):
    batches = []
    daemon.service.mute = lambda table, keys, *_: batches.append(keys) or len(keys)
    for number in range(100, 12_100):
        daemon.service.find("orders", str(number), state="stale")
    answer = daemon.ask("/api/v1/mute", MUTE | {"keys": [], "all": True, "state": "stale"})
    assert (answer.json, [len(keys) for keys in batches]) == ({"muted": 12_000}, [10_000, 2_000])
    assert [int(key) for keys in batches for (key,) in keys] == list(range(100, 12_100))
