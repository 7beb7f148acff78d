import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reconciler.core.catalogue import Column, Kind, Table
from reconciler.core.plan import Plan, Side
from reconciler.core.routes import Member, route_partition
from reconciler.core.versions import ABSENT, NULL
from reconciler.plugins import open_format
from reconciler.stream.acks import MAX_ACK_BYTES, MAX_ACKS_PER_MESSAGE, AckReader
from reconciler.stream.feeds import Target
from reconciler.verdict.observations import Ack, LoadedThrough

TEN = 1_772_359_200_250_000
ID, UPDATED_AT = Column("id", Kind.INT, "bigint", 64), Column("updated_at", Kind.TIMESTAMP, "datetime(6)", scale=6)
ORDERS = Plan(
    pipeline="shop",
    table="orders",
    key=(ID,),
    updated_at=UPDATED_AT,
    topic="cdc.shop.orders",
    warehouse=Side(Table("raw", "shop_orders")),
    source_scheme="mysql",
)
SEVEN = {"table": "orders", "key": {"id": 7}, "updated_at": TEN}


def read(message, **fields):
    """The observations, and the reasons for what was skipped."""
    skipped = []
    reader = AckReader(fields, lambda _, error: skipped.append(error.reason))
    reader.watch([Target(ORDERS, open_format("debezium-json", {}, None))])
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    observations = reader.read(text, 1)
    # The fast path may decline any message, but must not read one differently.
    plain = reader.read_plain([text], [1])
    assert plain is None or (plain, skipped) == (observations, [])
    return observations, skipped


def test_acknowledgements_of_a_route_reach_the_member_that_they_name():
    members = tuple(Member(f"o{n}", "shop", f"o{n}", f"cdc.o{n}", n, origin=f"s{n}") for n in range(2))
    plan, skipped = replace(ORDERS, key=(Column("shard", Kind.TEXT), ID), route=members), []
    reader = AckReader({}, lambda _, error: skipped.append(str(error)))
    reader.watch([Target(plan, open_format("debezium-json", {}, None))])
    place = {"partition": 2, "offset": 9}
    messages = [
        SEVEN | place | {"table": "o1"},
        SEVEN | place | {"topic": "cdc.o1"},
        SEVEN | place | {"key": {"shard": "s1", "id": 7}},
        {"topic": "cdc.o1", "partition": 2, "through_offset": 9},
        {"table": "orders", "partition": 2, "through_offset": 9},
    ]
    key, partition = b"s1\x007", route_partition(1, 2)
    assert reader.read(json.dumps(messages).encode(), 1) == [
        *[Ack(1, plan.id, key, TEN, partition, 9)] * 2,
        Ack(1, plan.id, key, TEN),
        LoadedThrough(1, plan.id, partition, 9),
    ]
    assert skipped == ["does not say which topic of shop.orders it means; add topic"]


@pytest.mark.parametrize("names", [{"table": ""}, {"table": "", "topic": ""}, {"table": None, "topic": ""}])
def test_an_empty_name_is_refused(names):
    assert read(SEVEN | names) == ([], ["bad_ack"])


def ack(*fields):
    return Ack(1, ORDERS.id, b"7", *fields)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (SEVEN, ack(TEN)),
        (SEVEN | {"updated_at": "2026-03-01T10:00:00.250Z"}, ack(TEN)),
        (SEVEN | {"updated_at": "2026-03-01 11:00:00.25+01:00"}, ack(TEN)),
        (SEVEN | {"updated_at": None}, ack(NULL)),
        (SEVEN | {"key": {"id": "7"}, "deleted": "false", "error": None, "batch": 5}, ack(TEN)),
        (SEVEN | {"error": ""}, ack(TEN)),
        *((SEVEN | {"table": name}, ack(TEN)) for name in ("shop.orders", "cdc.shop.orders", "raw.shop_orders")),
        ({"table": "orders", "key": {"id": 7}, "deleted": True}, ack(ABSENT)),
        (SEVEN | {"error": "value too long"}, ack(TEN, -1, -1, "value too long")),
        (SEVEN | {"partition": 3, "offset": "1041"}, ack(TEN, 3, 1041)),
        ({"topic": "cdc.shop.orders", "partition": 3, "through_offset": 1041}, LoadedThrough(1, ORDERS.id, 3, 1041)),
    ],
)
def test_each_form_alone_and_in_an_array(message, expected):
    assert read(message) == ([expected], [])
    assert read([message, message]) == ([expected] * 2, [])


def test_the_fast_path_takes_a_run_only_if_all_of_it_is_plain():
    target, reader = Target(ORDERS, open_format("debezium-json", {}, None)), AckReader({}, None)
    reader.watch([target])
    plain = [json.dumps(one).encode() for one in (SEVEN, {"table": "orders", "key": {"id": 7}, "deleted": True})]
    for other in (None, b"[]", json.dumps(SEVEN | {"offset": 4}).encode()):
        assert reader.read_plain([*plain, other], [1] * 3) is None
    assert (reader.read_plain(plain, [1, 1]), target.acks) == ([ack(TEN), ack(ABSENT)], 2)


def test_a_loader_keeps_its_own_field_names():
    own = {"tbl": "orders", "pk": {"id": 7}, "ts": TEN, "table": "ignored"}
    assert read(own, table="tbl", key="pk", updated_at="ts") == ([ack(TEN)], [])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("text", "bad_ack"),
        ({}, "bad_ack"),
        ({"table": "orders"}, "bad_ack"),
        (SEVEN | {"offset": -1}, "bad_ack"),
        (SEVEN | {"table": "unwatched"}, "unknown_table"),
        (SEVEN | {"key": {"other": 7}}, "bad_key"),
        (SEVEN | {"updated_at": "01/03/2026"}, "bad_updated_at"),
        ({"table": "orders", "key": {"id": 7}}, "bad_updated_at"),
        ({"topic": "cdc.shop.orders", "partition": 3, "through_offset": 9, "error": "failed"}, "bad_ack"),
    ],
)
def test_a_bad_one_is_counted_and_costs_no_other(bad, reason):
    assert read([SEVEN, bad, SEVEN]) == ([ack(TEN)] * 2, [reason])


def test_limits():
    assert read(b" " * (MAX_ACK_BYTES + 1)) == ([], ["too_large"])
    assert read([0] * (MAX_ACKS_PER_MESSAGE + 1)) == ([], ["too_many_acks"])
    assert read(b'{"error":' + b"[" * 100_000) == ([], ["too_deep"])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "payload", "schema"]), inner),
    max_leaves=4,
)
NAMES = st.sampled_from([*SEVEN, "deleted", "error", "topic", "partition", "offset", "through_offset"])


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.dictionaries(NAMES, VALUES, max_size=3).map(SEVEN.__or__) | st.binary(min_size=3))
def test_any_message_is_read_or_counted_and_can_be_stored(message):
    observations, skipped = read(message)
    assert len(observations) + len(skipped) == 1
    assert all(-(2**63) <= observation.version < 2**63 for observation in observations)
