"""The radial profile of the keyhole: features that do not depend on its position or direction.

A through-hole covers a few pixels, so whole-image statistics barely respond to its absence.
"""

import cv2
import numpy as np

from meltwatch.core.arrays import FloatArray
from meltwatch.models.penetration.ood.parameters import RIM_FEATURE_COUNT

RING_RADII = np.linspace(0.1, 1.9, 10, dtype=np.float32)
"""In units of the keyhole's half-maximum radius in the same image."""
SEARCH_RADII = np.linspace(0, 2.5, 21, dtype=np.float32)
"""In units of the calibrated keyhole radius."""
MIN_RADIUS_PX = 2.0
MIN_LEVEL = 0.004
"""One grey level of 255. It keeps ratios and logarithms finite in a flat image."""
_AREA_WEIGHTS = SEARCH_RADII / SEARCH_RADII.sum()
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False, dtype=np.float32)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_RIM_PHASES = np.outer(_ANGLES, np.arange(3, 6, dtype=np.float32))
_RIM_HARMONICS = np.hstack([np.cos(_RIM_PHASES), np.sin(_RIM_PHASES)]) / len(_ANGLES)
"""The third to fifth harmonics of a ring's discrete Fourier transform."""


def compute_median(values: FloatArray) -> FloatArray:
    """Return the median over the last axis. It is several times faster than `np.median`."""
    count = values.shape[-1]
    ordered = np.sort(values, axis=-1)
    return np.asarray((ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2)


def create_thumbnail(image: FloatArray) -> FloatArray:
    """Return `image` at half its resolution. Both of its dimensions are even."""
    return np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def measure_keyhole(
    image: FloatArray, thumbnail: FloatArray, radius_px: float
) -> tuple[FloatArray, float]:
    """Return the keyhole's features and its edge sharpness, which does not depend on the gain.

    For each ring, relative to the contrast, the features are its median, and how far below that
    its darkest pixels and its darkest pair of opposite pixels lie. The logarithms of the
    radius, the contrast and the peak level follow. The last RIM_FEATURE_COUNT features are the
    logarithms of the inner rings' angular roughness.
    """
    search_radii_px = radius_px * SEARCH_RADII
    centre = _refine_centre(image, _locate_blob(thumbnail, radius_px), radius_px)
    profile = compute_median(_sample_rings(image, centre, search_radii_px))
    peak_index = int(profile[:10].argmax())
    peak, background = float(profile[peak_index]), float(profile[peak_index:].min())
    contrast = peak - background + MIN_LEVEL
    falling = np.minimum.accumulate(profile[peak_index:])
    half_radius_px = 0.5 + float(
        np.interp(-(peak + background) / 2, -falling, search_radii_px[peak_index:])
    )
    rings = _sample_rings(image, centre, half_radius_px * RING_RADII)
    # Spatter is bright, so medians and lower order statistics are robust to it.
    ordered, half = np.sort(rings, axis=1), len(_ANGLES) // 2
    levels = (ordered[:, half - 1] + ordered[:, half]) / 2
    darkest = (ordered[:, 0] + ordered[:, 1] + ordered[:, 2]) / 3
    darkest_diameter = np.maximum(rings[:, :half], rings[:, half:]).min(axis=1)
    shape = np.concatenate([levels - background, levels - darkest, levels - darkest_diameter])
    scale = np.log([half_radius_px, contrast, peak + MIN_LEVEL])
    # A median over time removes fluctuations of the rim's shape, but not their magnitude.
    harmonics = rings[1 : 1 + RIM_FEATURE_COUNT] @ _RIM_HARMONICS
    roughness = np.log(np.sqrt(np.vecdot(harmonics, harmonics)) / contrast + 0.003)
    features = np.concatenate([shape / contrast, scale, roughness], dtype=np.float32)
    steepest_drop = float((profile[:-4] - profile[4:]).max())
    return features, steepest_drop / (float(profile @ _AREA_WEIGHTS) + MIN_LEVEL)


def estimate_keyhole_radius(images: FloatArray) -> float:
    """Return the typical half-maximum radius in `images`, in pixels.

    Of several search radii, the one that finds the most rotationally symmetric pattern is used.
    The strongest blob response would not do: on a ring, it selects a short arc.
    """
    thumbnails = [create_thumbnail(image) for image in images]
    candidates = []
    for radius_px in np.geomspace(3, 0.4 * min(images.shape[1:]), 9).tolist():
        pairs = zip(images, thumbnails, strict=True)
        features = np.array([measure_keyhole(*pair, radius_px)[0] for pair in pairs])
        asymmetry = np.median(features[:, len(RING_RADII) : 2 * len(RING_RADII)].mean(axis=1))
        candidates.append((asymmetry, float(np.exp(np.median(features[:, 3 * len(RING_RADII)])))))
    return max(min(candidates)[1], MIN_RADIUS_PX)


def _locate_blob(thumbnail: FloatArray, radius_px: float) -> FloatArray:
    """Return the full-resolution position of the strongest difference-of-Gaussians response."""
    # Morphological closing fills the through-hole, so that a ring responds like a disc.
    diameter = 2 * round(0.3 * radius_px) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    filled = cv2.morphologyEx(thumbnail, cv2.MORPH_CLOSE, kernel)
    inner = cv2.GaussianBlur(filled, (0, 0), 0.3 * radius_px)
    *_, location = cv2.minMaxLoc(inner - cv2.GaussianBlur(inner, (0, 0), 0.6 * radius_px))
    return 2 * np.array(location, np.float32) + 0.5


def _refine_centre(image: FloatArray, centre: FloatArray, radius_px: float) -> FloatArray:
    """Move `centre` to the centre of the keyhole's outer edge, which the hole does not shift."""
    radii_px = radius_px * SEARCH_RADII[2:16]
    for _ in range(2):
        rings = _sample_rings(image, centre, radii_px)
        weights = np.square(np.square(np.maximum(rings[:-2] - rings[2:], 1e-4)))
        edge_radii_px = radii_px[1:-1] @ weights / weights.sum(axis=0)
        offsets_px = edge_radii_px - compute_median(edge_radii_px)
        offsets_px = np.minimum(np.maximum(offsets_px, -0.3 * radius_px), 0.3 * radius_px)
        centre = centre + _DIRECTIONS @ offsets_px * (2 / len(_ANGLES))
    return centre


def _sample_rings(image: FloatArray, centre: FloatArray, radii_px: FloatArray) -> FloatArray:
    """Return the image in polar coordinates, with shape (radii, angles)."""
    x, y = centre[:, None, None] + radii_px[:, None] * _DIRECTIONS[:, None]
    return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
