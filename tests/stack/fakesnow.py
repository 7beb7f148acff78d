"""fakesnow, an emulator of Snowflake on DuckDB, as a server in its own environment."""

from tests.stack.hosts import Process
from tests.stack.programs import environment
from tests.stack.server import PASSWORD, USER, Server
from tests.stack.waiting import listening


class SnowflakeEmulator(Server):
    @staticmethod
    def install():
        return environment("fakesnow")

    def url(self, schema):
        return f"snowflake://{USER}:{PASSWORD}@made-up/dwh/{schema}?endpoint=http://{self.host}:{self.port}"

    def _process(self):
        listen = ["--host", self.host, "--port", self.port, "--no-access-log"]
        return Process([self.install() / "uvicorn", "fakesnow.server:app", *listen], self.directory)

    _container = _process

    def _ready(self):
        return listening(self.port)
