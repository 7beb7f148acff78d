"""The history's tables, in MySQL, PostgreSQL or SQLite. The spool is a SQLite file with the same tables."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import Any, Final

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from reconciler.config import Config
from reconciler.core.address import Address
from reconciler.core.errors import ConfigError, DatabaseError
from reconciler.core.versions import from_datetime, from_text, iso, to_datetime
from reconciler.history.entries import Entry

FORMAT_VERSION: Final = 1
BATCH: Final = 500
_TIMEOUT_S = 10

_POSTGRESQL = (
    "postgresql+psycopg",
    {
        "connect_timeout": _TIMEOUT_S,
        "keepalives_idle": 30,
        "tcp_user_timeout": 30_000,
        # psycopg would prepare a repeated statement, and a pooler such as PgBouncer may send the next one elsewhere.
        "prepare_threshold": None,
    },
)
_MYSQL = ("mysql+pymysql", dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), _TIMEOUT_S))
_DRIVERS: dict[str, tuple[str, dict[str, Any]]] = {
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "postgresql": _POSTGRESQL,
    "postgres": _POSTGRESQL,
    "sqlite": ("sqlite", {"timeout": _TIMEOUT_S}),
}

_MOMENT = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
_TEXT = sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql")
_COUNTS = "diff_count tracked_keys missing stale extra differs duplicate unverified muted source_rows warehouse_rows"
_SCHEMA = sa.MetaData()


def _table(name: str, *columns: "sa.Column[Any]") -> sa.Table:
    # A binary collation, as `Orders` and `orders` can be two tables.
    return sa.Table(f"cdc_reconciler_{name}", _SCHEMA, *columns, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin")


_FORMAT = _table("format", sa.Column("version", sa.Integer, primary_key=True, autoincrement=False))
_ENTRIES = _table(
    "history",
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("pipeline", sa.String(255), nullable=False),
    sa.Column("table_name", sa.String(1024), nullable=False),
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("day", sa.Date, nullable=False, index=True),
    sa.Column("recorded_at", _MOMENT, nullable=False),
    sa.Column("is_new", sa.Boolean, nullable=False),
    sa.Column("verdict", sa.String(32), nullable=False),
    sa.Column("diff_percent", sa.Double),
    *(sa.Column(name, sa.BigInteger) for name in _COUNTS.split()),
    sa.Column("by_cause", _TEXT, nullable=False),
    sa.Column("sample_keys", _TEXT, nullable=False),
    sa.Column("swept_at", _MOMENT),
    sa.Column("problem", _TEXT),
)
_MAILS = _table(
    "mails", sa.Column("sender", sa.String(32), primary_key=True), sa.Column("day", sa.Date, primary_key=True)
)


class Store:
    """Each call connects anew, and raises DatabaseError. Writing makes the tables; reading makes nothing."""

    def __init__(self, url: sa.URL, address: Address) -> None:
        self._address = address
        driver, options = _DRIVERS[address.scheme]
        self._file = Path(url.database or "") if driver == "sqlite" else None
        options = {name: value for name, value in options.items() if name not in url.query}
        self._engine = sa.create_engine(url.set(drivername=driver), poolclass=sa.NullPool, connect_args=options)
        if self._file is None:
            sa.event.listen(self._engine, "do_connect", self._add_password)

    def _add_password(self, dialect: object, record: object, arguments: object, options: dict[str, Any]) -> None:
        if (password := self._address.password) is not None:
            options["password"] = password

    @classmethod
    def at(cls, path: Path) -> "Store":
        return cls(sa.URL.create("sqlite", database=str(path)), Address(f"sqlite:///{path}"))

    def add(self, entries: Sequence[Entry]) -> None:
        """An entry that is already there stays as it is."""
        if not entries:
            return
        with self._writing() as connection:
            for start in range(0, len(entries), BATCH):
                rows = {entry.id: _row(entry) for entry in entries[start : start + BATCH]}
                for stored in connection.scalars(sa.select(_ENTRIES.c.id).where(_ENTRIES.c.id.in_(rows))).all():
                    del rows[stored]
                if rows:
                    connection.execute(_ENTRIES.insert(), list(rows.values()))

    def oldest(self) -> list[Entry]:
        return self._entries(sa.select(_ENTRIES).order_by(_ENTRIES.c.recorded_at).limit(BATCH))

    def remove(self, entries: Sequence[Entry]) -> None:
        with self._writing() as connection:
            connection.execute(_ENTRIES.delete().where(_ENTRIES.c.id.in_([entry.id for entry in entries])))

    def days(self, first: date, last: date, *, prefer_daily: bool = False) -> list[Entry]:
        """Each table's last entry of each day, or its daily one if that is preferred and there. Oldest first."""
        # MySQL 5.7 has no window functions. Joins find the last entry of each kind, and the choice is made here.
        group = (_ENTRIES.c.table_name, _ENTRIES.c.day, _ENTRIES.c.kind)
        newest = sa.select(*group, sa.func.max(_ENTRIES.c.recorded_at).label("recorded_at"))
        lasts = newest.where(_ENTRIES.c.day.between(first, last)).group_by(*group).subquery()
        same = sa.and_(*(_ENTRIES.c[column.name] == column for column in lasts.c))
        entries = self._entries(sa.select(_ENTRIES).join(lasts, same).order_by(_ENTRIES.c.kind.desc()))
        entries.sort(key=lambda entry: (prefer_daily and entry.kind == "daily", from_text(entry.recorded_at)))
        chosen = {(entry.day, entry.table): entry for entry in entries}
        return [chosen[day_and_table] for day_and_table in sorted(chosen)]

    def last_mailed(self, sender: str) -> date | None:
        rows = self._read(sa.select(sa.func.max(_MAILS.c.day).label("day")).where(_MAILS.c.sender == sender))
        return rows[0]["day"] if rows else None

    def mark_mailed(self, sender: str, day: date) -> None:
        with self._writing() as connection:
            if not connection.execute(sa.select(_MAILS).filter_by(sender=sender, day=day)).first():
                connection.execute(_MAILS.insert().values(sender=sender, day=day))

    def _entries(self, query: sa.Executable) -> list[Entry]:
        return [_entry(row) for row in self._read(query)]

    def _read(self, query: sa.Executable) -> Sequence[sa.RowMapping]:
        if self._file and not self._file.exists():
            return []
        with self._connected() as connection:
            return connection.execute(query).mappings().all() if self._is_made(connection) else []

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with self._connected() as connection:
            if not self._is_made(connection):
                # The version goes in last, as not every database can undo half a schema.
                _SCHEMA.create_all(connection)
                connection.execute(_FORMAT.insert().values(version=FORMAT_VERSION))
            yield connection

    def _is_made(self, connection: sa.Connection) -> bool:
        if not sa.inspect(connection).has_table(_FORMAT.name):
            return False
        version = connection.scalar(sa.select(sa.func.max(_FORMAT.c.version)))
        if version is not None and version > FORMAT_VERSION:
            raise DatabaseError(
                f"the history at {self._address} has format {version}, and this release knows only {FORMAT_VERSION}; "
                "upgrade cdc-reconciler"
            )
        return version is not None

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        try:
            if self._file:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._engine.begin() as connection:
                yield connection
        # pymysql answers an option that it does not know with a TypeError.
        except (sa.exc.SQLAlchemyError, OSError, TypeError) as error:
            cause = self._address.scrub(" ".join(str(getattr(error, "orig", error)).split()))
            raise DatabaseError(f"the history at {self._address} cannot be used: {cause}") from None


