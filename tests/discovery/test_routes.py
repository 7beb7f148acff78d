"""How tables become routes, which routes are refused, and what a route keeps when its tables change."""

import json
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from reconciler.config import parse_config
from reconciler.core.errors import ConfigError
from reconciler.discovery import discover
from reconciler.discovery.facts import TableFacts
from tests.discovery.files import Files
from tests.discovery.test_discovery import plans_of

COLUMNS = "(id integer PRIMARY KEY, updated_at datetime)"
MERGED = {"orders_*": {"warehouse_table": "orders"}}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def shards(files):
    files.both(f"users {COLUMNS}")
    files.execute("source", f"CREATE TABLE orders_1 {COLUMNS}; CREATE TABLE orders_2 {COLUMNS}")
    files.execute("warehouse", "CREATE TABLE orders (shard text, id integer, updated_at datetime)")
    return files


class Following:
    """Discovers again and again, as the daemon does."""

    def __init__(self, **settings):
        self.settings, self.plans = settings, {}

    def __call__(self):
        self.plans = plans_of(list(self.plans.values()), **self.settings)
        return self.plans


def test_tables_on_one_warehouse_table_are_one_route_with_their_own_topics(shards):
    tables = MERGED | {"orders_2": {"topic": "old.orders"}, "orders": {"grace": "1s"}}
    plans = plans_of(**shards.urls, changes="cdc.{table}", tables=tables)
    assert list(plans) == ["orders", "users"]
    orders = plans["orders"]
    assert (orders.error, orders.grace_us, orders.topics) == (None, 10**6, ("cdc.orders_1", "old.orders"))
    assert [(member.name, member.number, member.shares_topic) for member in orders.members] == [
        ("orders_1", 0, False),
        ("orders_2", 1, False),
    ]


def test_a_topic_is_shared_with_tables_that_are_not_watched_too(shards):
    (users,) = plans_of(**shards.urls, changes="cdc.all", include="users").values()
    assert (users.error, users.members[0].shares_topic) == (None, True)


@pytest.mark.parametrize(
    ("own", "error"),
    [
        ({"where": "id >"}, "the source's filter does not parse: 'id >' is not an SQL condition"),
        ({"where": {"warehouse": "1 = 1; DROP TABLE users"}}, "the warehouse's filter does not parse"),
        ({"columns": {"idd": "id"}}, "the source has no column idd (did you mean id?); see tables.orders.columns"),
        ({"columns": {"id": "order_id"}}, "the warehouse has no column order_id"),
        ({"columns": {"id": "id", "updated_at": "ID"}}, "several columns are mapped to id"),
        ({"origin": "shards"}, "the warehouse has no column shards (did you mean shard?); see tables.orders.origin"),
    ],
)
def test_a_route_that_cannot_work_is_refused_and_stops_no_other(shards, own, error):
    plans = plans_of(**shards.urls, tables={"orders_*": MERGED["orders_*"] | own})
    assert error in plans["orders"].error
    assert plans["users"].error is None


def test_members_must_agree_in_their_key_and_their_settings(shards):
    error = plans_of(**shards.urls, tables=MERGED | {"orders_2": {"grace": "1s"}})["orders"].error
    assert "orders_1 and orders_2 share the warehouse table orders, but differ in grace" in error
    shards.execute("source", "CREATE TABLE orders_3 (id text PRIMARY KEY, updated_at datetime)")
    assert "differ in their primary key or its type" in plans_of(**shards.urls, tables=MERGED)["orders"].error


