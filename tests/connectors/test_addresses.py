"""URLs as people paste them, and what is shown of them."""

import re
import sys

import pytest

from reconciler import plugins, run_sweep
from reconciler.config import parse_config
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError, DatabaseError
from tests.connectors.sql_tables import opened
from tests.discovery.files import Files
from tests.stack.waiting import free_port


@pytest.mark.parametrize(
    ("pasted", "shown", "password"),
    [
        ("mysql://reader@db:3306/shop", "mysql://reader@db:3306/shop", None),
        (" jdbc:mysql://reader:p%40ss@db/shop\n", "mysql://reader@db/shop", "p@ss"),
        ("mysql://reader:p@s/s#?:@db:3306/shop", "mysql://reader@db:3306/shop", "p@s/s#?:"),
        ("mysql://reader:123?x@db/shop", "mysql://reader@db/shop", "123?x"),
        ("mysql://me@corp.example:p@ss@db/shop?ssl_ca=/a@b", "mysql://me@corp.example@db/shop?ssl_ca=/a@b", "p@ss"),
        ("mysql://reader@db:3306/shop?ssl_ca=/a@b", "mysql://reader@db:3306/shop?ssl_ca=/a@b", None),
        ("mongodb://me:a/b==@db:10255/?appName=@shop@", "mongodb://me@db:10255/?appName=@shop@", "a/b=="),
        ("mongodb://a:1,b:2/shop?appName=@shop@", "mongodb://a:1,b:2/shop?appName=@shop@", None),
        ("postgresql://[::1]:5432/shop?user=me@corp", "postgresql://[::1]:5432/shop?user=me@corp", None),
        ("postgresql://me:pw@[::1]:5432/shop", "postgresql://me@[::1]:5432/shop", "pw"),
        ("postgresql://db/shop?Password=p%26w&user=me", "postgresql://db/shop?user=me", "p&w"),
        ("postgresql://db/shop?sslpassword=hunter2&user=me", "postgresql://db/shop?sslpassword=***&user=me", None),
        (
            "mongodb://db/?authMechanismProperties=AWS_SESSION_TOKEN:x",
            "mongodb://db/?authMechanismProperties=***",
            None,
        ),
        ("sqlalchemy+mssql+pyodbc://me:pw@db/shop?driver=x", "sqlalchemy+mssql+pyodbc://me@db/shop?driver=x", "pw"),
        ("sqlalchemy+mssql:///?odbc_connect=UID%3Dme%3BPWD%3Dpw", "sqlalchemy+mssql:///?odbc_connect=***", None),
        ("iceberg://c/n?uri=postgresql://me:p@w@db/c&a=b", "iceberg://c/n?uri=postgresql://me:***@db/c&a=b", None),
        ("iceberg://c/n?uri=mysql%3A%2F%2Fme%3Apw%40db", "iceberg://c/n?uri=mysql%3A%2F%2Fme%3A***%40db", None),
        ("iceberg://c/n?uri=http://rest:81&credential=me:pw", "iceberg://c/n?uri=http://rest:81&credential=***", None),
        ("delta+az://lake/n?azure_storage_account_key=pw", "delta+az://lake/n?azure_storage_account_key=***", None),
        ("bigquery://p/d?credentials_path=/key.json", "bigquery://p/d?credentials_path=/key.json", None),
        ("sqlite:////data/a:b@c.db", "sqlite:////data/a:b@c.db", None),
    ],
)
def test_the_password_is_held_apart(pasted, shown, password):
    address = Address.parse(pasted)
    assert (str(address), address.password) == (shown, password)
    assert repr(address) == "Address()"


def test_a_drivers_message_loses_every_secret():
    address = Address.parse("postgresql://me:p%40ss@db/shop?sslpassword=hunter%202")
    assert address.scrub("p@ss, p%40ss and hunter 2 are wrong") == "***, *** and *** are wrong"


@pytest.mark.parametrize(
    "login", ["me:hunter2@{host}/shop?", "me:hu@n/ter#2@{host}/shop?", "me@{host}/shop?password=hunter2&"]
)
@pytest.mark.parametrize(
    ("scheme", "option"),
    [
        ("mysql", ""),
        ("mariadb", ""),
        ("redshift", ""),
        ("sqlalchemy+postgresql+psycopg", ""),
        ("postgresql", ""),
        ("clickhouse", ""),
        ("mongodb", "serverSelectionTimeoutMS=50"),
    ],
)
def test_no_failure_shows_the_password(scheme, option, login):
    url = f"{scheme}://{login.format(host=f'127.0.0.1:{free_port()}')}{option}".rstrip("?&")
    with opened(url) as database, pytest.raises(DatabaseError, match=r"me@127\.0\.0\.1") as failure:
        database.schemas()
    assert "ter2" not in str(failure.value).replace("#", "").replace("%23", "")
    assert failure.value.__suppress_context__


@pytest.mark.parametrize(
    ("scheme", "module"),
    [
        ("bigquery", "google.api_core.exceptions"),
        ("clickhouse", "clickhouse_connect"),
        ("snowflake", "snowflake.connector"),
        ("trino", "trino"),
        ("lake.iceberg", "pyiceberg.catalog"),
        ("lake.delta", "deltalake"),
    ],
)
def test_a_missing_extra_names_its_install_command_and_stops_no_other_pipeline(scheme, module, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"connectors.{scheme}", raising=False)
    plugins._load.cache_clear()
    scheme = scheme.removeprefix("lake.")
    files, fix = Files(tmp_path), rf"pip install .*\[{scheme}\]"
    files.both("orders (id integer PRIMARY KEY)")
    lacking = files.urls | {"warehouse": f"{scheme}://127.0.0.1/shop"}
    with pytest.raises(ConfigError, match=rf"pipelines.lake.warehouse: .*{fix}"):
        parse_config({"pipelines": {"lake": lacking}})
    lake, shop = run_sweep({"pipelines": {"lake": lacking, "shop": files.urls}}).tables
    assert re.search(fix, lake.error) and (lake.verdict, shop.verdict) == ("error", "ok")
