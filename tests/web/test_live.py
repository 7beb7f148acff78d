"""Live reads, bulk mutes and the trend, through the API and the commands of a real daemon."""

import pytest

from reconciler.client import Client
from reconciler.core.errors import UnavailableError
from tests.cli.invoking import reconciler
from tests.web.shop import Shop

pytestmark = pytest.mark.slow

TABLES = ["orders", "kept", "bulk", "steps"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    settings = {"kept": {"deletes": "ignore"}, "orders": {"compare_columns": "all"}}
    with Shop(tmp_path_factory.mktemp("shop"), TABLES, absent=["gone"], tables=settings) as daemon:
        for table in TABLES:
            daemon.wait_for_table(table, verdict="ok", sweeping=False)
        yield daemon


def test_a_live_read_tells_what_both_databases_hold_now_and_makes_no_finding(shop):
    shop.damage(
        "DELETE FROM orders WHERE id = 2; UPDATE orders SET updated_at = '2026-01-01 00:00:00' WHERE id = 3;"
        "UPDATE orders SET email = 'hush' WHERE id = 4; INSERT INTO orders (id) VALUES (99);"
        "INSERT INTO kept (id) VALUES (99)"
    )
    answers = {key: shop.ask(f"/api/v1/key?table=orders&key={key}&live=true") for key in (1, 2, 3, 4, 99, 404)}
    assert {key: (a.json["state"], a.json["suspect"]) for key, a in answers.items()} == {
        1: ("synced", False),
        2: ("missing", True),
        3: ("stale", True),
        4: ("differs", True),
        99: ("extra", True),
        404: ("synced", False),
    }
    assert (answers[404].json["source"], answers[404].json["warehouse"]) == (None, None)
    assert answers[4].json["differing_columns"] == ["email"] and "hush" not in answers[4].text
    assert shop.tables()["orders"]["verdict"] == "ok"
    assert "not compared" in reconciler("key", "kept", 99, "--live", "--url", shop.url).out
    lines = reconciler("key", "orders", 4, "--live", "--url", shop.url).out.splitlines()
    assert ["email", "(hidden)", "(hidden)", "differs"] in map(str.split, lines)


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("orders&key=1", 404, "add --live"),
        ("orders&key=one", 400, "cannot be a value of id"),
        ("orders&key=one&live=true", 400, "cannot be a value of id"),
        ("gone&key=1", 503, "cannot be checked"),
        ("gone&key=1&live=true", 503, "cannot be read"),
    ],
)
def test_a_key_without_an_answer_says_why(shop, query, status, words):
    answer = shop.ask(f"/api/v1/key?table={query}")
    assert (answer.status, words in answer.json["error"]) == (status, True), answer.text


def test_live_reads_stop_at_the_look_up_budget(tmp_path):
    with Shop(tmp_path, ["orders"], lookups={"max_keys_per_minute": 2}) as shop, Client(shop.url) as client:
        shop.wait_for_table(verdict="ok")
        assert client.key("orders", 1, live=True).state == "synced"
        with pytest.raises(UnavailableError, match="max_keys_per_minute is spent"):
            for _ in range(10):
                client.key("orders", 1, live=True)


def test_mute_all_takes_filters_and_a_time(shop):
    def mute(*options):
        return reconciler("mute", "bulk", "--all", "--for", "1d", "--url", shop.url, "--json", "--reason", *options)

    shop.damage("DELETE FROM bulk WHERE id IN (1, 2); INSERT INTO bulk (id) VALUES (99)")
    shop.sweep("bulk", diff_count=3)
    shop.damage("DELETE FROM bulk WHERE id = 3")
    shop.sweep("bulk", diff_count=4)
    found_at = shop.story("bulk", 3)["found_at"]
    assert mute("old", "--older-than", "1h").json == mute("other", "--cause", "not_loaded").json == {"muted": 0}
    assert mute("first", "--state", "missing", "--found-before", found_at).json == {"muted": 2}
    assert mute("rest").json == {"muted": 2}
    assert shop.muted("bulk") == {1: "first", 2: "first", 3: "rest", 99: "rest"}
    assert "found_before: 'soon'" in mute("x", "--found-before", "soon").err
    assert (
        "filters go with all" in reconciler("mute", "bulk", 1, "--clear", "--cause", "unknown", "--url", shop.url).err
    )


def test_a_long_mute_goes_in_steps_shows_progress_and_exits_0(shop, monkeypatch):
    monkeypatch.setattr("reconciler.client.KEYS_PER_STEP", 7)
    shop.damage("DELETE FROM steps")
    shop.sweep("steps", diff_count=20)
    done = reconciler("mute", "steps", "--all", "--for", "1d", "--reason", "x", "--url", shop.url)
    assert (done.status, done.out, done.err) == (0, "Muted 20 findings.\n", "7 muted so far\n14 muted so far\n")
    assert reconciler("mute", "steps", "--clear", "--url", shop.url).out == "Unmuted 20 findings.\n"


def test_the_trend_outlives_a_restart(tmp_path):
    def counts():
        return [point.diff_count for point in client.trend("orders")]

    with Shop(tmp_path, ["orders"]) as shop, Client(shop.url) as client:
        shop.damage("DELETE FROM orders WHERE id < 3")
        shop.sweep("orders", diff_count=2)
        shop.wait(lambda: 2 in counts()[:-1], "a stored sample")
        shop.kill()
        shop.damage("INSERT INTO orders (id, updated_at) VALUES (1, '2026-03-01 10:00:00'), (2, '2026-03-01 10:00:00')")
        shop.start()
        shop.sweep("orders", diff_count=0, verdict="ok")
        assert 2 in counts() and counts()[-1] == 0
        moments = [point.at for point in client.trend("orders")]
        assert moments == sorted(set(moments))


def test_sample_rows_of_a_table_with_no_key_hold_only_the_values_that_are_allowed(tmp_path):
    shop = Shop(tmp_path, [], show_values="total")
    shop.damage(
        f"ATTACH '{tmp_path}/source.db' AS source; CREATE TABLE logs (total INTEGER, email TEXT);"
        "CREATE TABLE source.logs (total INTEGER, email TEXT); INSERT INTO source.logs VALUES (5, 'hush')"
    )
    with shop:
        shop.wait_for_table("logs", sample_rows=[{"state": "missing", "values": {"total": "5"}}])
        assert "total=5" in shop.ask("/?table=logs").text and "hush" not in shop.ask("/?table=logs").text
