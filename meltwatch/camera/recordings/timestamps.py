"""Derives frame numbers and the frame rate from the timestamps in a file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MIN_GAP_PERIODS = 2.5
"""A timestamp interval of this many median periods contains lost frames. Rounding gives up to 2."""


class FrameTiming(NamedTuple):
    """The frame numbers of a file, and the rate at which they advance."""

    frame_numbers: Sequence[int]
    fps: float | None


def number_frames(timestamps: ArrayLike) -> list[int]:
    """Return frame numbers from 0, with a gap for each interval of MIN_GAP_PERIODS or more."""
    periods = np.diff(timestamps) / np.median(np.diff(timestamps))
    increments = np.where(periods < MIN_GAP_PERIODS, 1, periods.round())
    return [0, *increments.cumsum().astype(int).tolist()]


def measure_timing(timestamps_s: Sequence[float]) -> FrameTiming:
    """Number the frames by their timestamps. Unless these increase strictly, they are ignored."""
    if len(timestamps_s) < 2 or np.diff(timestamps_s).min() <= 0:
        return FrameTiming(range(len(timestamps_s)), None)
    numbers = number_frames(timestamps_s)
    return FrameTiming(numbers, numbers[-1] / (timestamps_s[-1] - timestamps_s[0]))
