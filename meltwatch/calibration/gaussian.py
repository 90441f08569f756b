"""A Gaussian model of one feature group, with limits from held-out folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meltwatch.calibration.clips import FOLD_COUNT
from meltwatch.core.arrays import FloatArray
from meltwatch.models.penetration.ood.parameters import GroupParameters

FIT_SAMPLE_COUNT = 7
"""The covariance is that of medians over this many samples."""
SHRINKAGE = 0.03
LIMIT_QUANTILE = 0.97

type DoubleArray = NDArray[np.float64]


@dataclass(frozen=True)
class ClipWindows:
    """The median features of one clip's windows."""

    weld_name: str
    fold: int
    medians: dict[int, FloatArray]
    """For each of LIMIT_SAMPLE_COUNTS, in order."""


class CrossValidatedGaussian:
    """Fits the features in `columns` on all folds, and without each fold."""

    def __init__(self, windows: Sequence[ClipWindows], columns: slice) -> None:
        self._windows, self._columns = windows, columns
        self._fits = {fold: self._fit_gaussian(fold) for fold in (None, *range(FOLD_COUNT))}
        self._distances = [self._compute_held_out_distances(each) for each in windows]

    def get_weld_distance(self, weld_name: str) -> float:
        """Return the median held-out distance of a weld's longest windows."""
        pairs = zip(self._windows, self._distances, strict=True)
        own = [distances[-1] for each, distances in pairs if each.weld_name == weld_name]
        return float(np.median(np.concatenate(own)))

    def create_parameters(
        self, margins: Sequence[float], held_out_fold: int | None
    ) -> GroupParameters:
        """Return the fit without `held_out_fold`, and limits from the other folds' distances.

        Each limit is the LIMIT_QUANTILE of the held-out distances, times its entry in `margins`.
        """
        rows = [self._distances[index] for index in self._select_clips(held_out_fold)]
        by_length = map(np.concatenate, zip(*rows, strict=True))
        quantiles = [np.quantile(distances, LIMIT_QUANTILE) for distances in by_length]
        centre, whitening = self._fits[held_out_fold]
        # Rounding halves the size of the card.
        return GroupParameters(
            centre=centre.round(6).tolist(),
            whitening=whitening.round(4).tolist(),
            limits=(np.multiply(quantiles, margins) + 1e-3).tolist(),
        )

    def _select_clips(self, held_out_fold: int | None) -> Sequence[int]:
        """Return the indices outside `held_out_fold`, or all of them if there is no other fold."""
        indices = [index for index, each in enumerate(self._windows) if each.fold != held_out_fold]
        return indices or range(len(self._windows))

    def _fit_gaussian(self, held_out_fold: int | None) -> tuple[DoubleArray, DoubleArray]:
        indices = self._select_clips(held_out_fold)
        parts = [self._windows[index].medians[FIT_SAMPLE_COUNT] for index in indices]
        vectors = np.concatenate([part[:, self._columns] for part in parts], dtype=np.float64)
        centre, scale = vectors.mean(axis=0), vectors.std(axis=0) + 1e-3
        standardised = (vectors - centre) / scale
        values, axes = np.linalg.eigh(standardised.T @ standardised / len(vectors))
        return centre, axes / np.sqrt((1 - SHRINKAGE) * values + SHRINKAGE) / scale[:, None]

    def _compute_held_out_distances(self, windows: ClipWindows) -> list[DoubleArray]:
        centre, whitening = self._fits[windows.fold]
        return [
            np.linalg.norm((medians[:, self._columns] - centre) @ whitening, axis=1)
            for medians in windows.medians.values()
        ]
