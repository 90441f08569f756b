"""Dataset export from a station that has no model."""

import io
import subprocess
import sys
import tracemalloc
import zipfile
from types import SimpleNamespace

import pytest

from meltwatch.datasets.welds.dataset import open_dataset
from meltwatch.service.teaching.export import iter_dataset_zip
from meltwatch.service.teaching.progress import TrainingRecording
from tests.support.labelled_welds import FRAME_COUNT, insert_simulated_welds, post_labels
from tests.support.server import StationProcess


@pytest.fixture(scope="module")
def labelled_station(tmp_path_factory):
    """Two labelled welds and two unlabelled ones, of which the tests export one."""
    directory = tmp_path_factory.mktemp("data")
    frame_labels = insert_simulated_welds(directory, 4)
    with StationProcess("serve", "--source", "none", "--data-dir", directory) as station:
        for weld_id in (1, 2):
            post_labels(station, weld_id, frame_labels[weld_id])
        expected_labels = [frame_labels[1], frame_labels[2], [None] * FRAME_COUNT]
        yield SimpleNamespace(
            client=station.client, directory=directory, expected_labels=expected_labels
        )


def read_frame_labels(dataset_directory):
    welds = open_dataset(dataset_directory, verify=True).welds
    return [[weld.get_label(number) for number in range(FRAME_COUNT)] for weld in welds]


def test_zip_download_is_a_dataset(labelled_station, tmp_path):
    response = labelled_station.client.get("/api/teaching/dataset.zip", params={"unlabelled": 1})
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(tmp_path)
    assert read_frame_labels(tmp_path / "dataset") == labelled_station.expected_labels


def test_export_command_writes_a_dataset(labelled_station, tmp_path):
    options = "--data-dir", labelled_station.directory, "--unlabelled", "1"
    subprocess.run([sys.executable, "-m", "meltwatch", "export", tmp_path, *options], check=True)
    assert read_frame_labels(tmp_path) == labelled_station.expected_labels


def test_zip_memory_is_bounded(tmp_path):
    file_count, file_bytes = 100, 2**18
    for index in range(file_count):
        (tmp_path / f"{index}.png").write_bytes(bytes(file_bytes))
    tracemalloc.start()
    try:
        zip_bytes = sum(map(len, iter_dataset_zip([TrainingRecording(1, tmp_path, [])])))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert zip_bytes > file_count * file_bytes
    assert peak_bytes < zip_bytes / 5
