"""Maxwell's and Canal's own output, against a MySQL that ran the same statements."""

import json
import random
from contextlib import closing, suppress

import pytest

from connectors.binlog import Canal, Maxwell
from reconciler.config import parse_config
from reconciler.core import keys
from reconciler.core.catalogue import Column, Kind
from reconciler.core.errors import ConfigError, UndecodableError
from reconciler.core.plan import Plan
from reconciler.core.versions import ABSENT, UNKNOWN, from_text
from reconciler.discovery import discover
from tests.captures.binlog.capture import HERE, run_script
from tests.connectors.captures import column, plan_of
from tests.e2e.watching import Watcher
from tests.stack.server import unique_name

FORMATS = {"maxwell": Maxwell({}), "canal": Canal({"timezone": "Asia/Shanghai"})}
ORDERS = plan_of([column("id", "int")], column("updated_at", "datetime(6)"))
# What each table holds after ops.sql, of the rows that ops.sql wrote.
WRITTEN = {
    "orders": {"2": "2024-03-12 02:30:00.25", "3": "2024-03-12 02:30:00.25", "14": "2024-03-13 02:30:00"},
    "big_ids": {"9223372036854775808": "", "18446744073709551614": "2024-03-11 03:30:00"},
    "items": {'naïve "café" 🙂|2': "2024-03-11 04:30:00.007", "acme|3": "", "globex|4": "2024-07-11 04:30:00"},
    "uuids": {"005e433715ba4bdd977219d30e7a0000": "1710055836", "ff1822ffbc684778ab491044d5e34100": "1710055837.5"},
    "prices": {"-3.25": "2024-03-11 08:30:43.1", "1000.00": "2024-03-11 08:30:44"},
    "slots": {
        "2024-02-29|86399999000|2024-03-11T05:30:00.500000Z": "2024-03-11 05:30:00",
        "2024-03-01|0|2024-03-11T20:00:00.000000Z": "",
    },
    "codes": {"b|2049|0|80007f|Åre": "", "b|0|1||": ""},
    "staging": {"3": "2024-03-12 06:30:00"},
}


def records(program):
    lines = map(json.loads, (HERE / f"{program}.jsonl").read_text().splitlines())
    return [(line["key"] and line["key"].encode(), line["value"].encode()) for line in lines]


def records_of(program, table):
    return [record for record in records(program) if FORMATS[program].table_of(*record)[1:3] == ("shop", table)]


def replay(decoder, table_records):
    rows = {}
    for key, version, _ in (change for record in table_records for change in decoder.changes(*record)):
        if key is None:
            rows.clear()
        else:
            rows["|".join(keys.decode(key))] = version
    return {key: version for key, version in rows.items() if version != ABSENT}


def fill(*databases):
    for database in databases:
        with closing(database.connect()) as connection:
            run_script(connection.cursor(), "schema.sql")
            run_script(connection.cursor(), "ops.sql")


@pytest.fixture(scope="module")
def shop(mysql_server):
    with mysql_server.new_database() as database:
        fill(database)
        yield database


@pytest.fixture(scope="module")
def plans(shop):
    pipeline = parse_config({"pipelines": {"shop": {"source": shop.url, "changes": "binlog"}}}).pipelines["shop"]
    return {plan.table: plan for plan in discover("shop", pipeline).plans}


@pytest.mark.parametrize("table", WRITTEN)
@pytest.mark.parametrize("program", FORMATS)
def test_a_capture_replays_to_the_rows_that_were_written(program, table, plans):
    decoder, expected = FORMATS[program].decoder(plans[table]), dict(WRITTEN[table])
    streamed = [record for record in records_of(program, table) if b'"type":"bootstrap' not in record[1]]
    if (program, table) == ("maxwell", "staging"):
        expected["2"] = "2024-03-11 06:30:00"  # Maxwell sends no truncates.
    if (program, table) == ("canal", "codes"):
        with pytest.raises(UndecodableError, match="connectionCharset"):
            replay(decoder, streamed)
        streamed = [(key, value.replace("\ufffd".encode(), "Å".encode())) for key, value in streamed]
    assert replay(decoder, streamed) == {key: from_text(text) for key, text in expected.items()}


def test_of_a_bootstrap_only_what_maxwell_cannot_have_altered_is_taken(plans):
    def bootstrapped(table):
        own = [record for record in records_of("maxwell", table) if b'"type":"bootstrap' in record[1]]
        assert len(own) >= 3
        return replay(FORMATS["maxwell"].decoder(plans[table]), own)

    assert bootstrapped("orders") == {"1": UNKNOWN, "2": UNKNOWN}
    assert bootstrapped("uuids") == {"d95bafc8f2a4427b9cf4bb99f4be0000": 1_710_055_835_123_000}
    assert bootstrapped("slots") == bootstrapped("codes") == {}


