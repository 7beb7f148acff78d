"""On call in Chromium, on real Kafka, Debezium and its JDBC sink."""
# ruff: noqa: F811

import shlex

from selenium.webdriver.common.by import By

from tests.cli.invoking import reconciler
from tests.e2e.watching import Watcher, create_orders
from tests.stack.browser import browser, follow, press, shown  # noqa: F401


def test_from_a_lost_row_through_repair_to_ok(mysql, postgres, kafka, connect, browser, tmp_path):
    def wait_to_read(words):
        daemon.wait(lambda: browser.get(f"{daemon.url}/?table=shop.orders") or words in shown(browser), words)

    # These rows are older than the topic, which has no event for them.
    create_orders(mysql, postgres, ids=range(1, 6))
    mysql.execute("CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(32), data text)")
    signals = f"{mysql.name}.signals"
    source = connect.capture(mysql, schemas=True, snapshot_mode="no_data", signal_data_collection=signals)
    kafka.create_topic(source.topic("orders"), 1)
    sink = connect.jdbc_sink(source.topic("orders"), postgres)
    pipeline = {"source": mysql.url, "warehouse": postgres.url, "changes": source.prefix + ".{schema}.{table}"}
    with Watcher(tmp_path, kafka, **pipeline, include="orders", sink_group=sink.group, grace="4s") as daemon:
        mysql.execute("INSERT INTO orders VALUES (6, now(6))")
        daemon.wait(lambda: postgres.query("SELECT 1 FROM orders WHERE id = 6"), "the first load")
        daemon.wait(lambda: daemon.story("orders", 6).get("sink_offset") == 1, "the sink's first commit")
        daemon.recheck("orders")
        daemon.wait_for_table(verdict="ok", sweeping=False, source_rows=6)

        sink.pause()
        mysql.execute("INSERT INTO orders VALUES (7, now(6)), (8, now(6))")
        wait_to_read("2 rows, partition 0, offsets 1 to 2")
        assert "the loader has not got that far" in shown(browser) and "Wait" in shown(browser)
        assert "repair" not in shown(browser)
        sink.resume()
        wait_to_read("shop.orders ok")

        postgres.execute("DELETE FROM orders WHERE id = 3")
        press(browser, "Sweep now")
        wait_to_read("the warehouse was right, and has changed since")
        follow(browser, "3")
        assert "id = 3 missing" in shown(browser) and "lost_after_load" in shown(browser)
        command = shlex.split(browser.find_element(By.TAG_NAME, "pre").text)
        mysql.execute(reconciler(*command[1:], "--signal-table", signals).out)

        wait_to_read("shop.orders ok")
        assert sorted(postgres.query("SELECT * FROM orders")) == sorted(mysql.query("SELECT * FROM orders"))
