"""Stations that the tests of one module share."""

import pytest

from tests.service.api.credentials import CONTROL_TOKEN, VIEW_TOKEN
from tests.support.brightness_model import write_brightness_model
from tests.support.scripts import record_script
from tests.support.server import StationProcess


def start_playback_station(directory, env):
    """Start a station that repeats one recorded weld, which is not ok."""
    model = write_brightness_model(directory / "model")
    source = record_script(directory / "weld", "G" * 40 + "B" * 20)
    options = ("--source", source, "--model", model.directory, "--depth-model", "wc")
    return StationProcess("serve", *options, "--data-dir", directory / "data", env=env)


@pytest.fixture(scope="module")
def default_station(tmp_path_factory):
    """A station with the default access settings: no tokens, on the loopback interface."""
    with start_playback_station(tmp_path_factory.mktemp("default"), {}) as station:
        yield station


@pytest.fixture(scope="module")
def token_station(tmp_path_factory):
    env = {
        "MELTWATCH_ACCESS__VIEW_TOKEN": VIEW_TOKEN,
        "MELTWATCH_ACCESS__CONTROL_TOKEN": CONTROL_TOKEN,
    }
    with start_playback_station(tmp_path_factory.mktemp("tokens"), env) as station:
        yield station


@pytest.fixture(scope="module")
def sourceless_station(tmp_path_factory):
    """A station with the bundled depth model, and no source."""
    options = "--source", "none", "--depth-model", "wc"
    data_directory = tmp_path_factory.mktemp("sourceless")
    with StationProcess("serve", *options, "--data-dir", data_directory) as station:
        yield station
