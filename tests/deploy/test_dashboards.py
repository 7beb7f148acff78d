import json
import re
import subprocess

import pytest

from grafana.boards import render
from tests.deploy.monitoring import BOARDS, PANELS, filled
from tests.stack.programs import program

pytestmark = pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")


def test_the_committed_json_is_what_the_generator_writes():
    assert {name: json.loads(text) for name, text in render().items()} == BOARDS, "run make dashboards"


def test_every_panel_is_described_and_follows_the_variables():
    for _, panel in PANELS:
        assert panel["title"] and panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            assert all('{job=~"$job", instance=~"$instance"' in each for each in re.findall(r"\{.*?\}", target["expr"]))


@pytest.mark.stack
def test_zero_findings_are_not_drawn_for_a_table_that_is_not_fully_checked(tmp_path):
    tables = {"ok": ("ok", 0), "behind": ("not judging", 0), "muted": ("partial", 0), "lost": ("diverged", 3)}
    series = [
        {"series": f'cdc_reconciler_{name}{{job="j",instance="i",pipeline="p",table="{table}"{m}}}', "values": str(n)}
        for table, (verdict, findings) in tables.items()
        for name, m, n in (
            ("table_verdict", f',verdict="{verdict}"', 1),
            ("divergent_keys", "", findings),
            ("diff_percent", "", findings),
            ("table_new", "", 0),
        )
    ]
    drawn = [{"labels": f'{{pipeline="p",table="{table}"}}', "value": tables[table][-1]} for table in ("ok", "lost")]
    [listing] = [panel for _, panel in PANELS if panel["title"] == "Tables, worst first"]
    checks = [
        {"expr": filled(target["expr"], pipeline=".+"), "exp_samples": drawn} for target in listing["targets"][:2]
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"tests": [test]}))
    checked = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
