import pytest

from meltwatch.core.faults import FaultCode, create_fault
from meltwatch.inspection.program import Program
from meltwatch.inspection.tracker import DefectFound, WeldEnded, WeldStarted, WeldTracker
from tests.support.scripts import FPS, iter_script_frames

GOOD, PAUSE = "G" * 200, "I" * 30
ANY_LENGTH = Program(check_length=False)
ONE_SECOND = Program(expected_length_ms=1000)


def feed_script(tracker, script, first_number=0):
    return [
        event
        for frame in iter_script_frames(script, first_number=first_number)
        for event in tracker.add_frame(*frame)
    ]


def get_verdicts(events):
    return [event.result.verdict for event in events if isinstance(event, WeldEnded)]


@pytest.fixture
def tracker():
    return WeldTracker(FPS, ONE_SECOND)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (PAUSE + GOOD + PAUSE + GOOD + PAUSE, ["ok", "ok"]),
        (PAUSE + GOOD + "I" * 15 + GOOD + PAUSE, ["not_ok"]),
        (PAUSE + "G" * 90 + PAUSE + "G" * 90 + PAUSE, ["not_ok", "not_ok"]),
        (GOOD + PAUSE, ["not_decidable"]),
        (PAUSE + "L" * 20 + GOOD + PAUSE, ["not_decidable"]),
        (PAUSE + GOOD + "L" * 40 + PAUSE, ["not_decidable"]),
        (PAUSE + "U" + PAUSE + "L" + PAUSE + "B" + PAUSE + "L" * 99 + PAUSE, []),
        (PAUSE + "U" * 200 + PAUSE, ["not_decidable"]),
        (PAUSE + "BB" + PAUSE, ["not_ok"]),
    ],
    ids=range(9),
)
def test_idle_to_idle(tracker, script, expected):
    events = feed_script(tracker, script)
    assert get_verdicts(events) == expected
    assert sum(isinstance(event, WeldStarted) for event in events) == len(expected)


def test_with_no_signal_a_live_weld_needs_an_expected_length():
    script = PAUSE + GOOD + PAUSE
    assert get_verdicts(feed_script(WeldTracker(FPS, Program()), script)) == ["not_decidable"]
    assert get_verdicts(feed_script(WeldTracker(FPS, Program(), is_live=False), script)) == ["ok"]


def test_welds_with_no_signal_can_be_switched_off(tracker):
    tracker.unsignalled_program = None
    assert feed_script(tracker, PAUSE + GOOD + PAUSE) == []


def test_a_stop_waits_for_the_frames_taken_before_it(tracker):
    tracker.signal_start(0, 1, ANY_LENGTH)
    tracker.signal_stop(1.1)
    assert get_verdicts(feed_script(tracker, GOOD) + tracker.advance_time(1.15)) == []
    defect, end = feed_script(tracker, "B" * 20 + "I", first_number=200)
    assert isinstance(defect, DefectFound)
    assert (end.weld_id, end.result.verdict, end.result.last_frame) == (1, "not_ok", 219)


def test_each_frame_goes_to_the_weld_that_it_was_taken_in(tracker):
    for start_s in range(3):
        tracker.signal_start(start_s, start_s, ANY_LENGTH)
        tracker.signal_stop(start_s + 1)
    assert get_verdicts(feed_script(tracker, GOOD + "B" * 200 + GOOD + "I")) == [
        "ok",
        "not_ok",
        "ok",
    ]


def test_stop_signal_times_out_without_frames(tracker):
    tracker.signal_start(0, 1, ANY_LENGTH)
    feed_script(tracker, GOOD)
    tracker.signal_stop(1.2)
    assert get_verdicts(tracker.advance_time(1.5)) == ["not_decidable"]


def test_a_start_that_arrives_after_its_frames_has_missed_them(tracker):
    feed_script(tracker, PAUSE + "B" * 20)
    tracker.signal_start(0.1, 1, ANY_LENGTH)
    tracker.signal_stop(1.25)
    assert get_verdicts(feed_script(tracker, GOOD + "I", first_number=50)) == [
        "not_ok",
        "not_decidable",
    ]


@pytest.mark.parametrize(("program", "script"), [(None, GOOD), (ANY_LENGTH, "I" * 200)])
def test_an_unknown_program_or_no_beam_is_not_ok(tracker, program, script):
    tracker.signal_start(0, 1, program)
    tracker.signal_stop(1)
    assert get_verdicts(feed_script(tracker, script + "I")) == ["not_decidable"]


def test_after_a_second_start_neither_weld_is_ok(tracker):
    tracker.signal_start(0, 1, ANY_LENGTH)
    tracker.signal_start(1, 2, ANY_LENGTH)
    tracker.signal_stop(2)
    assert get_verdicts(feed_script(tracker, GOOD * 2 + "I")) == ["not_decidable"] * 2


@pytest.mark.parametrize("frames_arrive", [True, False])
def test_missing_stop_signal_times_out(tracker, frames_arrive):
    tracker.signal_start(0, 1, Program(timeout_s=1))
    events = feed_script(tracker, GOOD + PAUSE) if frames_arrive else tracker.advance_time(1.1)
    assert get_verdicts(events) == ["not_decidable"]
    assert "No stop came within 1 s." in events[-1].result.reasons


def test_frames_that_stop_end_a_weld_with_no_signal(tracker):
    feed_script(tracker, PAUSE + GOOD)
    assert tracker.advance_time(1.3) == []
    assert get_verdicts(tracker.advance_time(1.5)) == ["not_decidable"]


def test_an_outage_inside_a_ramp_still_counts(tracker):
    tracker.signal_start(0, 1, Program(lead_out_ms=500, check_length=False))
    feed_script(tracker, GOOD)
    tracker.advance_time(1.3)
    tracker.signal_stop(1.4)
    assert get_verdicts(feed_script(tracker, "G" * 11, first_number=270)) == ["not_decidable"]


def test_monitoring_fault_applies_only_to_the_open_weld(tracker):
    feed_script(tracker, PAUSE + "G")
    tracker.add_monitoring_fault(create_fault(FaultCode.OVERLOADED))
    events = feed_script(tracker, (GOOD + PAUSE) * 2, first_number=31)
    assert get_verdicts(events) == ["not_decidable", "ok"]


def test_finishing_ends_every_weld(tracker):
    tracker.signal_start(0, 1, ANY_LENGTH)
    feed_script(tracker, GOOD)
    assert get_verdicts(tracker.finish_stream()) == ["not_decidable"]
    assert tracker.finish_stream() == []
