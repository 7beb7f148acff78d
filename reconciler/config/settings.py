"""The settings of the daemon, its pipelines and their tables, each with its default. Durations are in microseconds."""

import json
import re
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, PositiveInt, SecretStr, field_validator, model_validator

from reconciler.config.connections import Connect, Connection, Source, Warehouse
from reconciler.config.loaders import PRESETS
from reconciler.config.routes import TABLE_FIELDS, Origin, Where
from reconciler.config.values import Duration, Listen, Names, Period, Properties, Section, Zone, template
from reconciler.core.gaps import GAP_KINDS
from reconciler.core.versions import SECOND
from reconciler.spelling import nearest

_MINUTE = 60 * SECOND
ACK_FIELDS = ("table", "key", "updated_at", "deleted", "error", "topic", "partition", "offset", "through_offset")


class Switchable(Section):
    """A section that `false` turns off."""

    enabled: bool = True

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(value, bool | str) else value


class Lookups(Switchable):
    every: Period | None = None
    """By default a quarter of `grace`, from 1s to 30s; or `grace` itself, where the warehouse bills for its time."""
    max_keys_per_minute: PositiveInt = 120_000
    max_bytes_per_day: ByteSize = ByteSize(100 * 10**9)
    max_awake_per_day: Period = 480 * _MINUTE


class Sweep(Switchable):
    every: Period = 360 * _MINUTE
    confirm_after: Duration | None = None
    engine: Literal["local", "spark"] = "local"
    recent: Period | None = None
    method: Literal["auto", "checksum", "pull"] = "auto"
    max_rows_per_second: PositiveInt | None = None
    connections: Annotated[int, Field(ge=1, le=256)] = 2
    memory_limit: Annotated[ByteSize, Field(ge=64 * 10**6)] = ByteSize(400 * 10**6)


class Loader(Section):
    preset: str | None = None
    """A preset's columns are used where the table has them. Columns that the user names must exist."""
    latest_by: str | None = None
    deleted_when: str | None = None
    ignore: Names = ()

    @classmethod
    def expand(cls, value: Any) -> Any:
        value = {"preset": value} if isinstance(value, str) else value
        if not isinstance(value, dict) or "preset" not in value:
            return value
        name = str(value["preset"]).lower()
        if name not in PRESETS:
            raise ValueError(f"unknown loader {name!r}; {nearest(name, PRESETS)}")
        return PRESETS[name] | value | {"preset": name}


class Scope(Section):
    column: str
    newer_than: Period


