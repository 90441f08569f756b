"""Cached random fields and image filters for the renderer."""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Image = NDArray[Any]

TILE_SIZE = 384
NOISE_MARGIN = 128
"""A frame's sensor noise is a crop, at its own offset, of a field this much larger."""
KEYFRAME_PERIOD_S = 0.005
"""An animated texture is uncorrelated with itself after this time."""


@lru_cache(maxsize=64)
def create_texture(variant: int, sigma_x_px: float, sigma_y_px: float) -> Image:
    """Return periodic, smooth noise of unit variance and shape (TILE_SIZE, TILE_SIZE)."""
    rng = np.random.default_rng((variant, round(100 * sigma_x_px)))
    y, x = np.fft.fftfreq(TILE_SIZE)[:, None], np.fft.rfftfreq(TILE_SIZE)
    transfer = np.exp(-2 * np.pi**2 * ((sigma_x_px * x) ** 2 + (sigma_y_px * y) ** 2))
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((TILE_SIZE, TILE_SIZE))) * transfer)
    return np.asarray((field - field.mean()) / field.std(), np.float32)


@lru_cache(maxsize=2)
def create_white_noise(width: int, height: int) -> Image:
    """Return unit-variance noise that is NOISE_MARGIN larger than the frame on both axes."""
    shape = height + NOISE_MARGIN, width + NOISE_MARGIN
    return np.random.default_rng(0).standard_normal(shape, np.float32)


class AnimatedTexture:
    """Random crops of a texture, cross-faded in time at constant variance."""

    def __init__(
        self, texture: Image, shape: tuple[int, int], duration_s: float, rng: np.random.Generator
    ) -> None:
        self._texture = np.pad(texture, [(0, length) for length in shape], mode="wrap")
        self._shape = shape
        self._offsets = rng.integers(TILE_SIZE, size=(round(duration_s / KEYFRAME_PERIOD_S) + 2, 2))

    def get_image(self, time_s: float) -> Image:
        """Return the texture at `time_s`. The caller must not modify it."""
        index, phase = divmod(round(time_s / KEYFRAME_PERIOD_S, 6), 1)
        current = self._crop_keyframe(int(index))
        if phase == 0:
            return current
        angle = phase * math.pi / 2
        following = self._crop_keyframe(int(index) + 1)
        return cv2.addWeighted(current, math.cos(angle), following, math.sin(angle), 0)

    def _crop_keyframe(self, index: int) -> Image:
        top, left = self._offsets[index]
        return self._texture[top : top + self._shape[0], left : left + self._shape[1]]


def smooth_step(distance: Image, softness: float) -> Image:
    """Return the logistic function of `distance / softness`."""
    return np.asarray(0.5 + 0.5 * np.tanh(distance / (2 * softness)), np.float32)


def blur_image(image: Image, sigma: float) -> Image:
    """Blur by `sigma`, a fraction of the height. A wide kernel runs on a downsampled copy."""
    rows, columns = image.shape
    factor = int(sigma * rows / 2)
    if factor <= 1:
        return cv2.GaussianBlur(image, (0, 0), sigma * rows)
    small = cv2.resize(image, (columns // factor, rows // factor), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma * rows / factor), (columns, rows))
