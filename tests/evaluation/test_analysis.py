"""`meltwatch analyze`, with the brightness model on scripted recordings."""

import csv
import json

import cv2
import numpy as np
import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.evaluation.analysis import analyze_recording
from meltwatch.models.penetration.classifier import FrameClassifier
from tests.support.scripts import FPS, PREDICTIONS, iter_script_images, record_script

GOOD_RUN, IDLE_GAP = "G" * 40, "I" * 25
DEFECTIVE_SCRIPT = "III" + GOOD_RUN + "B" * 12 + "LU" + GOOD_RUN + "I"
THREE_WELD_SCRIPT = "I" + GOOD_RUN + IDLE_GAP + "B" * 20 + IDLE_GAP + GOOD_RUN
STATION_SCRIPT = "B" * 40 + GOOD_RUN + "B" * 20
STATION_METADATA = {"first_frame": 20, "last_frame": 79, "program": {"lead_in_ms": 100}}


@pytest.fixture
def analyze_json(run_command):
    def run_analyze(*arguments):
        exit_status, output = run_command("analyze", *arguments, "--json")
        assert exit_status == 0, output
        return json.loads(output)

    return run_analyze


@pytest.fixture
def defective_recording(tmp_path):
    return record_script(tmp_path / "weld", DEFECTIVE_SCRIPT, speed_mm_s=50)


def get_verdicts(analysis):
    return [weld["verdict"] for weld in analysis["welds"]]


def write_video(path, script):
    """Write an AVI file that states 30 frames/s."""
    video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 30, (32, 32), isColor=False)
    for _, pixels in iter_script_images(script):
        video.write(pixels)
    video.release()
    return path


def test_json_counts_classified_and_lost_frames(defective_recording, analyze_json):
    analysis = analyze_json(defective_recording)
    assert (analysis["frames"], analysis["frames_lost"], analysis["simulated"]) == (97, 1, False)


def test_json_locates_weld_and_defect(defective_recording, analyze_json):
    (weld,) = analyze_json(defective_recording)["welds"]
    (defect,) = weld["defects"]
    assert (weld["verdict"], weld["first_frame"], weld["last_frame"]) == ("not_ok", 3, 96)
    assert (defect["first_frame"], defect["start_mm"]) == (43, 10)


def test_json_has_a_code_for_each_reason(defective_recording, analyze_json):
    (weld,) = analyze_json(defective_recording)["welds"]
    assert weld["reason_codes"] == ["bad_run", "bad_fraction"]
    assert len(weld["reasons"]) == 2


def test_csv_has_a_row_for_each_stored_frame(tmp_path, defective_recording, analyze_json):
    analyze_json(defective_recording, "--frames", tmp_path / "states.csv")
    header, *rows = csv.reader((tmp_path / "states.csv").read_text().splitlines())
    assert header[:3] == ["frame", "state", "p_ok"]
    assert [row[:2] for row in rows[54:56]] == [["54", "not_penetrated"], ["56", "unknown"]]


def test_on_frame_receives_each_stored_frame_in_order(defective_recording, model):
    frames = []
    with open_recording(defective_recording) as recording:
        analyze_recording(recording, FrameClassifier(model), on_frame=frames.append)
    assert [(frame.number, frame.time_s, frame.prediction.state) for frame in frames] == [
        (number, pytest.approx(number / FPS), PREDICTIONS[letter].state)
        for number, letter in enumerate(DEFECTIVE_SCRIPT)
        if letter != "L"
    ]


