import json
import socket
from contextlib import closing
from pathlib import Path

import cv2
import pytest
from typer.testing import CliRunner

from meltwatch.camera.frame import SourceInfo
from meltwatch.camera.genicam.discovery import PRODUCER_PATH_VARIABLE, get_bundled_producer
from meltwatch.cli.app import app
from meltwatch.models.session import has_cuda_driver
from meltwatch.service.doctor import source_checks
from meltwatch.service.doctor.host_checks import check_installation
from meltwatch.service.doctor.probe_messages import StreamStatistics
from meltwatch.service.storage.data_directory import DirectoryLock
from tests.support.scripts import iter_script_images

CAMERA_SECTION = f"[camera]\ncti = '{get_bundled_producer()}'\n"


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(PRODUCER_PATH_VARIABLE, raising=False)


def run_doctor(config_text, port=0):
    """Return the findings for a station.toml, one on each line, as `level topic: text`."""
    Path("station.toml").write_text(f"server.port = {port}\n{config_text}")
    result = CliRunner().invoke(
        app, ["doctor", "--json", "--config", "station.toml"], catch_exceptions=False
    )
    report = json.loads(result.stdout)
    assert result.exit_code == (1 if report["problems"] else 0)
    return "\n".join("{level} {topic}: {text}".format(**finding) for finding in report["findings"])


def test_machine_without_camera_has_no_problem(tmp_path):
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0, result.output
    assert all(text in result.output for text in ("No GenTL producer", "ONNX Runtime", "GB free"))
    assert not any(tmp_path.iterdir())


def test_camera_is_opened_and_compared_with_model():
    report = run_doctor(f"model = 'demo'\n{CAMERA_SECTION}width = 128\nfps = 20")
    assert report.count("ok Camera: Machine Vision Games Ltd. Viky") == 3
    assert "128x400, 8 bits at 20 frames/s, pixel_format Mono8" in report
    assert "problem Model: The source has frames of 128x400, but the model" in report
    assert "problem Model: A model from simulated welds cannot pass a real one" in report


def test_one_run_reports_every_problem(tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        report = run_doctor(
            "source = 'absent.mp4'\nmodel = 'absent'\ndepth_models = ['absent']\n"
            "data_dir = 'file/data'\n",
            port=listener.getsockname()[1],
        )
    for topic in ("Recording", "Model", "Depth model", "Disk", "Port"):
        assert f"problem {topic}:" in report


def test_recording_notes_are_reported(tmp_path):
    (tmp_path / "weld").mkdir()
    for number, pixels in iter_script_images("GGGG"):
        cv2.imwrite(f"weld/frame_{number - 2}.png", pixels)
    assert "note Recording: The hyphen in the file names" in run_doctor("source = 'weld'")


def test_free_space_below_minimum_is_a_problem():
    assert "problem Disk" in run_doctor("source = 'none'\n[recording]\nmin_free_gb = 1000000")


@pytest.mark.skipif(has_cuda_driver(), reason="This machine has an NVIDIA driver")
def test_missing_cuda_is_a_problem_if_configured():
    assert "problem Providers" in run_doctor("source = 'none'\nprovider = 'cuda'")


def test_camera_of_running_station_is_not_opened(tmp_path):
    with closing(DirectoryLock(tmp_path / "data")):
        report = run_doctor(f"data_dir = 'data'\n{CAMERA_SECTION}")
    assert "note Station: A station is running" in report
    assert "Frames:" not in report


def test_unresponsive_driver_times_out(monkeypatch):
    monkeypatch.setattr(source_checks, "CAMERA_OPEN_TIMEOUT_S", 0.001)
    assert "driver crashed or hung" in run_doctor(CAMERA_SECTION)


@pytest.mark.parametrize(
    ("received_count", "lost_count", "measured_fps", "is_triggered", "expected_level"),
    [
        (200, 0, 200, False, "ok"),
        (190, 10, 200, False, "problem"),
        (0, 0, 0, False, "problem"),
        (0, 0, 0, True, "note"),
        (100, 0, 100, False, "note"),
    ],
)
def test_stream_statistics_determine_level(
    received_count, lost_count, measured_fps, is_triggered, expected_level
):
    info = SourceInfo("genicam", "Camera", 8, 8, 200)
    statistics = StreamStatistics(info, received_count, lost_count, measured_fps)
    assert source_checks.assess_stream(statistics, is_triggered).level == expected_level


def test_conflicting_packages_are_named():
    packages = {"opencv-python", "opencv-python-headless", "onnxruntime", "onnxruntime-extensions"}
    (problem,) = (finding for finding in check_installation(packages) if finding.level == "problem")
    assert problem.text.startswith("opencv-python and opencv-python-headless overwrite")
