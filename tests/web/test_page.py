"""The page in Chromium, on states and texts that are hard to come by. tests/demo has it on the real daemon."""
# ruff: noqa: F811

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from tests.stack.browser import browser, follow, press, shown  # noqa: F401
from tests.web.scripted import ODD_TEXT, served, shop

pytestmark = pytest.mark.stack


@pytest.fixture
def daemon():
    with served(shop()) as started:
        yield started


def keys(browser):
    return [link.text for link in browser.find_elements(By.CSS_SELECTOR, "a.key")]


def test_filters_survive_paging_and_sharing(browser, daemon):
    for number in range(100, 250):
        daemon.service.find("orders", str(number), state="stale")
    browser.get(f"{daemon.url}/?table=shop.orders")
    Select(browser.find_element(By.NAME, "state")).select_by_visible_text("stale")
    press(browser, "Filter")
    follow(browser, "Next page")
    browser.get(browser.current_url)
    assert keys(browser) == [str(number) for number in range(200, 250)]
    assert Select(browser.find_element(By.NAME, "state")).first_selected_option.text == "stale"


@pytest.mark.parametrize(
    ("table", "typed", "words"),
    [
        ("orders", " 7 ", "id = 7"),
        ("items", "2, NULL", "2, NULL stale"),
        ("orders", "404", "no record of this key"),
    ],
)
def test_a_key_is_found_as_typed(browser, daemon, table, typed, words):
    browser.get(daemon.url)
    Select(browser.find_element(By.NAME, "table")).select_by_visible_text(f"shop.{table}")
    browser.find_element(By.NAME, "find").send_keys(typed)
    press(browser, "Find key")
    assert words in shown(browser)


def test_odd_text_stays_text_and_can_be_muted(browser, daemon):
    daemon.service.add("<i>t</i>", daemon.service.plan(f"shop.{ODD_TEXT}").key)
    daemon.service.find("<i>t</i>", ODD_TEXT, error=ODD_TEXT)
    browser.get_log("browser")
    browser.get(daemon.url)
    follow(browser, "shop.<i>t</i>")
    follow(browser, keys(browser)[0])
    browser.find_element(By.NAME, "reason").send_keys("<i>known</i> é")
    press(browser, "Mute")
    assert daemon.service.key("shop.<i>t</i>", [ODD_TEXT]).mute_reason == "<i>known</i> é"
    assert "<i>known</i> é" in shown(browser) and "rejected the row: <b>[red]" in shown(browser)
    assert browser.find_elements(By.CSS_SELECTOR, "main i, main b, script") == []
    assert browser.get_log("browser") == []


def test_what_cannot_be_judged_does_not_look_clean(browser, daemon):
    daemon.service.add("gone", judging=False, not_judging_because="catching up", diff_percent=None, tracked_keys=None)
    daemon.service.own.pipelines["shop"].up["warehouse"] = False
    browser.get(f"{daemon.url}/?q=GONE")
    (row,) = browser.find_elements(By.CSS_SELECTOR, "tbody tr")
    assert "not judging: catching up" in row.text and "0%" not in row.text and "none" not in row.text
    assert "shop: warehouse does not answer" in shown(browser)


def test_a_whole_table_is_muted_unmuted_and_swept_behind_a_token(browser):
    with served(shop(), api_token="s3cret") as daemon:
        browser.get(f"http://anyone:s3cret@127.0.0.1:{daemon.port}/")
        browser.get(f"{daemon.url}/?table=shop.orders")
        browser.find_element(By.NAME, "reason").send_keys("adopting")
        press(browser, "Mute all 4")
        assert keys(browser) == ["7", "8", "9", "10"] and "adopting" in shown(browser)
        press(browser, "Unmute all")
        press(browser, "Yes, unmute 4 findings")
        press(browser, "Sweep now")
        assert (daemon.service.tables()[-1].diff_count, daemon.service.rechecked) == (4, ["shop.orders"])
