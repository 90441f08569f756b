"""Simulates the AM-PGNN paper's 200 tungsten carbide grooves from its six published measurements.

    depth = k · N^a · ln(F / F_th),  N = spot diameter · frequency / speed

F is the fluence, F_th the ablation threshold and N the number of pulses per spot. A row of settings
is fluence in J/cm², frequency in MHz and speed in mm/s.

`python -m meltwatch.training.depth.simulation` prints the bundled example table.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from meltwatch.models.depth.card import FloatArray

PUBLISHED_GROOVES = np.array(
    [  # J/cm², MHz, mm/s, depth in µm, standard deviation of three replicates in µm
        [3.98, 0.025, 20, 1.067, 0.046],
        [5.25, 0.05, 10, 4.12, 0.074],
        [3.8, 0.1, 20, 4.921, 0.098],
        [4.33, 0.2, 10, 21.211, 0.275],
        [5.45, 0.2, 10, 22.898, 0.279],
        [4.2, 0.3, 10, 30.575, 0.663],
    ]
)
PUBLISHED_SETTINGS, PUBLISHED_DEPTHS_UM = PUBLISHED_GROOVES[:, :3], PUBLISHED_GROOVES[:, 3]
MONOTONICITY_SIGNS = np.array([1.0, 1.0, -1.0])
SPOT_DIAMETER_UM = 26.0
MIN_DEPTH_SETTINGS = np.array([[0.98, 0.025, 100.0]])
MIN_DEPTH_UM = 0.06
"""The paper's shallowest groove, at MIN_DEPTH_SETTINGS."""
GRID_LEVELS = (
    np.linspace(0.98, 5.53, 8).round(2),
    (0.025, 0.05, 0.1, 0.2, 0.3),
    (10, 20, 40, 70, 100),
)


@dataclass(frozen=True)
class AblationLaw:
    """The logarithmic laser ablation law, scaled to give MIN_DEPTH_UM at MIN_DEPTH_SETTINGS."""

    pulse_exponent: float
    threshold_j_cm2: float

    def predict_depth_um(self, settings: FloatArray) -> FloatArray:
        reference = self._compute_unscaled_depth(MIN_DEPTH_SETTINGS)
        return MIN_DEPTH_UM * self._compute_unscaled_depth(settings) / reference

    def _compute_unscaled_depth(self, settings: FloatArray) -> FloatArray:
        fluence_j_cm2, frequency_mhz, speed_mm_s = settings.T
        pulse_count = 1e3 * SPOT_DIAMETER_UM * frequency_mhz / speed_mm_s
        log_fluence = np.log(fluence_j_cm2 / self.threshold_j_cm2)
        depth: FloatArray = pulse_count**self.pulse_exponent * log_fluence
        return depth


def fit_ablation_law() -> AblationLaw:
    """Fit the law to PUBLISHED_GROOVES by least squares on the log depths."""

    def compute_log_errors(parameters: FloatArray) -> FloatArray:
        predicted = AblationLaw(*parameters).predict_depth_um(PUBLISHED_SETTINGS)
        errors: FloatArray = np.log(predicted / PUBLISHED_DEPTHS_UM)
        return errors

    solution = least_squares(compute_log_errors, [1.0, 0.5], bounds=([0.5, 0.01], [2, 0.97]))
    return AblationLaw(*solution.x)


def simulate_grid(seed: int = 0) -> tuple[FloatArray, FloatArray]:
    """Return the full factorial settings, and depths with the published relative noise."""
    settings = np.array(list(itertools.product(*GRID_LEVELS)))
    relative_std = np.sqrt(np.mean((PUBLISHED_GROOVES[:, 4] / PUBLISHED_DEPTHS_UM) ** 2))
    noise = np.random.default_rng(seed).normal(1, relative_std, len(settings))
    return settings, (fit_ablation_law().predict_depth_um(settings) * noise).round(3)


def format_example_csv() -> str:
    rows = (",".join(f"{value:g}" for value in row) for row in np.column_stack(simulate_grid()))
    header = "fluence_j_cm2,frequency_mhz,speed_mm_s,depth_um,simulated\n"
    return header + "".join(f"{row},true\n" for row in rows)


if __name__ == "__main__":
    print(format_example_csv(), end="")
