"""The config changes while the daemon runs."""

import signal

import pytest
import yaml

from tests.cluster.workers import Workers
from tests.e2e.watching import HandWritten, Watcher


def rewrite(watcher, config):
    (watcher.directory / "config.yaml").write_text(config if isinstance(config, str) else yaml.safe_dump(config))


def reload(watcher, config, **headers):
    rewrite(watcher, config)
    return watcher.ask("/-/reload", {}, **headers)


def forget(watcher, pipeline):
    return watcher.ask("/api/v1/forget", {"pipeline": pipeline}, content_type="application/json")


def leftovers(watcher):
    return watcher.ask("/api/v1/vitals").json["leftover_pipelines"]


@pytest.fixture(params=["one machine", "cluster"])
def shop(request, tmp_path, kafka):
    events = HandWritten(kafka)
    if request.param == "one machine":
        with Watcher(tmp_path, kafka, **events.alone) as watcher:
            yield events, watcher
    else:
        with Workers(tmp_path, kafka, shards=2, **events.alone) as workers:
            (worker,) = workers.add()
            workers.wait_until_settled()
            yield events, worker


def test_a_reload_loses_nothing_and_a_former_pipeline_stays_until_it_is_forgotten(shop):
    events, watcher = shop
    config, lost = watcher.config, {"orders 2": "missing not_loaded"}
    events.change(1, acked=True)
    events.change(2, 3)
    watcher.wait_for_table(missing=2)
    mute = {"table": "shop.orders", "keys": [["3"]], "for": "1d", "reason": "known"}
    assert watcher.ask("/api/v1/mute", mute, content_type="application/json").json == {"muted": 1}

    for bad, cause in (
        ("pipelines: [", "config.yaml"),
        (config | {"pipelines": {"shop": events.alone | {"grace": "soon"}}}, "grace"),
        (config | {"listen": "127.0.0.1:1"}, "listen: cannot change"),
        (config | {"kafka": config["kafka"] | {"no.such.setting": "1"}}, "kafka"),
    ):
        answer = reload(watcher, bad)
        assert answer.status == 400 and cause in answer.json["error"]
    assert reload(watcher, config, Origin="http://other.example").status == 403
    assert watcher.findings() == lost

    rewrite(watcher, config | {"pipelines": {"shop": events.alone | {"grace": "2s"}}})
    watcher.process.send_signal(signal.SIGHUP)
    watcher.wait(lambda: watcher.ask("/api/v1/table?table=shop.orders").json.get("grace_seconds") == 2, "the new grace")
    watcher.wait_for_table(judging=True, missing=1, muted=1, tracked_keys=3)
    assert forget(watcher, "shop").status == forget(watcher, "nothing").status == 400

    renamed = config | {"pipelines": {"store": events.alone}}
    assert reload(watcher, renamed).status == 200
    watcher.wait(lambda: list(watcher.tables()) == ["store.orders"], "the new name")
    assert leftovers(watcher) == ["shop"] and "reconciler forget shop" in watcher.log
    assert reload(watcher, config).status == 200
    watcher.wait_for_table(judging=True, missing=1, muted=1)

    assert leftovers(watcher) == ["store"]
    assert forget(watcher, "store").json == {"forgotten": "store"}
    assert leftovers(watcher) == []
    events.change(4)
    watcher.wait_for_findings(lost | {"orders 4": "missing not_loaded"})
    assert "orders 1" not in watcher.ever
