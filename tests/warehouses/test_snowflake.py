"""On fakesnow or, where RECONCILER_TEST_SNOWFLAKE holds a URL, on that account. Each test makes and drops a schema."""

import base64
import contextlib
import gzip
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from reconciler.check.costs import awake_notes
from reconciler.config import Pipeline
from reconciler.core.catalogue import Kind, Table
from reconciler.core.errors import DatabaseError
from reconciler.discovery import discover
from reconciler.lookup.budget import OverBudgetError, daily_budget
from tests.connectors.sql_tables import STANDARD_TYPES, described, opened, scanned
from tests.diff.commands import report_of
from tests.diff.test_query import (  # noqa: F401
    Place,
    test_a_window_a_loader_a_precision_and_a_query,
    test_every_type_and_a_null_key,
    test_times_are_equal_in_the_query_when_they_are_in_the_core,
)
from tests.stack.fakesnow import SnowflakeEmulator
from tests.stack.server import unique_name
from tests.warehouses.contract import WarehouseContract

pytestmark = pytest.mark.stack
ACCOUNT = os.environ.get("RECONCILER_TEST_SNOWFLAKE")


@pytest.fixture(scope="module")
def account():
    with contextlib.ExitStack() as stack:
        yield ACCOUNT or stack.enter_context(SnowflakeEmulator()).url("public")


@pytest.fixture
def place(account):
    schema = unique_name("db")
    url = re.sub(r"(://[^/]+/[^/?]+)(/[^?]*)?", rf"\1/{schema}", account, count=1)
    with opened(account) as database, database._connect() as connection:

        def run(sql):
            return connection.cursor().execute(sql).fetchall()

        run(f"CREATE SCHEMA {schema}")
        run(f"USE SCHEMA {schema}")
        yield Place("snowflake", url, run)
        run(f"DROP SCHEMA {schema} CASCADE")


class TestContract(WarehouseContract):
    types = STANDARD_TYPES | {Kind.BINARY: "binary", Kind.TIMESTAMP: "timestamp_ntz"}
    kinds = tuple(kind for kind in types if kind is not Kind.UUID)
    # The emulator cannot create a table with a quote in its name.
    odd_names = tuple(name for name in WarehouseContract.odd_names if ACCOUNT or "'" not in name)
    many_rows = 600

    @pytest.fixture
    def url(self, place):
        self.execute = place.run
        return place.url

    def in_query(self, name):
        return self.quote(name)

    def text(self, value):
        return super().text(value.replace("\\", "\\\\"))


def test_numbers_the_three_timestamps_and_variants(place):
    place.run(
        "CREATE TABLE t (id int, wide number(25,0), ntz timestamp_ntz, ltz timestamp_ltz, tz timestamp_tz, v variant)"
    )
    place.run("""INSERT INTO t SELECT 1, 18446744073709551616, '9999-12-31 00:00:00', '1970-01-01 05:00:01+05:00',
        '1970-01-01 05:00:02.000001+05:00', PARSE_JSON('{"a": [1]}')""")
    with opened(place.url) as database:
        table = described(database)
        assert scanned(database, table) == [(1, str(2**64), 253402214400_000000, 1_000_000, 2_000_001, '{"a":[1]}')]
    assert (table.name, table.columns[0].name) == ("T", "ID")
    assert [column.zoned for column in table.columns[2:5]] == [False, True, True]


def test_an_integer_beyond_64_bits_is_an_error_until_the_url_allows_it(place):
    place.run("CREATE TABLE t (id number(19,0))")
    place.run(f"INSERT INTO t VALUES ({2**63})")
    with opened(place.url) as database, pytest.raises(DatabaseError, match="wide_integers=true"):
        scanned(database, described(database))
    with opened(place.url + "&wide_integers=true") as database:
        assert scanned(database, described(database)) == [(str(2**63),)]


