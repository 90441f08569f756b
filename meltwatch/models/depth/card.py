"""The schema of a depth model's `card.json`. Field names are the stored JSON keys."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from meltwatch.core.schema import StrictModel

type FloatArray = NDArray[np.float64]
# With `type` statements, pydantic would publish these as separate OpenAPI schemas.
Direction = Literal["increasing", "decreasing", "free"]
DepthMethod = Literal["monotone", "paper"]
InputRole = Literal["speed", "passes"]

MAX_INPUTS = 16
MIN_R2 = 0.5
RANGE_LIMIT_TOLERANCE = 5e-6
"""The relative error of a range limit that is printed with six significant digits."""
DIRECTION_SIGNS: dict[Direction, float] = {"increasing": 1.0, "decreasing": -1.0, "free": 0.0}


def format_quantity(value: float, unit: str, digits: int = 4) -> str:
    """Return `value`, rounded to `digits` significant digits, followed by `unit`."""
    return f"{float(f'{value:.{digits}g}'):.12g} {unit}".strip()


class DepthInput(StrictModel):
    """A process setting and its measured range."""

    name: str
    unit: str
    direction: Direction
    """The monotonicity of the depth in this input."""
    low: float
    high: float
    role: InputRole | None = None
    """The input's part in the machining time, passes / speed, which the solver minimizes."""

    @property
    def accepted_range(self) -> tuple[float, float]:
        """The measured range, extended to include its limits as they are printed."""
        return (
            self.low - RANGE_LIMIT_TOLERANCE * abs(self.low),
            self.high + RANGE_LIMIT_TOLERANCE * abs(self.high),
        )

    def format_range(self) -> str:
        return f"{self.low:.12g} to {format_quantity(self.high, self.unit, 12)}"

    def format_range_error(self, value: float) -> str:
        return f"{self.name} is {value:.12g}, outside the measured range of {self.format_range()}."


class IntervalWidening(StrictModel):
    """The half-width that unmeasured settings add: scale · (depth + offset) · excess deviation.

    `DesignVariance` computes the excess deviation, which grows with the distance from the data.
    """

    scale: NonNegativeFloat
    offset: PositiveFloat


class IntervalParameters(StrictModel):
    """A 90% prediction interval.

    Its half-width is scale · (depth + offset)^power, combined in quadrature with `widening`.
    """

    scale: NonNegativeFloat
    offset: PositiveFloat
    power: float = Field(ge=0, le=1)
    widening: IntervalWidening | None = None
    """None in a version 1 card."""

    def compute_half_width(self, depth: FloatArray) -> FloatArray:
        """Return the half-width near measured settings."""
        return self.scale * (np.maximum(depth, 0) + self.offset) ** self.power

    def compute_bounds(
        self, depth: FloatArray, excess_deviation: FloatArray | float = 0.0
    ) -> tuple[FloatArray, FloatArray]:
        half_width = self.compute_half_width(depth)
        if self.widening:
            magnitude = self.widening.scale * (np.maximum(depth, 0) + self.widening.offset)
            half_width = np.hypot(half_width, magnitude * excess_deviation)
        # The lower bound is clipped at 0, except that it includes a negative prediction, which
        # the method "paper" can produce.
        return np.maximum(depth - half_width, np.minimum(depth, 0)), depth + half_width


class DepthAccuracy(StrictModel):
    """Cross-validated accuracy, on settings that were held out of the fit."""

    r2: float
    rmse: float
    within_tolerance: float
    """The fraction of predictions whose error is within the card's tolerance."""

    def get_warnings(self) -> list[str]:
        """Return a warning if R² is below MIN_R2."""
        warning = (
            f"The cross-validated R² is {self.r2:.2f}, below {MIN_R2}. Do not plan with this "
            "model: check for a missing input, a wrong direction or mistyped rows."
        )
        return [warning] if self.r2 < MIN_R2 else []


class DepthCard(StrictModel):
    """A depth model's inputs, prediction interval, accuracy and training data."""

    format: Literal["meltwatch-depth"] = "meltwatch-depth"
    version: Literal[1, 2] = 2
    sha256: str
    """The digest of the ONNX file."""
    method: DepthMethod
    recipe: str
    """A description of the method and its hyperparameters."""
    inputs: list[DepthInput] = Field(min_length=1, max_length=MAX_INPUTS)
    target: str
    unit: str
    tolerance: PositiveFloat
    simulated: bool
    interval: IntervalParameters
    accuracy: DepthAccuracy
    warnings: list[str]
    settings: list[list[float]]
    depths: list[float] = Field(min_length=1)

    def get_critical_warnings(self) -> list[str]:
        """Return the warnings that accompany every plan that is made with this model."""
        warnings = self.accuracy.get_warnings()
        if self.interval.widening is None:
            warnings.append(
                "This model's intervals are too narrow far from its measured grooves, because it "
                "has card version 1. Fit it again with `meltwatch depth fit`."
            )
        return warnings

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len({model_input.name for model_input in self.inputs}) < len(self.inputs):
            raise ValueError("inputs must have unique names")
        if any(model_input.low > model_input.high for model_input in self.inputs):
            raise ValueError("an input's low must not exceed its high")
        if [len(row) for row in self.settings] != [len(self.inputs)] * len(self.depths):
            raise ValueError(
                f"settings must have shape ({len(self.depths)}, {len(self.inputs)}), "
                "to match depths and inputs"
            )
        return self
