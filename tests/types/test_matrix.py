"""Each type through real Debezium and its JDBC sink: intact rows raise nothing, and others are found."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from pymongo.errors import OperationFailure

from connectors.debezium import DebeziumJson
from reconciler.compare.pairs import pair_rows
from reconciler.config import load_config
from reconciler.discovery import discover
from reconciler.plugins import open_database
from tests.sweep.sweeping import Sweeper
from tests.types.matrix import MONGODB, MYSQL, POSTGRESQL
from tests.types.pipelines import ALTERED, STREAMED, MongoDBPipeline, MySQLPipeline, PostgreSQLPipeline

pytestmark = pytest.mark.stack
PIPELINES = {"mysql": MySQLPipeline, "postgres": PostgreSQLPipeline, "mongo": MongoDBPipeline}


@pytest.mark.parametrize("name", PIPELINES)
def test_each_type_as_a_value_and_in_a_key(name, request, postgres_server, kafka, connect, tmp_path):
    """One test for each source, so that its run of Kafka Connect is not repeated in another process."""
    with postgres_server.new_database() as warehouse:
        pipeline = PIPELINES[name](request.getfixturevalue(name), warehouse, kafka, connect)
        sweeper = Sweeper(tmp_path)
        problems = [*misspelt_keys(pipeline, sweeper), *wrong_before_damage(pipeline, sweeper)]
        problems += wrong_after_damage(pipeline, sweeper)
    assert not problems, "\n".join(problems)


def swept(pipeline, sweeper):
    outcome = sweeper(pipeline.source, pipeline.warehouse, compare_columns="all", sweep={"connections": 1})
    for table, (type_, rows) in pipeline.tables.items():
        status = outcome.tables[table]
        doubts = [*filter(None, [status["error"], status["unverified"]]), *status["gaps"]]
        if type_.gap:
            assert [gap["kind"] for gap in status["gaps"]] == ["missing_column"], type_.declared
        else:
            yield table, f"{table} {type_.declared}", [id_ for id_, _ in rows], outcome.findings[table], doubts


def misspelt_keys(pipeline, sweeper):
    """The decoder gives each key as a scan does, with the events' schemas and without."""
    settings = load_config(sweeper.config(pipeline.source, pipeline.warehouse)).pipelines["shop"]
    with closing(open_database(settings.source.address)) as database:
        for plan in discover("shop", settings).plans:
            if plan.table[1] == "k":
                scanned = set(pair_rows(plan, (), list(database.scan(plan.source.table, plan.source.columns)), 0))
                records = pipeline.events[plan.table]
                bare = [[json.dumps(json.loads(part)["payload"]).encode() for part in record] for record in records]
                composite = pipeline.tables[plan.table][0].declared == "pair"  # Its name does not say how it is sent.
                for events in (records, bare)[: 2 - composite]:
                    decoder = DebeziumJson(pipeline.connector.config, None).decoder(plan)
                    if (decoded := {decoder.change(*record)[0] for record in events}) != scanned:
                        yield f"{plan.key[-1].declared}: decoded {decoded - scanned}, scanned {scanned - decoded}"


def wrong_before_damage(pipeline, sweeper):
    for _, name, ids, findings, doubts in swept(pipeline, sweeper):
        found = {
            int(key) % STREAMED if state == "differs" and type(key) is str else key for key, state in findings.items()
        }
        if doubts or found != {id_ for id_ in ids if id_ >= ALTERED}:
            yield f"{name}, as loaded: {findings} {doubts}"


def wrong_after_damage(pipeline, sweeper):
    """Each streamed row gets the next row's value. Where the value is in the key, the row is lost."""
    warehouse = pipeline.warehouse
    columns = warehouse.query(
        "SELECT table_name, array_agg(quote_ident(column_name)) FROM information_schema.columns "
        "WHERE table_schema = 'public' AND column_name LIKE 'v%' GROUP BY 1"
    )
    damage = [f"DELETE FROM {table} WHERE id >= {STREAMED};" for table in pipeline.tables if table[1] == "k"]
    for table, names in columns:
        count, names = len(pipeline.tables[table][0].values), ", ".join(names)
        if table[1] == "v":
            other = f"(SELECT {names} FROM {table} o WHERE o.id = (t.id - {STREAMED} + 1) % {count})"
            value = other if count > 1 else "ROW('1')"
            damage.append(
                f"UPDATE {table} t SET ({names}) = {value} WHERE id BETWEEN {STREAMED} AND {STREAMED + count};"
            )
    warehouse.execute("".join(damage))
    for table, name, ids, findings, doubts in swept(pipeline, sweeper):
        if table[1] == "k":
            right = list(findings.values()) == ["missing"] * (len(ids) // 2 if pipeline.types is MONGODB else len(ids))
        else:
            right = all(findings.get(str(STREAMED + id_)) == "differs" for id_ in ids if id_ < ALTERED)
        if doubts or not right:
            yield f"{name}, damaged: {findings} {doubts}"


def names_in(types):
    return {re.sub(r"\(.*\)", "", type_.declared).partition(" unsigned")[0].strip() for type_ in types}


def test_the_matrix_has_each_type_in_postgresql_s_catalogue(postgres):
    found = postgres.query(
        "SELECT format_type(oid, NULL) FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace "
        "AND typtype IN ('b', 'r', 'm') AND typcategory NOT IN ('A', 'Z') OR oid = '\"char\"'::regtype"
    )
    # The other `reg` types name other objects as regclass names a table. The last three serve the server alone.
    kept = {name for (name,) in found if not name.startswith("reg")} - {"aclitem", "gtsvector", "refcursor"}
    assert len(kept) > 50
    assert kept - names_in(POSTGRESQL) == set()


def test_the_matrix_has_each_type_in_mysql_s_manual(mysql):
    """The server's own help names the types. Each is declared in a table, to learn what its catalogue calls it."""
    topics = mysql.query(
        "SELECT t.name FROM mysql.help_topic t JOIN mysql.help_category c USING (help_category_id) "
        "WHERE c.name = 'Data Types' AND t.name != 'AUTO_INCREMENT'"
    )
    arguments = {"VARCHAR": "(1)", "VARBINARY": "(1)", "ENUM": "('a')", "SET": "('a')"}
    names = [name.removesuffix(" DATA TYPE") for (name,) in topics] + ["JSON", "GEOMETRYCOLLECTION"]
    mysql.execute(f"CREATE TABLE t ({', '.join(f'c{n} {t}{arguments.get(t, str())}' for n, t in enumerate(names))})")
    found = mysql.query(
        "SELECT data_type FROM information_schema.columns WHERE table_schema IN (%s, 'mysql')", [mysql.name]
    )
    assert len(names) > 25
    assert {name for (name,) in found} - names_in(MYSQL) == set()


def test_the_matrix_has_each_type_that_mongodb_knows(mongo):
    def is_known(code):
        try:
            return mongo.db.none.find_one({"v": {"$type": code}}) is None
        except OperationFailure:
            return False

    names = names_in(MONGODB)
    assert all(map(is_known, names))
    assert len(names) == sum(map(is_known, range(-1, 128)))


def test_the_docs_list_each_type():
    page = (Path(__file__).parents[2] / "docs" / "types.md").read_text()
    assert {
        name for types in (MYSQL, POSTGRESQL, MONGODB) for name in names_in(types) if f"`{name}`" not in page
    } == set()
