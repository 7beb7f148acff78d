import pytest

from reconciler.config import parse_config
from reconciler.core.versions import SECOND
from reconciler.discovery import discover
from tests.discovery.files import Files

ORDERS = "orders (id integer PRIMARY KEY, updated_at datetime)"


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


def plans_of(previous=(), **settings):
    found = discover("shop", parse_config({"pipelines": {"shop": settings}}).pipelines["shop"], previous)
    assert not found.errors
    return {plan.table: plan for plan in found.plans}


def test_globs_choose_tables_and_views_need_naming(files):
    files.both(ORDERS, "order_items (id integer PRIMARY KEY)", "order_tmp (id)", "users (id integer PRIMARY KEY)")
    files.execute("source", "CREATE VIEW order_view AS SELECT 1 AS id")
    assert list(plans_of(**files.urls)) == ["order_items", "order_tmp", "orders", "users"]
    assert list(plans_of(**files.urls, include="order*", exclude=["*_tmp"])) == ["order_items", "orders"]
    assert list(plans_of(**files.urls, include="users", tables=["order_view"])) == ["order_view", "users"]


@pytest.mark.parametrize(
    ("columns", "settings", "expected"),
    [
        ("created_at datetime, lastModified datetime", {}, "lastModified"),
        ("modified_at datetime, updated_at datetime", {}, "updated_at"),
        ("modified integer", {}, None),
        ("touched datetime, updated_at datetime", {"updated_at": ["nowhere", "touched"]}, "touched"),
        ("updated_at datetime", {"updated_at": False}, None),
    ],
)
def test_which_column_is_updated_at(files, columns, settings, expected):
    files.both(f"t (id integer PRIMARY KEY, {columns})")
    plan = plans_of(**files.urls, **settings)["t"]
    assert (plan.error, plan.updated_at and plan.updated_at.name) == (None, expected)
    assert any("compared by presence alone" in spot for spot in plan.blind_spots) == (expected is None)


def test_a_table_with_no_key_says_that_it_is_counted(files):
    files.both("log (line text)")
    plan = plans_of(**files.urls)["log"]
    assert (plan.key, plan.error) == ((), None)
    assert plan.blind_spots == (
        "has no key, so it is compared by row count and as a bag of rows, by sweeps alone; set tables.log.key",
    )


@pytest.mark.parametrize(
    ("own", "error"),
    [
        ({"warehouse_table": "raw_{table}"}, "the warehouse shows no table main.raw_orders; create it"),
        ({"key": "idd"}, "the source has no column idd (did you mean id?); see tables.orders.key"),
        ({"updated_at": "changed"}, "has no updated_at column (tried changed); mend tables.orders.updated_at"),
        ({"compare_columns": "total"}, "the source has no column total"),
        ({"scope": {"column": "day", "newer_than": "1d"}}, "the source has no time column day"),
        ({"loader": {"deleted_when": "gone"}}, "the warehouse has no column gone"),
    ],
)
def test_one_tables_error_stops_no_other(files, own, error):
    files.both(ORDERS, "users (id integer PRIMARY KEY)")
    plans = plans_of(**files.urls, tables={"orders": own})
    assert error in plans["orders"].error
    assert plans["users"].error is None


def test_a_misspelt_table_is_an_error_and_not_silence(files):
    files.both(ORDERS)
    assert "did you mean orders?" in plans_of(**files.urls, tables={"order": {"grace": "1m"}})["order"].error


def test_a_loader_may_change_the_case_and_spaces_of_names(files):
    files.execute("source", 'CREATE TABLE "Gift Cards" ("Card Id" text PRIMARY KEY, "updatedAt" datetime)')
    files.execute("warehouse", 'CREATE TABLE "gift cards" (card_id text, updated_at datetime)')
    plan = plans_of(**files.urls, changes="cdc.{table}")["Gift Cards"]
    assert (plan.topic, plan.error) == ("cdc.Gift_Cards", None)
    assert [column.name for column in plan.warehouse.columns] == ["card_id", "updated_at"]


def test_a_database_that_is_down_drops_no_table(files):
    files.both(ORDERS)
    before = list(plans_of(**files.urls).values())
    pipeline = parse_config({"pipelines": {"shop": files.urls}}).pipelines["shop"]
    for side in ("warehouse", "source"):
        files.path(side).unlink()
        found = discover("shop", pipeline, before)
        assert side in found.errors
        assert found.plans == before


def test_only_a_changed_key_starts_a_table_afresh(mysql, postgres):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, region char(2) NOT NULL, updated_at datetime(6))")
    postgres.execute("CREATE TABLE t (id text, region text, updated_at timestamp(3))")

    def after(change):
        mysql.execute(f"ALTER TABLE t {change}")
        return plans_of(source=mysql.url, warehouse=postgres.url)["t"]

    first = after("ADD note text")
    assert (first.unit_us, first.loses_precision) == (1000, True)
    widened = after("MODIFY id bigint, MODIFY updated_at datetime")
    assert (widened.id, widened.unit_us) == (first.id, SECOND)
    retyped = after("MODIFY id varchar(20)")
    rekeyed = after("DROP PRIMARY KEY, ADD PRIMARY KEY (region, id)")
    assert [column.name for column in rekeyed.key] == ["region", "id"]
    assert len({first.id, retyped.id, rekeyed.id}) == 3


def test_a_glob_of_schemas_gives_three_part_names(postgres):
    for schema in ("shop_eu", "shop_us", "raw"):
        postgres.execute(f"CREATE SCHEMA {schema}")
    for table in ("shop_eu.orders", "shop_us.orders", "raw.shop_eu_orders", "raw.shop_us_orders"):
        postgres.execute(f"CREATE TABLE {table} (id int PRIMARY KEY)")
    settings = {"schema": "shop_*", "warehouse_table": "raw.{schema}_{table}", "changes": "cdc.{schema}.{table}"}
    plans = plans_of(source=postgres.url, warehouse=postgres.url, tables={"shop_us.*": {"grace": "1s"}}, **settings)
    assert [(p.name, p.topic, p.warehouse.table.name, p.grace_us // SECOND) for p in plans.values()] == [
        ("shop.shop_eu.orders", "cdc.shop_eu.orders", "shop_eu_orders", 300),
        ("shop.shop_us.orders", "cdc.shop_us.orders", "shop_us_orders", 1),
    ]


def test_too_many_tables_are_an_error_that_names_the_way_out(files, monkeypatch):
    monkeypatch.setattr("reconciler.discovery.tables.MAX_TABLES", 2)
    files.both(*(f"t{n} (id integer PRIMARY KEY)" for n in range(3)))
    found = discover("shop", parse_config({"pipelines": {"shop": files.urls}}).pipelines["shop"])
    assert (found.plans, found.errors) == (
        [],
        {"source": "main has over 2 tables; split them among pipelines with include"},
    )
    assert list(plans_of(**files.urls, exclude="t0")) == ["t1", "t2"]