class TableSettings(Section):
    warehouse_table: Annotated[str, template(*TABLE_FIELDS)] = "{table}"
    topic: Annotated[str, template(*TABLE_FIELDS)] | None = None
    columns: dict[str, str] = {}
    """The warehouse's name for a source's column."""
    where: Where = Field(default_factory=Where)
    origin: Origin | None = None
    key: Names = ()
    updated_at: Names | None = None
    """None tries the usual names, and an empty list is `false`."""
    compare_columns: Names = ()
    ignore_columns: Names = ()
    show_values: Names = ()
    """The columns whose values a live read of a key may show."""
    precision: Literal["s", "ms", "us"] | None = None
    grace: Duration = 5 * _MINUTE
    sweep: Sweep = Field(default_factory=Sweep)
    loader: Loader = Field(default_factory=Loader)
    scope: Scope | None = None
    deletes: Literal["check", "ignore"] = "check"
    accept_gaps: Names = ()

    @field_validator("accept_gaps")
    @classmethod
    def _known_gaps(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        for kind in kinds:
            if kind not in GAP_KINDS:
                raise ValueError(f"there is no gap {kind!r}; {nearest(kind, GAP_KINDS)}")
        return kinds

    @field_validator("show_values", mode="before")
    @classmethod
    def _true_is_all(cls, value: Any) -> Any:
        return "all" if value in (True, "true") else () if value in (False, "false") else value

    @field_validator("updated_at", mode="before")
    @classmethod
    def _false_is_none(cls, value: Any) -> Any:
        return () if value in (False, "false") else value

    @field_validator("compare_columns", "ignore_columns", "show_values")
    @classmethod
    def _all_is_a_glob(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        return ("*",) if value == ("all",) else value


class Acks(Section):
    topic: str
    fields: dict[str, str] = {}
    """Our name for a field, and the loader's."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"topic": value} if isinstance(value, str) else value

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, fields: dict[str, str]) -> dict[str, str]:
        for name in fields.keys() - ACK_FIELDS:
            raise ValueError(f"acknowledgements have no field {name!r}; {nearest(name, ACK_FIELDS)}")
        if len({fields.get(name, name) for name in ACK_FIELDS}) < len(ACK_FIELDS):
            raise ValueError("gives two fields one name")
        return fields


class Pipeline(TableSettings):
    source: Source | None = None
    warehouse: Warehouse | None = None
    connect: Connect | None = None
    source_schema: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(None, alias="schema")
    changes: Annotated[str, template(*TABLE_FIELDS)] | None = None
    start: Literal["earliest", "latest"] = "earliest"
    format: str = "debezium-json"
    schema_registry: Properties | None = Field(None, repr=False)
    debezium: Properties = Field({}, repr=False)
    acks: Acks | None = None
    lookups: Lookups = Field(default_factory=Lookups)
    sink_group: str | None = None
    max_silence: Period | None = None
    discover_every: Period = 5 * _MINUTE
    new_for: Duration = 7 * 24 * 60 * _MINUTE
    include: Names = ("*",)
    exclude: Names = ()
    tables: dict[str, TableSettings] = {}

    @classmethod
    def expand(cls, value: Any) -> Any:
        """`format_options` is another name for `debezium`, which was named when there was no other format."""
        if not isinstance(value, dict) or "format_options" not in value:
            return value
        if "debezium" in value:
            raise ValueError("has both format_options and debezium, which are one setting; keep one")
        return {"debezium" if name == "format_options" else name: setting for name, setting in value.items()}

    @field_validator("schema_registry", mode="before")
    @classmethod
    def _registry_url(cls, value: Any) -> Any:
        return {"url": value} if isinstance(value, str) else value

    @field_validator("debezium", mode="before")
    @classmethod
    def _pasted_whole(cls, value: Any) -> Any:
        """As JSON text, as posted to Kafka Connect with its `name` and `config`, or as the bare settings."""
        value = json.loads(value) if isinstance(value, str) else value
        return value["config"] if isinstance(value, dict) and isinstance(value.get("config"), dict) else value

    @field_validator("tables", mode="before")
    @classmethod
    def _bare_names(cls, value: Any) -> Any:
        value = dict.fromkeys(map(str, value)) if isinstance(value, list) else value
        return {name: settings or {} for name, settings in value.items()} if isinstance(value, dict) else value

    @property
    def streams(self) -> bool:
        """Whether change events are read."""
        return bool(self.changes or self.connect) or any(settings.topic for settings in (self, *self.tables.values()))

    @property
    def schemas(self) -> tuple[str, ...]:
        """The source's, as names or globs. Empty for its default."""
        return (self.source_schema,) if isinstance(self.source_schema, str) else self.source_schema or ()

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        if not self.streams and not (self.source and self.warehouse):
            raise ValueError("has nothing to compare; set changes, or both source and warehouse")
        for name in ("acks", "sink_group", "max_silence"):
            if getattr(self, name) and not self.streams:
                raise ValueError(f"{name} needs the change topic; set changes")
        if not self.source:
            self._names_its_tables()
        elif self.connect and len(self.source.servers) not in (1, len(self.connect.source)):
            raise ValueError("connect.source must name one connector for each source, in the same order")
        self._can_route(self)
        for settings in self.tables.values():
            self._can_route(settings)
        return self

    def _can_route(self, settings: TableSettings) -> None:
        if settings.where != Where() and not (self.source and self.warehouse):
            raise ValueError("where is applied by the databases; set source and warehouse")
        templates = (self.changes, settings.topic, settings.warehouse_table, settings.origin and settings.origin.value)
        named = self.source is not None and all(server.name for server in self.source.servers)
        if not named and any("{source}" in text for text in templates if text):
            raise ValueError("{source} stands for a source's name; write each source as {url: ..., name: ...}")

    def _names_its_tables(self) -> None:
        named = [name for name in self.tables if not is_glob(name)]
        if not named:
            raise ValueError("has no source to find tables in; name them in tables, each with its key and updated_at")
        for name in named:
            settings = self.settings_of(name)
            if not settings.key:
                raise ValueError(f"has no source to take the key from; set tables.{name}.key")
            if settings.scope:
                raise ValueError(f"the scope of {name} is read from the source; set source")
            if ("{schema}" in (self.changes or "") or self.connect) and len(self.schemas) != 1 and "." not in name:
                raise ValueError("has no source to take {schema} from; set schema")

    def settings_of(self, *names: str) -> TableSettings:
        """For a table known by these names: the pipeline's settings, then each matching glob's, then its own."""
        merged = {name: getattr(self, name) for name in TableSettings.model_fields}
        for pattern in self.entries_of(*names):
            own = self.tables[pattern]
            sweep = merged["sweep"].model_copy(update=own.sweep.model_dump(exclude_unset=True))
            merged |= {name: getattr(own, name) for name in own.model_fields_set}
            if "sweep" in own.model_fields_set:
                merged["sweep"] = sweep.model_copy(update={"enabled": own.sweep.enabled})
        return TableSettings.model_construct(**merged)

    def entries_of(self, *names: str) -> list[str]:
        """The entries of `tables` that apply to a table known by these names, the weakest first."""
        globs = [pattern for pattern in self._globs if pattern not in names and matches((pattern,), *names)]
        return globs + sorted(self._places.keys() & names, key=self._places.__getitem__)

    @cached_property
    def _globs(self) -> list[str]:
        return list(filter(is_glob, self.tables))

    @cached_property
    def _places(self) -> dict[str, int]:
        """Of two entries that both name a table, the later wins."""
        return {name: place for place, name in enumerate(self.tables)}


class Mail(Section):
    smtp: Connection
    sender: str = Field(alias="from")
    to: Annotated[Names, Field(min_length=1)]
    at: str = "08:00"
    timezone: Zone = "UTC"

    @field_validator("at")
    @classmethod
    def _time_of_day(cls, value: str) -> str:
        if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", value):
            raise ValueError(f"{value!r} is not a time of day, such as 08:00")
        return value.zfill(5)


class Cluster(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,100}$")] = "cdc-reconciler"
    shards: Annotated[int, Field(ge=1, le=1024)] = 12
    replication_factor: PositiveInt | None = None
    """By default 3, or the number of brokers if that is less."""
    advertise: Listen | None = None


class Config(Section):
    pipelines: Annotated[dict[str, Pipeline], Field(min_length=1)]
    kafka: Properties = Field({}, repr=False)
    state_dir: Path = Path("state")
    listen: Listen = "127.0.0.1:8642"
    api_token: Annotated[SecretStr, Field(min_length=1)] | None = None
    history: Connection | None = None
    mail: Mail | None = None
    cluster: Cluster = Field(default_factory=Cluster)
    spark: Properties = Field({}, repr=False)
    """Spark's own settings, such as `spark.master`."""

    @field_validator("pipelines")
    @classmethod
    def _plain_names(cls, pipelines: dict[str, Pipeline]) -> dict[str, Pipeline]:
        for name in pipelines:
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"the name {name!r} may hold only letters, digits, _ and -")
        return pipelines

    def secrets(self) -> set[str]:
        """What must never reach a log."""
        connections = [self.history, self.mail.smtp if self.mail else None]
        properties = [self.kafka, self.spark]
        for pipeline in self.pipelines.values():
            connections += [*(pipeline.source.servers if pipeline.source else ()), pipeline.warehouse, pipeline.connect]
            properties += [pipeline.debezium, pipeline.schema_registry or {}]
        found = {connection.address.password for connection in connections if connection}
        found.add(self.api_token.get_secret_value() if self.api_token else None)
        for name, value in (item for settings in properties for item in settings.items()):
            if re.search("password|secret|jaas|user.info|key.pem|auth.token$", name):
                found.add(value)
            elif login := re.search(r"://[^:/]*:(.+)@", value):
                found.add(login[1])
        return {secret for secret in found if secret}


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def matches(patterns: tuple[str, ...], *names: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns for name in names)
