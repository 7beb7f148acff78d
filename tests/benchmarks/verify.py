"""`verify` on many small tables and a large one, beside `diff` on the large one alone."""

import json

from tests.benchmarks.orders import fill_postgres
from tests.benchmarks.processes import RECONCILER, measure
from tests.verify.shop import config_of, saved

_SMALL = """
    CREATE TABLE small_{0} (id serial PRIMARY KEY, name text, price numeric(10,2), updated_at timestamptz);
    INSERT INTO small_{0} (name, price, updated_at)
    SELECT 'Item ' || n, n * 0.25, TIMESTAMPTZ '2025-01-01Z' + n * INTERVAL '1 hour' FROM generate_series(1, 100) n"""


def verify(bench):
    rows, tables = bench.scaled(5_000_000), bench.scaled(1000)
    print(f"Verify: {tables:,} tables of 100 rows and one of {rows:,}, PostgreSQL against PostgreSQL")
    with bench.postgres.new_database() as source, bench.postgres.new_database() as copy:
        for database in (source, copy):
            fill_postgres(database, rows)
            with database.connect() as connection:
                for number in range(tables):
                    connection.execute(_SMALL.format(number))
        directory = bench.directory()
        large = measure(*RECONCILER, "diff", source.url, "orders", copy.url, "orders", "--strict")
        outs = [f"--out={directory}/evidence.{extension}" for extension in ("html", "json")]
        whole = measure(*RECONCILER, "verify", "-c", saved(config_of(source, copy), directory), *outs)
    evidence = json.loads((directory / "evidence.json").read_text())
    assert (large.status, whole.status, len(evidence["tables"])) == (0, 0, tables + 1), evidence["reason"]
    for label, used in (("diff of the large table", large), ("verify of all", whole)):
        print(f"  {label:24} {used.seconds:6.1f} s  CPU {used.cpu_seconds:6.1f} s  peak RSS {used.megabytes:.0f} MB")
    print(
        f"  verify takes {whole.seconds - large.seconds:.1f} s more; the goal is at most 60 s more, and under 1,000 MB"
    )
