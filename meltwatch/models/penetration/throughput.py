"""Measures how many frames a classifier can process on one core of this machine."""

import sys
import time
from typing import NamedTuple

import numpy as np

from meltwatch.models.penetration.classifier import FrameClassifier
from meltwatch.models.penetration.ood.windows import SAMPLE_PERIOD_S
from meltwatch.models.penetration.stream import StreamClassifier
from meltwatch.models.session import CPU_PROVIDER

MAX_BATCH_SIZE = 24
MAX_BATCH_TIME_S = 0.003
"""A batch delays its first frame until its last one is classified."""
REPEAT_COUNT = 4


class Throughput(NamedTuple):
    max_batch_size: int
    batched_frame_s: float
    """The time for a frame in a full batch, without the out-of-distribution samples."""
    max_fps: float
    """The highest frame rate, with the samples."""


def measure_throughput(classifier: FrameClassifier) -> Throughput:
    """Time `classifier` on noise. This also warms up every batch size up to the maximum."""
    card = classifier.model.card
    # CPU time excludes the other processes that start meanwhile, but also a GPU's work. On Windows
    # its resolution is too coarse.
    clock = (
        time.thread_time
        if classifier.provider == CPU_PROVIDER and sys.platform != "win32"
        else time.perf_counter
    )
    noise = np.random.default_rng(0).integers(0, 256, (card.height, card.width), np.uint8)

    def measure_frame_time_s(stream: StreamClassifier, batch_size: int) -> float:
        start_s = clock()
        images = [classifier.preprocess_frame(noise, 8) for _ in range(batch_size)]
        stream.classify_images(images, [0.0] * batch_size)
        return (clock() - start_s) / batch_size

    # A slow stream samples every frame; a fast one whose time stands still samples only its first.
    sampled, unsampled = StreamClassifier(classifier, 1.0), StreamClassifier(classifier, 10_000.0)
    sampled_s, single_s = (
        min(measure_frame_time_s(stream, 1) for _ in range(REPEAT_COUNT))
        for stream in (sampled, unsampled)
    )
    batch_size, frame_s = 1, single_s
    while batch_size < MAX_BATCH_SIZE and (batch_size + 1) * frame_s < MAX_BATCH_TIME_S:
        batch_size += 1
        frame_s = min(frame_s, measure_frame_time_s(unsampled, batch_size))
    sample_s = max(sampled_s - single_s, 0.0)
    max_fps = max(1 / (frame_s + sample_s), (1 - sample_s / SAMPLE_PERIOD_S) / frame_s)
    return Throughput(batch_size, frame_s, max_fps)
