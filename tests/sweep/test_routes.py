"""Routes of several members, filters and renamed columns, as the `sweep` and `diff` commands see them."""

from tests.cli.invoking import reconciler
from tests.sweep.sweeping import NOON, fill

LATER = "2026-03-01 13:00:00"
MYSQL_ORDERS = "id int PRIMARY KEY, updated_at datetime(6)"


def rows(*ids, at=NOON):
    return [(key, at) for key in ids]


def test_shards_with_an_origin_are_one_table_whose_keys_begin_with_it(sweep, mysql, postgres):
    fill(mysql, "orders_1", MYSQL_ORDERS, rows(1, 2))
    fill(
        mysql,
        "orders_2",
        "id bigint PRIMARY KEY, updated_at datetime(3), note text",
        [(key, NOON, None) for key in (1, 2, 3)],
    )
    held = [("orders_1", 1, NOON), ("orders_1", 2, LATER), ("orders_2", 1, NOON), ("orders_2", 3, NOON)]
    fill(postgres, "orders", "shard text, id int, updated_at timestamp", [*held, ("orders_1", 3, NOON)])
    merged = {"warehouse_table": "orders", "origin": {"column": "shard", "value": "{table}"}}
    found = sweep(mysql, postgres, tables={"orders_*": merged})
    assert found.findings == {
        "orders": {("orders_1", "2"): "stale", ("orders_2", "2"): "missing", ("orders_1", "3"): "extra"}
    }
    assert found.counts("orders", "source_rows", "warehouse_rows", "gaps") == (5, 5, [])
    assert "its members differ in the columns note, which are not compared" in found.tables["orders"]["blind_spots"]


def test_servers_without_an_origin_are_compared_as_their_union(sweep, mysql, mysql_server, postgres):
    with mysql_server.new_database() as other:
        fill(mysql, "orders", MYSQL_ORDERS, rows(1, 3))
        fill(other, "orders", MYSQL_ORDERS, rows(2, 4))
        fill(postgres, "orders", "id int, updated_at timestamp", rows(1, 2, 3, 9))
        found = sweep([mysql.url, {"url": other.url}], postgres)
    assert found.findings == {"orders": {"4": "missing", "9": "extra"}}


def test_an_origin_may_be_a_number_that_each_server_is_given(local, mysql, mysql_server, postgres):
    with mysql_server.new_database() as other:
        for database in (mysql, other):
            fill(database, "orders", MYSQL_ORDERS, rows(1, 2))
        fill(postgres, "orders", "shard int, id int, updated_at timestamp", [(7, 1, NOON), (7, 2, NOON), (8, 1, NOON)])
        sources = [{"url": mysql.url, "name": 7}, {"url": other.url, "name": 8}]
        origin = {"column": "shard", "value": "{source}"}
        assert local(sources, postgres, origin=origin).findings == {"orders": {("8", "2"): "missing"}}
        diff = reconciler("diff", "-c", local.config(sources, postgres, origin=origin), "orders", "--json")
    assert (diff.status, diff.json["missing"], diff.json["extra"]) == (1, 1, 0)


def test_a_list_of_schemas_is_merged_or_kept_apart_by_warehouse_table(local, postgres):
    for schema, ids in (("eu", [1, 2]), ("us", [3]), ("test", [4])):
        postgres.execute(f"CREATE SCHEMA {schema}")
        fill(postgres, f"{schema}.orders", "id int PRIMARY KEY, updated_at timestamp", rows(*ids))
    for table, ids in (("orders", [1, 3]), ("eu_orders", [1, 2]), ("us_orders", [])):
        fill(postgres, table, "id int, updated_at timestamp", rows(*ids))
    assert local(postgres, postgres, schema=["eu", "us"]).findings == {"orders": {"2": "missing"}}
    apart = local(postgres, postgres, schema=["eu", "us"], warehouse_table="{schema}_{table}")
    assert (list(apart.tables), apart.findings) == (["eu.orders", "us.orders"], {"us.orders": {"3": "missing"}})


