"""A sweep against Iceberg and Delta, beside the same sweep against PostgreSQL."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import yaml

from tests.benchmarks.orders import fill_postgres
from tests.benchmarks.processes import RECONCILER, measure

_ROWS_PER_FILE = 2_000_000
_SAME_ORDERS = """
SELECT n AS id, (n * 7 % 100003)::int AS customer_id, concat('customer', n * 7 % 100003, '@example.com') AS email,
    ['paid', 'shipped', 'delivered'][n % 3 + 1] AS status, (n % 100000 * 0.01)::decimal(12,2) AS amount,
    (n % 4096 * 0.125)::double AS weight, n % 10 = 0 AS is_gift, DATE '2025-01-01' + (n % 365)::int AS ordered_on,
    CASE WHEN n % 4 > 0 THEN concat('Leave parcel ', n, ' at the door') END AS note,
    TIMESTAMP '2025-01-01 00:00:00.000123' + to_seconds(n) AS updated_at
FROM range({}, {}, {}) AS numbers (n)"""


def lakes(bench):
    rows = bench.scaled(20_000_000)
    print(f"Lakes: {rows:,} identical rows, from PostgreSQL against each warehouse; median of {bench.rounds}")
    # The writers' memory would count as the start of each sweep's peak, so they have a process of their own.
    with (
        bench.postgres.new_database() as source,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer,
    ):
        written = writer.submit(write_lakes, bench.directory(), rows)
        fill_postgres(source, rows)
        with bench.postgres.connect() as connection:
            connection.execute(f"CREATE DATABASE {source.name}_copy TEMPLATE {source.name} STRATEGY FILE_COPY")
        copy = source.url + "_copy"
        cases = {"PostgreSQL": (copy, "auto"), "PostgreSQL, pulled": (copy, "pull")}
        for label, (url, method) in (cases | {name: (url, "auto") for name, url in written.result().items()}).items():
            runs = [swept(bench, source.url, url, method, rows) for _ in range(bench.rounds)]
            seconds, megabytes = median(run.seconds for run in runs), max(run.megabytes for run in runs)
            print(f"  {label:22} {seconds:5.1f} s  peak RSS {megabytes:.0f} MB")


def write_lakes(directory, rows):
    """Returns a URL for each. The upserts are equality deletes, in ten commits."""
    import duckdb
    from deltalake import write_deltalake

    from tests.warehouses.lakes import equality_deletes, iceberg_catalogue, row_delta

    def orders(first, last, step=1):
        return duckdb.sql(_SAME_ORDERS.format(first, last + 1, step)).to_arrow_table()

    catalogue, url = iceberg_catalogue(directory)
    table = catalogue.create_table("shop.orders", orders(1, 1).schema)
    for first in range(1, rows + 1, _ROWS_PER_FILE):
        part = orders(first, min(first + _ROWS_PER_FILE - 1, rows))
        table.append(part)
        write_deltalake(directory / "delta/orders", part, mode="append")
    catalogue.create_namespace("upserted")
    upserted = catalogue.register_table("upserted.orders", table.metadata_location)
    for commit in range(10):
        again = orders(1 + 100 * commit, rows, 1000)
        row_delta(upserted, again, equality_deletes(upserted, again, ["id"]))
    return {
        "Iceberg": url,
        "Iceberg, 1% upserted": url.replace("/shop?", "/upserted?"),
        "Delta": f"delta://{directory}/delta",
    }


def swept(bench, source, warehouse, method, rows):
    config = bench.directory() / "config.yaml"
    pipeline = {"source": source, "warehouse": warehouse, "grace": "0s", "sweep": {"method": method}}
    config.write_text(yaml.safe_dump({"pipelines": {"shop": pipeline}}))
    used = measure(*RECONCILER, "sweep", "-c", config, "--json")
    (status,) = json.loads(used.output)["tables"]
    assert (status["warehouse_rows"], status["diff_count"], status["error"]) == (rows, 0, None), status
    return used
