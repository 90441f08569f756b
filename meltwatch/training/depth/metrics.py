"""Model-agnostic metrics of a depth model, as used in the AM-PGNN paper.

`settings` is an array (rows, inputs) throughout.
"""

import numpy as np

from meltwatch.models.depth.card import DepthAccuracy, FloatArray
from meltwatch.training.depth.regressor import PredictFunction

INPUT_NOISE_STD = 0.01
NOISE_SAMPLE_COUNT = 30
MAX_BACKGROUND_ROWS = 200


def compute_accuracy(
    predicted: FloatArray, measured: FloatArray, tolerance: float
) -> DepthAccuracy:
    """Return R², RMSE, and the fraction of absolute errors that are at most `tolerance`."""
    errors = predicted - measured
    return DepthAccuracy(
        r2=1 - np.mean(errors**2) / measured.var(),
        rmse=np.sqrt(np.mean(errors**2)),
        within_tolerance=np.mean(np.abs(errors) <= tolerance),
    )


def compute_physical_consistency(
    predict: PredictFunction, settings: FloatArray, signs: FloatArray, relative_step: float = 1e-4
) -> FloatArray:
    """Return the paper's PCD for each input: the fraction of rows whose slope obeys its sign.

    Args:
        signs: For each input, 1 for increasing, -1 for decreasing or 0 for unconstrained.
        relative_step: The finite difference step, as a fraction of each input's range.
    """
    steps = np.diag(relative_step * np.ptp(settings, axis=0))
    baseline = predict(settings)
    differences = np.array([predict(settings + step) - baseline for step in steps])
    fractions: FloatArray = np.mean(
        differences * signs[:, None] >= -1e-12 * np.abs(baseline), axis=1
    )
    return fractions


def compute_noise_sensitivity(
    predict: PredictFunction, settings: FloatArray
) -> tuple[float, float]:
    """Return the predictions' standard deviation and mean relative deviation (the paper's NAD).

    Each input is multiplied by Gaussian noise with mean 1 and standard deviation INPUT_NOISE_STD.
    """
    rng = np.random.default_rng(0)
    factors = rng.normal(1, INPUT_NOISE_STD, (NOISE_SAMPLE_COUNT, *settings.shape))
    noisy = np.array([predict(settings * factor) for factor in factors])
    baseline = predict(settings)
    # The lower bound prevents depths near zero from dominating the relative deviation.
    magnitudes = np.maximum(np.abs(baseline), 1e-3 * np.abs(baseline).max() + 1e-30)
    relative_deviation = np.mean(np.abs(noisy - baseline) / magnitudes)
    return float(noisy.std(axis=0, ddof=1).mean()), float(relative_deviation)


def compute_permutation_importances(predict: PredictFunction, settings: FloatArray) -> FloatArray:
    """Return the prediction's mean squared change when each input is shuffled, normalized to 1."""
    rng = np.random.default_rng(0)
    rows = np.tile(sample_background_rows(settings), (10, 1))
    baseline = predict(rows)
    effects = np.zeros(rows.shape[1])
    for column in range(rows.shape[1]):
        shuffled = rows.copy()
        rng.shuffle(shuffled[:, column])
        effects[column] = np.mean((predict(shuffled) - baseline) ** 2)
    return effects / (float(effects.sum()) or 1.0)


def compute_partial_dependence(
    predict: PredictFunction, background_rows: FloatArray, columns: list[int], values: FloatArray
) -> FloatArray:
    """Return the mean prediction over `background_rows` with `columns` set to each row of `values`.

    `values` is (points, len(columns)), and the result is (points,).
    """
    grid = np.repeat(background_rows[None], len(values), axis=0)
    grid[:, :, columns] = values[:, None]
    predicted = predict(grid.reshape(-1, background_rows.shape[1]))
    means: FloatArray = predicted.reshape(len(values), -1).mean(axis=1)
    return means


def sample_background_rows(settings: FloatArray) -> FloatArray:
    """Return a reproducible random subset of at most MAX_BACKGROUND_ROWS rows."""
    return np.random.default_rng(0).permutation(settings)[:MAX_BACKGROUND_ROWS]
