"""Measures a model's per-frame latency on this machine."""

import time
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from pydantic import BaseModel

from meltwatch.camera.frame import Pixels, SourceInfo
from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.stream import StreamClassifier
from meltwatch.models.penetration.throughput import measure_throughput

WARMUP_FRAME_COUNT = 10
PAUSE_S = 0.5


class LatencyBenchmark(BaseModel):
    """The output of `meltwatch bench --json`: raw frame to state, unbatched, on one thread."""

    provider: str
    size: str
    """The raw frame size, as WIDTHxHEIGHT."""
    frames: int
    """The number of timed frames."""
    p50_ms: float
    p99_ms: float
    max_ms: float
    after_pause_ms: float
    """The latency after PAUSE_S without inference. A station avoids it with keep-warm runs."""
    fps: float
    """The reciprocal of the mean latency."""
    max_fps: float
    """The highest rate on one core: a fast stream is batched, and sampled only every 5 ms."""


def measure_latency(
    classifier: FrameClassifier,
    frames: Sequence[Pixels],
    source_info: SourceInfo,
    duration_s: float,
) -> LatencyBenchmark:
    """Preprocess and classify `frames` cyclically for `duration_s`, and time each frame."""
    stream = StreamClassifier(classifier, source_info.fps)
    numbered_frames = enumerate(cycle(frames))

    def measure_next_frame_ms() -> float:
        nonlocal stream
        number, pixels = next(numbered_frames)
        if number % len(frames) == 0:  # In one stream, a repeated frame would be frozen.
            stream = StreamClassifier(classifier, source_info.fps)
        start_s = time.perf_counter()
        image = classifier.preprocess_frame(pixels, source_info.bit_depth)
        stream.classify_images([image], [number / source_info.fps])
        return 1000 * (time.perf_counter() - start_s)

    for _ in range(WARMUP_FRAME_COUNT):
        measure_next_frame_ms()
    latencies_ms = [measure_next_frame_ms()]
    deadline_s = time.monotonic() + duration_s
    while time.monotonic() < deadline_s:
        latencies_ms.append(measure_next_frame_ms())
    time.sleep(PAUSE_S)
    after_pause_ms = measure_next_frame_ms()
    p50_ms, p99_ms, max_ms = np.percentile(latencies_ms, [50, 99, 100]).round(3).tolist()
    return LatencyBenchmark(
        provider=classifier.provider,
        size=f"{source_info.width}x{source_info.height}",
        frames=len(latencies_ms),
        p50_ms=p50_ms,
        p99_ms=p99_ms,
        max_ms=max_ms,
        after_pause_ms=round(after_pause_ms, 3),
        fps=round(1000 / float(np.mean(latencies_ms))),
        max_fps=round(measure_throughput(classifier).max_fps),
    )
