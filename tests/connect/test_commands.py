"""`init`, and what `check` and `sweep` make of Kafka Connect."""

import pytest
import yaml

from tests.cli.invoking import reconciler
from tests.connect.stand_in import SECRET, SINK, SOURCE, transforms
from tests.discovery.files import Files

COLUMNS = "id int PRIMARY KEY, email text, updated_at timestamp"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = Files(tmp_path)
    for name in ("orders", "users", "odd: #name*"):
        files.execute("source", f'CREATE TABLE "{name}" ({COLUMNS})')
    for name in ("orders", "users"):
        files.execute("warehouse", f"CREATE TABLE cdc_main_{name} ({COLUMNS}, __deleted text)")
    return files


def init(tmp_path, *arguments):
    done = reconciler("init", *arguments)
    assert done.status == 0, done.err
    assert SECRET not in done.out + done.err
    (tmp_path / "config.yaml").write_text(done.out)
    return done


def test_two_databases_give_a_config_that_passes_check(files, tmp_path):
    done = init(tmp_path, *files.urls.values())
    (pipeline,) = yaml.safe_load(done.out)["pipelines"].values()
    assert (pipeline["warehouse_table"], pipeline["loader"]) == ("cdc_{schema}_{table}", "debezium")
    assert "excluded: 1" in done.err
    checked = reconciler("check", "-c", "config.yaml", "--json")
    assert (checked.status, [table["table"] for table in checked.json["tables"]]) == (
        0,
        ["source.orders", "source.users"],
    )


def test_connect_gives_a_config_that_passes_check_and_sweeps(files, stand_in, kafka, tmp_path):
    source = SOURCE | {"table.exclude.list": "main.odd.*", "column.mask.with.3.chars": ".*email"}
    stand_in.configs = {"shop-source": source | transforms(hide=("com.example.Hide", {})), "shop-sink": SINK}
    files.execute("source", "INSERT INTO users VALUES (1, 'a@b', '2026-01-01')")
    files.execute("warehouse", "INSERT INTO cdc_main_users VALUES (1, '***', '2026-01-01', 'false')")
    kafka.create_topic("cdc.main.users")
    done = init(tmp_path, stand_in.url, *files.urls.values(), "--kafka", kafka.bootstrap)
    (tmp_path / "config.yaml").write_text(done.out.replace("# compare_columns", "compare_columns"))

    checked = reconciler("check", "-c", "config.yaml")
    assert checked.status == 0, checked.out
    said = " ".join(checked.out.split())
    for words in (
        "hide (com.example.Hide) of shop-source is not understood",
        "table.exclude.list",
        "email is changed by",
    ):
        assert words in said
    assert reconciler("sweep", "-c", "config.yaml", "--strict").status == 0
    stand_in.tasks["shop-sink"] = {"state": "STOPPED"}
    assert reconciler("sweep", "-c", "config.yaml", "--strict").status == 2

    stand_in.answer = 503, b""
    for command in ("check", "sweep"):
        failed = reconciler(command, "-c", "config.yaml")
        assert (failed.status, "HTTP 503" in " ".join((failed.out + failed.err).split())) == (2, True)


def test_each_source_connector_gets_a_pipeline_with_its_own_sink_and_no_password(stand_in, tmp_path):
    mysql = {"database.hostname": "127.0.0.1", "database.port": "1", "database.user": "cdc"}
    mongo = {"connector.class": "io.debezium.connector.mongodb.MongoDbConnector", "topic.prefix": "cdc-docs"}
    stand_in.configs = {
        "shop": SOURCE
        | mysql
        | {"database.include.list": "shop", "schema.history.internal.kafka.bootstrap.servers": "127.0.0.1:2"},
        "docs": mongo | {"mongodb.connection.string": f"mongodb://me:{SECRET}@127.0.0.1:1/?replicaSet=rs"},
        "load": SINK
        | {"topics.regex": r"cdc\..*", "connection.url": f"jdbc:postgresql://127.0.0.1:1/dwh?password=a@{SECRET}"},
        "files": {"connector.class": "FileStreamSource"},
    }
    done = init(tmp_path, stand_in.url)
    config = yaml.safe_load(done.out)
    assert config["kafka"] == {"bootstrap.servers": "127.0.0.1:2"}
    assert config["pipelines"]["shop"] == {
        "source": {"url": "mysql://cdc@127.0.0.1:1/", "password": "${SHOP_SOURCE_PASSWORD}"},
        "warehouse": "postgresql://127.0.0.1:1/dwh",
        "connect": {"url": stand_in.url, "source": "shop", "sink": ["load"]},
        "schema": "shop",
    }
    assert config["pipelines"]["docs"]["connect"] == {"url": stand_in.url, "source": "docs"}
    assert "DOCS_SOURCE_PASSWORD, SHOP_SOURCE_PASSWORD" in done.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["{source}"], "the source's and the warehouse's"),
        (["connect:8083"], "argument 1 is not a URL"),
        (["{source}", "{source}", "--connector", "a"], "give Kafka Connect's URL"),
        (["{source}", f"postgresql://me:{SECRET}@127.0.0.1:1/dwh"], "the warehouse cannot be read"),
        (["{warehouse}", "{source}"], "no table can be compared"),
        (["{connect}", "--connector", "other"], "it has source"),
        (["{connect}"], "give the source's URL too"),
        (["http://127.0.0.1:port"], "is not a URL"),
    ],
)
def test_init_says_why_it_cannot_and_prints_nothing(files, stand_in, arguments, complaint):
    done = reconciler("init", *(argument.format(connect=stand_in.url, **files.urls) for argument in arguments))
    assert (done.status, done.out) == (2, "")
    assert complaint in done.err
    assert SECRET not in done.err
