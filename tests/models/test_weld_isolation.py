"""The demo model against stale driver buffers, and against evidence from an earlier weld."""

from itertools import cycle, islice

import pytest

from meltwatch.camera.frame import Frame, SourceInfo
from meltwatch.camera.recordings.opening import open_recording
from meltwatch.camera.recordings.writer import RecordingWriter
from meltwatch.camera.simulated.weld import DEFAULT_SIZE, generate_weld
from meltwatch.evaluation.analysis import analyze_recording
from meltwatch.inspection.program import Program
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.stream import StreamClassifier
from tests.support.scripts import FPS, PREDICTIONS, evaluate_script

SHORT_SEAM_LIMITS = {"max_run_ms": 10, "min_frames": 5}
LETTERS = {PREDICTIONS[letter].quality: letter for letter in "GBIU"}


@pytest.fixture(scope="module")
def classifier():
    return FrameClassifier(load_model("demo"))


@pytest.fixture(scope="module")
def good_images():
    return [frame.pixels for frame in generate_weld(700, 0).iter_frames()]


def classify_stream(classifier, images, first_number=0):
    stream = StreamClassifier(classifier, FPS)
    return [
        stream.classify_images([classifier.preprocess_frame(image, 8)], [number / FPS])[0]
        for number, image in enumerate(images, first_number)
    ]


def get_verdict(predictions, **limits):
    return evaluate_script(
        "".join(LETTERS[prediction.quality] for prediction in predictions), **limits
    ).verdict


def render_gap_seam(index):
    scene = generate_weld(703, index, fault="gap").scene
    return [scene.render_frame(number) for number in range(50, 58)]


def test_good_weld_passes(classifier, good_images):
    assert get_verdict(classify_stream(classifier, good_images)) == "ok"


@pytest.mark.parametrize("loop_length", [5, 16, 50, 100])
def test_weld_with_looped_driver_buffers_is_not_decidable(classifier, good_images, loop_length):
    loop = islice(cycle(good_images[25 : 25 + loop_length]), 150)
    images = [*good_images[:25], *loop, *good_images[175:]]
    assert get_verdict(classify_stream(classifier, images)) == "not_decidable"


def test_loop_that_spans_a_seam_and_its_pause_is_frozen(classifier, good_images):
    loop = good_images[:30]
    assert all(prediction.frozen for prediction in classify_stream(classifier, loop * 2)[-15:])


@pytest.mark.parametrize("index", range(4))
def test_seam_is_classified_as_if_no_seam_preceded_it(classifier, good_images, index):
    seam = good_images[:6] + render_gap_seam(index)
    after_good_seam = classify_stream(classifier, good_images[50:90] + seam)[40:]
    assert after_good_seam == classify_stream(classifier, seam, first_number=40)


@pytest.mark.parametrize("index", range(8))
def test_gap_seam_after_good_seam_is_not_ok(classifier, good_images, index):
    images = good_images[50:90] + good_images[:6] + render_gap_seam(index)
    assert get_verdict(classify_stream(classifier, images)[40:], **SHORT_SEAM_LIMITS) != "ok"


def test_pre_roll_of_a_recording_is_no_evidence_for_its_weld(classifier, good_images, tmp_path):
    with RecordingWriter(
        tmp_path / "weld", SourceInfo("recording", "", *DEFAULT_SIZE, FPS)
    ) as writer:
        writer.weld_metadata = {"first_frame": 21}
        for number, image in enumerate(good_images[50:71] + render_gap_seam(0)):
            writer.write_frame(Frame(image, number, number / FPS))
    with open_recording(tmp_path / "weld") as recording:
        (weld,) = analyze_recording(recording, classifier, Program(**SHORT_SEAM_LIMITS)).welds
    assert weld.verdict != "ok"
