import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from meltwatch.camera.frame import Frame
from meltwatch.service.ipc.ring_buffer import FrameRingBuffer, get_slot_count

LARGE_SHAPE = (2048, 4096)
WRITER_SCRIPT = f"""
import itertools, sys
import numpy as np
from meltwatch.camera.frame import Frame
from meltwatch.service.ipc.ring_buffer import FrameRingBuffer
ring = FrameRingBuffer(int(sys.argv[1]))
for number in itertools.count():
    pixels = np.broadcast_to(np.uint8(number % 251), {LARGE_SHAPE})
    ring.write_frame(Frame(pixels, number, 0.0), 8, 1, 0.0)
"""


@pytest.fixture
def ring():
    with closing(FrameRingBuffer.create_anonymous()) as ring:
        yield ring


def create_uniform_frame(value, shape=LARGE_SHAPE, dtype=np.uint8):
    return Frame(np.full(shape, value, dtype), value, value / 200)


def test_frame_round_trip(ring):
    pixels = np.random.default_rng(0).integers(0, 4096, (31, 60), np.uint16)[:, :33]
    assert ring.copy_frame(-1) is ring.copy_frame(0) is None
    ring.write_frame(Frame(pixels, 7, 0.035), 12, run_id=3, received_s=1.5)
    frame, entry = ring.copy_frame(0), ring.read_entry(0)
    assert np.array_equal(frame.pixels, pixels)
    assert (frame.number, frame.time_s, entry.run_id, entry.received_s) == (7, 0.035, 3, 1.5)


def test_overwritten_frame_is_not_readable(ring):
    for value in range(10):
        ring.write_frame(create_uniform_frame(value), 8, 1, 0.0)
    readable = [frame.pixels[-1, -1] for frame in map(ring.copy_frame, range(11)) if frame]
    assert readable == list(range(11 - get_slot_count(2048 * 4096), 10))


def test_frame_size_change_invalidates_earlier_frames(ring):
    for shape in ((8, 8), (8, 8), (4, 16), (5, 5)):
        ring.write_frame(create_uniform_frame(1, shape), 8, 1, 0.0)
    assert [ring.copy_frame(sequence) is not None for sequence in range(4)] == [False] * 3 + [True]


def test_a_frame_overwritten_while_it_is_read_is_refused(ring, monkeypatch):
    def overwrite_all_slots(*_):
        for value in range(8):
            ring.write_frame(create_uniform_frame(value), 8, 1, 0.0)

    ring.write_frame(create_uniform_frame(9), 8, 1, 0.0)
    monkeypatch.setattr("os.preadv", overwrite_all_slots)
    assert ring.copy_frame(0) is None


def test_no_torn_frame_comes_from_a_writer_that_races_the_reader(ring):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, str(ring.fd)], pass_fds=[ring.fd]
    ) as writer:
        try:
            intact_count = 0
            while intact_count < 40 and writer.poll() is None:
                if frame := ring.copy_frame(ring.oldest_sequence + ring.next_sequence % 6):
                    assert frame.pixels.min() == frame.pixels.max() == frame.number % 251
                    intact_count += 1
        finally:
            writer.kill()
    assert intact_count == 40
