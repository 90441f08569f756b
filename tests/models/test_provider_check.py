"""The measurements behind `check-gpu`."""

from collections import Counter

import pytest

from meltwatch.models import provider_check


@pytest.fixture
def batch_sizes(monkeypatch):
    """Record the size of each timed batch, and report 2 ms per frame."""
    sizes = []

    def measure_batch_ms(_, images):
        sizes.append(len(images))
        return 2.0 * len(images)

    monkeypatch.setattr(provider_check, "measure_batch_ms", measure_batch_ms)
    monkeypatch.setattr(provider_check, "BATCH_COUNT", 24)
    monkeypatch.setattr(provider_check, "TIME_LIMIT_S", 600)
    return sizes


def test_varying_batches_cover_every_live_size_equally(batch_sizes):
    provider_check.measure_timings(None, range(40))
    assert Counter(batch_sizes[24:]) == dict.fromkeys(range(1, 13), 2)


def test_throughput_counts_frames_rather_than_batches(batch_sizes):
    assert provider_check.measure_timings(None, range(40)).varying_batches.frames_per_s == 500
