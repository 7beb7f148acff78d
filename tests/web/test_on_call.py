"""The page in Chromium on a real daemon, as someone who is paged at night uses it."""
# ruff: noqa: F811

import re
import shlex

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from reconciler.core.versions import SECOND, from_text, iso
from tests.cli.invoking import reconciler
from tests.stack.browser import browser, follow, press, shown  # noqa: F401
from tests.stack.waiting import wait_for
from tests.web.shop import Shop

pytestmark = pytest.mark.stack

LONG_NAME = "customer_subscription_invoice_line_items_archive_2026"
TABLES = ["slow", "keys", "values", "growing", "bulk", "aged", "quiet", "forms", "it's odd", "typed", LONG_NAME]
SETTINGS = {
    "slow": {"sweep": {"confirm_after": "1h"}},
    "values": {"compare_columns": "total, email", "show_values": "total, note"},
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("shop"), TABLES, absent=["gone"], tables=SETTINGS) as daemon:
        for table in TABLES:
            daemon.wait_for_table(table, verdict="ok", sweeping=False)
        yield daemon


def lose(shop, table, ids, findings):
    shop.damage(f'DELETE FROM "{table}" WHERE id IN ({ids})')
    shop.recheck(table)
    shop.wait_for_table(table, sweeping=False, diff_count=findings)


def heading(browser):
    return browser.find_element(By.TAG_NAME, "h1").text


def is_green(browser):
    return bool(browser.find_elements(By.CSS_SELECTOR, ".good"))


def fill(browser, **fields):
    for name, value in fields.items():
        field = browser.find_element(By.NAME, name.rstrip("_"))
        field.clear()
        field.send_keys(value)


def find(browser, shop, table, key):
    browser.get(shop.url)
    Select(browser.find_element(By.NAME, "table")).select_by_visible_text(f"shop.{table}")
    fill(browser, find=key)
    press(browser, "Find key")
    return shown(browser)


def test_a_suspect_is_being_confirmed_and_a_recheck_is_queued_meanwhile(browser, shop):
    shop.damage("DELETE FROM slow WHERE id = 3")
    shop.sweep("slow", sweeping=True, suspects=1)
    assert "Change nothing yet" in find(browser, shop, "slow", "3")
    assert heading(browser) == "id = 3 being confirmed" and not is_green(browser)
    assert (shop.story("slow", 3)["suspect"], shop.story("slow", 3)["state"]) == (True, "unverified")

    press(browser, "Sweep now")
    assert "A sweep of this table is queued" in shown(browser) and heading(browser).startswith("id = 3")
    follow(browser, "shop.slow")
    press(browser, "Sweep now")
    assert "A sweep of this table is queued" in shown(browser)


def test_five_kinds_of_key_get_five_answers(browser, shop):
    lose(shop, "keys", "2", findings=1)
    shop.damage("INSERT INTO keys VALUES (2, 20, '', '', '2026-03-01 10:00:00')")
    browser.get(f"{shop.url}/?table=keys&key=2&live=true")
    assert heading(browser) == "id = 2 synced"
    shop.sweep("keys", diff_count=0)

    for healthy_or_healed in "12":
        assert "Both databases hold this row now" in find(browser, shop, "keys", healthy_or_healed)
        assert is_green(browser)
    assert "Neither database holds this key" in find(browser, shop, "keys", "999") and not is_green(browser)
    assert "1o cannot be a value of id, which is integer" in find(browser, shop, "keys", "1o")
    assert "shop.gone cannot be read" in find(browser, shop, "gone", "1") and not is_green(browser)


