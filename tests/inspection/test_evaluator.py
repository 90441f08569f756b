import tracemalloc

import pytest
from pydantic import ValidationError

from meltwatch.inspection.defects import MAX_DEFECTS
from meltwatch.inspection.evaluator import WeldEvaluator
from meltwatch.inspection.program import Program
from tests.support.scripts import FPS, PREDICTIONS, evaluate_script, iter_script_frames

GOOD = "G" * 300


def scatter_letters(letters):
    """Return 200 frames in which `letters` are isolated among good frames."""
    return "".join("GGGG" + letter for letter in letters).ljust(200, "G")


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (GOOD, "ok"),
        ("I" * 99 + GOOD + "I" * 99, "ok"),
        (GOOD + "B" * 11 + GOOD, "not_ok"),
        (GOOD + "I" * 11 + GOOD, "not_ok"),
        (GOOD + "U" * 11 + GOOD, "not_decidable"),
        (GOOD + "F" * 11 + GOOD, "not_decidable"),
        (GOOD + "L" * 11 + GOOD, "not_decidable"),
        (GOOD + "BBBBBBUUUUU" + GOOD, "not_decidable"),
        (GOOD + "BBBBBBUUUBBBBB" + GOOD, "not_ok"),
        (GOOD + "BBBBBGBBBBB" + GOOD, "not_ok"),
        (GOOD + "BBBBBBGGBBBBBB" + GOOD, "ok"),
        (scatter_letters("B" * 10), "ok"),
        (scatter_letters("B" * 11), "not_ok"),
        (scatter_letters("U" * 10), "ok"),
        (scatter_letters("U" * 11), "not_decidable"),
        (scatter_letters("BU" * 5), "ok"),
        (scatter_letters("BU" * 5 + "U"), "not_decidable"),
        ("G" * 10, "ok"),
        ("G" * 9, "not_decidable"),
        ("I" * 50, "not_decidable"),
        ("", "not_decidable"),
        ("L" * 12 + GOOD, "not_decidable"),
        (GOOD + "L" * 11, "not_decidable"),
        (GOOD + "B" * 6 + "L" * 6, "not_decidable"),
        ("IILI" + "I" * 50 + GOOD + "I" * 50 + "LII", "ok"),
        ("I" + "L" * 11 + "I" + GOOD, "not_decidable"),
        (GOOD + "I" + "L" * 11, "not_decidable"),
    ],
    ids=lambda value: value.replace(GOOD, "...")[:40],
)
def test_verdict(script, verdict):
    result = evaluate_script(script)
    assert result.verdict == verdict
    assert bool(result.reasons) == (verdict != "ok")
    assert len(result.reason_codes) == len(result.reasons)


