"""The demo model on simulated welds from held-out seeds, and on images that show no weld."""

import os
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.simulated.process import DEFAULT_FPS
from meltwatch.camera.simulated.weld import DEFAULT_SIZE, FAULTS, generate_weld
from meltwatch.core.errors import InputError
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.ood.windows import WINDOW_SAMPLE_COUNTS
from meltwatch.models.penetration.stream import StreamClassifier
from tests.support.simulated_accuracy import (
    classify_raw_images,
    compute_verdict,
    evaluate_classifiers,
    evaluate_predictions,
)

GOOD_WELD = generate_weld(700, 0, 80)
FRAME_SHAPE = DEFAULT_SIZE[::-1]


@pytest.fixture(scope="module")
def frame_classifier():
    return FrameClassifier(load_model("demo"))


def get_states(predictions):
    return [prediction.state for prediction in predictions]


@pytest.fixture(scope="module")
def held_out_counts(frame_classifier):
    welds = (generate_weld(701, index, 100) for index in range(5))
    return evaluate_classifiers({"demo": frame_classifier}, welds)["demo", 1]


def test_held_out_frames_are_classified_correctly(held_out_counts):
    assert held_out_counts["nearest_correct"] / held_out_counts["frames"] >= 0.95


def test_only_good_held_out_welds_pass(held_out_counts):
    assert held_out_counts["ok welds passed"] == 2
    assert held_out_counts["not_ok welds passed"] == 0


def test_p_ok_has_a_low_brier_score_where_the_through_hole_is_absent_or_open(held_out_counts):
    assert held_out_counts["unambiguous_squared_error"] / held_out_counts["unambiguous"] < 0.01


@pytest.mark.parametrize("weld_index", [0, 1])
@pytest.mark.parametrize("fault", FAULTS)
def test_out_of_distribution_fault_does_not_pass(frame_classifier, fault, weld_index):
    frames = generate_weld(702, weld_index, 60, fault=fault).iter_frames()
    predictions = classify_raw_images(frame_classifier, (frame.pixels for frame in frames))
    result = evaluate_predictions(predictions)
    assert result.verdict != "ok"
    if fault == "humping":  # Single frames are good live, until the verdict revises them.
        assert result.bad_share + result.unseen_share == pytest.approx(1, abs=1e-5)
    else:
        assert "penetrated" not in get_states(predictions[WINDOW_SAMPLE_COUNTS[-1] :])


@pytest.mark.parametrize(
    "generate_pixels",
    [
        lambda rng: rng.integers(256, size=FRAME_SHAPE),
        lambda rng: rng.normal(100, 3, FRAME_SHAPE),
        lambda rng: np.full(FRAME_SHAPE, 255),
        lambda rng: 255 - rng.integers(3, size=FRAME_SHAPE),
    ],
    ids=["uniform noise", "grey", "saturated", "nearly saturated"],
)
def test_image_without_a_weld_is_unknown(frame_classifier, generate_pixels):
    rng = np.random.default_rng(0)
    raw_images = (generate_pixels(rng).astype(np.uint8) for _ in range(12))
    predictions = classify_raw_images(frame_classifier, raw_images)
    assert set(get_states(predictions)) == {"unknown"}
    assert {prediction.p_ok for prediction in predictions} == {0}


def test_repeated_frame_is_unknown(frame_classifier):
    predictions = classify_raw_images(frame_classifier, [GOOD_WELD.scene.render_frame(30)] * 40)
    assert get_states(predictions) == ["penetrated"] + ["unknown"] * 39


@pytest.mark.parametrize("cycle_length", [1, 3])
def test_cycle_of_repeated_frames_is_not_decidable(frame_classifier, cycle_length):
    cycle = [GOOD_WELD.scene.render_frame(30 + offset) for offset in range(cycle_length)]
    predictions = classify_raw_images(frame_classifier, cycle * (60 // cycle_length))
    assert compute_verdict(predictions) == "not_decidable"


def test_repeated_black_frame_is_idle(frame_classifier):
    predictions = classify_raw_images(frame_classifier, np.zeros((3, *FRAME_SHAPE), np.uint8))
    assert set(get_states(predictions)) == {"idle"}


@pytest.mark.skipif("MELTWATCH_DATA" not in os.environ, reason="MELTWATCH_DATA is not set")
def test_real_recordings_of_other_processes_are_never_good(frame_classifier):
    data_directory = Path(os.environ["MELTWATCH_DATA"])
    for path in [data_directory / "foreign/wire-arc.mp4", *data_directory.glob("tig-ss304/*/")]:
        with open_recording(path) as recording:
            frames = islice(recording.iter_frames(), 500)
            raw_images = (cv2.resize(frame.pixels, DEFAULT_SIZE) for frame in frames)
            predictions = classify_raw_images(frame_classifier, raw_images)
        assert "penetrated" not in get_states(predictions), path.name


def test_predictions_are_independent_of_batch_size(frame_classifier):
    raw_images = [frame.pixels for frame in GOOD_WELD.iter_frames()]
    expected = classify_raw_images(frame_classifier, raw_images)
    stream = StreamClassifier(frame_classifier, DEFAULT_FPS)
    actual = []
    for index, pixels in enumerate(raw_images):
        image = frame_classifier.preprocess_frame(pixels, 8)
        actual += stream.classify_images([image], [index / DEFAULT_FPS])
    assert get_states(actual) == get_states(expected)
    expected_p_ok = [prediction.p_ok for prediction in expected]
    assert [prediction.p_ok for prediction in actual] == pytest.approx(expected_p_ok, abs=1e-4)


def test_frame_size_error_names_both_sizes(frame_classifier):
    with pytest.raises(InputError, match=r"320x256.*640x512"):
        frame_classifier.preprocess_frame(np.zeros((256, 320), np.uint8), 8)


def test_saliency_map_of_a_good_frame_peaks_at_the_keyhole(frame_classifier):
    image = frame_classifier.preprocess_frame(GOOD_WELD.scene.render_frame(30), 8)
    saliency_peak = cv2.minMaxLoc(frame_classifier.compute_saliency_map(image))[3]
    keyhole_position = cv2.minMaxLoc(cv2.GaussianBlur(image, (0, 0), 2))[3]
    assert np.hypot(*np.subtract(saliency_peak, keyhole_position)) < 16
