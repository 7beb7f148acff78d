import pytest
import yaml

from reconciler.check.checkup import check_up
from reconciler.config import parse_config
from tests.cli.invoking import reconciler
from tests.discovery.files import Files
from tests.e2e.watching import HandWritten, create_orders
from tests.stack.waiting import free_port


@pytest.fixture
def check(tmp_path):
    def check(*flags, kafka=None, **pipeline):
        config = {"state_dir": str(tmp_path / "state"), "kafka": kafka, "pipelines": {"shop": pipeline}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        return reconciler("check", "-c", tmp_path / "config.yaml", *flags)

    return check


def test_a_sound_pipeline_lists_its_tables_costs_and_blind_spots(check, mysql, postgres, kafka, tmp_path):
    hand = HandWritten(kafka)
    create_orders(mysql, postgres, ids=[1])
    for database in (mysql, postgres):
        database.execute("CREATE TABLE log (line text)")
    hand.change(1)
    settings = {"kafka": kafka.settings, "source": mysql.url, "warehouse": postgres.url, "changes": hand.changes}
    done = check(**settings)
    assert done.status == 0, done.out
    assert "shop.log: has no key, so it is compared by row count" in done.out
    assert mysql.password not in done.out
    assert not (tmp_path / "state").exists()
    orders = check("--json", **settings).json["tables"][1]
    assert (orders["key"], orders["updated_at"], orders["precision"]) == (["id"], "updated_at", "1us")
    assert (orders["lookup_cost"], orders["sweep_cost"]) == ("changed keys, every 30s", "2 columns a side, every 6h")

    hand.send(hand.topic, b"\0\0\0\0\1avro", b"\0\0\0\0\2")
    hand.flush()
    done = check("--json", **settings)
    assert done.status == 2
    assert "set format: debezium-avro" in done.json["tables"][1]["error"]


def test_each_failure_comes_with_its_fix(check, mysql, postgres):
    create_orders(mysql)
    nowhere = {"bootstrap.servers": f"127.0.0.1:{free_port()}"}
    wrong = mysql.url.replace(mysql.password, "not-the-password")
    done = check("--json", kafka=nowhere, source=wrong, warehouse=postgres.url, changes="cdc.{table}")
    failed = {item["name"]: item for item in done.json["connections"] if item["error"]}
    assert (done.status, list(failed)) == (2, ["shop source", "shop kafka"])
    assert "Access denied" in failed["shop source"]["error"]
    assert "bootstrap.servers" in failed["shop kafka"]["fix"]
    assert "not-the-password" not in done.out + done.err

    done = check(source=mysql.url, warehouse=postgres.url)
    assert done.status == 2
    assert "shop.orders: the warehouse shows no table public.orders; create it" in done.out


def test_nothing_that_the_source_shows_goes_unmentioned(check, postgres, kafka):
    postgres.execute(
        "CREATE SCHEMA dwh; CREATE SCHEMA billing; CREATE SCHEMA empty; CREATE TABLE billing.invoices (id int);"
        "CREATE TABLE orders (id int PRIMARY KEY, total int, note text, coupon char(8), updated_at timestamp);"
        "CREATE TABLE dwh.orders (id int PRIMARY KEY, total int, note text, updated_at timestamp);"
        "CREATE TABLE tmp_load (id int); CREATE VIEW big AS SELECT * FROM orders"
    )
    settings = {"source": postgres.url, "warehouse": postgres.url, "warehouse_table": "dwh.{table}"}
    settings |= {"kafka": kafka.settings, "changes": "nowhere.{table}", "exclude": "tmp_*", "compare_columns": "total"}
    done = check(**settings)
    said = " ".join(done.out.split())
    assert done.status == 0, said
    for line in (
        "gap shop.orders: missing_column: dwh.orders has no column coupon; add it, or list it in ignore_columns",
        "blind shop.orders: the values of note, coupon are not compared",
        "may hold Debezium's placeholder for a large (TOAST) value in note;",
        "unseen shop.tmp_load: not watched; it matches exclude",
        "unseen shop.big: not watched; it is a view",
        "unseen the schema shop.billing: not watched; it holds invoices",
        "1 table with a gap will be partial",
    ):
        assert line in said
    assert "empty" not in said


def test_the_fields_outside_a_sample_are_a_blind_spot(check, mongo, postgres):
    mongo.db.users.insert_one({"_id": 1, "name": "a", "address": {"city": "b"}, "age": 3})
    postgres.execute("CREATE TABLE users (_id int, address_city text)")
    (users,) = check(
        "--json", source=mongo.url, warehouse=postgres.url, compare_columns="all", ignore_columns="age"
    ).json["tables"]
    assert any("come from a sample" in spot for spot in users["blind_spots"])
    assert {"name", "age"} <= set(users["uncompared_columns"])
    assert [gap["detail"].partition(";")[0] for gap in users["gaps"]] == ["public.users has no column name"]


@pytest.fixture
def shards(tmp_path):
    files = Files(tmp_path)
    files.both("users (id integer PRIMARY KEY)")
    for number, ids in ((1, "(1), (2)"), (2, "(2), (3)")):
        files.execute(
            "source", f"CREATE TABLE orders_{number} (id integer PRIMARY KEY); INSERT INTO orders_{number} VALUES {ids}"
        )
    files.execute("warehouse", "CREATE TABLE orders (shard text, id integer)")
    return files


@pytest.mark.parametrize(
    ("own", "error"),
    [
        ({}, "orders_1 and orders_2 share a warehouse table, and both have the key (2); set origin"),
        ({"origin": {"column": "shard", "value": "x"}}, "both have the key (x, 2); give each its own origin value"),
        ({"origin": "shard", "where": {"source": "tenant = 7"}}, "no such column: tenant; check tables.orders.where"),
        ({"origin": "shard"}, None),
        ({"where": "id <> 2"}, None),
    ],
)
def test_merged_tables_are_refused_if_their_keys_collide(check, shards, own, error):
    done = check("--json", **shards.urls, tables={"orders_*": {"warehouse_table": "orders"} | own})
    orders, users = done.json["tables"]
    assert (done.status, orders["members"], users["error"]) == (2 if error else 0, ["orders_1", "orders_2"], None)
    assert error in orders["error"] if error else orders["error"] is None


def test_two_pipelines_may_load_one_table_only_with_filters(shards, tmp_path):
    def errors(filtered):
        pipelines = {
            name: shards.urls
            | {
                "include": name,
                "warehouse_table": "orders",
                "where": {"warehouse": f"shard = '{name}'" if filtered else None},
            }
            for name in ("orders_1", "orders_2")
        }
        return [table.error for table in check_up(parse_config({"pipelines": pipelines})).tables]

    assert "orders_2.orders_2 also loads main.orders, and its rows would be called extra" in errors(False)[0]
    assert errors(True) == [None, None]


def test_the_pattern_that_finds_most_tables_is_suggested(check, postgres, postgres_server):
    with postgres_server.new_database() as warehouse:
        for table in ("actor", "film_actor", "city"):
            postgres.execute(f"CREATE TABLE {table} (id int PRIMARY KEY)")
        warehouse.execute("CREATE SCHEMA raw")
        for table in ("raw.cdc_public_actor", "raw.cdc_public_film_actor", "city_old"):
            warehouse.execute(f"CREATE TABLE {table} (id int PRIMARY KEY)")
        assert check("--json", source=postgres.url, warehouse=warehouse.url).json["notes"] == [
            'shop: warehouse_table: "raw.cdc_{schema}_{table}" would find 2 of the 3 tables that were not found.'
        ]
