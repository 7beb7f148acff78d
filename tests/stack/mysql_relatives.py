"""MariaDB, from Debian, and MySQL 5.7, from conda-forge. Both always run as local processes."""

import pymysql

from tests.stack.mysql import ACCOUNT, AS_ROOT, MySQLServer
from tests.stack.programs import cached, conda, program, run

_SMALL_FILES = ["--innodb-log-file-size=8M", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF"]


class _Relative(MySQLServer):
    own_options = ["--binlog-format=ROW", "--character-set-server=utf8mb4", *_SMALL_FILES]
    _container = MySQLServer._process

    def _ready(self):
        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True


class MariaDBServer(_Relative):
    scheme = "mariadb"

    @staticmethod
    def install():
        mariadbd = program("mariadbd")

        def initialise(directory):
            directory.mkdir()
            (directory / "account.sql").write_text("FLUSH PRIVILEGES;\n" + ACCOUNT)
            paths = [f"--datadir={directory}/data", f"--extra-file={directory}/account.sql"]
            run(program("mariadb-install-db"), "--no-defaults", "--skip-test-db", *AS_ROOT, *paths, *_SMALL_FILES)

        return mariadbd, cached("mariadb-data", (run(mariadbd, "--version"), ACCOUNT), initialise) / "data"


class MySQL57Server(_Relative):
    def __init__(self):
        super().__init__(f"--lc-messages-dir={conda('mysql=5.7').parent}/share/mysql")

    @staticmethod
    def install():
        mysqld = conda("mysql=5.7") / "mysqld"

        def initialise(directory):
            directory.mkdir()
            (directory / "account.sql").write_text(ACCOUNT)
            paths = [f"--datadir={directory}/data", f"--init-file={directory}/account.sql"]
            run(mysqld, "--no-defaults", "--initialize-insecure", *AS_ROOT, *_SMALL_FILES, *paths)

        return mysqld, cached("mysql57-data", (str(mysqld), ACCOUNT), initialise) / "data"
