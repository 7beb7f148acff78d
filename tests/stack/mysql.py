"""MySQL, with the row binlog that Debezium reads."""

import contextlib
import os
import shlex
import shutil

import pymysql
from pymysql.constants import CLIENT

from tests.stack.database import SqlDatabase
from tests.stack.hosts import Container, Process
from tests.stack.programs import cached, conda, run
from tests.stack.server import PASSWORD, USER, Server

VERSION = os.environ.get("RECONCILER_TEST_MYSQL", "8.4")
ACCOUNT = f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO {USER} WITH GRANT OPTION;\n"
_SMALL_FILES = ["--innodb-redo-log-capacity=32M", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF"]
AS_ROOT = ["--user=root"] if os.geteuid() == 0 else []


class MySQLServer(Server):
    """`options` are more of mysqld's own, such as "--innodb-buffer-pool-size=2G"."""

    scheme = "mysql"
    own_options = ["--mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON", *_SMALL_FILES]
    """Those that another version may not know."""

    def __init__(self, *options):
        super().__init__()
        self._options = [
            f"--bind-address={self.host}",
            f"--port={self.port}",
            "--skip-name-resolve",
            "--server-id=1",
            "--log-bin=binlog",
            "--default-time-zone=+00:00",
            "--sync-binlog=0",
            "--innodb-flush-log-at-trx-commit=0",
            "--innodb-flush-method=nosync",
            *self.own_options,
            *options,
        ]

    @staticmethod
    def install():
        """mysqld, and an initialised data directory: copying one is far quicker than making one."""
        mysqld = conda(f"mysql-server={VERSION}") / "mysqld"

        def initialise(directory):
            directory.mkdir()
            (directory / "account.sql").write_text(ACCOUNT)
            paths = [f"--datadir={directory}/data", f"--init-file={directory}/account.sql"]
            run(mysqld, "--no-defaults", "--initialize-insecure", *AS_ROOT, *_SMALL_FILES, *paths)

        return mysqld, cached("mysql-data", (VERSION, ACCOUNT, _SMALL_FILES), initialise) / "data"

    def new_database(self):
        database = MySQLDatabase(self)
        with self.connect() as connection:
            connection.query(f"CREATE DATABASE {database.name}")
        return database

    def connect(self, **options):
        # Setting up TLS costs more than most statements do.
        defaults = {"autocommit": True, "client_flag": CLIENT.MULTI_STATEMENTS, "ssl_disabled": True}
        return pymysql.connect(host=self.host, port=self.port, user=USER, password=PASSWORD, **defaults | options)

    def _process(self):
        mysqld, data = self.install()
        shutil.copytree(data, self.directory / "data")
        # The socket's path is relative to the data directory, and so always short enough.
        paths = [f"--datadir={self.directory}/data", f"--tmpdir={self.directory}", "--socket=mysql.sock"]
        return Process([mysqld, "--no-defaults", *AS_ROOT, *paths, *self._options], self.directory)

    def _container(self):
        (self.directory / "account.sql").write_text(ACCOUNT)
        script = "cp /stack/account.sql /docker-entrypoint-initdb.d/ && exec docker-entrypoint.sh mysqld "
        settings = {"MYSQL_ROOT_PASSWORD": PASSWORD}
        return Container(f"mysql:{VERSION}", script + shlex.join(self._options), self.directory, settings)

    def _ready(self):
        try:
            # Over TLS, so that the server caches the password and later log-ins need no key exchange.
            self.connect(ssl_disabled=False, ssl={"check_hostname": False}).close()
        except pymysql.OperationalError:
            return False
        return True


class MySQLDatabase(SqlDatabase):
    @property
    def scheme(self):
        return self.server.scheme

    def connect(self, **options):
        """A pymysql connection, in autocommit."""
        return self.server.connect(database=self.name, **options)

    def _drop(self):
        with self.server.connect() as connection, connection.cursor() as cursor:
            # A transaction that the test left open would block the drop.
            cursor.execute("SELECT id FROM information_schema.processlist WHERE db = %s", [self.name])
            for (session,) in cursor.fetchall():
                with contextlib.suppress(pymysql.OperationalError):  # It has ended by itself.
                    cursor.execute(f"KILL {session}")
            cursor.execute("SET lock_wait_timeout = 30")
            cursor.execute(f"DROP DATABASE IF EXISTS {self.name}")