def test_both_rows_stand_side_by_side_with_only_the_values_that_the_config_allows(browser, shop):
    shop.damage("UPDATE \"values\" SET total = 7, email = 'secret@example.com', note = '<b>x</b>' WHERE id = 1")
    find(browser, shop, "values", "1")
    assert heading(browser) == "id = 1 being confirmed"
    rows = [
        [cell.text for cell in row.find_elements(By.TAG_NAME, "td")]
        for row in browser.find_elements(By.CSS_SELECTOR, "tbody tr")
    ]
    assert rows == [
        ["updated_at", "2026-03-01T10:00:00.000000Z", "2026-03-01T10:00:00.000000Z", "same"],
        ["total", "10", "7", "differs"],
        ["email", "(hidden)", "(hidden)", "differs"],
        ["note", "a", "<b>x</b>", "not compared"],
    ]
    assert "example.com" not in browser.page_source


def test_a_chart_and_a_sentence_say_when_it_began_and_that_it_grows(browser, shop):
    lose(shop, "growing", "1, 2, 3", findings=3)
    wait_for(lambda: len(shop.ask("/api/v1/trend?table=growing").json["points"]) > 1, "a sample")
    wait_for(lambda: "at most 3" in shop.ask("/?q=growing").text, "a sample of the findings")
    browser.get(f"{shop.url}/?q=growing")
    assert browser.find_element(By.CSS_SELECTOR, "td .bars").size["height"] > 0
    follow(browser, "shop.growing")
    assert re.search(r"The findings began at .* UTC .*, and are (growing: from 0 to 3|steady: 3 now)", shown(browser))
    assert browser.find_element(By.CSS_SELECTOR, "figure .bars").size["height"] > 50
    follow(browser, "7d")
    assert "last 7d: at most 3" in browser.find_element(By.CSS_SELECTOR, "figure svg").get_attribute("aria-label")


def test_mute_all_takes_what_the_filter_showed_and_unmute_all_asks_first(browser, shop):
    shop.damage("UPDATE bulk SET updated_at = '2026-01-01 00:00:00' WHERE id = 9")
    lose(shop, "bulk", "1, 2, 3, 4", findings=5)
    shop.ask("/api/v1/mute", {"table": "bulk", "keys": [["1"]], "for": "1d", "reason": "earlier"})
    browser.get(f"{shop.url}/?table=bulk&state=missing")
    # One heals, which leaves room within the count for the one that is found later.
    shop.damage("INSERT INTO bulk VALUES (4, 40, '', '', '2026-03-01 10:00:00')")
    lose(shop, "bulk", "5, 6", findings=5)
    fill(browser, reason="tonight")
    press(browser, "Mute all 3")
    assert "Muted 2 findings." in shown(browser)
    assert shop.muted("bulk") == {1: "earlier", 2: "tonight", 3: "tonight"}

    press(browser, "Unmute all")
    assert heading(browser) == "Unmute 3 findings?" and "earlier (1 finding)" in shown(browser)
    press(browser, "Cancel")
    assert len(shop.muted("bulk")) == 3
    press(browser, "Unmute all")
    press(browser, "Yes, unmute 3 findings")
    assert shop.muted("bulk") == {}


def test_an_age_filter_mutes_what_it_listed_however_long_the_page_stood(shop):
    lose(shop, "aged", "1", findings=1)
    story = shop.story("aged", 1)
    shown_at = from_text(story["found_at"]) + 1
    age = f"{(shown_at - from_text(story['since'])) // SECOND + 2}s"
    wait_for(lambda: not shop.findings(table="aged", newer_than=age), "the key to outgrow the filter")
    form = f"table=aged&all=true&count=1&for=1d&reason=x&found_before={iso(shown_at)}"
    shop.ask("/mute", f"{form}&older_than={age}")
    assert shop.muted("aged") == {}
    shop.ask("/mute", f"{form}&newer_than={age}")
    assert shop.muted("aged") == {1: "x"}


def test_a_muted_table_is_not_green_and_a_table_in_error_has_no_percent(browser, shop):
    lose(shop, "quiet", "1", findings=1)
    browser.get(f"{shop.url}/?table=quiet")
    fill(browser, reason="known")
    press(browser, "Mute 1 finding")
    for table, verdict in (("quiet", "partial"), ("gone", "error")):
        for address in (f"/?table={table}", f"/?q={table}"):
            browser.get(shop.url + address)
            assert verdict in shown(browser) and "%" not in shown(browser) and not is_green(browser)


