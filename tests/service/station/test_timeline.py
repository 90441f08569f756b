import pytest

from meltwatch.service.pipeline.messages import FrameResult
from meltwatch.service.station.timeline import FrameTimeline


def create_result(frame, received_s, run_id=1, sequence=None):
    sequence = frame if sequence is None else sequence
    return FrameResult(sequence, frame, frame / 200, received_s, 0.3, None, run_id, "model")


@pytest.fixture
def camera_timeline():
    timeline = FrameTimeline()
    timeline.is_camera = True
    return timeline


def test_frames_that_come_in_a_burst_keep_their_spacing_and_move_no_signal(camera_timeline):
    times = [
        camera_timeline.add_frame(create_result(frame, received_s))
        for frame, received_s in enumerate([50, 50.1, 50.1, 50.1])
    ]
    assert times == pytest.approx([50, 50.005, 50.01, 50.015])
    assert camera_timeline.convert_monotonic_time(50.1) == pytest.approx(50.1, abs=0.001)


@pytest.mark.parametrize("rate", [0.999, 1.001])
def test_signals_follow_a_camera_whose_clock_drifts(camera_timeline, rate):
    for frame in range(0, 200_000, 10):
        time_s = camera_timeline.add_frame(create_result(frame, frame / 200 * rate))
    assert time_s == pytest.approx(frame / 200)
    assert camera_timeline.convert_monotonic_time(frame / 200 * rate) == pytest.approx(time_s)


@pytest.mark.parametrize("rate", [0.9999, 1.0001])
def test_a_clock_that_drifts_in_a_pause_moves_no_frame_across_the_start(camera_timeline, rate):
    camera_timeline.add_frame(create_result(0, 50))
    start_s = camera_timeline.convert_monotonic_time(50 + 1000 * rate - 0.002)
    times = [
        camera_timeline.add_frame(create_result(n, 50 + n / 200 * rate)) for n in (200_000, 200_001)
    ]
    assert [time_s - start_s for time_s in times] == pytest.approx([0.002, 0.007], abs=1e-5)


def test_stalled_source_leaves_a_gap():
    timeline = FrameTimeline()
    times = [
        timeline.add_frame(create_result(frame, received_s))
        for frame, received_s in enumerate([50, 51, 51.005])
    ]
    assert times == pytest.approx([50, 51, 51.005])


def test_timeline_continues_after_a_camera_restart(camera_timeline):
    camera_timeline.add_frame(create_result(0, 50))
    camera_timeline.add_frame(create_result(200, 51))
    assert camera_timeline.add_frame(create_result(0, 53, run_id=2)) == pytest.approx(53)


@pytest.mark.parametrize(
    ("later", "lost_count"),
    [
        (create_result(11, 0), 0),
        (create_result(15, 0, sequence=11), 4),  # By the camera.
        (create_result(15, 0), 4),  # By the worker.
        (create_result(0, 0, run_id=2, sequence=11), 0),
        (create_result(1, 0, run_id=2, sequence=14), 3),
    ],
)
def test_each_lost_frame_counts_once(later, lost_count):
    assert later.count_lost_since(create_result(10, 0)) == lost_count
