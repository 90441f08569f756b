"""Synthetic outliers, which train the network to embed `unknown` frames far from every prototype.

Each function maps a greyscale float image (height, width) to an image of the same shape.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

type Image = NDArray[Any]


def add_haze(image: Image, rng: np.random.Generator) -> Image:
    """Attenuate the detail of `image` without removing it.

    The result keeps its label: it is an inlier near the boundary to `erase_detail`'s outliers.
    """
    opacity = rng.uniform(0.2, 0.6)
    return cv2.addWeighted(erase_detail(image, rng), opacity, image, 1 - opacity, 0)


def erase_detail(image: Image, rng: np.random.Generator) -> Image:
    """Remove the evidence of penetration by blurring all of `image`, or its brightest region."""
    size_px = min(image.shape)
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.035, 0.09) * size_px)
    if rng.random() < 0.4:
        return cv2.addWeighted(blurred, 0.96, image, 0.04, 0)
    # Local erasure prevents the network from classifying any frame without glow as penetrated.
    # The maximum of a difference of Gaussians locates the brightest region.
    fine, coarse = (cv2.GaussianBlur(image, (0, 0), sigma * size_px) for sigma in (0.04, 0.1))
    *_, (peak_x, peak_y) = cv2.minMaxLoc(fine - coarse)
    y, x = np.ogrid[: image.shape[0], : image.shape[1]]
    radius_px = rng.uniform(0.1, 0.18) * size_px
    mask = np.exp(-((np.hypot(x - peak_x, y - peak_y) / radius_px) ** 6))
    return np.asarray(image + mask * (rng.uniform(0.4, 1.3) * blurred - image), np.float32)


def generate_non_weld_image(image: Image, rng: np.random.Generator) -> Image:
    """Return a random synthetic pattern. Only the shape of `image` is used."""
    generate_pattern = _PATTERN_GENERATORS[rng.integers(len(_PATTERN_GENERATORS))]
    return generate_pattern(image.shape, rng).astype(np.float32)


def _generate_noise_field(shape: tuple[int, ...], rng: np.random.Generator) -> Image:
    """Return interpolated noise with a correlation length of 1 to 40 px."""
    grid_shape = np.maximum(2, np.divide(shape, 40 ** rng.random(2).mean() ** 2)).astype(int)
    field = cv2.resize(rng.random(grid_shape), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.asarray(field.clip(0, 1) ** rng.uniform(1, 6))


def _generate_uniform_field(shape: tuple[int, ...], rng: np.random.Generator) -> Image:
    """Return a constant intensity with Gaussian noise."""
    return np.asarray(rng.random() + rng.normal(0, 10 ** rng.uniform(-5, -1), shape))


def _generate_ellipses(shape: tuple[int, ...], rng: np.random.Generator) -> Image:
    """Return filled and outlined ellipses, so that a ring alone is not classified as a keyhole."""
    image = _generate_noise_field(shape, rng) * rng.random()
    for _ in range(rng.integers(1, 12)):
        centre = rng.integers(shape[::-1]).tolist()
        axes = (min(shape) * 0.5 * rng.uniform(0.2, 1, 2) ** 2).astype(int).tolist()
        thickness = int(rng.choice([cv2.FILLED, cv2.FILLED, 1, 3]))
        cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, (rng.random(),), thickness)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 2))


_PATTERN_GENERATORS: tuple[Callable[[tuple[int, ...], np.random.Generator], Image], ...] = (
    _generate_noise_field,
    _generate_noise_field,
    _generate_uniform_field,
    _generate_ellipses,
    _generate_ellipses,
)
"""Sampled uniformly, so a repeated entry has twice the probability."""
