"""What connectors' settings say about a table. test_pipeline.py holds the usual ones to real connectors."""

import pytest

from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.plan import Plan
from reconciler.discovery.connect.connectors import Connector, Connectors, without_secrets
from reconciler.discovery.connect.facts import ConnectFacts
from tests.connect.stand_in import SECRET, SINK, SOURCE, transforms

KINDS = {"id": Kind.INT, "email": Kind.TEXT, "note": Kind.TEXT, "total": Kind.DECIMAL}
ORDERS = Table("shop", "orders_1", tuple(Column(*item) for item in KINDS.items()), ("id",))
POSTGRES = {"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "database.dbname": "app"}
MONGO = {"connector.class": "io.debezium.connector.mongodb.MongoDbConnector"}
UNWRAP = ("ExtractNewRecordState", {})
MERGE = {"topic.regex": r"(.*)_\d+", "topic.replacement": "$1"}
PREDICATE = "org.apache.kafka.connect.transforms.predicates."


def connector(name, settings, down=None):
    return Connector(name, without_secrets(settings), down)


def about(source=None, sink=None, table=ORDERS):
    sinks = () if sink is None else (connector("sink", SINK | sink),)
    return ConnectFacts(Connectors((connector("source", SOURCE | (source or {})),), sinks)).about(table)


def only_if(kind, pattern="", negate="false"):
    own = {"predicate": "p", "negate": negate}
    return own, {"predicates.p.type": PREDICATE + kind, "predicates.p.pattern": pattern}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"table.include.list": r"shop.users, SHOP\.orders_\d"}, None),
        ({"table.include.list": "shop.orders"}, "table.include.list"),
        ({"table.whitelist": "orders_1"}, "table.include.list"),
        ({"table.exclude.list": ".*_1"}, "table.exclude.list"),
        ({"database.include.list": "other"}, "database.include.list"),
        (POSTGRES | {"database.include.list": "app"}, None),
        (POSTGRES | {"schema.exclude.list": "shop"}, "schema.exclude.list"),
        (MONGO | {"collection.include.list": "shop.orders_."}, None),
        (MONGO | {"collection.include.list": "shop.orders_.", "filters.match.mode": "literal"}, "collection.include"),
        ({"signal.data.collection": "shop.orders_1"}, "signal.data.collection"),
    ],
)
def test_which_tables_are_left_out(settings, reason):
    left_out = about(settings).left_out
    assert reason in left_out if reason else left_out is None


@pytest.mark.parametrize(
    ("kind", "pattern", "negate", "dropped"),
    [
        ("TopicNameMatches", r".*orders_\d", "false", True),
        ("TopicNameMatches", "orders_1", "false", False),
        ("TopicNameMatches", ".*users", "true", True),
        ("RecordIsTombstone", "", "false", False),
        ("HasHeaderKey", "", "false", False),
    ],
)
def test_a_filter_drops_a_table_only_where_its_predicate_is_sure_to_hold(kind, pattern, negate, dropped):
    own, predicate = only_if(kind, pattern, negate)
    settings = transforms(drop=("Filter", own)) | predicate
    assert bool(about(settings).left_out) == bool(about(sink=settings).left_out) == dropped


@pytest.mark.parametrize(
    ("settings", "topic"),
    [
        ({}, "cdc.shop.orders_1"),
        ({"topic.prefix": "", "database.server.name": "old", "topic.delimiter": "-"}, "old-shop-orders_1"),
        (POSTGRES | {"database.names": "app"}, "cdc.app.shop.orders_1"),
        (transforms(a=("RegexRouter", {"regex": "orders", "replacement": "x"})), "cdc.shop.orders_1"),
        (
            transforms(
                a=("ByLogicalTableRouter", MERGE), b=("RegexRouter", {"regex": r".*\.(.*)", "replacement": "$1"})
            ),
            "orders",
        ),
    ],
)
def test_topics(settings, topic):
    assert about(settings).topic == topic


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"topic.prefix": "${env:PREFIX}"}, "only Connect's workers"),
        ({"table.include.list": "${file:/etc/cdc.properties:tables}"}, "only Connect's workers"),
        ({"topic.naming.strategy": "com.example.Topics"}, "com.example.Topics"),
        ({"table.include.list": "shop.(orders"}, "cannot be read"),
        (transforms(a=("RegexRouter", {"regex": ".*", "replacement": "$2"})), "names no group"),
        (
            transforms(
                a=UNWRAP, b=("ReplaceField$Key", {"renames": "id:k"}), c=("ReplaceField$Value", {"renames": "id:k"})
            ),
            "renames its key",
        ),
    ],
)
def test_what_cannot_be_followed_is_an_error_and_no_guess(settings, cause):
    assert cause in about(settings).error


