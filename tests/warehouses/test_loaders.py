"""Presets on the tables that their loaders really write, through `diff` and through a pipeline's config."""

import contextlib
import sqlite3

import pytest
import yaml

from tests.diff.commands import report_of, states


@pytest.fixture(params=["urls", "config"])
def compare(request, tmp_path):
    def run(loader, source, warehouse):
        urls = {}
        for side, script in ("source", source), ("warehouse", warehouse):
            with contextlib.closing(sqlite3.connect(tmp_path / side)) as connection:
                connection.executescript(script)
            urls[side] = f"sqlite:///{tmp_path / side}"
        if request.param == "urls":
            return states(report_of(urls["source"], "t", urls["warehouse"], "t", "--new-loader", loader))
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({"pipelines": {"shop": urls | {"loader": loader}}}))
        return states(report_of("-c", tmp_path / "config.yaml", "shop.t"))

    return run


@pytest.mark.parametrize("marker", ["_is_deleted", "__is_deleted"])
def test_altinitys_marker_is_not_the_sources_own_is_deleted(compare, marker):
    source = "CREATE TABLE t (id int PRIMARY KEY, is_deleted int); INSERT INTO t VALUES (1, 1), (2, 1)"
    warehouse = f"""CREATE TABLE t (id int, is_deleted int, _version int, {marker} int);
        INSERT INTO t VALUES (1, 1, 1, 0), (2, 0, 1, 0), (3, 0, 1, 0), (3, 0, 2, 1)"""
    assert compare("clickhouse", source, warehouse) == {"changed": 1}


def test_fivetrans_history_mode_counts_only_the_active_version(compare):
    source = "CREATE TABLE t (id int PRIMARY KEY, total int); INSERT INTO t VALUES (1, 20), (3, 30)"
    warehouse = """CREATE TABLE t (id int, total int, _fivetran_start int, _fivetran_active boolean,
            PRIMARY KEY (id, _fivetran_start));
        INSERT INTO t VALUES (1, 10, 1, false), (1, 20, 2, true), (2, 5, 1, false), (3, 30, 1, false)"""
    assert compare("fivetran", source, warehouse) == {"missing": 1}
