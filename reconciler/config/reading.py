"""From a YAML file to checked settings. Nothing connects, and no error quotes the file, which holds passwords."""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from reconciler.config.files import read_text
from reconciler.config.settings import Config
from reconciler.config.values import Numeral
from reconciler.core.errors import ConfigError
from reconciler.plugins import Uninstalled, open_database, open_format

MAX_CONFIG_BYTES = 4 * 2**20
MAX_CONFIG_VALUES = 500_000
MAX_CONFIG_DEPTH = 20

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# `${NAME}` is not valid YAML inside `{...}`, where users write it. It is parsed with these private-use marks instead.
_MARKED = re.compile("\ue000(\\w+)\ue001")


class _Loader(yaml.SafeLoader):
    """Keeps numbers and dates as typed: YAML 1.1 reads `at: 8:30` as 510 and `password: 0123` as 83."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise ConfigError(f"line {key.start_mark.line + 1}: {key.value} is set twice; keep one")
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: Numeral(node.value))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def load_config(path: Path) -> Config:
    text = read_text(path, MAX_CONFIG_BYTES, f"{MAX_CONFIG_BYTES // 2**20} MiB")
    try:
        return parse_config(_parse_yaml(text))
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def parse_config(document: Any) -> Config:
    if not isinstance(document, dict):
        raise ConfigError("holds no settings; a config needs at least `pipelines:`")
    try:
        config = Config.model_validate(document)
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")]))
            for problem in error.errors()
        ]
        raise ConfigError("\n".join(problems[:20])) from None
    uninstalled: dict[str, str] = {}
    for name, pipeline in config.pipelines.items():
        for side, connection in (("source", pipeline.source), ("warehouse", pipeline.warehouse)):
            if connection:
                with _naming(f"pipelines.{name}.{side}"):
                    for address in (connection.address, *connection.address.others):
                        if isinstance(database := open_database(address), Uninstalled):
                            uninstalled[name] = f"pipelines.{name}.{side}: {database.problem}"
        # With `connect`, the format is known only once its connectors have been read.
        if pipeline.streams and not pipeline.connect:
            with _naming(f"pipelines.{name}.format"):
                open_format(pipeline.format, pipeline.debezium, pipeline.schema_registry)
    # A missing extra is an error of its own pipeline, unless that leaves none to run.
    if len(uninstalled) == len(config.pipelines):
        raise ConfigError("\n".join(uninstalled.values()))
    return config


@contextmanager
def _naming(setting: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{setting}: {error}") from None


def _parse_yaml(text: str) -> Any:
    try:
        document = yaml.load(_VARIABLE.sub("\ue000\\1\ue001", text), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "indent with spaces, not tabs" if "\\t" in str(error.problem) else "quote values that hold {, * or #"
        if "\u00a0" in text:
            hint = "replace the no-break spaces, which come with text copied from a page"
        # PyYAML quotes the alias or tag at fault, which an unquoted password may be.
        problem = re.sub(r"(alias|tag|handle) '.*", r"\1", str(error.problem))
        raise ConfigError(f"line {line}: not valid YAML ({problem}); check the indentation, and {hint}") from None
    except yaml.YAMLError:
        raise ConfigError("holds a control character; save it as plain UTF-8 text") from None
    except RecursionError:
        raise ConfigError(f"is nested deeper than {MAX_CONFIG_DEPTH} levels") from None
    return _resolve(document, (), iter(range(MAX_CONFIG_VALUES)))


def _resolve(value: Any, path: tuple[str, ...], allowance: Iterator[int]) -> Any:
    """Fills in environment variables after parsing, so that their text can never become YAML."""
    if len(path) > MAX_CONFIG_DEPTH or next(allowance, None) is None:
        raise ConfigError(f"is nested deeper than {MAX_CONFIG_DEPTH} levels or holds over {MAX_CONFIG_VALUES} values")
    if isinstance(value, dict):
        return {_resolve(k, path, allowance): _resolve(v, (*path, str(k)), allowance) for k, v in value.items()}
    if isinstance(value, list):
        return [_resolve(item, (*path, str(index)), allowance) for index, item in enumerate(value)]

    def variable(match: re.Match[str]) -> str:
        if match[1] in os.environ:
            return os.environ[match[1]]
        # A pasted connector config has placeholders of its own, such as ${topic}.
        if path[2:3] == ("debezium",):
            return f"${{{match[1]}}}"
        raise ConfigError(f"{'.'.join(path)}: the environment variable {match[1]} is not set")

    return _MARKED.sub(variable, value) if type(value) is str else value
