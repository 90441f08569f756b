"""A recording as the source gives what `analyze` gives."""

from dataclasses import asdict

import cv2
import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.evaluation.analysis import analyze_recording
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from tests.support.server import wait_for_message


def write_image_sequence(directory):
    directory.mkdir()
    for frame in generate_weld(3, 0, frame_count=100).iter_frames():
        cv2.imwrite(str(directory / f"{frame.number}.bmp"), frame.pixels)


def write_native_recording(directory):
    """With pre-roll, a program, lost frames, and frames after the weld."""
    weld = generate_weld(3, 1, frame_count=100)
    with RecordingWriter(directory, weld.info) as writer:
        for frame in weld.iter_frames():
            if not 40 <= frame.number < 55:
                writer.write_frame(frame)
        writer.weld_metadata = {"first_frame": 20, "last_frame": 80, "program": {"speed_mm_s": 30}}


@pytest.mark.parametrize(
    ("write_recording", "fps"), [(write_image_sequence, 200), (write_native_recording, 350)]
)
def test_each_pass_is_the_weld_that_analyze_finds(start_station, tmp_path, write_recording, fps):
    write_recording(tmp_path / "weld")
    states = {}
    with open_recording(tmp_path / "weld", fps) as recording:
        classifier = FrameClassifier(load_model("demo"))

        def store_state(frame):
            states[frame.number] = frame.prediction.state

        (expected,) = analyze_recording(recording, classifier, on_frame=store_state).welds
    station = start_station("--source", tmp_path / "weld", "--model", "demo", "--fps", fps)
    with station.connect_live("?frames=true") as live, station.connect_live() as events:
        live_states = []
        while len(live_states) < 2 * len(states):
            batch = wait_for_message(live, type="frames")
            live_states += zip(batch["frame"], batch["state"], strict=True)
        for _ in range(2):
            end_event = wait_for_message(events, event="end")
            assert (end_event["verdict"], end_event["reason"]) == (
                expected.verdict,
                " ".join(expected.reasons),
            )
            assert end_event["defects"] == [asdict(defect) for defect in expected.defects]
            assert end_event["duration_ms"] == expected.length_ms
    assert set(live_states) == {
        each for each in states.items() if write_recording is write_image_sequence or each[0] <= 80
    }


def test_a_signal_takes_over_from_the_passes_until_its_stop(start_station, tmp_path):
    write_image_sequence(tmp_path / "weld")
    station = start_station("--source", tmp_path / "weld", "--model", "demo", "--fps", 200)
    start_event = station.client.post("/api/welds/start").json()
    decided_count = station.get_status()["frames_decided"]
    station.wait_until(lambda status: status["frames_decided"] > decided_count + 220)
    with station.connect_live() as live:
        end_event = station.client.post("/api/welds/stop").json()
        assert wait_for_message(live, event="start")["weld_id"] == start_event["weld_id"] + 1
    assert end_event["weld_id"] == start_event["weld_id"]
    assert end_event["last_frame"] - end_event["first_frame"] > 180
    assert end_event["verdict"] == "not_ok"  # Idle between the passes, in mid-weld.