@pytest.mark.parametrize("program", FORMATS)
def test_the_daemon_finds_the_losses_among_one_topics_tables(program, shop, mysql, kafka, tmp_path):
    fill(mysql)
    mysql.execute("DELETE FROM orders WHERE id = 14; INSERT INTO orders VALUES (4, 'kept', '2024-03-11 02:30:00.5', 0)")
    topic, producer = kafka.create_topic(unique_name(program)), kafka.producer()
    for key, value in records(program):
        producer.produce(topic, value.replace(b'"shop"', f'"{shop.name}"'.encode()), key)
    producer.flush()
    options = {"format_options": {"timezone": "Asia/Shanghai"}} if program == "canal" else {}
    settings = {"changes": topic, "format": program, "grace": "1s", "sweep": False, "exclude": "codes", **options}
    with Watcher(tmp_path, kafka, source=shop.url, warehouse=mysql.url, **settings) as watcher:
        watcher.wait(lambda: len(watcher.findings()) >= 2, "both halves of a lost change of key")
        for table in sorted(WRITTEN.keys() - {"orders", "codes", "staging"}):
            watcher.wait_until_clean(table)
        # Maxwell sends no truncate. With sweeps off, nothing confirms that the two rows are gone for good.
        watcher.wait_for_table("staging", in_flight=0, diff_count=0, unverified=2 if program == "maxwell" else 0)
        states = {key: finding.split()[0] for key, finding in watcher.findings().items()}
        assert states == {"orders 14": "missing", "orders 4": "extra"}
        assert watcher.ever <= states.keys()
        assert not watcher.metric("rejected_events_total")


def test_a_canal_statement_that_hands_a_key_to_another_row_leaves_it_live():
    rows = [{"id": "3", "updated_at": "2024-01-02"}, {"id": "2", "updated_at": "2024-01-01"}]
    event = {"type": "UPDATE", "isDdl": False, "data": rows, "old": [{"id": "2"}, {"id": "1"}]}
    changes = FORMATS["canal"].decoder(ORDERS).changes(None, json.dumps(event).encode())
    assert sorted(changes) == [
        (b"1", ABSENT, 0),
        (b"2", from_text("2024-01-01"), 0),
        (b"3", from_text("2024-01-02"), 0),
    ]


@pytest.mark.parametrize("program", FORMATS)
def test_acknowledgements_and_a_pipeline_with_no_source(program):
    plan = Plan(pipeline="p", table="t", key=(Column("id", Kind.ANY),), updated_at=Column("updated_at", Kind.ANY))
    decoder = FORMATS[program].decoder(plan)
    assert replay(decoder, records_of(program, "orders"))["14"] == decoder.version("2024-03-13 02:30:00")
    assert {decoder.key(text) for text in (b'{"id": 14}', b'["14"]', b"14")} == {b"14"}


@pytest.mark.parametrize("program", FORMATS)
def test_garbage_is_undecodable_and_nothing_else(program):
    rng, events = random.Random(program), FORMATS[program]
    decoder, other = events.decoder(ORDERS), "canal" if program == "maxwell" else "maxwell"
    for value in (b"", b"\xff", b"[]", b'{"op": "c"}', b"[" * 10**5, records_of(other, "orders")[-1][1]):
        with pytest.raises(UndecodableError):
            decoder.changes(None, value)
    oddities = [None, True, -1, 1e300, "", "x" * 9000, [], [1], [[]], {}, {"id": {}}, [{"id": []}]]
    for _, value in records_of(program, "orders") * 40:
        event = json.loads(value)
        row = event["data"][0] if type(event.get("data")) is list else event.get("data")
        place = rng.choice([event, row or event])
        place[rng.choice(list(place))] = rng.choice(oddities)
        with suppress(UndecodableError):
            events.table_of(None, json.dumps(event).encode())
            assert all(
                key is None or type(key) is bytes for key, _, _ in decoder.changes(None, json.dumps(event).encode())
            )


@pytest.mark.parametrize(
    ("events", "settings"), [(Canal, {"timezone": "Mars"}), (Canal, {"a": "b"}), (Maxwell, {"a": "b"})]
)
def test_a_setting_that_would_be_ignored_is_refused(events, settings):
    with pytest.raises(ConfigError, match="format_options"):
        events(settings)
