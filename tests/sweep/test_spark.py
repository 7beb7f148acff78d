"""What is particular to the Spark engine. The other sweep tests run on both engines."""

import json
import os
import subprocess
import sys

import duckdb
import pytest

from tests.diff.commands import exported, report_of
from tests.diff.planting import plant
from tests.e2e.watching import Watcher
from tests.stack.hosts import descendants
from tests.stack.server import PASSWORD
from tests.stack.waiting import wait_for
from tests.sweep.sweeping import Sweeper, fill_orders


@pytest.mark.stack
def test_the_executors_are_other_processes(spark):
    wait_for(lambda: len(descendants("ExecutorBackend")) == 2, "two executors")


def test_a_report_is_the_same_on_both_engines(spark, mysql, postgres, tmp_path):
    planted = plant(100, every_type=True)
    mysql.execute(";".join(["SET time_zone = '+00:00'", *planted.statements("mysql", "old", "t")]))
    postgres.execute(";".join(planted.statements("postgres", "new", "t")))
    sides = (mysql.url, "t", postgres.url, "t", "--key", ",".join(planted.key))
    local, on_spark = (
        report_of(*sides, "--engine", engine, "--out", tmp_path / f"{engine}.jsonl") for engine in ("local", "spark")
    )
    assert exported(tmp_path / "spark.jsonl") == planted.found
    assert on_spark | {"generated_at": None} == local | {"generated_at": None}


def test_no_password_reaches_sparks_logs_or_what_its_ui_shows(mysql, postgres, tmp_path):
    """The event log is what the UI is drawn from."""
    fill_orders(mysql, postgres, range(5), range(4))
    (tmp_path / "events").mkdir()
    settings = {
        "spark.log.level": "DEBUG",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(tmp_path / "events"),
    }
    config = Sweeper(tmp_path, "spark", settings).config(mysql, postgres)
    command = [sys.executable, "-m", "reconciler", "sweep", "-c", config, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert json.loads(done.stdout)["tables"][0]["missing"] == 1
    events = "".join(path.read_text() for path in (tmp_path / "events").rglob("events*"))
    assert "SparkListenerTaskEnd" in events
    assert "DEBUG" in done.stderr
    assert PASSWORD in mysql.url
    assert PASSWORD not in events + done.stderr


def test_the_daemon_sweeps_on_spark(mysql, postgres, tmp_path):
    fill_orders(mysql, postgres, range(5), range(4))
    settings = {"source": mysql.url, "warehouse": postgres.url, "grace": "0s", "sweep": {"engine": "spark"}}
    with Watcher(tmp_path, **settings) as daemon:
        daemon.wait_for_table(missing=1, source_rows=5)
        daemon.stop()


@pytest.mark.slow
@pytest.mark.parametrize(("lacking", "fix"), [("java", "install Java 17"), ("pyspark", 'pip install ".[spark]"')])
def test_what_is_not_installed_names_its_fix(tmp_path, lacking, fix):
    script = "import sys; from reconciler.cli.main import main; main()"
    if lacking == "pyspark":
        script = "import sys; sys.modules['pyspark'] = None; " + script
    sides = (f"duckdb:///{tmp_path}/a.duckdb", "SELECT 1 AS id") * 2
    duckdb.connect(tmp_path / "a.duckdb").close()
    command = [sys.executable, "-c", script, "diff", *sides, "--key", "id", "--engine", "spark"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"JAVA_HOME": str(tmp_path)})
    assert (done.returncode, fix in done.stderr) == (2, True), done.stderr
