import pytest

from reconciler.core.versions import SECOND, from_text, iso
from reconciler.status.incidents import MOST_PER_CAUSE, incidents
from reconciler.status.types import ChangePosition
from tests.web.scripted import Scripted

START = from_text("2026-03-01T02:14:00Z")


@pytest.fixture
def service():
    scripted = Scripted()
    scripted.add("orders")
    return scripted


def lose(service, second, offset, partition=3, **more):
    change = ChangePosition("cdc.db.orders", partition, offset)
    service.find("orders", str(len(service.stories)), since=iso(START + int(second * SECOND)), change=change, **more)


def summaries(service):
    return [incident.summary for incident in incidents(service, service.tables()[0])]


def test_findings_that_share_a_cause_and_a_stretch_are_one_sentence(service):
    for number in range(412):
        lose(service, number / 3, 1200 + number, sink_offset=2000)
    lose(service, 3600, 5000, error="too long")
    lose(service, 30, 7, cause="not_captured", state="extra")
    assert summaries(service) == [
        "1 row, partition 3, offset 5,000, at 2026-03-01 03:14 UTC, the loader rejected it",
        "1 row, at 2026-03-01 02:14 UTC, the change never reached the topic",
        "412 rows, partition 3, offsets 1,200 to 1,611, 2026-03-01 02:14 to 02:16 UTC, "
        "the sink committed and did not write them",
    ]
    commands = [incident.command for incident in incidents(service, service.tables()[0])]
    assert commands == [
        f"reconciler {c}" for c in ("repair shop.orders", "recheck shop.orders --wait", "repair shop.orders")
    ]


def test_neighbouring_offsets_are_one_incident_however_slowly_they_come(service):
    for hour in range(3):
        lose(service, 3600 * hour, hour, cause="loader_behind")
    (incident,) = incidents(service, service.tables()[0])
    assert (incident.rows, incident.next_step[:4], incident.command) == (3, "Wait", None)


@pytest.mark.parametrize("rows", [50, 1500])
def test_a_slow_leak_is_a_few_incidents_that_count_every_row(service, rows):
    for number in range(rows):
        lose(service, 600 * number, 10 * number)
    found = incidents(service, service.tables()[0])
    assert (len(found), sum(incident.rows for incident in found)) == (MOST_PER_CAUSE, rows)
    assert ("UTC on," in found[0].summary) == (rows > 1000)
