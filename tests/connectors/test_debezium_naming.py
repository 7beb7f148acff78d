"""Which table an event on a shared topic is about, by what Debezium really wrote."""

import json
from pathlib import Path

import pytest

from reconciler.core.errors import UndecodableError
from reconciler.plugins import open_format


def names_in(capture):
    """Each change's own topic, and the table that it names."""
    events = open_format("debezium-json", {}, None)
    for line in (Path(__file__).parents[1] / "captures" / capture / "events.jsonl").read_text().splitlines():
        record = json.loads(line)
        if record["value"] and record["topic"].count(".") == 2:
            yield record["topic"], events.table_of(record["key"] and record["key"].encode(), record["value"].encode())


@pytest.mark.parametrize("capture", ["pg-default", "pg-schemas", "mysql-default", "mysql-schemas", "mongo-default"])
def test_an_envelope_names_its_server_schema_and_table(capture):
    found = [(topic, name) for topic, name in names_in(capture) if name.table.isidentifier() and name.table.isascii()]
    assert found
    assert [topic for topic, _ in found] == [".".join(name[:3]) for _, name in found]


def test_an_unwrapped_row_names_its_table_only_in_an_added_field():
    assert {topic.rpartition(".")[2] == name.table for topic, name in names_in("pg-unwrap-fields")} == {True}
    with pytest.raises(UndecodableError, match="add table to the add"):
        list(names_in("pg-unwrap"))
