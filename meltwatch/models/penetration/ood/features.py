"""The detector's features. None of them is trained on welds."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from meltwatch.core.arrays import FloatArray
from meltwatch.models.penetration.ood.keyhole import (
    MIN_LEVEL,
    create_thumbnail,
    measure_keyhole,
)
from meltwatch.models.penetration.ood.parameters import (
    FEATURE_COUNT,
    FEATURE_GROUPS,
    TEXTURE_FEATURE_COUNT,
)
from meltwatch.models.session import open_session

BUNDLED_TEXTURE_PATH = Path(__file__).with_name("texture.onnx")
"""The first three stages of timm's mobilenetv3_small_100.lamb_in1k (ImageNet; Apache-2.0)."""
MOTION_HISTORY = 4
"""A stalled camera driver may return this many old buffers in a cycle."""
MOTION_SIGMA_PX = 1.2
LOW_PASS_NOISE_GAIN = 1.2 / (4 * np.pi * MOTION_SIGMA_PX**2)
"""The filter's gain in variance for white noise, plus 20% for the reflected image borders."""
TEXTURE_BATCH_SIZE = 4


@dataclass(frozen=True, slots=True)
class SampleFeatures:
    """The first axis of each array is the sample."""

    vectors: FloatArray
    """Shape (samples, FEATURE_COUNT)."""
    sharpness: FloatArray
    """The relative slope of the keyhole's edge. Fume reduces it."""
    thumbnails: FloatArray


class FeatureExtractor:
    """Computes features of preprocessed images of any size. Stateless and thread-safe."""

    def __init__(self, keyhole_radius_px: float, texture_path: Path = BUNDLED_TEXTURE_PATH) -> None:
        self._keyhole_radius_px = keyhole_radius_px
        self._session = open_session(texture_path)

    def extract_features(self, images: FloatArray) -> SampleFeatures:
        """Return the features of `images`, of shape (samples, height, width)."""
        count, height, width = images.shape
        vectors = np.empty((count, FEATURE_COUNT), np.float32)
        sharpness = np.empty(count, np.float32)
        thumbnails = np.empty((count, height // 2, width // 2), np.float32)
        for start in range(0, count, TEXTURE_BATCH_SIZE):
            batch = slice(start, start + TEXTURE_BATCH_SIZE)
            (textures,) = self._session.run(None, {"image": images[batch, None]})
            vectors[batch, FEATURE_GROUPS["texture"]] = textures
        for index, image in enumerate(images):
            thumbnails[index] = create_thumbnail(image)
            vectors[index, TEXTURE_FEATURE_COUNT:], sharpness[index] = measure_keyhole(
                image, thumbnails[index], self._keyhole_radius_px
            )
        return SampleFeatures(vectors, sharpness, thumbnails)


class MotionMeter:
    """Measures the change between samples that sensor noise and flicker cannot explain."""

    def __init__(self) -> None:
        self._low_bands: deque[FloatArray] = deque(maxlen=MOTION_HISTORY)
        self._high_bands: deque[FloatArray] = deque(maxlen=MOTION_HISTORY)

    def measure_motion(self, thumbnail: FloatArray) -> float:
        """Return the smallest relative change from the latest thumbnails; NaN for the first.

        The change is the RMS of the low-pass difference image, less the part of it that white
        noise explains. The finest diagonal Haar band estimates that noise.
        """
        image = thumbnail / np.float32(np.linalg.norm(thumbnail) + MIN_LEVEL)
        low_band = np.asarray(cv2.GaussianBlur(image, (7, 7), MOTION_SIGMA_PX), np.float32).ravel()
        row_steps = image[1:] - image[:-1]
        high_band = (row_steps[:, 1:] - row_steps[:, :-1]).ravel() / np.float32(2)
        motion = np.nan
        if self._low_bands:
            low = np.subtract(self._low_bands, low_band)
            high = np.subtract(self._high_bands, high_band)
            energy = np.vecdot(low, low) - LOW_PASS_NOISE_GAIN * np.vecdot(high, high)
            motion = float(np.sqrt(np.maximum(energy.min(), 0)))
        self._low_bands.append(low_band)
        self._high_bands.append(high_band)
        return motion
