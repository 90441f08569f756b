"""A data directory and a backup that commit cbbbb65 wrote open with all their contents."""

import csv
import io
import zipfile

import cv2
import httpx
import numpy as np
import pytest

from tests.contract.fixture_files import assert_contains, load_expected, run_command

EXPECTED = load_expected("records")
WELDS = EXPECTED["/api/welds"]["welds"]
LABELLED_WELDS = [weld for weld in WELDS if weld["labelled"]]
MAX_JPEG_ERROR = 4  # Mean absolute error, in grey levels.


@pytest.fixture(scope="module", params=["data", "backup"])
def client(request, start_server, released_directory):
    """A client of a server with no source, which therefore adds no record."""
    data_directory = released_directory / "data"
    if request.param == "backup":
        data_directory = released_directory / "restored"
        run_command("restore", released_directory / "backup", "--data-dir", data_directory)
    options = "--config", released_directory / "station.toml", "--source", "none"
    options += "--model", released_directory / "model", "--data-dir", data_directory
    with (
        start_server(*options) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        yield client


def decode_image(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE).astype(int)


def read_released_frames(released_directory, weld):
    """Return the pixels of a weld's PNG files, by frame number. The pre-roll is negative."""
    paths = (released_directory / f"backup/recordings/weld-{weld['id']:06d}").glob("frame-*.png")
    first_frame = weld["recording"]["first_frame"]
    frames = {
        first_frame + int(path.stem.removeprefix("frame-")): decode_image(path.read_bytes())
        for path in paths
    }
    assert len(frames) == weld["recording"]["frames"]
    return frames


@pytest.mark.parametrize("path", EXPECTED)
def test_response_has_released_contents(client, path):
    assert_contains(client.get(path).raise_for_status().json(), EXPECTED[path])


def test_every_recorded_frame_is_served(client, released_directory):
    for weld in (weld for weld in WELDS if weld["recording"]):
        for number, pixels in read_released_frames(released_directory, weld).items():
            response = client.get(f"/api/welds/{weld['id']}/frames/{number}").raise_for_status()
            assert int(response.headers["X-Frame"]) == number
            assert np.abs(decode_image(response.content) - pixels).mean() < MAX_JPEG_ERROR


@pytest.fixture
def dataset_archive(client):
    response = client.get("/api/teaching/dataset.zip?unlabelled=0").raise_for_status()
    return zipfile.ZipFile(io.BytesIO(response.content))


def test_exported_labels_are_unchanged(dataset_archive):
    rows = csv.DictReader(io.StringIO(dataset_archive.read("dataset/labels.csv").decode()))
    assert_contains(list(rows), load_expected("labels"))


def test_exported_frames_are_lossless(dataset_archive, released_directory):
    for weld in LABELLED_WELDS:
        prefix = f"dataset/weld-{weld['id']:06d}/frame-"
        names = sorted(name for name in dataset_archive.namelist() if name.startswith(prefix))
        expected = read_released_frames(released_directory, weld)
        np.testing.assert_array_equal(
            [decode_image(dataset_archive.read(name)) for name in names],
            [expected[number] for number in sorted(expected)],
        )
