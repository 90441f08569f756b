"""Detects a slow drift of the frames away from the training data, as behind a dirty cover glass."""

from collections import deque
from collections.abc import Iterable
from statistics import median

from meltwatch.core.states import Quality
from meltwatch.service.config.settings import DriftSettings
from meltwatch.service.pipeline.messages import FrameResult
from meltwatch.service.station.status import DriftStatus

BLOCK_COUNT = 15
"""The limits apply to the median over this many blocks, so a few bad welds are not drift."""
CLEAR_FRACTION = 0.8
"""Hysteresis: the alarm clears when both measures fall below this fraction of their limits."""
MIN_BASELINE_DISTANCE = 0.4
"""Growth is measured from at least this distance, as frames nearer a prototype are harmless."""
_REMEDY = "Check the cover glass, the light and the focus, or teach the model again."


class DriftMonitor:
    """The drift statistics of one model."""

    def __init__(self, settings: DriftSettings, fps: float) -> None:
        self._settings = settings
        self._frames_per_block = max(1, round(fps * settings.window_s / BLOCK_COUNT))
        self._blocks: deque[tuple[float, float]] = deque(maxlen=BLOCK_COUNT)
        """The unknown rate and the mean distance of each block."""
        self._frame_count = self._unknown_count = 0
        self._distance_sum = 0.0
        self._baseline_distance: float | None = None
        self.status = DriftStatus()

    def add_results(self, results: Iterable[FrameResult]) -> str | None:
        """Return the alarm's message if `results` raise it."""
        for result in results:
            prediction = result.prediction
            if prediction.quality is Quality.IDLE or prediction.frozen:
                continue
            is_unknown = prediction.quality is Quality.UNSEEN
            self._frame_count += 1
            self._unknown_count += is_unknown
            self._distance_sum += 1.0 if is_unknown else prediction.distance
        if (count := self._frame_count) < self._frames_per_block:
            return None
        self._blocks.append((self._unknown_count / count, self._distance_sum / count))
        self._frame_count, self._unknown_count, self._distance_sum = 0, 0, 0.0
        return self._update_status() if len(self._blocks) == BLOCK_COUNT else None

    def _update_status(self) -> str | None:
        settings, was_raised = self._settings, self.status.raised
        unknown_rate, distance = map(median, zip(*self._blocks, strict=True))
        self._baseline_distance = self._baseline_distance or distance
        growth_limit = settings.max_growth * max(self._baseline_distance, MIN_BASELINE_DISTANCE)
        unknown_ratio = unknown_rate / settings.max_unknown_rate
        distance_ratio = distance / min(settings.max_distance, growth_limit)
        raised = max(unknown_ratio, distance_ratio) > (CLEAR_FRACTION if was_raised else 1)
        self.status = DriftStatus(unknown_rate=unknown_rate, distance=distance, raised=raised)
        if was_raised or not raised:
            return None
        if unknown_ratio > 1:
            return f"{unknown_rate:.0%} of the frames in recent welds are unknown. {_REMEDY}"
        return f"Recent welds look less and less like those that were taught. {_REMEDY}"
