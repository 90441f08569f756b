"""Counts classified and lost frames, and measures the frame rate and the latency."""

from array import array
from collections import deque

import numpy as np

from meltwatch.service.pipeline.messages import FrameResult
from meltwatch.service.station.status import LatencyPercentiles

LATENCY_WINDOW_S = 10.0
FPS_WINDOW_S = 2.0
BUCKET_S = 0.1


class ThroughputMeter:
    def __init__(self) -> None:
        self.classified_count = self.lost_count = 0
        self._previous: FrameResult | None = None
        self._buckets: deque[tuple[float, array[float]]] = deque(
            maxlen=int(LATENCY_WINDOW_S / BUCKET_S) + 1
        )
        """Each bucket's time, which is that of its first batch's last frame, and its latencies."""

    def add_results(self, results: list[FrameResult]) -> None:
        received_s = results[-1].received_s
        if not self._buckets or received_s - self._buckets[-1][0] >= BUCKET_S:
            self._buckets.append((received_s, array("f")))
        self._buckets[-1][1].extend([result.latency_ms for result in results])
        for result in results:
            previous, self._previous = self._previous, result
            self.lost_count += result.count_lost_since(previous) if previous else result.sequence
            self.classified_count += result.model_identity is not None

    def compute_latency_percentiles(self, now_s: float) -> LatencyPercentiles:
        """Return the percentiles over the last LATENCY_WINDOW_S, in milliseconds."""
        recent = [values for time_s, values in self._buckets if now_s - time_s <= LATENCY_WINDOW_S]
        if not recent:
            return LatencyPercentiles(p50=None, p99=None, max=None)
        latencies = np.sort(np.concatenate(recent))
        indices = len(latencies) // 2, len(latencies) * 99 // 100, -1
        p50, p99, maximum = (round(float(latencies[index]), 3) for index in indices)
        return LatencyPercentiles(p50=p50, p99=p99, max=maximum)

    def compute_fps(self, now_s: float) -> float:
        """Return the frame rate over the last FPS_WINDOW_S."""
        recent = [bucket for bucket in self._buckets if now_s - bucket[0] <= FPS_WINDOW_S]
        if len(recent) < 2:
            return 0.0
        frame_count = sum(len(latencies) for _, latencies in recent[:-1])
        return round(frame_count / (recent[-1][0] - recent[0][0]), 1)
