"""All that a user's program can rely on, as lines of text that a later release can be held to.

A line that starts with `needs` is something that the user must supply. Any other line is something that we offer.
Run this file with a release on PYTHONPATH to print that release's record. It imports only what every release has.
"""

import ast
import contextlib
import enum
import hashlib
import importlib
import inspect
import json
import sqlite3
import tempfile
import typing
from pathlib import Path

import msgspec
import pydantic
import typer.main

import reconciler as package
from reconciler.cli.main import app
from reconciler.config import Config
from reconciler.web.metrics import METRICS
from reconciler.web.routes import openapi
from tests.cli.invoking import reconciler
from tests.cli.running import running
from tests.stack.waiting import wait_for

CORE = ("address", "catalogue", "errors", "keys", "plan", "protocols", "versions")
EXAMPLE_CONNECTOR = "tests/connectors/folder_package/reconciler_folder.py"


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        for parameter in command.params:
            words = [f"argument {arguments.index(parameter) + 1}"] if parameter in arguments else parameter.opts
            owner = f"command {name}: {words[0]}"
            yield from (f"command {name}: {word}" for word in [*words, *parameter.secondary_opts])
            for kind in _types_within(parameter.type_descriptor.annotation):
                if isinstance(kind, enum.EnumType):
                    yield from (f"{owner} may be {choice.value}" for choice in kind)
            if parameter.required:
                yield f"needs {owner}"
            elif parameter.default is not None:
                yield f"{owner} defaults to {parameter.default}"
            if parameter.envvar:
                yield f"{owner} is read from {parameter.envvar}"
            if parameter.multiple or parameter.nargs == -1:
                yield f"{owner} repeats"
            if parameter not in arguments:
                yield f"{owner} takes {'no' if parameter.is_flag else 'a'} value"


def settings(model=Config, path="config"):
    yield f"setting {path}"
    for name, field in model.model_fields.items():
        name = field.alias or name
        yield f"setting {path}.{name}"
        if field.is_required():
            yield f"needs setting {path}: {name}"
        elif field.default_factory is None and field.default not in (None, (), {}):
            yield f"setting {path}.{name} defaults to {field.default}"
        for kind in _types_within(field.annotation):
            if isinstance(kind, str):
                yield f"setting {path}.{name} may be {kind}"
            elif inspect.isclass(kind) and issubclass(kind, pydantic.BaseModel):
                yield from settings(kind, f"{path}.{name}")


