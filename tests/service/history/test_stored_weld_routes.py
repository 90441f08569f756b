"""The routes of a station that starts on the data directory of one that crashed."""

from urllib.parse import quote

import pytest

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.service.storage.data_directory import get_recording_directory
from tests.support.record_factory import (
    insert_recording,
    insert_trace,
    insert_weld,
    open_transaction,
)
from tests.support.server import StationProcess

RECOVERED_VERDICTS = {1: "not_decidable", 2: "not_ok"}
BOUNDARY_VALUES = [
    *("", " ", "0", "-1", "3", "nan", "inf", "1e400", "2147483646", "-2147483646", str(2**63)),
    *("\0\0\0", '"', "a" * 300, "😀😀😀", "0001-01-01", "9999-12-31T23:59:59-23:59", "0002-01-01"),
]
URL_TEMPLATES = [
    *(f"welds?{name}={{}}" for name in ("before", "part_id", "program", "since", "limit")),
    *("welds?until=2020-01-01&before={}", "welds.csv?until={}", "welds/{}", "welds/{}/report"),
    *(f"welds/3/trace?{name}={{}}" for name in ("start", "end", "points")),
    *("welds/{}/trace", "welds/3/frames/{}", "welds/{}/frames/0", "welds/{}/frames/0/explanation"),
    *("yield?hours={}", "events?after={}", "audit?before={}", "teaching/dataset.zip?unlabelled={}"),
]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    with open_transaction(directory) as connection:
        insert_weld(connection, 1, verdict=None, model="abc")
        insert_weld(connection, 2, verdict=None, model="abc", failed=True)
        insert_weld(connection, 3)
        insert_trace(connection, 3, ["penetrated"] * 4)
        insert_recording(connection, directory, 3, generate_weld(0, 0, size=(64, 64)), 4)
    return directory


@pytest.fixture(scope="module")
def client(data_directory):
    with StationProcess("serve", "--source", "none", "--data-dir", data_directory) as station:
        yield station.client


@pytest.mark.parametrize(("weld_id", "verdict"), RECOVERED_VERDICTS.items())
def test_interrupted_weld_has_verdict(client, weld_id, verdict):
    assert client.get(f"/api/welds/{weld_id}").json()["verdict"] == verdict


def test_interrupted_welds_have_end_events(client):
    events = client.get("/api/events").json()["events"]
    verdicts = [(event["weld_id"], event["verdict"]) for event in events]
    assert verdicts == list(RECOVERED_VERDICTS.items())


def test_interrupted_welds_raise_alarms(client):
    alarms = client.get("/api/alarms").json()["alarms"]
    assert [alarm["kind"] for alarm in alarms] == ["weld", "undecided"]


@pytest.mark.parametrize("template", URL_TEMPLATES)
def test_boundary_values_in_url_cause_no_server_error(client, template):
    for value in BOUNDARY_VALUES:
        assert client.get(f"/api/{template.format(quote(value))}").status_code < 500, value


def test_boundary_values_in_label_cause_no_server_error(client):
    for value in BOUNDARY_VALUES:
        for body in ({"label": value}, {"label": "idle", "start": value}):
            assert client.post("/api/welds/3/labels", json=body).status_code < 500, body


def test_report_is_available_with_damaged_images(client, data_directory):
    for path in get_recording_directory(data_directory, 3).glob("*.png"):
        path.write_bytes(b"")
    assert client.get("/api/welds/3/frames/1").status_code == 404
    assert "Weld 3" in client.get("/api/welds/3/report").text
