"""The demo model's verdicts on brief faults, still images and short seams, with default limits."""

from itertools import islice

import pytest

from meltwatch.camera.simulated.line import PAUSE_S, WELD_S, SimulatedLine
from meltwatch.camera.simulated.scenario import FAULTS, Scenario
from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.models.penetration.bundle import load_model
from meltwatch.models.penetration.classifier import FrameClassifier
from tests.support.simulated_accuracy import classify_raw_images, compute_verdict

IDLE_S = 0.005
LONG_WELD_S = 0.88


@pytest.fixture(scope="module")
def classifier():
    return FrameClassifier(load_model("demo"))


def get_verdict(classifier, index, length_s=LONG_WELD_S, fps=200, fault=None, **overrides):
    frame_count = round((length_s + 2 * IDLE_S) * fps)
    scenario = Scenario("full", IDLE_S, **overrides)
    weld = generate_weld(704, index, frame_count, fault=fault, fps=fps, scenario=scenario)
    raw_images = (frame.pixels for frame in weld.iter_frames())
    return compute_verdict(classify_raw_images(classifier, raw_images, fps), fps)


@pytest.mark.parametrize("index", range(2))
class TestLongWeld:
    def test_without_a_fault_is_ok(self, classifier, index):
        assert get_verdict(classifier, index) == "ok"

    def test_with_a_60_ms_gap_is_not_ok(self, classifier, index):
        assert get_verdict(classifier, index, fault="gap", fault_intervals_s=((0.4, 0.46),)) != "ok"

    def test_with_recurring_40_ms_gaps_is_not_ok(self, classifier, index):
        intervals_s = tuple((0.02 + 0.105 * step, 0.06 + 0.105 * step) for step in range(8))
        assert get_verdict(classifier, index, fault="gap", fault_intervals_s=intervals_s) != "ok"

    @pytest.mark.parametrize("still_from_s", [0, 0.7])
    def test_with_a_noisy_still_image_is_not_decidable(self, classifier, index, still_from_s):
        assert get_verdict(classifier, index, still_from_s=still_from_s) == "not_decidable"


@pytest.mark.parametrize(("index", "length_s"), list(enumerate([0.04, 0.04, 0.06, 0.08, 0.12])))
def test_good_short_seam_is_ok_at_1000_fps(classifier, index, length_s):
    assert get_verdict(classifier, index, length_s, fps=1000) == "ok"


@pytest.mark.parametrize(
    "fault",
    [
        *(fault for fault in FAULTS if fault != "blowout"),
        pytest.param("blowout", marks=pytest.mark.xfail(reason="Passes as puffs", strict=False)),
    ],
)
def test_faulty_short_seam_is_not_ok_at_1000_fps(classifier, fault):
    assert get_verdict(classifier, 0, 0.04, fps=1000, fault=fault) != "ok"


def classify_line(classifier, fps, start_s, end_s):
    frames = islice(SimulatedLine(fps).iter_frames(), round(start_s * fps), round(end_s * fps))
    return classify_raw_images(classifier, (frame.pixels for frame in frames), fps)


@pytest.mark.parametrize("fps", [200, 400])
def test_first_weld_of_the_simulated_line_is_ok(classifier, fps):
    predictions = classify_line(classifier, fps, PAUSE_S / 2, PAUSE_S / 2 + WELD_S)
    assert compute_verdict(predictions, fps) == "ok"


@pytest.mark.xfail(reason="A single idle frame can be unknown", strict=False)
def test_pause_of_the_simulated_line_is_idle(classifier):
    predictions = classify_line(classifier, 200, 0, PAUSE_S / 2)
    assert {prediction.state for prediction in predictions} == {"idle"}
