from collections import defaultdict

import pytest

from reconciler.sweep import methods, ranges
from reconciler.sweep.local import LocalScan
from reconciler.sweep.spark_context import spark_context
from tests.sweep.sweeping import Sweeper


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    """Two executors, each a process of its own. Sweeps in this process find it running, and share it."""
    directory = tmp_path_factory.mktemp("spark")
    settings = {"spark.master": "local-cluster[2,1,1024]", "spark.executor.memory": "512m"}
    with spark_context(settings, directory) as context:
        yield context


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.stack)])
def sweep(request, tmp_path):
    """Each engine in turn, so that a test holds both to the same answer."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return Sweeper(tmp_path, request.param)


@pytest.fixture
def local(tmp_path):
    return Sweeper(tmp_path)


@pytest.fixture
def small_ranges(monkeypatch):
    """So that a table of a thousand rows has several ranges, and each of those several buckets."""
    for name, rows in (("FIRST_ROWS", 100), ("_MIN_ROWS", 100), ("_MAX_ROWS", 300)):
        monkeypatch.setattr(ranges, name, rows)
    monkeypatch.setattr(methods, "ROWS_PER_BUCKET", 8)


@pytest.fixture
def reads(monkeypatch):
    """By table: how many rows were known to be equal, and how many were joined, in each range."""
    seen, compare = defaultdict(list), LocalScan._compare

    def noting(self, read):
        seen[self._job.plan.table].append((read.equal_rows, read.source.rows + read.warehouse.rows))
        return compare(self, read)

    monkeypatch.setattr(LocalScan, "_compare", noting)
    return seen
