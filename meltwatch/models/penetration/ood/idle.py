"""Finds the beam-off frames for a model that has no classifier."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from meltwatch.core.arrays import FloatArray
from meltwatch.models.penetration.ood.keyhole import MIN_LEVEL
from meltwatch.models.penetration.ood.parameters import IDLE_GRID_SIZE, IdleTemplate

GRID_SIGMA = 0.07
"""The low-pass filter's width, as a fraction of each side. It removes the plate's grain."""


def compute_brightness_grids(images: FloatArray) -> FloatArray:
    """Return low-pass images with a mean of 1, with shape (frames, IDLE_GRID_SIZE**2)."""
    count, height, width = images.shape
    grids = _create_low_pass(height) @ images @ _create_low_pass(width).T + np.float32(MIN_LEVEL)
    grids = grids.reshape(count, IDLE_GRID_SIZE**2)
    return np.asarray(grids / grids.mean(axis=1, keepdims=True))


def measure_contrast(images: FloatArray, template_grid: FloatArray) -> FloatArray:
    """Return how far each image departs from the template. A bright spot counts twice."""
    ratios = compute_brightness_grids(images) / template_grid - 1
    return np.asarray(2 * ratios.max(axis=1) - ratios.min(axis=1))


class IdleDetector:
    """Tests every frame, so that a weld's ends are exact at any frame rate. Stateless."""

    def __init__(self, dark_level: float, template: IdleTemplate | None) -> None:
        self._dark_level, self._template = dark_level, template
        self._grid = np.array(template.grid if template else [], np.float32)

    def find_idle_frames(self, images: FloatArray) -> NDArray[np.bool_]:
        """Return which of `images` are dark or match the template."""
        is_idle = np.asarray(images.max(axis=(1, 2)) <= self._dark_level)
        if self._template:
            is_idle |= measure_contrast(images, self._grid) <= self._template.max_contrast
        return is_idle


@lru_cache(maxsize=8)
def _create_low_pass(length: int) -> FloatArray:
    offsets = np.linspace(0.1, 0.9, IDLE_GRID_SIZE)[:, None] - np.linspace(0, 1, length)
    weights = np.exp(-np.minimum(0.5 * (offsets / GRID_SIGMA) ** 2, 30))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
