"""One clock for frames and signals.

Frames keep the spacing that their source gave them, so that a verdict does not depend on
scheduling. The monotonic clock is mapped onto the timeline by subtracting the frames' delay.
"""

import math

from meltwatch.service.pipeline.messages import FrameResult

RESYNC_THRESHOLD_S = 0.2
"""A frame that arrives this much later than predicted follows an outage, and is resynchronised."""
MAX_CLOCK_DRIFT = 0.01
"""The fraction by which a camera's clock may run slow. A faster growth in delay is queueing."""


class FrameTimeline:
    def __init__(self) -> None:
        self.is_camera = False
        """A camera's clock keeps running while the computer stalls; a played source's does not."""
        self._run_id = -1
        self._run_origin_s = self._delay_s = 0.0
        self._scheduled_origins_s: dict[int, float] = {}
        self._frame_time_s = self._latest_time_s = -math.inf

    def convert_monotonic_time(self, monotonic_s: float) -> float:
        """Return the time of a frame that is received at `monotonic_s`. It never decreases."""
        self._latest_time_s = max(self._latest_time_s, monotonic_s - self._delay_s)
        return self._latest_time_s

    def schedule_run(self, run_id: int, origin_s: float) -> None:
        """Fix in advance the time at which the source's clock is 0 in run `run_id`."""
        self._scheduled_origins_s[run_id] = origin_s

    def get_run_origin_s(self, run_id: int) -> float:
        """Return the origin of the current run, or of a scheduled one."""
        return self._scheduled_origins_s.get(run_id, self._run_origin_s)

    def add_frame(self, result: FrameResult) -> float:
        """Return the frame's time on the timeline. Call it for each frame, in order."""
        predicted_s = result.received_s - self._delay_s
        if result.run_id != self._run_id:
            scheduled, self._run_id = self._scheduled_origins_s, result.run_id
            self._run_origin_s = scheduled.get(result.run_id, predicted_s - result.time_s)
            self._scheduled_origins_s = {
                run_id: origin_s for run_id, origin_s in scheduled.items() if run_id > result.run_id
            }
        time_s = self._run_origin_s + result.time_s
        late_s, gap_s = predicted_s - time_s, time_s - self._frame_time_s
        # The clocks drift apart while a triggered camera pauses, and the signal used ours.
        has_drifted = (
            self.is_camera and gap_s > RESYNC_THRESHOLD_S and abs(late_s) < MAX_CLOCK_DRIFT * gap_s
        )
        if late_s > RESYNC_THRESHOLD_S or gap_s < 0 or has_drifted:
            time_s = max(predicted_s, self._frame_time_s)
            self._run_origin_s = time_s - result.time_s
        delay_s = result.received_s - time_s
        if self.is_camera:
            delay_s = min(delay_s, self._delay_s + MAX_CLOCK_DRIFT * (time_s - self._frame_time_s))
        self._delay_s, self._frame_time_s = delay_s, time_s
        return time_s
