"""Searches a depth model's measured range: the fastest settings for a depth, and depth maps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from meltwatch.core.errors import InputError
from meltwatch.models.depth.card import FloatArray, InputRole, format_quantity
from meltwatch.models.depth.model import DEPTH_DIGIT_COUNT, DepthModel, round_significant
from meltwatch.models.depth.search_space import Bounds, CostFunction, SearchSpace

MAP_GRID_SIZE = 41
LINES_PER_ROUND = 48
SINGLE_LINE_SCAN_SIZE = 1025
REFINEMENT_ROUNDS = ((0.3, 8), (0.15, 8), (0.06, 4), (0.02, 2), (0.005, 1))
"""Each round's standard deviation, as a fraction of the ranges, and how many of the best points it
perturbs."""
EXTRA_DIGIT_COUNT = 3
WIDE_INTERVAL_COST, WRONG_DEPTH_COST = 1e4, 2e4
"""Added to the logarithmic costs, so that each kind of miss costs more than any better result."""
TIME_EXPONENTS: dict[InputRole | None, int] = {"speed": -1, "passes": 1, None: 0}
"""The machining time is proportional to passes / speed."""


@dataclass(frozen=True)
class DepthSolution:
    """The best settings, with their predicted depth and its 90% interval."""

    parameters: dict[str, float]
    depth: float
    low: float
    high: float
    reason: str | None
    """None if the settings are feasible. Otherwise they are the nearest, and this explains why."""


@dataclass(frozen=True)
class _DepthTarget:
    model: DepthModel
    depth: float
    tolerance: float

    def compute_costs(self, settings: FloatArray) -> FloatArray:
        """Rank feasible settings by time, then those of the right depth by interval, then the rest.

        The feasible settings are a subset of those of the right depth, so the cost leads to them.
        """
        card = self.model.card
        # A very large target would make all errors equal in floating point.
        errors = np.abs(
            self.model.predict_depths(settings) - min(self.depth, 1e3 * max(card.depths))
        )
        costs: FloatArray = WRONG_DEPTH_COST + np.log(errors + 1e-300)
        is_near = errors <= self.tolerance
        _, low, high = self.model.predict_intervals(settings[is_near])
        max_errors = np.maximum(self.depth - low, high - self.depth)
        time_exponents = [TIME_EXPONENTS[entry.role] for entry in card.inputs]
        log_times = np.log(np.maximum(settings[is_near], 1e-30)) @ time_exponents
        # Among equally fast settings, prefer the largest margin to the tolerance.
        costs[is_near] = np.where(
            max_errors <= self.tolerance,
            log_times + 1e-6 * max_errors / (max_errors + self.tolerance),
            WIDE_INTERVAL_COST + np.log(max_errors + 1e-300),
        )
        return costs


def solve_settings(
    model: DepthModel,
    target_depth: float,
    tolerance: float,
    fixed: Mapping[str, float],
    bounds: Bounds | None = None,
) -> DepthSolution:
    """Find the fastest settings whose whole interval is within `target_depth` ± `tolerance`.

    The inputs named in `fixed` keep those values, and those in `bounds` stay within them. If no
    speed or passes input is variable, the result is the settings whose interval is best centred on
    `target_depth`.
    """
    space, target = SearchSpace(model, fixed, bounds), _DepthTarget(model, target_depth, tolerance)
    settings = _find_minimum(space, target.compute_costs, target_depth)
    reason = None
    if _compute_required_tolerance(target, settings) > tolerance:
        reason = find_range_error(model, space, target_depth, tolerance)
        if reason is None:
            # The feasible region may be narrower than the step between rounded settings.
            space.digit_counts += EXTRA_DIGIT_COUNT
            precise_settings = _find_minimum(space, target.compute_costs, target_depth)
            if _compute_required_tolerance(target, precise_settings) <= tolerance:
                settings = precise_settings
            else:
                reason = _explain_tolerance(target, space, settings)
    depth, low, high = (float(values[0]) for values in model.predict_intervals(settings))
    parameters = dict(zip(model.input_names, settings[0].tolist(), strict=True))
    return DepthSolution(parameters, depth, low, high, reason)


def find_range_error(
    model: DepthModel, space: SearchSpace, target_depth: float, tolerance: float
) -> str | None:
    """Return a message if all depths in `space` miss `target_depth` ± `tolerance` on one side."""
    sampled_settings = space.convert_to_settings(space.sample_points(64, np.random.default_rng(0)))
    sampled_errors = model.predict_depths(sampled_settings) - target_depth
    if sampled_errors.min() <= tolerance and sampled_errors.max() >= -tolerance:
        return None
    sign = float(np.sign(sampled_errors[0]))
    settings = _find_minimum(space, lambda rows: sign * model.predict_depths(rows), target_depth)
    extreme_depth, unit = float(model.predict_depths(settings)[0]), model.card.unit
    if sign * (extreme_depth - target_depth) <= tolerance:
        return None
    is_restricted = (space.low > model.low).any() or (space.high < model.high).any()
    return (
        f"{format_quantity(target_depth, unit)} is too {'shallow' if sign > 0 else 'deep'}: the "
        f"nearest depth within the {'allowed' if is_restricted else 'measured'} range is "
        f"{format_quantity(extreme_depth, unit)}. "
        f"{'Fix or bound fewer inputs, or measure' if is_restricted else 'Measure'} grooves over a "
        "wider range."
    )


def compute_depth_map(
    model: DepthModel, axes: tuple[str, str], fixed: Mapping[str, float]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the grid values x and y of the two inputs in `axes`, and the depths, indexed [y, x].

    `fixed` must give the value of every other input.
    """
    model.check_input_names(axes)
    if axes[0] == axes[1]:
        raise InputError(f"The map needs two different inputs, but x and y are both {axes[0]}.")
    columns = [model.input_names.index(name) for name in axes]
    parameters = {**fixed, **{model.input_names[column]: model.low[column] for column in columns}}
    base_settings = model.build_settings_array([parameters], lambda _: "")
    model.check_fixed_inputs(parameters)
    x, y = (np.linspace(model.low[column], model.high[column], MAP_GRID_SIZE) for column in columns)
    settings = np.repeat(base_settings, MAP_GRID_SIZE**2, axis=0)
    settings[:, columns] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    depths = round_significant(model.predict_depths(settings), DEPTH_DIGIT_COUNT)
    return x, y, depths.reshape(MAP_GRID_SIZE, MAP_GRID_SIZE)


