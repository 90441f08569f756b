"""The welding process as a function of time. It does not depend on the camera's frame rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meltwatch.camera.simulated.scenario import Penetration

DEFAULT_FPS = 200.0
"""The default frame rate."""
GRID_STEP_S = 0.001
"""Random signals are generated on this time grid and interpolated to the frame times."""
PENETRATION_CYCLE: tuple[Penetration, ...] = (
    *("full", "none", "dip", "full", "recovery"),
    *("full", "none", "marginal", "full", "recovery"),
)
"""The default penetration of a weld, by its index."""
PUFF_RATE_HZ = 2.4
PUFF_PROFILE = np.interp(
    np.arange(-0.01, 0.0105, GRID_STEP_S) * 200, range(-2, 3), [0, 0.55, 1, 0.45, 0]
)
"""The density of one puff of fume on the time grid. It lasts 20 ms."""

type Series = NDArray[np.float64]


@dataclass(frozen=True)
class ProcessSettings:
    """One weld's settings, within the ranges of the SimPhysNet paper."""

    power_kw: float
    speed_m_min: float
    defocus_mm: float
    thickness_mm: float

    @property
    def depth_mm(self) -> float:
        """The keyhole depth in a thick plate. A plausible law, not a fit to measurements."""
        return float(1.25 * self.power_kw / self.speed_m_min**0.6 * (1 - 0.02 * self.defocus_mm))


@dataclass(frozen=True)
class ProcessTrajectory:
    """The process state at given times. The first axis of each array is the frame."""

    settings: ProcessSettings
    times_s: Series
    depth_ratio: Series
    """Keyhole depth divided by plate thickness. The weld is penetrated from 1 upwards."""
    fume_density: Series
    """From 0 (clear) to 1 (the pool is hidden)."""
    keyhole_oscillation: Series
    """Shape (frames, 6), unit variance: x, y, radius, aspect, emission and through-hole radius."""


def sample_smooth_noise(rng: np.random.Generator, count: int, correlation_s: float) -> Series:
    """Return `count` grid values of unit-variance noise, smoothed over `correlation_s`."""
    radius = round(3 * correlation_s / GRID_STEP_S)
    kernel = np.exp(-0.5 * np.linspace(-3, 3, 2 * radius + 1) ** 2)
    noise = rng.standard_normal(count + 2 * radius)
    return np.convolve(noise, kernel / np.linalg.norm(kernel), "valid")


def sample_settings(rng: np.random.Generator, depth_ratio: float) -> ProcessSettings:
    """Sample power and speed first and derive the thickness, so that they carry no label."""
    while True:
        process = rng.uniform(3, 9), rng.uniform(1, 2), float(rng.choice([0, -5]))
        depth_mm = ProcessSettings(*process, thickness_mm=0).depth_mm
        if 4.2 <= depth_mm <= 7.2:
            return ProcessSettings(*process, thickness_mm=depth_mm / depth_ratio)


def sample_trajectory(
    rng: np.random.Generator, penetration: Penetration, duration_s: float, times_s: Series
) -> ProcessTrajectory:
    """Sample a process of `duration_s` and evaluate it at `times_s`, which affect no draw."""
    high, low, marginal = rng.uniform(1.12, 1.4), rng.uniform(0.72, 0.92), rng.uniform(0.96, 1.04)
    nominal, excursion = {
        "full": (high, high),
        "none": (low, low),
        "dip": (high, low),
        "recovery": (low, high),
        "marginal": (marginal, marginal),
    }[penetration]
    settings = sample_settings(rng, nominal)
    centre_s, half_width_s = rng.uniform((0.3, 0.04), (0.7, 0.18)) * duration_s
    in_excursion = 0.5 + 0.5 * np.tanh((half_width_s - abs(times_s - centre_s)) / 0.02)
    grid_s = np.arange(round(duration_s / GRID_STEP_S) + 1) * GRID_STEP_S

    def sample_noise(correlation_s: float) -> Series:
        return np.interp(times_s, grid_s, sample_smooth_noise(rng, len(grid_s), correlation_s))

    depth_ratio = nominal + (excursion - nominal) * in_excursion + 0.025 * sample_noise(0.02)
    padded_count = len(grid_s) + len(PUFF_PROFILE) - 1
    impulses = rng.random(padded_count) < PUFF_RATE_HZ * GRID_STEP_S
    puffs = np.convolve(impulses * rng.uniform(0.8, 1.6, padded_count), PUFF_PROFILE, "valid")
    fume_density = np.interp(times_s, grid_s, puffs) + 0.08 * abs(sample_noise(0.01))
    oscillation = np.stack([sample_noise(0.004) for _ in range(6)], axis=1)
    return ProcessTrajectory(settings, times_s, depth_ratio, fume_density.clip(0, 1), oscillation)
