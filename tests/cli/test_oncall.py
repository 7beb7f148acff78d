"""The commands that ask a daemon, over real HTTP."""

import json
import shlex
import subprocess
import sys
from unittest import mock

import pytest
from msgspec.structs import replace

from reconciler.core.catalogue import Column, Kind
from reconciler.core.routes import Member
from tests.cli.invoking import reconciler
from tests.stack.waiting import free_port
from tests.web.scripted import ID, ODD_TEXT, SINCE, served, shop


@pytest.fixture
def service(monkeypatch):
    with served(shop(), api_token="sécret") as daemon:
        monkeypatch.setenv("RECONCILER_URL", daemon.url)
        monkeypatch.setenv("RECONCILER_TOKEN", "sécret\n")
        yield daemon.service


def test_status_lists_the_worst_first_and_says_what_is_down(service):
    service.add("calm")
    service.own.pipelines["shop"].up["source"] = False
    done = reconciler("status")
    assert done.out.splitlines()[1].split()[:4] == ["shop.orders", "diverged", "10,000", "0.04%"]
    assert done.out.splitlines()[4].split()[:2] == ["shop.calm", "ok"]
    assert done.err == "warning: shop: source does not answer\n"
    assert len(reconciler("status", "--json").json["tables"]) == 4


def test_status_of_one_table_gives_its_blind_spots(service):
    service.add("logs", blind_spots=["has no updated_at"])
    assert "has no updated_at" in reconciler("status", "logs").out


def test_stuck_reads_as_many_pages_as_it_takes(service):
    for number in range(100, 2600):
        service.find("orders", str(number), state="stale")
    assert len(reconciler("stuck", "orders", "--state", "stale", "--all").out.splitlines()) == 1 + 2500
    first = reconciler("stuck", "orders", "--state", "stale", "--limit", 1500)
    rest = reconciler("stuck", "orders", "--state", "stale", "--after", first.err.split()[-1], "--json")
    assert rest.json["keys"][0]["key"] == ["1600"]


def test_no_stuck_keys_is_no_all_clear_for_a_table_that_is_not_judged(service):
    service.add("gone", judging=False)
    assert "not everything could be judged" in reconciler("stuck", "gone").err


@pytest.mark.parametrize("parts", [["1", "a, b"], ['1, "a, b"']])
def test_key_tells_the_story_and_the_next_step(service, parts):
    out = reconciler("key", "shop.items", *parts).out
    assert (
        'id, name = 1, "a, b": missing' in out and "no load followed" in out and "reconciler repair shop.items" in out
    )


def test_a_null_part_can_be_typed(service):
    assert reconciler("key", "items", "2", "-", "--null", "-", "--json").json["key"] == ["2", None]


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize(
    "command", [["status"], ["stuck"], ["key", f"shop.{ODD_TEXT}", ODD_TEXT], ["status", ODD_TEXT + "x"]]
)
def test_users_text_stays_text(service, monkeypatch, command, terminal):
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    done = reconciler(*command)
    printed = done.out + done.err
    assert "<b>[red]:smile:" in printed
    assert "\x1b[2J" not in printed and "\u202e" not in printed


def test_mute_list_and_clear(service):
    done = reconciler("mute", "shop.orders", 7, 8, 404, "--for", "7d", "--reason", "ticket 12")
    assert (done.out, "left 1 key alone, as not a finding" in done.err) == ("Muted 2 findings.\n", True)
    assert reconciler("mute", "items", "--all", "--for", "1h", "--reason", "adopting", "--json").json == {"muted": 2}
    assert reconciler("mute", "--list").out.count("ticket 12") == 2
    assert reconciler("mute", "items", "2,NULL", "--clear").out == "Unmuted 1 finding.\n"
    reconciler("mute", "orders", "--clear")
    assert [key["key"] for key in reconciler("mute", "--list", "--json").json["keys"]] == [["1", "a, b"]]


def test_recheck_waits_for_the_verdicts(service):
    def sweep(table):
        polls = iter([{"sweeping": True}] * 2)
        tables = service.tables
        service.tables = lambda: service.overrides.update({table: next(polls, {"swept_at": SINCE})}) or tables()

    service.recheck = sweep
    done = reconciler("recheck", "orders", "--wait", "--json")
    assert (done.status, done.json["tables"][0]["swept_at"]) == (0, SINCE)


