"""Label-preserving image augmentation that simulates the variation between welds."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from meltwatch.core.arrays import FloatArray


@dataclass(frozen=True)
class RandomAugmentation:
    """One draw of geometric and photometric parameters, which can be applied to many images."""

    flip_signs: tuple[float, float]
    """For the x and the y axis: -1 flips it, and 1 does not."""
    angle_deg: float
    shift_fraction: tuple[float, float]
    """The translation, as fractions of the image's width and height."""
    scale: float
    blur_weight: float
    """The weight of a blurred copy in the result. A negative weight sharpens the image."""
    gamma: float
    gain: float

    @classmethod
    def sample_parameters(cls, rng: np.random.Generator, strength: float = 1) -> Self:
        """Draw an augmentation. `strength` scales every range except those of flips and gain."""
        flip_x, flip_y, angle, x, y, scale, blur, gamma, gain = rng.uniform(-1, 1, 9).tolist()
        return cls(
            flip_signs=(np.copysign(1, flip_x), np.copysign(1, flip_y)),
            angle_deg=25 * angle * strength,
            shift_fraction=(0.1 * x * strength, 0.1 * y * strength),
            scale=1.2 ** (scale * strength),
            blur_weight=0.7 * blur * strength,
            gamma=1.25 ** (gamma * strength),
            gain=1.35**gain,
        )

    def transform_image(self, image: NDArray[Any]) -> FloatArray:
        """Return an augmented copy of a preprocessed image, with its shape and values in 0..1."""
        size = image.shape[::-1]
        centre = (np.array(size) - 1) / 2
        rotation = cv2.getRotationMatrix2D((0, 0), self.angle_deg, self.scale)[:, :2]
        linear_map = rotation * self.flip_signs
        translation = centre - linear_map @ centre + np.multiply(self.shift_fraction, size)
        affine_map = np.column_stack([linear_map, translation])
        warped = cv2.warpAffine(
            image.astype(np.float32), affine_map, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
        )
        blurred = cv2.GaussianBlur(warped, (5, 5), 0.8)
        blended = cv2.addWeighted(warped, 1 - self.blur_weight, blurred, self.blur_weight, 0)
        augmented: FloatArray = (blended.clip(1e-6) ** self.gamma * self.gain).clip(0, 1)
        return augmented
