"""Our reading of Java's patterns, against Kafka's RegexRouter and Debezium's include lists themselves."""

from itertools import product
from pathlib import Path

import pytest

from reconciler.core.errors import ConfigError
from reconciler.discovery.connect import java
from tests.stack import programs
from tests.stack.connect import ConnectServer
from tests.stack.kafka import FRUGAL_JVM, KafkaServer

_PATTERNS = r"""
    (.*) (.*?) .* ([^.]+)\.([^.]+)\.([^.]+) cdc\.(?<schema>\w+)\.(?<name>\w+) (.*)_\d+ (.*)_(\d)(x)? (cdc|cdc\..*)
    \Qcdc.public.\E(.*) (\Qcdc.public.orders) (\p{Lower}+)\.\p{Alpha}+\.\p{Alnum}+ (.*)\.[a-z&&[^x]]+
    (.*)\.[a-n[o-z]]+ cdc\.(?i)(PUBLIC)\..* (?i:CDC)\.(.*) (.*)\.\w++ (?>cdc)(.*)\z ^(.*)$ (?<a>c)d\k<a>(.*)
    (\x{63})dc.* (\H+) (.*\W.*) cdc\.public\.(?!orders$)(.*) (.*)(?<=_1) (.*)[~~_-]1 (.*)_\d{1,2} (.*)_\d{1\,2}
    nothing,CDC\.public\.orders (
"""
REPLACEMENTS = ["$1", "all.$0", "$3", "$10", "${name}_${schema}", r"a\$1\\", r"\1", "$", "$x"]
NAMES = ["cdc.public.orders", "cdc.public.orders_1", "cdc.public.box", "CDC.Public.Orders", "cdc.public.zoë"]


def ours(pattern, replacement, name):
    try:
        routed = java.reroute(pattern, replacement, name)
        routed = name if routed is None else routed
    except ConfigError:
        routed = "refused"
    try:
        return f"{routed}\t{str(java.listed(pattern, name)).lower()}"
    except ConfigError:
        return f"{routed}\trefused"


@pytest.mark.stack
def test_patterns_mean_what_they_do_in_java(tmp_path):
    cases = list(product(_PATTERNS.split(), REPLACEMENTS, NAMES))
    (tmp_path / "cases").write_text("".join("\t".join(case) + "\n" for case in cases), encoding="utf-8")
    libraries = f"{KafkaServer.install()}/*:{ConnectServer.install()[1]}/lib/*"
    options = [*FRUGAL_JVM, "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-Dsun.stdout.encoding=UTF-8"]
    program = Path(__file__).with_name("Routers.java")
    answers = programs.run(programs.java(), *options, "-cp", libraries, program, tmp_path / "cases").splitlines()
    # Debezium splits a list at the comma of `{1,2}`, and refuses the halves, so no connector runs with that.
    comparable = [(case, answer) for case, answer in zip(cases, answers, strict=True) if "{1" not in case[0]]
    assert [(case, answer, ours(*case)) for case, answer in comparable if ours(*case) != answer] == []
    assert java.listed(r".*_\d{1\,2}", "orders_12")


def test_a_pattern_that_takes_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(java, "_MATCH_TIMEOUT_S", 0.01)
    with pytest.raises(ConfigError, match="takes over"):
        java.matches(r"(a|aa|aaa)+\1\1b", "a" * 200 + "cb")
