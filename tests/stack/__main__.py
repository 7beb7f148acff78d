"""`install` fetches all that the tests need, so that no test's time limit has to cover it. `pin` writes the pins."""

import argparse
from functools import partial

from tests.connectors.bigquery_emulator import BigQueryEmulator
from tests.stack.connect import ConnectServer
from tests.stack.fakesnow import SnowflakeEmulator
from tests.stack.hosts import use_docker
from tests.stack.kafka import KafkaServer
from tests.stack.mongo import MongoServer
from tests.stack.mysql import MySQLServer
from tests.stack.mysql_relatives import MariaDBServer, MySQL57Server
from tests.stack.pins import write_pins
from tests.stack.postgres import PostgresServer
from tests.stack.programs import CACHE, Unavailable, program
from tests.stack.s3 import S3Server
from tests.stack.trino import TrinoServer

# Where Docker runs these, it pulls each image when it is first needed.
WITH_AN_IMAGE = {
    "MySQL": MySQLServer.install,
    "PostgreSQL": PostgresServer.install,
    "MongoDB": MongoServer.install,
    "Kafka": KafkaServer.install,
    "Kafka Connect": ConnectServer.install,
}
ALWAYS_LOCAL = {
    "The BigQuery emulator": BigQueryEmulator.install,
    "The Snowflake emulator": SnowflakeEmulator.install,
    "MariaDB": MariaDBServer.install,
    "MySQL 5.7": MySQL57Server.install,
    "Trino": TrinoServer.install,
    "SeaweedFS": S3Server.install,
    "Helm": partial(program, "helm"),
    "Compose": partial(program, "docker-compose"),
}


def install():
    print(f"Installing the test servers into {CACHE}")
    for name, fetch in (ALWAYS_LOCAL if use_docker() else WITH_AN_IMAGE | ALWAYS_LOCAL).items():
        try:
            fetch()
            print(f"{name}: ready", flush=True)
        except Unavailable as error:
            print(f"{name}: its tests will be skipped: {error}", flush=True)


parser = argparse.ArgumentParser(prog="python -m tests.stack", description=__doc__)
commands = parser.add_subparsers(dest="command", required=True)
commands.add_parser("install")
commands.add_parser("pin").add_argument("environments", nargs="*", help="by default, all")
arguments = parser.parse_args()
if arguments.command == "install":
    install()
else:
    write_pins(arguments.environments)
