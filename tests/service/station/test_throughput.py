import pytest

from meltwatch.service.pipeline.messages import FrameResult
from meltwatch.service.station.throughput import ThroughputMeter


def test_rate_and_latency_are_those_of_the_last_seconds():
    meter = ThroughputMeter()
    for start in range(0, 30_000, 10):
        numbers = range(start, start + 10)
        latency_ms = [99.0 if n < 19_000 else 2.0 if n % 50 == 0 else 0.5 for n in numbers]
        rows = zip(numbers, latency_ms, strict=True)
        meter.add_results([FrameResult(n, n, 0, n / 1000, ms, None, 1, "model") for n, ms in rows])
    assert (meter.classified_count, meter.lost_count) == (30_000, 0)
    assert meter.compute_fps(30) == pytest.approx(1000, rel=0.01)
    assert dict(meter.compute_latency_percentiles(30)) == {"p50": 0.5, "p99": 2.0, "max": 2.0}
    assert (meter.compute_fps(41), dict(meter.compute_latency_percentiles(41))["p99"]) == (0, None)