def _types_within(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _types_within(argument)


def routes():
    described = openapi()
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            for parameter in operation.get("parameters", ()):
                yield f"{route}: ?{parameter['name']}"
                yield from (f"{route}: ?{parameter['name']}={word}" for word in parameter["schema"].get("enum", ()))
                if parameter["required"]:
                    yield f"needs {route}: ?{parameter['name']}"
            bodies = {"body": operation.get("requestBody", {})} | operation["responses"]
            for name, body in bodies.items():
                if schema := body.get("content", {}).get("application/json", {}).get("schema"):
                    yield from _schema(schema, described["components"]["schemas"], f"{route}: {name} ", name == "body")


def _schema(schema, components, path, is_request):
    schema = components[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if "type" in schema:
        yield f"{path} is {schema['type']}"
    if is_request:
        yield from (f"needs {path}.{name}" for name in schema.get("required", ()))
    within = [("", option) for option in schema.get("anyOf", ())]
    within += [(f".{name}", field) for name, field in schema.get("properties", {}).items()]
    within += [("[]", schema[name]) for name in ("items", "additionalProperties") if schema.get(name)]
    for step, inner in within:
        yield from _schema(inner, components, path + step, is_request)


def metrics():
    for name, metric in METRICS.items():
        yield f"metric {name} is a {metric.kind} by {list(metric.labels)}"


def imports():
    for name in CORE:
        module = importlib.import_module(f"reconciler.core.{name}")
        for attribute in _public_names(module):
            yield from _object(f"import {module.__name__}.{attribute}", getattr(module, attribute))
    from reconciler.testing import DatabaseContract

    owner = "import reconciler.testing.DatabaseContract"
    yield from (f"{owner}.{name}" for name in dir(DatabaseContract) if not name.startswith("_"))
    for method in ("create", "insert"):
        yield from _signature(f"{owner}.{method}", getattr(DatabaseContract, method))


def _public_names(module):
    """What the module defines, and what it takes from a newer module of the core, to which a name may have moved."""
    names = []
    for node in ast.parse(inspect.getsource(module)).body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.append(name)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                names.append(name)
            case ast.ImportFrom(module=home) if home.startswith("reconciler.core.") and not home.endswith(CORE):
                names += [alias.asname or alias.name for alias in node.names]
    return [name for name in names if not name.startswith("_")]


def _object(owner, value):
    yield owner
    if inspect.isclass(value) and value.__module__.startswith("reconciler"):
        yield from _class(owner, value)
    elif inspect.isfunction(inspect.unwrap(value)):
        yield from _signature(owner, value)
    elif isinstance(value, int | str | dict):
        yield f"{owner} = {value!r}"


def _class(owner, kind):
    yield from (f"{owner} is a {base.__name__}" for base in kind.__mro__[1:-1] if issubclass(base, Exception))
    if issubclass(kind, enum.Enum):
        yield from (f"{owner}.{member.name} = {member.value!r}" for member in kind)
        return
    if issubclass(kind, msgspec.Struct):
        yield from _signature(owner, kind)
    elif getattr(kind.__init__, "__module__", "").startswith("reconciler"):
        yield from _signature(owner, kind.__init__)
    for name in dir(kind):
        if not name.startswith("_") and not hasattr(Exception, name):
            yield f"{owner}.{name}"
            if typing.Protocol in kind.__bases__:
                yield f"needs {owner}: {name}"
            if inspect.isroutine(method := getattr(kind, name)) and callable(method):
                yield from _signature(f"{owner}.{name}", method)


def _signature(owner, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{owner}: {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{owner}: {parameter.name} is in place {place}"
        if parameter.default is not parameter.empty:
            yield f"{owner}: {parameter.name} defaults to {parameter.default!r}"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"needs {owner}: {parameter.name}"


def example_connector():
    text = (Path(package.__file__).parents[1] / EXAMPLE_CONNECTOR).read_bytes()
    yield f"file {EXAMPLE_CONNECTOR} has the SHA-256 {hashlib.sha256(text).hexdigest()}"


_TABLES = "".join(
    f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, total INTEGER, updated_at TIMESTAMP);"
    f"INSERT INTO {name} VALUES (1, 5, '2026-03-01 10:00:00'), (2, 5, '2026-03-01 10:00:00'), (3, 5, NULL);"
    for name in ("orders", "users")
)
_DAMAGE = (
    "DELETE FROM orders WHERE id = 1; INSERT INTO orders VALUES (4, 5, NULL);"
    "UPDATE orders SET total = 6, updated_at = '2026-03-01 09:00:00' WHERE id = 2"
)
_ALONE = (
    "--version",
    "no-such-command",
    "check -c config.yaml --json",
    "check -c absent.yaml",
    "sweep -c config.yaml --keys --json",
    "sweep -c config.yaml users",
    "sweep -c config.yaml absent",
    "diff sqlite:///source.db orders sqlite:///warehouse.db orders --json",
    "diff sqlite:///source.db orders sqlite:///warehouse.db orders --max-diff-percent 100",
    "diff -c config.yaml shop.users",
    "diff -c config.yaml shop.absent",
)
_WITH_A_DAEMON = (
    "recheck orders --wait --json",
    "status --json",
    "status orders --json",
    "status absent",
    "stuck --json",
    "key orders 1 --json",
    "key orders 99",
    "repair orders --json",
    "mail -c config.yaml --json",
    "mute orders 1 --for 1d --reason known --json",
    "mute --list --json",
    "mute orders --all --for 1d --reason known --json",
    "mute orders --clear --json",
)


def runs():
    """Exit statuses and JSON fields, from the commands at work on two SQLite files."""
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        for file, script in (("source.db", _TABLES), ("warehouse.db", _TABLES + _DAMAGE)):
            with contextlib.closing(sqlite3.connect(file)) as database:
                database.executescript(script)
        pipeline = {"source": "sqlite:///source.db", "warehouse": "sqlite:///warehouse.db", "grace": "0s"}
        with running(Path(name), {"pipelines": {"shop": pipeline}}) as daemon:
            wait_for(lambda: daemon.counts("orders", "diff_count", "sweeping") == (3, False), "the first sweep")
            wait_for(lambda: "3 diverged" in reconciler("history", "-c", "config.yaml").out, "the history")
            yield from _run("history -c config.yaml --json")
            for line in _WITH_A_DAEMON:
                yield from _run(line, "--url", daemon.url)
        for line in _ALONE:
            yield from _run(line)


def _run(line, *more):
    done = reconciler(*line.split(), *more)
    yield f"run {line}: exits {done.status}"
    if "--json" in line:
        yield from (f"run {line}: prints {path}" for path in _fields(json.loads(done.out)))


def _fields(value, path=""):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{path}.{name}"
            yield from _fields(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, f"{path}[]")


PARTS = {
    "command": commands,
    "setting": settings,
    "route": routes,
    "metric": metrics,
    "import": imports,
    "file": example_connector,
    "run": runs,
}


def breaks(released, current):
    """Offers that are gone, and new needs of what was released. Something new may need what it likes."""
    gone = [f"gone or changed: {line}" for line in released - current if not line.startswith("needs ")]
    needs = [line for line in current - released if line.startswith("needs ")]
    return sorted(gone + [f"new: {line}" for line in needs if _owner(line) in released])


def _owner(need):
    owner, _, what = need.removeprefix("needs ").partition(": ")
    return f"{owner}: {what.rpartition('.')[0]} is object" if what.startswith("body ") else owner


if __name__ == "__main__":
    with contextlib.redirect_stdout(None):
        lines = {line for part in PARTS.values() for line in part()}
    print(*sorted(lines), sep="\n")
