"""When discovery runs ahead of its time."""

import threading

from reconciler.config import parse_config
from reconciler.discovery.watcher import CatalogueWatcher
from reconciler.stream.acks import AckReader
from reconciler.stream.rejections import Rejections
from tests.discovery.files import Files
from tests.stack.waiting import wait_for


class Record:
    topic = partition = offset = staticmethod(lambda: 0)


def test_acknowledgements_of_a_table_that_is_not_watched_ask_for_one_discovery(tmp_path):
    files, rejections, stop = Files(tmp_path), Rejections(), threading.Event()
    files.both("orders (id integer PRIMARY KEY)")
    watcher = CatalogueWatcher("shop", parse_config({"pipelines": {"shop": files.urls}}).pipelines["shop"], [])
    acks = AckReader({}, lambda _, error: rejections.add(None, Record, error))

    def acknowledge(table):
        """Returns whether that has asked for a discovery."""
        acks.read(b'{"table": "%s", "key": {"id": 1}}' % table, 0)
        for reason in rejections.take_kinds():
            watcher.refresh(reason)
        return watcher._asked

    thread = threading.Thread(target=watcher.keep_discovering, args=(stop,))
    thread.start()
    try:
        first = wait_for(lambda: watcher.latest, "the first discovery")
        assert acknowledge(b"audit")
        wait_for(lambda: watcher.latest is not first, "an early discovery")
        assert not any(acknowledge(b"audit") for _ in range(100))

        files.both("items (id integer PRIMARY KEY)")
        assert acknowledge(b"items")
        wait_for(lambda: len(watcher.latest.plans) == 2, "the new table")
    finally:
        stop.set()
        thread.join()
