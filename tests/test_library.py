"""The library as docs/library.md shows it, in a script, in threads and under pytest."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from reconciler import ConfigError, DatabaseError, run_diff, run_sweep, run_verify
from tests.verify.shop import config_of, saved, sqlite

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/library.md").read_text(), re.DOTALL)
ORDERS = """
    CREATE TABLE {0} (id int PRIMARY KEY, updated_at timestamp);
    INSERT INTO {0} VALUES (1, '2025-01-01'), (2, '2025-06-01');"""


def example(name):
    defined = {}
    for code in EXAMPLES:
        exec(code, defined)
    return defined[name]


@pytest.fixture
def config(tmp_path):
    source, copy = (sqlite(tmp_path / name, ORDERS.format("orders")) for name in ("source.db", "copy.db"))
    return config_of(source, copy, grace="0s")


def test_the_task_in_the_docs(config, tmp_path):
    task, path = example("check_orders"), str(saved(config, tmp_path))
    assert task(path) == {"shop.orders": 2}
    sqlite(tmp_path / "copy.db", "DELETE FROM orders WHERE id = 2")
    with pytest.raises(RuntimeError, match=r"'shop.orders': 'diverged'.*'2'"):
        task(path)
    sqlite(tmp_path / "copy.db", "DROP TABLE orders")
    with pytest.raises(RuntimeError, match="'error'"):
        task(path)


def test_the_assertion_in_the_docs(tmp_path, monkeypatch):
    check = example("test_the_new_model_gives_the_same_rows")
    monkeypatch.setenv(
        "WAREHOUSE_URL", sqlite(tmp_path / "dwh.db", ORDERS.format("orders") + ORDERS.format("orders_v2"))
    )
    check()
    sqlite(tmp_path / "dwh.db", "DELETE FROM orders_v2 WHERE id = 2")
    with pytest.raises(AssertionError, match="1 of 2 rows differs"):
        check()


def test_in_threads_at_once(config, tmp_path):
    sqlite(tmp_path / "copy.db", "DELETE FROM orders WHERE id = 2")
    calls = [
        lambda: run_sweep(config, tables=["shop.orders"]).tables[0].missing,
        lambda: run_diff("orders", config=config, since=date(2025, 3, 1)).missing,
        lambda: run_verify(config).tables[0].report.missing,
    ]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda call: call(), calls * 2)) == [1] * 6


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: run_sweep("none.yaml"), ConfigError, "No such file"),
        (lambda _: run_verify({"pipelines": {}}), ConfigError, "pipelines"),
        (lambda config: run_sweep(config, "shop.order"), ConfigError, "did you mean shop.orders"),
        (lambda config: run_verify(config, out="evidence.pdf"), ConfigError, "names no format"),
        (lambda config: run_diff("orders", config=config, keys=["id"]), ConfigError, "did you mean key"),
        (lambda config: run_diff("orders", config=config, precision="ns"), ConfigError, "s, ms or us"),
        (lambda _: run_diff("sqlite:///none.db", "a", "sqlite:///none.db", "b"), DatabaseError, "there is no file"),
    ],
)
def test_errors_are_our_own(config, call, error, message):
    with pytest.raises(error, match=message):
        call(config)


_SCRIPT = """
import gc, logging, multiprocessing, os, signal, sys, threading, warnings
import reconciler
assert not {"duckdb", "httpx", "pyarrow", "pydantic"} & sys.modules.keys()
from reconciler import Client, logs, run_diff, run_sweep, run_verify

def state():
    hooks = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), sys.excepthook, threading.excepthook
    root = logging.getLogger()
    process = dict(os.environ), os.getcwd(), os.nice(0), gc.get_threshold(), multiprocessing.active_children()
    return hooks, list(root.handlers), root.level, warnings.showwarning, process, logs.scrub("pw-of-the-api")

before = state()
assert not run_sweep(sys.argv[1]).ok
assert run_diff("orders", config=sys.argv[1]).missing == 1
assert run_verify(sys.argv[1]).outcome == "different"
assert state() == before
"""


@pytest.mark.slow
def test_a_script_with_no_guard_prints_nothing_and_changes_nothing(config, tmp_path):
    sqlite(tmp_path / "copy.db", "DELETE FROM orders WHERE id = 2")
    sqlite(tmp_path / "source.db", "CREATE TABLE lost (id int PRIMARY KEY)")
    (tmp_path / "script.py").write_text(_SCRIPT)
    path = saved(config | {"api_token": "pw-of-the-api"}, tmp_path)
    run = subprocess.run([sys.executable, tmp_path / "script.py", path], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