def test_repair_prints_the_signal_alone_and_says_what_it_cannot_heal(service):
    done = reconciler("repair", "orders", "--limit", 2)
    assert json.loads(done.out) == {
        "type": "execute-snapshot",
        "data": {
            "type": "incremental",
            "data-collections": ["db.orders"],
            "additional-conditions": [{"data-collection": "db.orders", "filter": "`id` IN (7, 8)"}],
        },
    }
    assert "-k cdc\n" in done.err and "leaves out 1 finding." in done.err and "cannot heal extra rows (1)" in done.err
    assert "additional-conditions" not in reconciler("repair", "orders", "--whole-table").json["data"]


def test_repair_never_snapshots_a_whole_table_unasked(service):
    service.add("calm")
    done = reconciler("repair", "calm")
    assert (done.status, done.out, done.err) == (0, "", "No finding needs a snapshot.\n")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("stuck shop.order", "did you mean shop.orders"),
        ("stuck --older-than 5", "older_than: '5' is not a duration"),
        ("key orders 404", "nothing is known of key 404"),
        ("key orders 7 8", "key's columns (id)"),
        ("mute orders --for 7d --reason x", "name the keys, or give --all"),
        ("mute orders 7 --all --for 7d --reason x", "not both"),
        ("mute orders 7 --for 7d", "needs an end and a reason"),
        ("mute orders 7 --clear --for 7d", "one thing at a time"),
        ("recheck orders --wait", "the sweep of shop.orders failed"),
        ("recheck orders --timeout 5", "--timeout: '5' is not a duration"),
        ("status --url ftp://localhost", "--url: is not an address"),
        ("status --url localhost:port", "--url: is not an address"),
        ("status --url http://me:hush@localhost", "RECONCILER_TOKEN"),
        ("demo --duration soon", "--duration: 'soon' is not a duration"),
        ("stuck --nonsense", "No such option"),
    ],
)
def test_an_error_exits_2_and_says_what_to_do(service, command, words):
    done = reconciler(*shlex.split(command))
    assert (done.status, words in done.err, "hush" in done.err) == (2, True, False), done.err


def test_a_wrong_token_and_an_absent_daemon_are_named(service, monkeypatch):
    monkeypatch.setenv("RECONCILER_TOKEN", "wrong")
    assert "RECONCILER_TOKEN" in reconciler("status").err
    done = reconciler("status", "--json", "--url", f"127.0.0.1:{free_port()}")
    assert (done.status, done.out, "no daemon answers at" in done.err) == (2, "", True)


def test_a_fault_of_ours_exits_2_and_shows_no_locals():
    with mock.patch("reconciler.client.Client", side_effect=KeyError("table")):
        done = reconciler("status", "--url", "http://localhost/hush")
    assert (done.status, "KeyError" in done.err, "hush" in done.err) == (2, True, False)


def test_starting_imports_nothing_heavy():
    code = "import sys, reconciler.cli.main; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"aiohttp", "confluent_kafka", "duckdb", "pyarrow", "pydantic", "sqlalchemy", "sqlglot"}.isdisjoint(imported)


def test_a_signal_for_a_merged_table_gives_each_source_table_its_own_keys(service):
    origin = Column("shard", Kind.TEXT)
    service.add("merged", (origin, ID))
    plan = service.plans["shop.merged"]
    members = tuple(Member(name, "db", name, f"cdc.db.{name}", origin=name) for name in ("a", "b", "c"))
    source = replace(plan.source, table=replace(plan.source.table, origin="shard"))
    service.plans["shop.merged"] = replace(plan, route=members, source=source)
    for parts in (("a", "1"), ("b", "2"), ("a", "3")):
        service.find("merged", *parts)

    answer = reconciler("repair", "merged", "--json").json

    assert (answer["keys"], answer["signal_key"], answer["signal"]["data"]["data-collections"]) == (
        3,
        "cdc",
        ["db.a", "db.b"],
    )
    assert [each["filter"] for each in answer["signal"]["data"]["additional-conditions"]] == [
        "`id` IN (1, 3)",
        "`id` IN (2)",
    ]


def test_a_source_without_a_signal_dialect_is_not_taken_for_another(service):
    service.add("files", scheme="duckdb")
    service.find("files", "1")
    done = reconciler("repair", "files")
    assert (done.status, "use --whole-table" in done.err) == (2, True)
    assert json.loads(reconciler("repair", "files", "--whole-table").out)["data"]["data-collections"] == ["db.files"]
