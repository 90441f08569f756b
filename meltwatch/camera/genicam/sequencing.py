"""Derives frame numbers and timestamps from the buffer metadata that a GenTL producer reports."""

from collections import deque

_MAX_16_BIT_FRAME_ID = 0xFFFF
_MAX_WRAPAROUND_STEP = 0x7FFF


class FrameCounter:
    """Numbers delivered frames, skipping one number for each lost or incomplete frame.

    Depending on the producer, a loss appears as a gap in the frame ids, as a buffer underrun, or as
    both. The two totals are therefore tracked separately, and the larger one is used.
    """

    def __init__(self) -> None:
        self._delivered_count = 0
        self._previous_id: int | None = None
        self._skipped_id_count = 0
        self._discarded_count = 0
        self._applied_underrun_count = 0
        self._reported_underrun_count = 0
        self._pending_underruns: deque[tuple[int, int]] = deque()
        """Pairs of (index of the first delivered frame after the gap, total underrun count)."""

    def count_discarded_frame(self) -> None:
        """Count a frame that was received but is unusable."""
        self._discarded_count += 1

    def assign_number(self, frame_id: int, underrun_count: int, queued_count: int) -> int:
        """Return the number of the next delivered frame.

        Args:
            frame_id: The camera's id of the frame, or 0 if it reports none.
            underrun_count: The total number of frames lost for lack of a free buffer.
            queued_count: The number of filled buffers queued after this frame.
        """
        if underrun_count > self._reported_underrun_count:
            # The underrun occurred after the queued buffers were filled, so the gap follows them.
            gap_index = self._delivered_count + queued_count + 1
            self._pending_underruns.append((gap_index, underrun_count))
            self._reported_underrun_count = underrun_count
        while self._pending_underruns and self._pending_underruns[0][0] <= self._delivered_count:
            self._applied_underrun_count = self._pending_underruns.popleft()[1]
        if self._previous_id is None:
            self._skipped_id_count = self._discarded_count
        else:
            self._skipped_id_count += _count_skipped_ids(self._previous_id, frame_id)
        self._previous_id = frame_id
        self._delivered_count += 1
        dropped_count = self._discarded_count + self._applied_underrun_count
        return self._delivered_count - 1 + max(self._skipped_id_count, dropped_count)


def _count_skipped_ids(previous_id: int, frame_id: int) -> int:
    if frame_id >= previous_id:
        return max(frame_id - previous_id - 1, 0)
    # GigE Vision 1 ids wrap from 65535 to 1. Any other decrease is a restart, counted as one loss.
    step = frame_id + _MAX_16_BIT_FRAME_ID - previous_id
    is_wraparound = previous_id <= _MAX_16_BIT_FRAME_ID and step <= _MAX_WRAPAROUND_STEP
    return max(step - 1, 0) if is_wraparound else 1


class FrameClock:
    """Measures elapsed time with the camera's clock while it advances, else with the host's."""

    def __init__(self) -> None:
        self._elapsed_s = 0.0
        self._previous: tuple[int, float] | None = None

    def assign_time_s(self, camera_ns: int, received_s: float) -> float:
        """Return the next frame's time since the first frame.

        Args:
            camera_ns: The camera's timestamp, or 0 if it reports none.
            received_s: The host's monotonic time when the buffer was fetched.
        """
        if self._previous is not None:
            previous_ns, previous_s = self._previous
            if 0 < previous_ns < camera_ns:
                self._elapsed_s += (camera_ns - previous_ns) / 1e9
            else:
                self._elapsed_s += received_s - previous_s
        self._previous = (camera_ns, received_s)
        return self._elapsed_s
