"""Debian's PgBouncer in front of a PostgreSQL server, in transaction mode, with one connection for all its clients."""

import os

from tests.stack.hosts import Process
from tests.stack.programs import program
from tests.stack.server import PASSWORD, USER, Server
from tests.stack.waiting import listening


class PgBouncerServer(Server):
    def __init__(self, postgres_server):
        super().__init__()
        self._postgres = postgres_server

    def url(self, database):
        return database.url.replace(f":{database.port}/", f":{self.port}/")

    def _process(self):
        self.directory.chmod(0o755)
        (self.directory / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={self._postgres.host} port={self._postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {self.host}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        as_nobody = ["--user=nobody"] if os.geteuid() == 0 else []  # It refuses to run as root.
        return Process([program("pgbouncer"), *as_nobody, "pgbouncer.ini"], self.directory)

    _container = _process

    def _ready(self):
        return listening(self.port)
