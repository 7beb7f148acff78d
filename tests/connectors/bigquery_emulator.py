"""bqemulator on loopback, in its own environment. Import both fixtures to use `bigquery`; mark the test `stack`."""

import os

import pytest

from tests.stack.hosts import Process
from tests.stack.programs import environment, run
from tests.stack.server import Server, unique_name
from tests.stack.waiting import free_port, listening

PROJECT = "test-project"
# The emulator needs this extension, and would download it if it were not in its home already.
_INSTALL_EXTENSION = """
import importlib.resources, duckdb
(file,) = importlib.resources.files("duckdb_extension_spatial").rglob("spatial.duckdb_extension")
duckdb.install_extension(str(file))
"""


class BigQueryEmulator(Server):
    @staticmethod
    def install():
        return environment("bqemulator")

    def new_database(self):
        return Dataset(self)

    def _process(self):
        programs = self.install()
        settings = os.environ | {"HOME": str(self.directory), "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"}
        run(programs / "python", "-c", _INSTALL_EXTENSION, env=settings)
        rest = ["--rest-host", self.host, "--rest-port", self.port]
        self.grpc_port = free_port()
        grpc = ["--grpc-host", self.host, "--grpc-port", self.grpc_port]
        command = [programs / "bqemulator", "start", "--ephemeral", "--project", PROJECT, *rest, *grpc]
        return Process(command, self.directory, env=settings)

    _container = _process

    def _ready(self):
        return listening(self.port)


class Dataset:
    """One test's own dataset. In `execute` and `query`, a table with no dataset lies in this one."""

    def __init__(self, server):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        endpoint = f"http://{server.host}:{server.port}"
        self.server = server
        self.project, self.name = PROJECT, unique_name("db")
        self.url = f"bigquery://{PROJECT}/{self.name}?endpoint={endpoint}&anonymous=true"
        self.client = bigquery.Client(
            PROJECT,
            AnonymousCredentials(),
            client_options={"api_endpoint": endpoint},
            default_query_job_config=bigquery.QueryJobConfig(default_dataset=f"{PROJECT}.{self.name}"),
        )
        self.client.create_dataset(self.name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.server.start()
        self.client.delete_dataset(self.name, delete_contents=True)
        self.client.close()

    def query(self, sql):
        return [tuple(row.values()) for row in self.client.query(sql, job_retry=None).result()]

    execute = query


@pytest.fixture(scope="session")
def bigquery_server():
    with BigQueryEmulator() as server:
        yield server


@pytest.fixture
def bigquery(bigquery_server):
    with bigquery_server.new_database() as dataset:
        yield dataset
