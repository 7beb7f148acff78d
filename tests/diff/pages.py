"""Checks in a real browser that a page can be read and signed, on a phone and on paper."""

import base64

WIDTHS = {"phone": 360, "paper": 680}
"""In CSS pixels. That of paper is A4 less its margins."""
CONDITIONS = "Only once paid_at is loaded again, and the three amounts are mended. " * 8 + "\nSigned at last."

_CUT_OFF = """
    const width = arguments[0];
    return [...document.querySelectorAll("main *")].filter((element) => {
        const box = element.getBoundingClientRect();
        const clips = !element.closest("svg") && getComputedStyle(element).overflow != "visible";
        const hides = element.scrollWidth > element.clientWidth + 1 || element.scrollHeight > element.clientHeight + 1;
        return box.width && (box.left < 0 || box.right > width + 1 || (clips && hides));
    }).map((element) => element.outerHTML.slice(0, 100))"""


def show(browser, path, width, media=""):
    metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
    browser.get(path.as_uri())


def check_page(browser, path, medium):
    show(browser, path, WIDTHS[medium])
    conditions = browser.find_elements("css selector", "#sign-off textarea")[-1]
    conditions.clear()
    conditions.click()
    browser.execute_cdp_cmd("Input.insertText", {"text": CONDITIONS})
    browser.find_elements("css selector", "#sign-off input")[1].click()

    show(browser, path, WIDTHS[medium], "print" if medium == "paper" else "")
    conditions = browser.find_elements("css selector", "#sign-off textarea")[-1]
    assert conditions.get_property("value") == CONDITIONS
    assert [box.is_selected() for box in browser.find_elements("css selector", "#sign-off input")] == [0, 1, 0]
    browser.execute_script("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    assert browser.execute_script(_CUT_OFF, WIDTHS[medium]) == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= WIDTHS[medium]
    if medium == "paper":
        printed = "const s = getComputedStyle(arguments[0].parentNode, '::after'); return [s.visibility, s.content]"
        visibility, text = browser.execute_script(printed, conditions)
        assert visibility == "visible" and "Signed at last." in text
        assert base64.b64decode(browser.print_page()).startswith(b"%PDF")
    assert browser.get_log("browser") == []