def test_filters_and_renamed_columns(sweep, mysql, postgres):
    source = [(1, 7, "a", NOON), (2, 7, "b", NOON), (3, 8, "c", NOON), (4, 7, "d", NOON), (5, 7, "e", NOON)]
    fill(mysql, "users", "id int PRIMARY KEY, tenant int, name text, updated_at datetime", source)
    held = [(1, 7, "a", NOON), (4, 7, "x", NOON), (5, 7, "e", LATER), (6, 9, "f", NOON)]
    fill(postgres, "users", "user_id int, org int, name text, modified timestamp", held)
    settings = {
        "columns": {"id": "user_id", "updated_at": "modified", "tenant": "org"},
        "where": {"source": "tenant = 7 AND name NOT LIKE '%z' -- ours", "warehouse": "org = 7"},
        "compare_columns": "all",
    }
    found = sweep(mysql, postgres, tables={"users": settings})
    assert found.findings == {"users": {"2": "missing", "4": "differs", "5": "stale"}}
    assert found.counts("users", "source_rows", "warehouse_rows", "gaps") == (4, 3, [])


def test_a_filter_document_keeps_its_numbers(local, mongo, postgres):
    mongo.db.users.insert_many([{"_id": 1, "tenant": 7}, {"_id": 2, "tenant": 7}, {"_id": 3, "tenant": "7"}])
    fill(postgres, "users", "_id int", [(1,)])
    assert local(mongo, postgres, where={"tenant": {"$in": [7]}}).findings == {"users": {"2": "missing"}}
    assert local(mongo, postgres, where={"source": {"tenant": "7"}}).findings == {
        "users": {"1": "extra", "3": "missing"}
    }


def test_partitions_at_any_depth_are_their_roots(local, postgres):
    postgres.execute("CREATE SCHEMA dwh; CREATE SCHEMA parts")
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, updated_at timestamp) PARTITION BY RANGE (id)")
    postgres.execute("CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10)")
    postgres.execute("CREATE TABLE t_high PARTITION OF t DEFAULT PARTITION BY RANGE (id)")
    postgres.execute("CREATE TABLE parts.t_top PARTITION OF t_high DEFAULT")
    postgres.executemany("INSERT INTO t VALUES (%s, %s)", rows(1, 2, 11, 12))
    fill(postgres, "dwh.t", "id int, updated_at timestamp", rows(1, 11))
    found = local(postgres, postgres, warehouse_table="dwh.{table}")
    assert (list(found.tables), found.findings) == (["t"], {"t": {"2": "missing", "12": "missing"}})

    fill(postgres, "dwh.low", "id int, updated_at timestamp", rows(1, 2))
    found = local(postgres, postgres, warehouse_table="dwh.{table}", tables={"t_low": {"warehouse_table": "dwh.low"}})
    assert (list(found.tables), found.findings) == (["t", "t_low"], {"t": {"1": "extra", "12": "missing"}})


def test_a_table_that_inherits_is_compared_by_itself_or_with_its_parent(local, postgres):
    postgres.execute("CREATE SCHEMA dwh")
    fill(postgres, "t", "id int PRIMARY KEY, updated_at timestamp", rows(1))
    postgres.execute("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)")
    postgres.executemany("INSERT INTO child VALUES (%s, %s)", rows(2, 3))
    fill(postgres, "dwh.t", "id int, updated_at timestamp", rows(1))
    fill(postgres, "dwh.child", "id int, updated_at timestamp", rows(2))

    def findings(**settings):
        return local(postgres, postgres, **{"warehouse_table": "dwh.{table}"} | settings).findings

    assert findings() == {"child": {"3": "missing"}}
    assert findings(exclude="child") == {}
    assert findings(include="t") == findings(warehouse_table="dwh.t") == {"t": {"2": "missing", "3": "missing"}}
    postgres.execute("ALTER TABLE dwh.child INHERIT dwh.t")
    assert findings() == {"child": {"3": "missing"}}


def test_a_column_that_the_warehouse_lacks_is_a_gap_until_something_excludes_it(local, mysql, postgres):
    fill(mysql, "orders", "id int PRIMARY KEY, price int, coupon text", [(1, None, "a"), (2, 70, "b")])
    fill(postgres, "orders", "id int", [(1,), (2,)])

    def gaps(**settings):
        status = local(mysql, postgres, **settings).tables["orders"]
        return status["verdict"], [(gap["kind"], gap["detail"]) for gap in status["gaps"]]

    both = "public.orders has no columns price, coupon; add them, or list them in ignore_columns"
    assert gaps() == gaps(compare_columns=["price"]) == ("partial", [("missing_column", both)])
    assert gaps(ignore_columns=["price", "c*"]) == gaps(accept_gaps="missing_column") == ("ok", [])