def test_servers_on_one_topic_need_names_if_their_origins_differ(shards, tmp_path):
    (tmp_path / "b.db").write_bytes(shards.path("source").read_bytes())
    urls = [shards.urls["source"], f"sqlite:///{tmp_path}/b.db"]
    settings = {"warehouse": shards.urls["warehouse"], "changes": "all", "include": "orders_1"}
    tables = {
        "orders_*": {"warehouse_table": "orders", "origin": "shard"},
        "*b.db/*": {"origin": {"column": "shard", "value": "b"}},
    }
    assert (
        "give each source its connector's topic.prefix"
        in plans_of(source=urls, tables=tables, **settings)["orders"].error
    )
    named = [{"url": url, "name": name} for url, name in zip(urls, "ab", strict=True)]
    origin = {"column": "shard", "value": "{source}"}
    orders = plans_of(source=named, warehouse_table="orders", origin=origin, **settings)["orders"]
    assert (orders.error, [(m.name, m.origin) for m in orders.members]) == (
        None,
        [("a/orders_1", "a"), ("b/orders_1", "b")],
    )


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"source": []}, "must be a URL, or a list of 1 to 256 URLs"),
        ({"source": ["sqlite:///a.db", "sqlite:///a.db"]}, "lists one database or one name twice"),
        ({"source": ["sqlite:///a.db", "mysql://db/shop"]}, "lists databases of different kinds"),
        ({"changes": "{source}.{table}"}, "write each source as {url: ..., name: ...}"),
        ({"where": {"source": "a = 1", "warehose": "a = 1"}}, "did you mean warehouse"),
        ({"where": "a = 1", "warehouse": None, "changes": "t"}, "where is applied by the databases"),
        ({"origin": {"column": "shard", "value": "{tabel}"}}, "did you mean table"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused_before_anything_connects(settings, error):
    with pytest.raises(ConfigError) as raised:
        parse_config({"pipelines": {"shop": {"source": "sqlite:///s.db", "warehouse": "sqlite:///w.db"} | settings}})
    assert error in str(raised.value)


def test_facts_fill_in_what_the_config_does_not_say(shards):
    class Connector:
        names_root = False

        def about(self, table, server):
            if table.name == "users":
                return TableFacts(left_out="the connector leaves it out")
            target = ("", "orders")
            return TableFacts(topic="all", warehouse_table=target, origin=("shard", table.name), key=("id",))

    def found(**settings):
        pipeline = parse_config({"pipelines": {"shop": shards.urls | settings}}).pipelines["shop"]
        return discover("shop", pipeline, (), Connector())

    discovery = found(changes="cdc.{table}")
    (orders,) = discovery.plans
    assert ([column.name for column in orders.key], orders.topics) == (
        ["shard", "id"],
        ("cdc.orders_1", "cdc.orders_2"),
    )
    assert [(table.name, table.reason) for table in discovery.unwatched] == [("users", "the connector leaves it out")]
    shards.execute("warehouse", "ALTER TABLE orders DROP shard")
    assert [column.name for column in found(changes="cdc.{table}").plans[0].key] == ["id"]


def test_a_warehouse_table_that_is_away_for_a_moment_changes_no_id(mysql, postgres):
    mysql.execute("CREATE TABLE t (id varchar(36) PRIMARY KEY, updated_at datetime)")
    postgres.execute("CREATE TABLE t (id uuid)")
    settings = {"source": mysql.url, "warehouse": postgres.url, "changes": "cdc.{table}"}
    follow = Following(**settings)
    first = follow()["t"]
    # The release computed the id from the key as the warehouse types it.
    released = replace(first, kept_id="")
    upgraded = Following(**settings)
    upgraded.plans = {"t": released}
    assert upgraded()["t"].id == released.id != first.id

    postgres.execute("ALTER TABLE t RENAME TO away")
    for plans, before in ((follow, first), (upgraded, released)):
        away = plans()["t"]
        assert (away.id, away.key, "shows no table" in away.error) == (before.id, before.key, True)
        assert plans()["t"] == away
    assert plans_of(**settings)["t"].id == first.id
    postgres.execute("ALTER TABLE away RENAME TO t")
    assert (follow()["t"], upgraded()["t"].id) == (first, released.id)


def test_renamed_columns_and_tables_keep_their_id(files):
    files.both(f"orders {COLUMNS}", "users (id integer PRIMARY KEY)")
    follow = Following(**files.urls, changes="cdc.{table}")
    first = follow()["orders"]
    for change in ("RENAME id TO order_id", "RENAME updated_at TO modified_at", "RENAME TO purchases"):
        for side in files.urls:
            files.execute(side, f"ALTER TABLE orders {change}")
            assert first.id in {plan.id for plan in follow().values()}
    renamed = follow()["purchases"]
    assert (renamed.id, renamed.error, renamed.updated_at.name) == (first.id, None, "modified_at")
    assert (renamed.topic, renamed.members[0].number) == ("cdc.purchases", 1)

    files.both(f"orders {COLUMNS}")
    assert len({plan.id for plan in follow().values()}) == 3
    assert follow()["purchases"].id == first.id


def test_members_come_and_go_and_no_number_is_given_twice(shards):
    shards.execute("source", "DROP TABLE orders_2")
    follow = Following(**shards.urls, changes="cdc.{table}", tables=MERGED)
    first = follow()["orders_1"]

    def after(change):
        shards.execute("source", change)
        (plan,) = (plan for plan in follow().values() if plan.table != "users")
        assert plan.id == first.id
        return plan.table, {member.name: member.number for member in plan.members}

    assert after(f"CREATE TABLE orders_2 {COLUMNS}") == ("orders", {"orders_1": 0, "orders_2": 1})
    assert after("DROP TABLE orders_2") == ("orders_1", {"orders_1": 0})
    assert after(f"CREATE TABLE orders_0 {COLUMNS}") == ("orders", {"orders_0": 2, "orders_1": 0})


def test_configs_of_the_release_give_the_plans_that_it_gave(files):
    """The release wrote the file, from the tables and the settings that it holds."""
    released = json.loads((Path(__file__).parent / "released_plans.json").read_text())
    for side in files.urls:
        files.execute(side, released[side])
    for case in released["cases"]:
        plans = plans_of(**{side: files.urls[side] for side in case["sides"]}, **case["settings"])
        assert list(plans) == list(case["plans"])
        for name, (stored, table_id) in case["plans"].items():
            plan = plans[name]
            assert as_far_as(stored, msgspec.to_builtins(plan)) == stored
            assert (plan.id, plan.error, plan.route, plan.gaps) == (table_id, None, (), ())


def as_far_as(released, value):
    """Without the fields that were added since."""
    if isinstance(released, dict):
        return {name: as_far_as(released[name], value.get(name)) for name in released}
    if isinstance(released, list):
        return [as_far_as(old, new) for old, new in zip(released, value, strict=True)]
    return value
