"""Frame loss and clock faults, which the bundled test camera cannot produce."""

import pytest

from meltwatch.camera.genicam.sequencing import FrameClock, FrameCounter

INCOMPLETE = None


def create_buffers(*frame_ids):
    """Return (frame id, underrun count, queued count) for a stream without underruns."""
    return [(frame_id, 0, 0) for frame_id in frame_ids]


LOSS_CASES = {
    "gap": (create_buffers(5, 6, 9), [0, 1, 4]),
    "no ids": (create_buffers(0, 0, 0), [0, 1, 2]),
    "wraparound": (create_buffers(65534, 65535, 1, 2), [0, 1, 2, 3]),
    "gap at wraparound": (create_buffers(65534, 2), [0, 3]),
    "restart": (create_buffers(500, 1), [0, 2]),
    "underrun only": ([(1, 0, 0), (2, 4, 1), (3, 4, 0), (4, 4, 0)], [0, 1, 2, 7]),
    "underrun and gap": ([(1, 0, 0), (2, 4, 1), (3, 4, 0), (8, 4, 0)], [0, 1, 2, 7]),
    "incomplete": ([(1, 0, 0), INCOMPLETE, (3, 0, 0)], [0, 2]),
    "incomplete without ids": ([(0, 0, 0), INCOMPLETE, (0, 0, 0)], [0, 2]),
}


@pytest.mark.parametrize(("buffers", "expected_numbers"), LOSS_CASES.values(), ids=LOSS_CASES)
def test_loss_is_counted_once_at_its_position(buffers, expected_numbers):
    counter, numbers = FrameCounter(), []
    for buffer in buffers:
        if buffer is INCOMPLETE:
            counter.count_discarded_frame()
        else:
            numbers.append(counter.assign_number(*buffer))
    assert numbers == expected_numbers


def test_host_clock_is_used_only_while_camera_clock_does_not_advance():
    clock = FrameClock()
    readings = [(7 * 10**9, 50.0), (8 * 10**9, 50.1), (0, 50.3), (0, 50.4), (10, 50.5), (5, 50.6)]
    times_s = [clock.assign_time_s(camera_ns, received_s) for camera_ns, received_s in readings]
    assert times_s == pytest.approx([0, 1, 1.2, 1.3, 1.4, 1.5])
