"""The simulation's first seeds; `make soak` runs 10,000. A failure names its seed, which `--first` runs again."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation import breaks
from tests.simulation.checker import VerdictError
from tests.simulation.runs import run

SEEDS_PER_TEST = 500
SEEDS_THAT_CATCH_RARE_BREAKS = (1327, 7149, 8950)
CAUGHT_BY = {
    "an_early_ack_is_dropped": 35,
    "an_early_ack_of_a_tie_is_dropped": 50,
    "timestamps_decide_deadlines_in_a_backlog": 105,
    "timestamps_decide_where_lost_acks_end": 118,
    "a_read_overtakes_the_changes_that_it_saw": 684,
    "deadlines_go_by_our_own_clock": 341,
    "an_absent_row_counts_as_not_moved": 128,
    "an_ack_heals_what_a_read_found": 1696,
}
"""Seeds to try first, which saves minutes."""

pytestmark = pytest.mark.slow


def failures(seeds, tally):
    for seed in seeds:
        try:
            tally.update(run(seed))
        except VerdictError as error:
            yield f"seed {seed}: {error}"


@pytest.mark.parametrize("first", range(0, 4 * SEEDS_PER_TEST, SEEDS_PER_TEST))
def test_verdicts_are_true_and_loss_is_found_and_heals(first):
    tally = Counter()
    assert list(failures(range(first, first + SEEDS_PER_TEST), tally)) == []
    assert min(tally["healthy runs"], tally["found"]) > SEEDS_PER_TEST // 5


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(513, id="the loader gets a hot key's events, and we no longer do"),
        pytest.param(2100, id="two servers send one key out of order"),
        pytest.param(2442, id="a look-up falls between the delete and the insert of a row that moves"),
        pytest.param(5926, id="a suspect's first event is no insert, and explains no other new row"),
        pytest.param(6877, id="after a crash, a replica does not yet show the last event's change"),
        pytest.param(2753, id="a version from before a gap comes back behind a lost delete"),
        pytest.param(7435, id="a truncate lies between two changes of one batch"),
        pytest.param(8514, id="a table is truncated during a second scan, before the first look-up"),
        pytest.param(8260, id="the sink moves twice in a moment, and then stands still for long"),
    ],
)
def test_a_rare_story(seed):
    assert list(failures([seed], Counter())) == []


@pytest.mark.parametrize(
    "break_rule",
    [pytest.param(one, id=f"rule {rule}: {one.__name__}") for rule, ways in breaks.BY_RULE.items() for one in ways],
)
def test_a_broken_rule_fails_the_simulation(break_rule, monkeypatch):
    break_rule(monkeypatch.setattr)
    first = CAUGHT_BY.get(break_rule.__name__, 0)
    assert next(failures([first, *SEEDS_THAT_CATCH_RARE_BREAKS, *range(3000)], Counter()), None)


def test_the_checker_shares_no_code_with_the_product():
    for module in ("checker", "facts", "oracle", "setup", "world"):
        source = Path(__file__).with_name(f"{module}.py").read_text()
        imported = set(re.findall(r"^(?:from|import) ((?:reconciler|connectors|tests)[\w.]*)", source, re.MULTILINE))
        assert imported <= {"tests.simulation.setup", "tests.simulation.facts", "tests.simulation.oracle"}