@pytest.mark.parametrize(
    ("address", "typed", "button", "wrong", "cause"),
    [
        ("table=forms", {"older_than": "5"}, "Filter", "older_than", "'5' is not a duration"),
        ("table=forms", {"find": "7x"}, "Find key", "find", "7x cannot be a value of id"),
        ("table=forms", {"for_": "soon", "reason": "kept"}, "Mute all 2", "for", "'soon' is not a duration"),
        ("table=forms&key=1", {"for_": "0s", "reason": "kept"}, "Mute", "for", "must be longer than 0s"),
    ],
)
def test_bad_input_brings_the_form_again_with_the_cause(browser, shop, address, typed, button, wrong, cause):
    lose(shop, "forms", "1, 2", findings=2)
    browser.get(f"{shop.url}/?{address}")
    fill(browser, **typed)
    press(browser, button)
    assert cause in browser.find_element(By.ID, "problem").text
    assert {name: browser.find_element(By.NAME, name.rstrip("_")).get_attribute("value") for name in typed} == typed
    wait_for(lambda: browser.switch_to.active_element.get_attribute("name") == wrong, "the focus")
    assert shop.muted("forms") == {}


def test_every_view_fits_a_phone(browser, shop):
    lose(shop, LONG_NAME, "1, 2", findings=2)
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    too_wide = """return [...document.querySelectorAll('body *')]
        .filter(e => e.getBoundingClientRect().right > 360.5).map(e => e.outerHTML.slice(0, 80))"""
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        for address in ("", "view=stuck", f"table={LONG_NAME}", f"table={LONG_NAME}&key=1", "table=values&key=2"):
            browser.get(f"{shop.url}/?{address}")
            assert browser.execute_script(too_wide) == [], address
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_key_is_reached_and_muted_by_keyboard_alone(browser, shop):
    def keys(*pressed):
        ActionChains(browser).send_keys(*pressed).perform()

    def tab_to(name):
        for _ in range(60):
            keys(Keys.TAB)
            focused = browser.switch_to.active_element
            if name in (focused.text, focused.get_attribute("name")):
                assert focused.value_of_css_property("outline-style") == "solid"
                return
        pytest.fail(f"Tab never reaches {name}")

    lose(shop, "typed", "7", findings=1)
    browser.get(f"{shop.url}/?q=typed")
    tab_to("Skip to the content")
    for link, title in (("shop.typed", "shop.typed"), ("7", "7 in shop.typed")):
        tab_to(link)
        keys(Keys.ENTER)
        wait_for(lambda title=title: browser.title.startswith(title), "the next page")
    tab_to("reason")
    keys("by keyboard", Keys.ENTER)
    wait_for(lambda: shop.muted("typed") == {7: "by keyboard"}, "the mute")


def test_each_command_that_is_printed_runs_as_it_stands(browser, shop):
    table = "it's odd"
    shop.damage(f"INSERT INTO \"{table}\" VALUES (99, 0, '', '', NULL)")
    lose(shop, table, "1", findings=2)
    shop.damage(f'DELETE FROM "{table}" WHERE id = 2')
    printed = []
    for address in ("", "&key=1", "&key=99", "&key=2"):
        browser.get(f"{shop.url}/?table={table}{address}")
        (command,) = browser.find_elements(By.TAG_NAME, "pre")
        printed.append(command.text)
    for words in (["status", table], ["key", table, 1], ["repair", table], ["repair", table, "--whole-table"]):
        done = reconciler(*words, "--url", shop.url)
        commands = re.findall(r"^  (reconciler [^|\n]*)", done.out + done.err, re.MULTILINE)
        assert commands and ("--whole-table" in commands[0]) == ("--whole-table" in words)
        printed += commands
    for command in dict.fromkeys(printed):
        done = reconciler(*shlex.split(command)[1:])
        assert done.status == 0 and done.out, (command, done.err)
