"""A station whose frame size changes after a model was activated in the browser."""

import pytest

from meltwatch.models.penetration.bundle import load_model
from tests.support.server import StationProcess

DEMO_MODEL = load_model("demo")
ENVIRONMENT = {
    "MELTWATCH_CAMERA__WIDTH": "160",
    "MELTWATCH_CAMERA__HEIGHT": "128",
    "MELTWATCH_RECORDING__MAX_GB": "0.002",
}


@pytest.fixture(scope="module")
def station(tmp_path_factory):
    directory = tmp_path_factory.mktemp("station")
    with StationProcess("serve", "--source", "none", "--data-dir", directory) as station:
        files = [
            ("files", (path.name, path.read_bytes())) for path in DEMO_MODEL.directory.iterdir()
        ]
        station.client.post("/api/models/import", files=files).raise_for_status()
        station.client.post(f"/api/models/{DEMO_MODEL.identity}/activate").raise_for_status()
    options = "--source", "simulated", "--data-dir", directory
    with StationProcess("serve", *options, env=ENVIRONMENT) as station:
        station.wait_until(lambda status: status["fps"])
        yield station


def test_station_is_not_ready_and_names_both_sizes(station):
    assert any("160x128" in text and "640x512" in text for text in station.get_status()["reasons"])


def test_weld_is_recorded_and_kept_when_max_gb_stops_recording(station):
    get, post = station.client.get, station.client.post
    weld_id = post("/api/welds/start").json()["id"]
    station.wait_until(lambda _: get("/api/storage").json()["recordings_bytes"] >= 2 * 10**6)
    post("/api/welds/stop").raise_for_status()
    station.wait_until(
        lambda _: any(alarm["kind"] == "recording" for alarm in get("/api/alarms").json()["alarms"])
    )
    assert get(f"/api/welds/{weld_id}/frames/0").is_success
