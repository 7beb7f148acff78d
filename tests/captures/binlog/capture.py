"""Writes maxwell.jsonl and canal.jsonl, by running both programs: `python -m tests.captures.binlog.capture`."""

import json
import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pymysql

from tests.stack.hosts import Process
from tests.stack.kafka import KafkaServer
from tests.stack.programs import conda, jars, java, run
from tests.stack.server import PASSWORD
from tests.stack.waiting import free_port, listening, wait_for

HERE = Path(__file__).parent
TABLES = ("orders", "big_ids", "items", "uuids", "prices", "slots", "codes", "staging")
# Maxwell shifts TIME columns unless it runs in UTC. Canal writes TIMESTAMP columns in its own zone.
UTC, SHANGHAI = "-Duser.timezone=UTC", "-Duser.timezone=Asia/Shanghai"
# Maxwell's own Kafka client is too old for Kafka 4.
MAXWELL = ["com.zendesk:maxwell:1.22.6", "org.apache.kafka:kafka-clients:2.4.0"]
CANAL = [f"com.alibaba.otter:{module}:1.1.7" for module in ("canal.parse", "connector.kafka", "connector.core")]


def start(stack, *command):
    process = Process(command, Path(tempfile.mkdtemp(prefix="reconciler-capture-")))
    process.start()
    stack.callback(process.remove)
    stack.push(lambda error, *_: error and print(process.log()[-6000:]))
    return process


def start_mysql(stack):
    mysqld, port = conda("mysql=5.7") / "mysqld", free_port()
    data = stack.enter_context(tempfile.TemporaryDirectory())
    options = ["--no-defaults", f"--datadir={data}", *(["--user=root"] if os.geteuid() == 0 else [])]
    run(mysqld, *options, "--initialize-insecure")
    options += [f"--lc-messages-dir={mysqld.parents[1]}/share/mysql"]
    options += [f"--port={port}", "--bind-address=127.0.0.1", "--socket=mysql.sock", "--default-time-zone=+08:00"]
    start(stack, mysqld, *options, "--server-id=1", "--log-bin=binlog", "--character-set-server=utf8mb4")
    wait_for(lambda: listening(port), "MySQL to start")
    return port


def run_script(cursor, name):
    for statement in ["SET time_zone = '+00:00', sql_mode = ''", *(HERE / name).read_text().splitlines()]:
        cursor.execute(statement)


def wait_for_record(kafka, topic, *words):
    def came():
        return any(all(word.encode() in record.value() for word in words) for record in kafka.read(topic))

    wait_for(came, f"{words} on {topic}", timeout=120)


def main():
    with ExitStack() as stack:
        kafka, port = stack.enter_context(KafkaServer()), start_mysql(stack)
        connection = stack.enter_context(closing(pymysql.connect(host="127.0.0.1", port=port, user="root")))
        cursor = connection.cursor()
        for statement in ("SET autocommit = 1", f"SET PASSWORD = '{PASSWORD}'", "CREATE DATABASE shop", "USE shop"):
            cursor.execute(statement)
        run_script(cursor, "schema.sql")
        for topic in ("maxwell", "canal"):
            kafka.create_topic(topic)

        options = ["--host=127.0.0.1", f"--port={port}", "--user=root", "--output_ddl=true", "--bootstrapper=sync"]
        options += ["--producer=kafka", f"--kafka.bootstrap.servers={kafka.bootstrap}", "--output_binlog_position=true"]
        options += [f"--password={PASSWORD}", "--jdbc_options=useSSL=false"]
        old_java = conda("openjdk=11") / "java"  # Maxwell needs Nashorn, which later Javas lack.
        libraries = jars("maxwell", MAXWELL)
        maxwell = start(stack, old_java, UTC, "-cp", f"{libraries}/*", "com.zendesk.maxwell.Maxwell", *options)
        wait_for(lambda: "Binlog connected" in maxwell.log() or not maxwell.alive(), "Maxwell to start", timeout=120)
        assert maxwell.alive()
        for table in TABLES:
            cursor.execute("INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ('shop', %s)", [table])
        wait_for_record(kafka, "maxwell", TABLES[-1], "bootstrap-complete")

        cursor.execute("SHOW MASTER STATUS")
        place = cursor.fetchone()[:2]
        run_script(cursor, "ops.sql")
        arguments = [port, *place, kafka.bootstrap, PASSWORD]
        start(stack, java(), SHANGHAI, "-cp", f"{jars('canal', CANAL)}/*", HERE / "Canal.java", *arguments)
        for topic, insert in (("maxwell", '"insert"'), ("canal", '"INSERT"')):
            wait_for_record(kafka, topic, '"last"', insert)
            with (HERE / f"{topic}.jsonl").open("w") as file:
                for record in kafka.read(topic):
                    parts = {"key": record.key() and record.key().decode(), "value": record.value().decode()}
                    print(json.dumps(parts, ensure_ascii=False), file=file)


if __name__ == "__main__":
    main()
