"""The live path and `analyze` give the same states and verdicts, on streams with gaps."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from meltwatch.camera.genicam.config import CameraConfig
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.evaluation.analysis import analyze_recording
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.service.config.settings import Settings
from meltwatch.service.ipc.ring_buffer import SOURCE_FPS, FrameRingBuffer
from meltwatch.service.pipeline.batch_predictor import BatchPredictor
from meltwatch.service.pipeline.inference_process import RingConsumer
from meltwatch.service.pipeline.live_sources import RecordingSource
from meltwatch.service.pipeline.messages import AcquisitionJob
from meltwatch.service.pipeline.result_batcher import ResultBatcher
from tests.support.brightness_model import write_brightness_model
from tests.support.fake_pipeline import run_pipeline
from tests.support.scripts import FPS, record_script

GUARD = {"centre": [0.6, 0.6], "whitening": np.eye(2).tolist(), "limits": [0.09] * 4}
"""A marginal frame is unknown on its own, and good after a good frame."""

segments = st.builds(str.__mul__, st.sampled_from("GGGMBIU"), st.integers(1, 12))
gaps = st.sampled_from([1, 8, 49, 51, 70]).map("L".__mul__)
scripts = st.lists(segments | gaps, max_size=8).map(lambda parts: f"GGG{''.join(parts)}G")


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    model = write_brightness_model(tmp_path_factory.mktemp("models") / "model", guard=GUARD)
    with ThreadPoolExecutor(1) as executor:
        yield BatchPredictor(FrameClassifier(model), executor)


def run_offline(path, classifier):
    states = {}

    def store_state(frame):
        states[frame.number] = frame.prediction.state

    with open_recording(path) as recording:
        (result,) = analyze_recording(recording, classifier, on_frame=store_state).welds
    return states, result


async def run_live(path, predictor, frames_per_wakeup):
    """Play the recording twice through the ring buffer and a station; return the first pass."""
    job = AcquisitionJob(str(path), CameraConfig(), None, None, -1, -1, realtime=False)
    station_settings = Settings(source=str(path), model=str(predictor.classifier.model.directory))
    results, events = [], []
    with (
        closing(RecordingSource(job)) as source,
        closing(FrameRingBuffer.create_anonymous()) as ring,
        open_recording(path) as recording,
    ):
        ring.gauges[SOURCE_FPS] = FPS
        description = source.describe_source()
        async with run_pipeline(station_settings, description) as pipeline:
            station = pipeline.station
            station.on_results.append(results.extend)
            station.on_event_created.append(events.append)
            batcher = ResultBatcher(station.handle_results, pipeline.clock)
            consumer = RingConsumer(ring, [predictor], batcher, 0)

            def classify_queued_frames():
                while consumer.has_queued_frames:
                    consumer.classify_next_batch(now_s=0.0)
                batcher.flush_results()

            for run_id, origin_s in ((1, 0.0), (2, description.recorded_pass.stop_s)):
                for frame in recording.iter_frames():
                    in_weld = frame.number >= source.first_weld_frame
                    ring.write_frame(frame, 8, run_id, origin_s + frame.time_s, int(in_weld))
                    if ring.next_sequence % frames_per_wakeup == 0:
                        classify_queued_frames()
                station.handle_run_start(description, run_id + 1, True)
            classify_queued_frames()
    states = {each.frame_number: each.prediction.state for each in results if each.run_id == 1}
    return states, next(event.weld.result for event in events if event.kind == "end")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@example("GGG" + "L" * 51 + "MG", 0, 12)
@example("GGGMG", 3, 12)
@given(scripts, st.integers(0, 3), st.sampled_from([1, 3, 12]))
def test_live_and_offline_agree(predictor, script, first_frame, frames_per_wakeup):
    with tempfile.TemporaryDirectory() as directory:
        path = record_script(Path(directory, "weld"), script, {"first_frame": first_frame})
        expected_states, expected_result = run_offline(path, predictor.classifier)
        states, result = asyncio.run(run_live(path, predictor, frames_per_wakeup))
    assert states == expected_states
    assert replace(result, start_s=None) == replace(expected_result, start_s=None)


@pytest.mark.parametrize(("gap_frames", "expected"), [(40, "penetrated"), (51, "unknown")])
def test_long_gap_clears_the_guard_window(predictor, tmp_path, gap_frames, expected):
    path = record_script(tmp_path / "weld", "GGG" + "L" * gap_frames + "M")
    states, _ = run_offline(path, predictor.classifier)
    assert states[3 + gap_frames] == expected
