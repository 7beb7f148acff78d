"""Writes the files beside it with Apicurio's registry and converter: `python -m tests.captures.apicurio.capture`."""

import json
import tarfile
import tempfile
from base64 import b64decode
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import httpx

from connectors.debezium import DebeziumAvro
from tests.connectors.captures import Capture
from tests.stack.hosts import Process
from tests.stack.kafka import FRUGAL_JVM, KafkaServer
from tests.stack.programs import CACHE, cached, jars, java, program, run
from tests.stack.waiting import free_port, listening, wait_for

HERE = Path(__file__).parent
VERSION = "2.6.13.Final"
EVENTS = "mysql-schemas"
MODES = {
    "headers": {},
    "headers-content-id": {"apicurio.registry.use-id": "contentId"},
    "eight-bytes": {"apicurio.registry.headers.enabled": "false"},
    "four-bytes": {
        "apicurio.registry.headers.enabled": "false",
        "apicurio.registry.as-confluent": "true",
        "apicurio.registry.use-id": "contentId",
    },
}


def records(mode):
    """Each as its topic, key, value and headers."""
    for line in (HERE / f"{mode}.jsonl").read_text().splitlines():
        record = json.loads(line)
        key, value = (record[part] and b64decode(record[part]) for part in ("key", "value"))
        yield record["topic"], key, value, [(name, b64decode(text)) for name, text in record["headers"].items()]


def registry_settings(mode, url):
    use_id = {name: value for name, value in MODES[mode].items() if name.endswith("use-id")}
    return {"url": f"{url}/apis/registry/v2", **use_id}


def start_registry(stack):
    def build(directory):
        artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        copy = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
        run(program("mvn"), "-q", f"-Dmaven.repo.local={CACHE}/maven", copy, artifact, f"-DoutputDirectory={directory}")
        with tarfile.open(next(directory.glob("*.tar.gz"))) as archive:
            archive.extractall(directory, filter="data")

    runner, port = next(cached("apicurio", VERSION, build).glob("*-runner.jar")), free_port()
    options = [*FRUGAL_JVM, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"]
    process = Process([java(), *options, "-jar", runner], Path(tempfile.mkdtemp(prefix="reconciler-capture-")))
    process.start()
    stack.callback(process.remove)
    url = f"http://127.0.0.1:{port}"
    wait_for(lambda: listening(port) and httpx.get(f"{url}/health/ready", timeout=60).is_success, "Apicurio", 180)
    return url


def answers_to_our_reader(url):
    """What the registry says to each request that reading the records makes, and to one for an unknown schema."""
    answers, send, capture = {}, httpx.Client.send, Capture(EVENTS)

    def recording(client, request, **options):
        answer = send(client, request, **options)
        answers[request.url.path] = {"status": answer.status_code, "text": answer.text}
        return answer

    with mock.patch.object(httpx.Client, "send", recording):
        plans = {truth["topic"]: capture.plan(table) for table, truth in capture.tables.items()}
        for mode in MODES:
            events = DebeziumAvro({}, registry_settings(mode, url))
            for topic, key, value, headers in records(mode):
                events.decoder(plans[topic]).change(*events.with_headers(key, value, headers))
        httpx.get(f"{url}/apis/registry/v2/ids/globalIds/999")
    return answers


def main():
    converter = jars("apicurio", [f"io.apicurio:apicurio-registry-utils-converter:{VERSION}"], ["org.apache.kafka"])
    command = [java(), *FRUGAL_JVM, "-cp", f"{KafkaServer.install()}/*:{converter}/*", HERE / "Convert.java"]
    with ExitStack() as stack:
        url = start_registry(stack)
        common = {"apicurio.registry.url": f"{url}/apis/registry/v2", "apicurio.registry.auto-register": "true"}
        for mode, settings in MODES.items():
            written = run(*command, Capture(EVENTS).folder / "events.jsonl", json.dumps(common | settings))
            (HERE / f"{mode}.jsonl").write_text(written)
        (HERE / "registry.json").write_text(json.dumps(answers_to_our_reader(url), indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