def _find_minimum(space: SearchSpace, compute_costs: CostFunction, depth: float) -> FloatArray:
    """Return the settings (1, inputs) of least cost, by a seeded random search with line searches.

    The grooves nearest to `depth` are among the starting points, since intervals are narrow there.
    """
    rng = np.random.default_rng(0)
    points = space.sample_points(2 * LINES_PER_ROUND, rng)
    if space.is_variable.sum() <= 1:
        points, _ = space.search_lines(points[:1], compute_costs, SINGLE_LINE_SCAN_SIZE)
        return space.convert_to_settings(points)
    points = np.vstack([points, space.get_measured_points(depth, LINES_PER_ROUND)])
    points, costs = space.search_lines(points, compute_costs)
    for scale, parent_count in REFINEMENT_ROUNDS:
        parents = points[np.unique(costs, return_index=True)[1][:parent_count]]
        points = np.resize(parents, (LINES_PER_ROUND, parents.shape[1]))
        points[len(parents) :] += rng.normal(0, scale, points[len(parents) :].shape)
        points, costs = space.search_lines(points.clip(0, 1), compute_costs)
    return space.convert_to_settings(points[[costs.argmin()]])


def _compute_required_tolerance(target: _DepthTarget, settings: FloatArray) -> float:
    _, low, high = target.model.predict_intervals(settings)
    return float(max(target.depth - low[0], high[0] - target.depth))


def _explain_tolerance(target: _DepthTarget, space: SearchSpace, settings: FloatArray) -> str:
    """Explain why `settings` (1, inputs) miss a target that is within the range of depths."""
    card = target.model.card
    depth, _, high = target.model.predict_intervals(settings)
    # The factor ensures that rounding to 3 digits does not understate the required tolerance.
    required_tolerance = 1.005 * _compute_required_tolerance(target, settings)
    remedy = "Increase the tolerance, or measure more grooves."
    is_pass_count_variable = (space.is_integer & space.is_variable).any()
    if is_pass_count_variable and abs(depth[0] - target.depth) > target.tolerance:
        remedy = "The passes must be a whole number. Increase the tolerance, or vary another input."
    elif high[0] - depth[0] > 1.2 * card.interval.compute_half_width(depth)[0]:
        remedy = "No groove was measured near them. Measure one there, or increase the tolerance."
    return (
        f"The tolerance is too tight. The nearest settings give "
        f"{format_quantity(depth[0], card.unit)}, but their 90% interval needs a tolerance of "
        f"±{format_quantity(required_tolerance, card.unit, 3)}, not "
        f"±{format_quantity(target.tolerance, card.unit)}. {remedy}"
    )
