"""The rules stay small enough to read beside docs/verdicts.md, and cite it."""

import re
from pathlib import Path

from radon.complexity import cc_visit

ROOT = Path(__file__).parents[2]
MAX_COMPLEXITY = 16


def sources(*packages):
    return {path: path.read_text() for package in packages for path in (ROOT / "reconciler" / package).glob("*.py")}


def test_no_function_of_the_rules_or_the_ledger_branches_too_much():
    blocks = [(path.name, block) for path, text in sources("verdict", "ledger").items() for block in cc_visit(text)]
    assert len(blocks) > 100
    assert {
        f"{name} {block.name}": block.complexity for name, block in blocks if block.complexity > MAX_COMPLEXITY
    } == {}


def test_each_rule_of_the_fold_is_cited_by_a_function():
    cited = {int(n) for text in sources("verdict").values() for n in re.findall(r'    """Rules? (\d+)', text)}
    assert cited >= set(range(1, 10)) - {5}
