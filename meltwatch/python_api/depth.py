"""`meltwatch.predict` and `meltwatch.solve`, for groove-depth models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike, fspath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meltwatch.core.errors import InputError
from meltwatch.models.depth.card import FloatArray
from meltwatch.models.depth.model import DepthModel
from meltwatch.models.depth.solver import DepthSolution, solve_settings

type DepthModelArgument = DepthModel | str | PathLike[str]
type Settings = Mapping[str, ArrayLike] | Sequence[Mapping[str, float]] | ArrayLike


@dataclass(frozen=True)
class DepthResult:
    """Predicted depths. Each array has the shape of the settings, without their input axis."""

    depth: FloatArray
    low: FloatArray
    high: FloatArray
    """`low` and `high` bound the 90% prediction interval."""
    extrapolated: NDArray[np.bool_]
    """Where the settings are outside the measured range, and the interval is therefore invalid."""
    unit: str
    simulated: bool


def predict(
    settings: Settings, model: DepthModelArgument, *, extrapolate: bool = False
) -> DepthResult:
    """Predict groove depths, with their 90% intervals.

    Args:
        settings: A mapping or a data frame with a number or an array for each input, which are
            broadcast together; a list of mappings; or an array whose last axis is in the order of
            `model.input_names`.
        model: A `DepthModel`, a model directory, or "wc".
        extrapolate: If false, settings outside the measured range raise InputError.
    """
    depth_model = _resolve_model(model)
    values = _convert_settings(settings, depth_model)
    rows = np.ascontiguousarray(values.reshape(-1, len(depth_model.input_names)))

    def format_location(row_index: int) -> str:
        return f"Row {row_index}: " if values.ndim > 1 else ""

    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(
            f"{format_location(row)}{depth_model.input_names[column]} is {rows[row, column]}. "
            "Give a finite number."
        )
    is_extrapolated = depth_model.check_range(
        rows,
        extrapolate=extrapolate,
        format_location=format_location,
        remedy="Correct it, or pass extrapolate=True.",
    )
    shape, card = values.shape[:-1], depth_model.card
    # Indexing with () converts an array of zero dimensions to a scalar.
    depth, low, high = (array.reshape(shape)[()] for array in depth_model.predict_intervals(rows))
    extrapolated = is_extrapolated.reshape(shape)[()]
    return DepthResult(depth, low, high, extrapolated, card.unit, card.simulated)


def solve(
    depth: float,
    model: DepthModelArgument,
    *,
    tolerance: float | None = None,
    fixed: Mapping[str, float] | None = None,
) -> SolveResult:
    """Find the fastest settings whose whole 90% interval is within `depth` ± `tolerance`.

    Args:
        depth: The target, in the model's unit.
        model: A `DepthModel`, a model directory, or "wc".
        tolerance: None selects the model's own.
        fixed: The inputs that must keep the given values.
    """
    depth_model = _resolve_model(model)
    card = depth_model.card
    tolerance = card.tolerance if tolerance is None else tolerance
    for name, value in {"depth": depth, "tolerance": tolerance}.items():
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name} must be a finite number above 0, got {value!r}.")
    solution = solve_settings(depth_model, depth, tolerance, fixed or {})
    return SolveResult(**vars(solution), unit=card.unit, simulated=card.simulated)


@dataclass(frozen=True)
class SolveResult(DepthSolution):
    """The best settings for a depth. If they are not `feasible`, they are only the nearest."""

    unit: str
    simulated: bool

    @property
    def feasible(self) -> bool:
        return self.reason is None


def _resolve_model(model: DepthModelArgument) -> DepthModel:
    return model if isinstance(model, DepthModel) else DepthModel(fspath(model))


def _convert_settings(settings: Any, model: DepthModel) -> FloatArray:
    """Return an array whose last axis has the model's inputs, in order."""
    names = model.input_names
    try:
        if hasattr(settings, "keys"):
            model.build_settings_array([dict.fromkeys(map(str, settings.keys()), 0)], lambda _: "")
            columns = (np.asarray(settings[name], np.float64) for name in names)
            return np.stack(np.broadcast_arrays(*columns), axis=-1)
        if isinstance(settings, Sequence) and all(isinstance(row, Mapping) for row in settings):
            return model.build_settings_array(settings, lambda index: f"Row {index}: ")
        values = np.asarray(settings, np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"settings must be numbers, in arrays of compatible shapes: {error}"
        ) from error
    if values.shape[-1:] != (len(names),):
        raise InputError(
            f"settings has the shape {values.shape}, but its last axis must be {', '.join(names)}."
        )
    return values
