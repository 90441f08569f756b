"""Warnings about a groove table or its fit, and the variance between replicate measurements."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from meltwatch.datasets.grooves.measurements import GrooveDataset
from meltwatch.models.depth.card import DIRECTION_SIGNS, FloatArray, format_quantity

VIOLATION_TOLERANCE = 0.01
"""A monotonicity violation below this fraction of the depth is treated as measurement error."""
SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True)
class Repeatability:
    """Pooled variation between grooves with equal settings: a lower bound on any model's error."""

    replicated_setting_count: int
    standard_deviation: float
    coefficient_of_variation: float


def compute_repeatability(settings: FloatArray, depths: FloatArray) -> Repeatability | None:
    """Return None if no row of `settings` is replicated."""
    _, groups, counts = np.unique(settings, axis=0, return_inverse=True, return_counts=True)
    degrees_of_freedom = len(depths) - len(counts)
    if not degrees_of_freedom:
        return None
    means = (np.bincount(groups, depths) / counts)[groups]
    squared_errors, is_positive = (depths - means) ** 2, means > 0
    relative_sum = np.sum(squared_errors[is_positive] / means[is_positive] ** 2)
    relative_variance = relative_sum / max(np.sum(1 - 1 / counts[groups][is_positive]), 1)
    return Repeatability(
        replicated_setting_count=int(np.sum(counts > 1)),
        standard_deviation=float(np.sqrt(squared_errors.sum() / degrees_of_freedom)),
        coefficient_of_variation=float(np.sqrt(relative_variance)),
    )


def get_data_warnings(grooves: GrooveDataset) -> list[str]:
    """Return warnings about too few settings, constant inputs and monotonicity violations."""
    warnings = []
    if (setting_count := len(np.unique(grooves.settings, axis=0))) <= 3 * len(grooves.inputs):
        warnings.append(
            f"With only {setting_count} distinct settings, the model and its prediction interval "
            "are imprecise."
        )
    for column, feature in enumerate(grooves.inputs):
        if feature.low == feature.high:
            warnings.append(f"{feature.name} is constant, so its effect cannot be estimated.")
        elif sign := DIRECTION_SIGNS[feature.direction]:
            prefix = f"The data contradict that depth is {feature.direction} in {feature.name}"
            if _has_opposite_trend(grooves, column, sign):
                warnings.append(
                    f"{prefix}: the overall trend has the opposite sign, which the model cannot "
                    "fit. Check the direction, or pass the input as --free."
                )
            if violations := _describe_violations(grooves, column, sign):
                warnings.append(f"{prefix} in {violations}")
    return warnings


def _describe_violations(grooves: GrooveDataset, column: int, sign: float) -> str | None:
    """Describe the steps that violate `sign`, or return None if there are none.

    A step is a pair of settings that differ only in `column`, at adjacent levels.
    """
    other_columns = np.delete(grooves.settings, column, axis=1)
    reordered = np.column_stack([other_columns, grooves.settings[:, column]])
    distinct, first_rows, groups = np.unique(
        reordered, axis=0, return_index=True, return_inverse=True
    )
    means = np.bincount(groups, grooves.depths) / np.bincount(groups)
    is_step = (distinct[1:, :-1] == distinct[:-1, :-1]).all(axis=1)
    violations = np.where(is_step, -sign * np.diff(means), 0)
    violation_count = int(np.sum(violations > VIOLATION_TOLERANCE * means[1:]))
    if not violation_count:
        return None
    largest_index = int(violations.argmax())
    before, after = (
        f"row {grooves.row_numbers[first_rows[index]]} "
        f"({format_quantity(means[index], grooves.unit)})"
        for index in (largest_index, largest_index + 1)
    )
    is_rare = violation_count < is_step.sum() / 3
    return (
        f"{violation_count} of {is_step.sum()} steps where only that input changes. The largest "
        f"violation is from {before} to {after}."
        + (" Measurement noise can cause a few small violations." if is_rare else "")
    )


def _has_opposite_trend(grooves: GrooveDataset, column: int, sign: float) -> bool:
    """Return whether the slope of `column` contradicts `sign`, by a one-sided t-test.

    The slope is from a multiple regression on ranks, so no input needs to vary in isolation.
    """
    depth_ranks = _compute_ranks(grooves.depths)
    design = np.column_stack([*map(_compute_ranks, grooves.settings.T), np.ones(len(depth_ranks))])
    pseudoinverse = np.linalg.pinv(design)
    slopes = pseudoinverse @ depth_ranks
    degrees_of_freedom = max(len(design) - design.shape[1], 1)
    variance = np.sum((design @ slopes - depth_ranks) ** 2) / degrees_of_freedom
    standard_error = np.sqrt(variance * np.sum(pseudoinverse[column] ** 2)) + 1e-9
    p_value = stdtr(degrees_of_freedom, sign * slopes[column] / standard_error)
    return bool(p_value < SIGNIFICANCE_LEVEL)


def _compute_ranks(values: FloatArray) -> FloatArray:
    """Return ranks, averaged over ties."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2.0