def test_the_kafka_connectors_table_is_read_at_its_latest_offsets(place):
    place.run("CREATE TABLE source (id int, total int)")
    place.run("INSERT INTO source VALUES (1, 20), (3, 30)")
    place.run("CREATE TABLE loaded (record_metadata variant, id int, total int, __deleted varchar)")
    for offset, row in (9, "1, 10, 'false'"), (10, "1, 20, 'false'"), (11, "2, 5, 'false'"), (12, "2, 5, 'true'"):
        place.run(f"""INSERT INTO loaded SELECT PARSE_JSON('{{"offset": {offset}, "topic": "t"}}'), {row}""")
    report = report_of(place.url, "source", place.url, "loaded", "--key", "id", "--loader", "snowflake-kafka")
    assert [report[state] for state in ("missing", "extra", "changed", "duplicate")] == [1, 0, 0, 0]


@pytest.fixture
def refusing():
    """A server that notes each log-in, and refuses it with its `reply`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.logins.append(json.loads(gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"success": False, "data": {}} | server.reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins, server.endpoint = [], f"endpoint=http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("option", "code", "message", "fix"),
    [
        ("", "390100", "Incorrect username or password was specified.", "check the user"),
        ("&authenticator=oauth", "390318", "OAuth access token expired. [hunter2]", "renew the token"),
    ],
)
def test_a_refused_login_names_its_fix_and_shows_no_secret(refusing, option, code, message, fix):
    refusing.reply = {"code": code, "message": message}
    url = f"snowflake://me:hunter2@made-up/dwh?{refusing.endpoint}{option}"
    with opened(url) as database, pytest.raises(DatabaseError, match=fix) as failure:
        database.schemas()
    assert "hunter2" not in str(failure.value)


def test_a_key_pair_signs_the_login_which_carries_the_query_tag(refusing, tmp_path):
    refusing.reply = {"code": "390144", "message": "JWT token is invalid."}
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"pw")
    (tmp_path / "key.p8").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*form))
    url = f"snowflake://me:pw@made-up/dwh?{refusing.endpoint}&private_key_file={tmp_path}/key.p8"
    with opened(url) as database, pytest.raises(DatabaseError, match="RSA_PUBLIC_KEY"):
        database.schemas()
    login = refusing.logins[0]["data"]
    assert json.loads(base64.urlsafe_b64decode(login["TOKEN"].split(".")[1] + "=="))["sub"] == "MADE-UP.ME"
    assert (login["AUTHENTICATOR"], login["SESSION_PARAMETERS"]["QUERY_TAG"]) == ("SNOWFLAKE_JWT", "cdc-reconciler")
    with opened(url.replace(":pw@", "@")) as database, pytest.raises(DatabaseError, match="passphrase is the password"):
        database.schemas()


def test_reads_share_a_waking_and_stop_at_the_days_limit(monkeypatch):
    url = "snowflake://me:pw@made-up/dwh?endpoint=http://127.0.0.1:9"
    budget = daily_budget(
        Pipeline.model_validate({"source": url, "warehouse": url, "lookups": {"max_awake_per_day": "3m"}})
    )

    def read_at(seconds):
        monkeypatch.setattr("reconciler.lookup.budget.now_us", lambda: (86_400 + seconds) * 10**6)
        with opened(url) as database:
            budget.charge(database, Table("PUBLIC", "ORDERS"), ())
        return budget.spent_today()

    assert list(map(read_at, [0, 0, 10, 300])) == [60, 60, 70, 130]
    with pytest.raises(OverBudgetError, match="max_awake_per_day"):
        read_at(600)
    assert (read_at(86_400), budget.bytes_today()) == (60, None)


def test_look_ups_come_once_in_grace_and_check_says_what_that_costs(place):
    place.run("CREATE TABLE orders (id int PRIMARY KEY)")
    pipeline = Pipeline.model_validate({"source": place.url, "warehouse": place.url, "changes": "cdc.{table}"})
    (plan,) = plans = discover("shop", pipeline).plans
    assert (plan.lookup_every_us, plan.lookups_together) == (300 * 10**6, True)
    assert "at least 4.9 hours a day. max_awake_per_day is 8h." in awake_notes(pipeline, plans)[0]