@pytest.mark.parametrize("fps", [100, 200, 300, 1000, 3000])
@pytest.mark.parametrize("start_s", [0.0, 0.1, 98_765_432.1])
def test_a_run_of_exactly_the_limit_passes(fps, start_s):
    good, run = "G" * fps, "B" * (fps // 20)
    assert evaluate_script(good + run + good, fps, start_s).verdict == "ok"
    assert evaluate_script(good + run + "B" + good, fps, start_s).verdict == "not_ok"


def test_ramps_count_from_the_first_and_last_frames_with_beam():
    script = "I" * 40 + "B" * 20 + "G" * 20 + "B" * 30 + "I" * 40
    assert evaluate_script(script, lead_in_ms=100, lead_out_ms=150).verdict == "ok"
    assert evaluate_script(script, lead_in_ms=90, lead_out_ms=150).verdict == "not_ok"
    assert evaluate_script(script, lead_in_ms=100, lead_out_ms=140).verdict == "not_ok"


def test_lead_out_clips_a_dropout():
    result = evaluate_script(GOOD + "I" * 30 + "G" * 5, lead_out_ms=100)
    assert [(d.state, d.first_frame, d.last_frame) for d in result.defects] == [("idle", 300, 314)]


def test_a_weld_must_be_as_long_as_expected():
    assert evaluate_script("I" + GOOD + "I", expected_length_ms=1500).verdict == "ok"
    assert evaluate_script("I" + GOOD + "I", expected_length_ms=1501).verdict == "not_ok"
    assert evaluate_script("ILL" + GOOD + "I", expected_length_ms=1501).verdict == "not_decidable"
    assert evaluate_script("I" * 50, expected_length_ms=1500).verdict == "not_ok"


def test_lengths_in_millimetres():
    script = "II" + GOOD + "B" * 5 + GOOD
    result = evaluate_script(script, speed_mm_s=50, max_run_mm=1)
    (defect,) = result.defects
    assert (result.verdict, result.length_mm) == ("not_ok", 151.25)
    assert (defect.first_frame, defect.last_frame) == (302, 306)
    assert (defect.start_ms, defect.start_mm, defect.length_mm) == (1500, 75, 1.25)


def test_defect_is_returned_on_the_frame_that_exceeds_the_limit():
    evaluator = WeldEvaluator(Program(), FPS)
    defects = [
        (frame[0], defect.kind)
        for frame in iter_script_frames("G" * 20 + "U" * 15 + "B" * 15)
        for defect in evaluator.add_frame(*frame)
    ]
    assert defects == [(30, "unseen"), (45, "bad")]


def test_short_runs_are_listed_only_if_max_share_is_exceeded():
    assert evaluate_script(scatter_letters("B" * 10)).defects == ()
    assert len(evaluate_script(scatter_letters("B" * 11)).defects) == 11


def test_a_gap_in_time_alone_is_unseen():
    evaluator = WeldEvaluator(Program(), FPS)
    for number in range(400):
        evaluator.add_frame(number, number / FPS + (0.06 if number > 200 else 0), PREDICTIONS["G"])
    result = evaluator.finish_weld()
    assert (result.verdict, result.defects[0].state) == ("not_decidable", "lost")


def test_frames_with_one_timestamp_still_count():
    evaluator = WeldEvaluator(Program(), FPS)
    for number, letter in enumerate(GOOD + "B" * 30):
        evaluator.add_frame(number, min(number, 299) / FPS, PREDICTIONS[letter])
    assert evaluator.finish_weld().verdict == "not_ok"


@pytest.mark.parametrize("fps", [300, 1000, 5000])
def test_frames_that_come_faster_than_stated_keep_their_own_times(fps):
    """A hardware trigger can run faster than the configured rate."""

    def evaluate_frames(**limits):
        evaluator = WeldEvaluator(Program(**limits), FPS, 0.0)
        for frame in iter_script_frames("G" * fps, fps):
            evaluator.add_frame(*frame)
        return evaluator.finish_weld(1.2)

    assert evaluate_frames().verdict == "not_decidable"
    assert evaluate_frames(expected_length_ms=1500).verdict == "not_ok"
    assert evaluate_frames().length_ms == 1200


def test_good_frames_in_a_burst_do_not_split_a_bad_run_off_the_gap_before_them():
    evaluator = WeldEvaluator(Program(), FPS)
    for number, time_s, prediction in iter_script_frames(GOOD + "GGGG" + "B" * 14 + GOOD):
        late = 300 <= number < 309
        evaluator.add_frame(
            number, 308 / FPS + (number - 300) * 2e-5 if late else time_s, prediction
        )
    assert evaluator.finish_weld().verdict != "ok"


def measure_peak_bytes(script):
    evaluator, frames = WeldEvaluator(Program(lead_out_ms=100), FPS), iter_script_frames(script)
    tracemalloc.start()
    for frame in frames:
        evaluator.add_frame(*frame)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def test_memory_does_not_grow_with_the_weld():
    short, long = (measure_peak_bytes("GGGBU" * count + "I" * 5 * count) for count in (600, 3000))
    assert long < 1.2 * short


def test_only_the_worst_defects_are_listed():
    assert len(evaluate_script("GGGBU" * 200).defects) == MAX_DEFECTS


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"lead_in_mm": 1}, "needs speed_mm_s"),
        ({"max_run_mm": 1, "max_run_ms": 1, "speed_mm_s": 1}, "not both"),
        ({"expected_length_ms": 1, "check_length": False}, "not both"),
        ({"max_share": 5}, "max_share"),
        ({"max_run_ms": float("inf")}, "finite"),
        ({"max_runs_ms": 1}, "max_runs_ms"),
    ],
)
def test_invalid_program_is_rejected(limits, message):
    with pytest.raises(ValidationError, match=message):
        Program(**limits)


@pytest.mark.parametrize(
    ("script", "limits", "expected_codes"),
    [
        (GOOD + "B" * 11 + GOOD, {}, ["bad_run"]),
        (scatter_letters("B" * 11), {}, ["bad_fraction"]),
        (GOOD, {"expected_length_ms": 2000}, ["too_short"]),
        (GOOD + "U" * 11 + GOOD, {}, ["unseen_run"]),
        (scatter_letters("U" * 11), {}, ["unseen_fraction"]),
        ("G" * 9, {}, ["too_few_good_frames"]),
        ("ILL" + GOOD + "I", {"expected_length_ms": 1501}, ["edge_frames_lost"]),
        ("", {}, ["no_frames", "no_beam"]),
    ],
    ids=range(8),
)
def test_reason_codes(script, limits, expected_codes):
    assert list(evaluate_script(script, **limits).reason_codes) == expected_codes
