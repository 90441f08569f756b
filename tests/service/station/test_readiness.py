import pytest

from meltwatch.core.faults import FaultCode, create_fault
from meltwatch.service.pipeline.messages import FrameResult, ResultBatch
from meltwatch.service.station.readiness import ReadinessMonitor
from tests.support.scripts import PREDICTIONS


@pytest.fixture
def monitor():
    """The monitor of a triggered camera between welds."""
    monitor = ReadinessMonitor(create_fault(FaultCode.STATION_STARTING))
    monitor.update_health(1.0, None, is_awaiting_trigger=True)
    return monitor


def test_triggered_camera_stays_ready_until_its_first_frame_is_classified(monitor):
    monitor.update_health(1.1, None, is_awaiting_trigger=False)
    assert monitor.get_fault() is None
    assert monitor.get_state()[0] == "idle"


def test_first_triggered_frame_sets_the_state(monitor):
    result = FrameResult(0, 0, 0.0, 1.1, 0.3, PREDICTIONS["G"], 1, "model")
    monitor.add_batch(ResultBatch(result, False, [result]), 1.1)
    monitor.update_health(1.2, None, is_awaiting_trigger=False)
    assert monitor.get_fault() is None
    assert monitor.get_state()[0] == "penetrated"


def test_triggered_camera_is_offline_after_an_outage(monitor):
    monitor.update_health(1.1, create_fault(FaultCode.SOURCE_TIMEOUT), is_awaiting_trigger=False)
    monitor.update_health(1.2, None, is_awaiting_trigger=False)
    assert monitor.get_fault().code is FaultCode.NO_RESULT_YET
    assert monitor.get_state()[0] == "offline"
