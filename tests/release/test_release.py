"""Holds the product to what each release offered. Never edit a record: mend the product, or keep the old name too."""

from pathlib import Path

import pytest

from tests.release.surface import PARTS, breaks

RECORDS = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.mark.parametrize("part", [pytest.param(p, marks=[pytest.mark.slow] * (p == "run")) for p in PARTS])
def test_what_was_released_still_holds(part):
    current = set(PARTS[part]())

    assert RECORDS
    for record in RECORDS:
        lines = record.read_text().splitlines()
        released = {line for line in lines if line.removeprefix("needs ").startswith(f"{part} ")}
        assert released
        assert breaks(released, current) == []


RELEASED = {"command key", "command key: --null", "needs command key: argument 1", "route POST /m: body  is object"}


@pytest.mark.parametrize(
    ("added", "removed", "allowed"),
    [
        ({"command key: --live"}, set(), True),
        ({"command init", "needs command init: --url"}, set(), True),
        (set(), {"needs command key: argument 1"}, True),
        (set(), {"command key: --null"}, False),
        ({"needs command key: --live"}, set(), False),
        ({"needs route POST /m: body .state"}, set(), False),
    ],
)
def test_growth_passes_and_a_removal_or_a_new_need_fails(added, removed, allowed):
    assert (breaks(RELEASED, RELEASED - removed | added) == []) == allowed