@pytest.mark.parametrize(
    ("flags", "expected"), [([], ["not_ok"]), (["--split"], ["ok", "not_ok", "not_decidable"])]
)
def test_idle_gap_separates_welds_only_with_split(tmp_path, analyze_json, flags, expected):
    recording = record_script(tmp_path / "weld", THREE_WELD_SCRIPT)
    assert get_verdicts(analyze_json(recording, *flags)) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], (200, "card", ["ok"])), (["--fps", 30], (30, "option", ["not_ok"]))],
)
def test_frame_rate_comes_from_option_or_card_before_file(
    tmp_path, analyze_json, options, expected
):
    video = write_video(tmp_path / "weld.avi", GOOD_RUN + "BBB" + GOOD_RUN)
    analysis = analyze_json(video, *options)
    assert (analysis["fps"], analysis["fps_from"], get_verdicts(analysis)) == expected


@pytest.mark.parametrize("flags", [(), ("--split",)])
def test_truncated_video_is_not_decidable(tmp_path, analyze_json, flags):
    video = write_video(tmp_path / "weld.avi", "I" + GOOD_RUN * 8 + "I" * 5)
    assert get_verdicts(analyze_json(video, *flags)) == ["ok"]
    content = video.read_bytes()
    video.write_bytes(content[: content.rindex(b"idx1") - 300])
    (weld,) = analyze_json(video, *flags)["welds"]
    assert weld["verdict"] == "not_decidable"
    assert "recording_truncated" in weld["reason_codes"]
    assert "The recording is cut short." in weld["reasons"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "not_ok"),
        ("--config station.toml --program seam", "ok"),
        ("--config station.toml --program seam --lead-in-ms 10", "not_ok"),
    ],
)
def test_options_override_program_limits(tmp_path, monkeypatch, analyze_json, options, expected):
    monkeypatch.chdir(tmp_path)
    recording = record_script(tmp_path / "weld", "B" * 20 + GOOD_RUN)
    (tmp_path / "station.toml").write_text("[programs.seam]\nlead_in_mm = 5\nspeed_mm_s = 50\n")
    assert get_verdicts(analyze_json(recording, *options.split())) == [expected]


def test_recorded_interval_and_program_apply(tmp_path, analyze_json):
    recording = record_script(tmp_path / "weld", STATION_SCRIPT, STATION_METADATA)
    assert get_verdicts(analyze_json(recording)) == ["ok"]


def test_recorded_fault_is_a_reason(tmp_path, analyze_json):
    metadata = STATION_METADATA | {"doubts": ["Not ready."]}
    (weld,) = analyze_json(record_script(tmp_path / "weld", STATION_SCRIPT, metadata))["welds"]
    assert weld["reasons"] == ["Not ready."]


def test_recording_that_ends_before_its_weld_is_not_decidable(tmp_path, analyze_json):
    metadata = STATION_METADATA | {"last_frame": 99}
    recording = record_script(tmp_path / "weld", STATION_SCRIPT[:80], metadata)
    assert get_verdicts(analyze_json(recording)) == ["not_decidable"]


def test_text_output_has_verdict_defect_and_simulation_note(tmp_path, run_command):
    recording = record_script(tmp_path / "weld", GOOD_RUN + "B" * 11, simulated=True)
    _, output = run_command("analyze", recording)
    assert "not_ok: frames 0 to 50" in output
    assert "not_penetrated at 200 ms for 55 ms" in output
    assert "The recording is simulated." in output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["missing.avi"], "missing.avi"),
        (["wide.png"], "64x32, but the model was trained on 32x32"),
        (["weld", "--max-share", 5], "max_share"),
        (["weld", "--fps", 0], "frame rate"),
        (["weld", "--program", "seam"], "--config"),
        (["weld", "--network", "full"], "no full network"),
        (["weld", "--frames", "weld/frames.csv"], "not a CSV file of frame states"),
    ],
)
def test_invalid_input_exits_2_with_one_line(
    tmp_path, monkeypatch, run_command, arguments, expected
):
    monkeypatch.chdir(tmp_path)
    record_script(tmp_path / "weld", GOOD_RUN)
    cv2.imwrite("wide.png", np.zeros((32, 64), np.uint8))
    exit_status, output = run_command("analyze", *arguments)
    assert exit_status == 2
    assert expected in output
    assert output.count("\n") == 1
