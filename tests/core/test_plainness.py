"""The rules stay small enough to read beside docs/verdicts.md, and cite it."""

import ast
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


def test_each_function_that_the_docs_name_for_a_rule_cites_that_rule():
    code, page = "".join(sources("verdict").values()), (ROOT / "docs" / "verdicts.md").read_text()
    rows = re.findall(r"^\| (\d) \|.*\| (`.*`) \|$", page, re.MULTILINE)
    assert [int(rule) for rule, _ in rows] == list(range(1, 10))
    docstrings = {
        node.name: ast.get_docstring(node) or "" for node in ast.parse(code).body if isinstance(node, ast.FunctionDef)
    }
    for rule, names in rows:
        for name in re.findall(r"`(\w+)`", names):
            assert re.match(rf"Rules? [\d and]*{rule}", docstrings[name]), name