@pytest.mark.parametrize(
    ("sink", "table"),
    [
        ({}, ("", "cdc_shop_orders_1")),
        ({"table.name.format": "raw.${source.db}_${source.table}"}, ("raw", "shop_orders_1")),
        ({"collection.name.format": "${source.txId}"}, None),
        ({"collection.naming.strategy": "com.example.Names"}, None),
        (transforms(a=("RegexRouter", {"regex": r"cdc\.shop\.(.*)", "replacement": "t.$1"})), ("", "t_orders_1")),
        ({"connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector"}, ("shop", "orders_1")),
        (
            {"connector.class": "Snowflake", "snowflake.topic2table.map": "a:b, cdc.shop.orders_1:ORDERS"},
            ("", "ORDERS"),
        ),
        ({"connector.class": "ClickHouse", "topic2TableMap": "cdc.shop.orders_1 = orders"}, ("", "orders")),
        ({"connector.class": "com.example.Sink"}, None),
    ],
)
def test_the_sinks_table(sink, table):
    assert about(sink=sink).warehouse_table == table


def test_a_table_that_the_sink_forgot_is_still_watched():
    facts = about(sink={"topics.regex": "", "topics": "cdc.shop.users"})
    assert facts.left_out is None
    assert "no sink" in facts.blind_spots[0]


@pytest.mark.parametrize(
    ("source", "sink", "altered"),
    [
        ({"column.mask.with.8.chars": r"shop\..*\.(email|total)"}, None, {"email"}),
        ({"column.truncate.to.3.chars": ".*note"}, None, {"note"}),
        (
            {"column.mask.hash.v2.SHA-256.with.salt.a": ".*note", "column.mask.hash.MD5.with.salt.b": ".*email"},
            None,
            {"note", "email"},
        ),
        ({"column.exclude.list": "shop.orders_1.total"}, None, {"total"}),
        ({"column.include.list": ".*email"}, {}, {"note", "total"}),
        (
            MONGO | {"field.exclude.list": "*.orders_*.note.secret", "field.renames": "shop.*.email:mail"},
            None,
            {"note", "email"},
        ),
        (transforms(a=UNWRAP, b=("MaskField$Value", {"fields": "total"})), None, {"total"}),
        (transforms(b=("ReplaceField$Value", {"include": "after,op"})), None, set()),
        ({}, transforms(a=UNWRAP, b=("ReplaceField$Value", {"exclude": "note"})), {"note"}),
        ({}, {"field.exclude.list": "cdc.shop.orders_1:note, other:email"}, {"note"}),
        ({}, {"field.include.list": "email"}, {"note", "total"}),
    ],
)
def test_columns_that_do_not_arrive_as_they_are(source, sink, altered):
    assert about(source, sink).altered_columns.keys() == altered


def test_renames_add_up_along_the_way():
    source = transforms(a=UNWRAP, b=("ReplaceField$Value", {"renames": "note:remark"}))
    sink = transforms(a=("ReplaceField$Value", {"renames": "remark:text"}), b=("ReplaceField$Key", {"renames": "id:k"}))
    assert about(source, sink).columns == {"note": "text", "id": "k"}


def test_the_message_key_is_the_key_only_where_rows_are_stored_by_it():
    source = {"message.key.columns": r"shop.users:name; shop.orders_\d:note,EMAIL"}
    assert about(source).key == about(source, {"primary.key.mode": "record_value"}).key == ()
    assert (
        about(source, {}).key == about(source, table=Table("shop", "orders_1", ORDERS.columns)).key == ("note", "email")
    )


@pytest.mark.parametrize(
    ("router", "sink", "origin"),
    [
        ({}, {}, ("__dbz__physicalTableIdentifier", "cdc.shop.orders_1")),
        (
            {"key.field.name": "shard", "key.field.regex": r".*_(\d+)", "key.field.replacement": "s$1"},
            {},
            ("shard", "s1"),
        ),
        ({"key.enforce.uniqueness": "false"}, {}, None),
        ({}, {"primary.key.fields": "id"}, None),
    ],
)
def test_the_origin_of_merged_tables(router, sink, origin):
    assert about(transforms(a=("ByLogicalTableRouter", MERGE | router)), sink).origin == origin


def test_each_table_has_its_own_connector_and_its_own_gap():
    users = connector("users", SOURCE | {"table.include.list": "shop.users", "topic.prefix": "u"}, "is paused")
    both = Connectors((users, connector("rest", SOURCE | {"table.exclude.list": "shop.users"})))
    facts = ConnectFacts(both)
    assert facts.about(ORDERS).topic == "cdc.shop.orders_1"
    paused, running = (facts.annotated(Plan(pipeline="p", table=f"shop.{name}")) for name in ("users", "orders_1"))
    assert ([gap.detail for gap in paused.gaps], paused.topic_prefix) == (["the source connector users is paused"], "u")
    assert (running.gaps, running.topic_prefix) == ((), "cdc")
    assert facts.annotated(paused) == paused
    assert ConnectFacts(both, servers=2).about(ORDERS, 0).left_out


def test_no_secret_is_kept():
    config = SOURCE | SINK | transforms(a=("com.example.Encrypt", {"key": SECRET, "regex": SECRET}))
    config |= {
        f"column.mask.hash.SHA-256.with.salt.{SECRET}": ".*email",
        "mongodb.connection.string": f"mongodb://me:{SECRET}@db",
        "value.converter.basic.auth.user.info": f"me:{SECRET}",
        "value.converter.schema.registry.url": f"https://me:{SECRET}@registry?token={SECRET}",
        "producer.override.sasl.jaas.config": SECRET,
    }
    assert SECRET not in str(without_secrets(config))
