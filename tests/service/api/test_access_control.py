"""Origin checks, size limits, fuzzing and metrics, on a station without tokens."""

import subprocess
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.server import wait_for_message

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_needs_no_token(default_station, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert default_station.client.get("/api/status", headers=headers).is_success


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "site.example", "Origin": "http://site.example"},
        {"Host": "localhost.example"},
        {"Host": "[broken"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ],
)
def test_cross_site_request_is_rejected(default_station, headers):
    assert default_station.client.get("/api/status", headers=headers).status_code == 403
    assert default_station.client.post("/api/welds/start", headers=headers).status_code == 403


def test_cross_site_websocket_is_rejected(default_station):
    url = default_station.url.replace("http", "ws") + "/api/live"
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, proxy=None, origin="http://site.example")
    with connect(url, proxy=None, origin=default_station.url) as live:
        assert wait_for_message(live, type="status")


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_body_is_rejected(default_station, chunked):
    body = b" " * (64 * 1024 + 1)
    content = iter([body]) if chunked else body
    assert (
        default_station.client.post(
            "/api/welds/start", content=content, headers=JSON_HEADERS
        ).status_code
        == 413
    )


def test_oversized_headers_are_rejected(default_station):
    try:
        status = default_station.client.get("/healthz", headers={"A": "a" * 2**20}).status_code
    except (
        httpx.TransportError
    ):  # The station may close the connection before the client has finished.
        status = 400
    assert status == 400
    assert default_station.client.get("/healthz", headers={"A": "a" * 16_000}).is_success


@pytest.mark.parametrize(
    "body",
    [b"[" * 60_000, b'{"a": NaN}', b'{"part_id": "\\ud800"}', b'{"\\ud800": 1}', b"\xff"],
    ids=range(5),
)
def test_malformed_body_is_a_client_error(default_station, body):
    assert default_station.client.post(
        "/api/welds/start", content=body, headers=JSON_HEADERS
    ).is_client_error


def test_metrics_count_frames_and_welds(default_station):
    with default_station.connect_live() as live:
        wait_for_message(live, event="start")
        wait_for_message(live, event="end", verdict="not_ok")
    samples = {
        (sample.name.removeprefix("meltwatch_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(default_station.client.get("/metrics").text)
        for sample in family.samples
    }
    frame_count = sum(count for key, count in samples.items() if key[0] == "frames_decided_total")
    assert samples["latency_seconds_bucket", "+Inf"] == frame_count >= 20
    assert 1e-6 < samples["latency_seconds_sum",] / frame_count < 1
    assert samples["welds_total", "not_ok"] >= 1
    assert samples["welds_total", "ok"] == 0


def test_schemathesis_finds_no_server_error(default_station, tmp_path):
    options = (
        *("--checks=not_a_server_error", "--seed=1", "--max-examples=4", "--phases=fuzzing"),
        "--suppress-health-check=all",
        "--exclude-path=/readyz",  # 503 is one of its documented responses.
    )
    command = sys.executable, "-m", "schemathesis.cli", "run", f"{default_station.url}/openapi.json"
    process = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "passed" in process.stdout