def open_history(config: Config) -> Store:
    """Connects to nothing yet. Raises ConfigError."""
    if not config.history:
        return Store.at(config.state_dir / "history.db")
    address = config.history.address
    if address.scheme not in _DRIVERS:
        raise ConfigError(
            f"history cannot be kept in {address.scheme}; give a mysql, mariadb, postgresql or sqlite URL"
        )
    try:
        url = sa.make_url(address.url)
        if not url.database or url.database == ":memory:":
            raise ValueError("it names no database")
        return Store(url, address)
    except (sa.exc.ArgumentError, ValueError) as error:
        cause = address.scrub(str(error))
        raise ConfigError(f"history: {address} cannot be used: {cause}; write it like mysql://me@db/ops") from None


def open_spool(config: Config) -> Store:
    return Store.at(config.state_dir / "history-spool.db")


def _row(entry: Entry) -> dict[str, Any]:
    def moment(text: str | None) -> datetime | None:
        return to_datetime(from_text(text)).replace(tzinfo=None) if text else None

    row = msgspec.structs.asdict(entry)
    row |= {"pipeline": entry.pipeline, "table_name": row.pop("table"), "is_new": row.pop("new")}
    row |= {name: moment(row[name]) for name in ("recorded_at", "swept_at")}
    for name in ("by_cause", "sample_keys"):
        # Half a surrogate pair, which no database takes, becomes its JSON escape.
        row[name] = json.dumps(row[name], ensure_ascii=False).encode(errors="backslashreplace").decode()
    return row


def _entry(row: sa.RowMapping) -> Entry:
    fields = dict(row) | {"table": row["table_name"], "new": row["is_new"]}
    fields |= {name: row[name] and iso(from_datetime(row[name])) for name in ("recorded_at", "swept_at")}
    fields |= {name: json.loads(row[name]) for name in ("by_cause", "sample_keys")}
    return Entry(**{name: fields[name] for name in Entry.__struct_fields__})
