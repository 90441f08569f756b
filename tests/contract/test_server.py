"""The released routes, WebSocket messages, metrics and OPC UA nodes still exist."""

import json

import httpx
import pytest

from tests.contract import probes
from tests.contract.signatures import find_removals, load_snapshot

CONTROL_TOKEN = "5d1f7c0b9a3e48d2b6c47e19f08a53c1"
VIEW_TOKEN = "c83a60e2f4d9417b85a1d07e6b2f94c5"
SNAPSHOTS = {
    name: load_snapshot(name) for name in ("openapi", "responses", "websocket", "metrics", "opc-ua")
}


@pytest.fixture(scope="module")
def server_signatures(start_server, released_directory):
    """Probe one server. Its settings are environment variables, so it fails if one is ignored."""
    env = {
        "MELTWATCH_SOURCE": str(released_directory / "dataset/bad"),
        "MELTWATCH_MODEL": str(released_directory / "model"),
        "MELTWATCH_DATA_DIR": str(released_directory / "data"),
        "MELTWATCH_DEPTH_MODELS": json.dumps([str(released_directory / "monotone")]),
        "MELTWATCH_ACCESS__VIEW_TOKEN": VIEW_TOKEN,
        "MELTWATCH_ACCESS__CONTROL_TOKEN": CONTROL_TOKEN,
        "MELTWATCH_CAMERA__FPS": "80",
        "MELTWATCH_PLC__ENABLED": "true",
        "MELTWATCH_PLC__PORT": "0",
    }
    headers = {"Authorization": f"Bearer {CONTROL_TOKEN}"}
    with (
        start_server("--config", released_directory / "station.toml", env=env) as server,
        httpx.Client(
            base_url=server.url, headers=headers, timeout=probes.TIMEOUT_S, trust_env=False
        ) as client,
    ):
        return {
            "websocket": probes.probe_websocket(client),
            "openapi": probes.probe_openapi(client),
            "metrics": probes.probe_metrics(client),
            "opc-ua": probes.probe_opc_ua(client),
            "responses": probes.probe_responses(client, released_directory),
        }


@pytest.mark.parametrize(
    ("interface", "section"),
    [(interface, section) for interface, snapshot in SNAPSHOTS.items() for section in snapshot],
)
def test_interface_keeps_names_and_types(server_signatures, interface, section):
    actual = server_signatures[interface].get(section, {})
    assert find_removals(SNAPSHOTS[interface][section], actual) == []
