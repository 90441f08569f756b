from meltwatch.core.states import FramePrediction, Quality
from meltwatch.service.config.settings import DriftSettings
from meltwatch.service.pipeline.messages import FrameResult
from meltwatch.service.station.drift import DriftMonitor


def create_block(distance=0.45, unknown_count=0, quality=Quality.GOOD):
    """Return the results of two seconds at 50 frames/s."""
    predictions = [FramePrediction("unknown", Quality.UNSEEN, 0, "a", 7.0)] * unknown_count
    predictions += [FramePrediction("a", quality, 1, "a", distance)] * (100 - unknown_count)
    return [FrameResult(0, 0, 0, 0, 0, prediction, 1, "model") for prediction in predictions]


def collect_alarms(blocks):
    monitor = DriftMonitor(DriftSettings(), 50)
    return [alarm for alarm in map(monitor.add_results, blocks) if alarm]


def test_a_few_outlier_welds_and_long_pauses_are_no_drift():
    pause = [create_block(0.99, quality=Quality.IDLE)] * 30
    assert (
        collect_alarms(
            [create_block(unknown_count=2)] * 20
            + [create_block(unknown_count=100)] * 5
            + pause
            + [create_block()] * 20
        )
        == []
    )


def test_a_rising_distance_alarms_once_before_frames_turn_unknown():
    (alarm,) = collect_alarms([create_block(0.45 + step / 300) for step in range(100)])
    assert "cover glass" in alarm


def test_a_rising_unknown_rate_alarms_again_after_the_glass_was_cleaned():
    rising_rate = [create_block(unknown_count=step // 4) for step in range(80)]
    alarms = collect_alarms(rising_rate * 2)
    assert len(alarms) == 2
    assert alarms[0].startswith("11% of the frames")
