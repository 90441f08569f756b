"""Optics and illumination of a simulated weld, sampled independently of its penetration."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Look = Literal["lit", "self-lit"]
"""`lit` has auxiliary illumination, so the plate is visible; `self-lit` shows only the emission."""


@dataclass(frozen=True)
class ImagingParameters:
    """Lengths are fractions of the frame height."""

    look: Look
    brightness: float
    blur_sigma: float
    centre: tuple[float, float]
    direction_rad: float
    plate_reflectance: float
    roughness: float
    grain_rad: float
    """The direction of the plate's grinding marks."""
    noise_sigma: float
    """The standard deviation of the sensor noise, in 8-bit grey levels."""


def sample_imaging_parameters(rng: np.random.Generator, look: Look) -> ImagingParameters:
    """Return random imaging parameters for one weld."""
    return ImagingParameters(
        look=look,
        brightness=rng.uniform(0.7, 1.15),
        blur_sigma=rng.uniform(0.002, 0.007) + (0.005 if look == "self-lit" else 0),
        centre=(rng.uniform(-0.07, 0.07), rng.uniform(-0.07, 0.07)),
        direction_rad=rng.uniform(-0.35, 0.35) + np.pi * rng.integers(2),
        plate_reflectance=rng.uniform(0.3, 0.5),
        roughness=rng.uniform(0.03, 0.08),
        grain_rad=rng.uniform(0, np.pi),
        noise_sigma=rng.uniform(1, 2.5),
    )
