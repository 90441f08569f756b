"""The settings that a search may use, and a line search over them."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from meltwatch.core.errors import InputError
from meltwatch.models.depth.card import DepthInput, FloatArray
from meltwatch.models.depth.model import DepthModel, round_significant

type Bounds = Mapping[str, tuple[float | None, float | None]]
"""The minimum and the maximum by input name. None keeps the measured limit."""
type CostFunction = Callable[[FloatArray], FloatArray]
"""Maps settings (rows, inputs) to costs (rows,)."""

SETTING_DIGIT_COUNT = 4
LINE_OFFSETS = np.linspace(-1, 1, 7)
"""The trial positions of a line search, relative to its current centre and radius."""
LINE_REFINEMENTS = 8


class SearchSpace:
    """The measured ranges, restricted to `bounds`, and to one value for each input in `fixed`.

    A point is a row in the unit cube, which `convert_to_settings` maps to these ranges.
    """

    def __init__(
        self, model: DepthModel, fixed: Mapping[str, float], bounds: Bounds | None = None
    ) -> None:
        bounds = bounds or {}
        model.check_fixed_inputs(fixed)
        model.check_input_names(bounds)
        self._model, inputs = model, model.card.inputs
        self.low, self.high = np.transpose(
            [
                _restrict_range(entry, fixed.get(entry.name), *bounds.get(entry.name, (None, None)))
                for entry in inputs
            ]
        )
        self.is_variable = self.low < self.high
        self.is_integer = np.array([entry.role == "passes" for entry in inputs])
        self._is_positive = self.low > 0
        self._start, self._stop = self._transform_settings(np.array([self.low, self.high]))
        magnitudes = np.maximum(np.abs(self.low), np.abs(self.high))
        ratios = magnitudes / np.where(self.is_variable, self.high - self.low, np.inf)
        # A range that is narrow for its magnitude, such as 150.0 to 150.4, needs more digits.
        self.digit_counts = SETTING_DIGIT_COUNT + np.floor(np.log10(np.maximum(ratios, 1)))
        # The depth has one crossing along a monotone input, and the speed sets the machining time.
        self._line_axis = max(
            range(len(inputs)),
            key=lambda index: (
                bool(self.is_variable[index]),
                inputs[index].role != "passes",
                inputs[index].direction != "free",
                inputs[index].role == "speed",
            ),
        )

    def convert_to_settings(self, points: FloatArray) -> FloatArray:
        """Map `points` to settings, rounded to integers or to `digit_counts` significant digits.

        Positive ranges are mapped logarithmically, because depth approximates a power law.
        """
        values = self._start + (self._stop - self._start) * points
        values = np.where(self._is_positive, np.exp(values * self._is_positive), values)
        rounded = round_significant(values, self.digit_counts)
        values = np.where(self.is_integer, np.rint(values), rounded).clip(self.low, self.high)
        return np.where(points <= 0, self.low, np.where(points >= 1, self.high, values))

    def sample_points(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return the deepest corner, the shallowest corner, and `count` - 2 random points."""
        # Clipping puts many points on the cube's faces, where an optimum usually is.
        points = rng.uniform(-0.3, 1.3, (count, len(self.low))).clip(0, 1)
        points[0] = [entry.direction != "decreasing" for entry in self._model.card.inputs]
        points[1] = 1 - points[0]
        return points

    def get_measured_points(self, depth: float, count: int) -> FloatArray:
        """Return the `count` grooves nearest to `depth`, projected onto this space."""
        rows = np.argsort(np.abs(np.subtract(self._model.card.depths, depth)), kind="stable")
        settings = self._model.measured_settings[rows[:count]].clip(self.low, self.high)
        ranges = np.where(self._stop > self._start, self._stop - self._start, np.inf)
        points: FloatArray = (self._transform_settings(settings) - self._start) / ranges
        return points

    def search_lines(
        self, points: FloatArray, compute_costs: CostFunction, scan_size: int = 13
    ) -> tuple[FloatArray, FloatArray]:
        """Minimize along one input from each of `points`. Return the minimizers and their costs.

        Each line is scanned at `scan_size` positions and at its own point, and then refined.
        """
        axis, line_indices = self._line_axis, np.arange(len(points))
        scan_positions = np.tile(np.linspace(0, 1, scan_size), (len(points), 1))
        positions, radius = np.column_stack([points[:, axis], scan_positions]), 1 / (scan_size - 1)
        for _ in range(LINE_REFINEMENTS + 1):
            trials = np.repeat(points[:, None], positions.shape[1], axis=1)
            trials[..., axis] = positions
            settings = self.convert_to_settings(trials.reshape(-1, points.shape[1]))
            costs = compute_costs(settings).reshape(positions.shape)
            points = trials[line_indices, costs.argmin(axis=1)]
            positions = np.clip(points[:, [axis]] + radius * LINE_OFFSETS, 0, 1)
            radius /= len(LINE_OFFSETS) // 2
        return points, costs.min(axis=1)

    def _transform_settings(self, settings: FloatArray) -> FloatArray:
        return np.where(self._is_positive, np.log(np.maximum(settings, 1e-300)), settings)


def _restrict_range(
    model_input: DepthInput, fixed_value: float | None, minimum: float | None, maximum: float | None
) -> tuple[float, float]:
    """Return the part of the measured range, or `fixed_value`, that is within the bounds."""
    lower = -math.inf if minimum is None else minimum
    upper = math.inf if maximum is None else maximum
    bounds_text = f"The bounds of {model_input.name}, {lower:.12g} to {upper:.12g},"
    if not lower <= upper:
        raise InputError(f"{bounds_text} are empty. The minimum must not exceed the maximum.")
    if fixed_value is not None:
        if not lower <= fixed_value <= upper:
            raise InputError(
                f"{bounds_text} exclude its fixed value {fixed_value:.12g}. Remove one of the two."
            )
        return fixed_value, fixed_value
    # The outer clamps keep a bound that exceeds the measured range only by its rounding.
    low = min(max(model_input.low, lower), upper)
    high = max(min(model_input.high, upper), lower)
    accepted_low, accepted_high = model_input.accepted_range
    if low < accepted_low or high > accepted_high:
        raise InputError(
            f"{bounds_text} exclude the measured range of {model_input.format_range()}. Widen them."
        )
    if model_input.role == "passes":
        low, high = float(math.ceil(low)), float(math.floor(high))
        if low > high:
            raise InputError(f"{bounds_text} contain no whole number. Widen them.")
    return low, high
