"""Loads a depth model, validates process settings and predicts depths."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meltwatch.core.errors import InputError
from meltwatch.models.depth.card import DepthCard, FloatArray
from meltwatch.models.depth.design_variance import DesignVariance
from meltwatch.models.directory import (
    BUNDLED_DIRECTORY,
    CARD_FILE_NAME,
    read_card,
    verify_onnx_file,
)
from meltwatch.models.session import open_session

ONNX_FILE_NAME = "depth.onnx"
EXAMPLE_TABLE = BUNDLED_DIRECTORY / "wc-grooves.csv"
BATCH_SIZE = 128
"""Rows per inference call. It bounds memory use, and keeps the hidden layer in the CPU cache."""
DEPTH_DIGIT_COUNT = 6
MAX_EXTRAPOLATION_FACTOR = 1000
"""An extrapolated depth is refused above this multiple of the greatest measured depth."""


class DepthPrediction(NamedTuple):
    """One value per row of settings. `low` and `high` bound the 90% prediction interval."""

    depth: FloatArray
    low: FloatArray
    high: FloatArray


def round_significant(values: FloatArray, digits: int | FloatArray) -> FloatArray:
    """Round to `digits` significant digits. The rounding is monotone."""
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.abs(values) + 1e-30)))
    rounded: FloatArray = np.rint(values * scale) / scale
    return rounded


def resolve_model_directory(path: Path | str) -> Path:
    """Return `path`, or the bundled model's directory for "wc", unless ./wc is a model."""
    if str(path) == "wc" and not Path(path, CARD_FILE_NAME).exists():
        return BUNDLED_DIRECTORY / "wc"
    return Path(path)


class DepthModel:
    """A validated depth model, named after its directory.

    `path` is the directory, or "wc" for the bundled model.
    Arrays of settings have the shape (rows, inputs), with the inputs in the card's order.
    """

    def __init__(self, path: Path | str) -> None:
        directory = resolve_model_directory(path)
        self.name = directory.absolute().name
        self.card = read_card(directory, DepthCard)
        onnx_path = directory / ONNX_FILE_NAME
        verify_onnx_file(onnx_path, self.card.sha256)
        self._session = open_session(onnx_path)
        self.input_names = [model_input.name for model_input in self.card.inputs]
        onnx_input_count = self._session.get_inputs()[0].shape[1]
        if onnx_input_count != len(self.input_names):
            raise InputError(
                f"{onnx_path} takes {onnx_input_count} inputs, but {CARD_FILE_NAME} lists "
                f"{len(self.input_names)}. Fit the model again."
            )
        self.low = np.array([model_input.low for model_input in self.card.inputs])
        self.high = np.array([model_input.high for model_input in self.card.inputs])
        self._accepted_low, self._accepted_high = np.transpose(
            [model_input.accepted_range for model_input in self.card.inputs]
        )
        self._is_pass_count = np.array([entry.role == "passes" for entry in self.card.inputs])
        self.measured_settings = np.array(self.card.settings)
        self.design_variance = DesignVariance(self.measured_settings)

    def predict_depths(self, settings: FloatArray) -> FloatArray:
        """Return the unrounded depths for finite `settings`, without checking their range."""
        depths = np.empty(len(settings))
        for start in range(0, len(settings), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            depths[batch] = self._session.run(["depth"], {"settings": settings[batch]})[0]
        return depths

    def predict_intervals(self, settings: FloatArray) -> DepthPrediction:
        """Return the depths and their intervals, rounded to six significant digits."""
        depths = self.predict_depths(settings)
        excess_deviations = self.design_variance.compute_excess_deviations(settings)
        low, high = self.card.interval.compute_bounds(depths, excess_deviations)
        return DepthPrediction(*round_significant(np.array([depths, low, high]), DEPTH_DIGIT_COUNT))

    def check_range(
        self,
        settings: FloatArray,
        *,
        extrapolate: bool,
        format_location: Callable[[int], str],
        remedy: str,
    ) -> NDArray[np.bool_]:
        """Return a mask of the rows that are outside the measured range.

        Even with `extrapolate`, InputError is raised for a fractional pass count, for a value of 0
        or less in an input that was measured only above 0, and for an implausibly large depth.

        Args:
            settings: The rows to check.
            extrapolate: If false, the first such row raises InputError.
            format_location: Returns the error message's prefix for a row index.
            remedy: The error message's last sentence.
        """
        self._check_domain(settings, format_location)
        is_outside = (settings < self._accepted_low) | (settings > self._accepted_high)
        row_mask: NDArray[np.bool_] = np.logical_or.reduce(is_outside, axis=1)
        if not row_mask.any():
            return row_mask
        if extrapolate:
            max_depth = MAX_EXTRAPOLATION_FACTOR * max(self.card.depths)
            is_outside[row_mask] &= self.predict_depths(settings[row_mask])[:, None] > max_depth
            remedy = (
                f"The extrapolated depth is over {MAX_EXTRAPOLATION_FACTOR} times the greatest "
                "measured depth. Check the value and its unit."
            )
        if is_outside.any():
            row, column = np.argwhere(is_outside)[0]
            message = self.card.inputs[column].format_range_error(settings[row, column])
            raise InputError(f"{format_location(row)}{message} {remedy}")
        return row_mask

    def check_fixed_inputs(self, fixed: Mapping[str, float]) -> None:
        """Raise InputError for an unknown name, or for a value that `check_range` refuses."""
        self.check_input_names(fixed)
        self.check_range(
            np.array([[fixed.get(entry.name, entry.low) for entry in self.card.inputs]]),
            extrapolate=False,
            format_location=lambda _: "",
            remedy="Choose a value within it.",
        )

    def _check_domain(self, settings: FloatArray, format_location: Callable[[int], str]) -> None:
        violations = {
            "a whole number": self._is_pass_count & (settings != np.rint(settings)),
            "greater than 0": (self.low > 0) & (settings <= 0),
        }
        for requirement, is_invalid in violations.items():
            if is_invalid.any():
                row, column = np.argwhere(is_invalid)[0]
                model_input = self.card.inputs[column]
                raise InputError(
                    f"{format_location(row)}{model_input.name} is {settings[row, column]:.12g}, "
                    f"but must be {requirement}. Choose a value in the measured range of "
                    f"{model_input.format_range()}."
                )

    def build_settings_array(
        self, parameter_sets: Sequence[Mapping[str, float]], format_location: Callable[[int], str]
    ) -> FloatArray:
        """Convert mappings from input name to value into rows. Each must name exactly the inputs.

        `format_location` returns the error message's prefix for an index into `parameter_sets`.
        """
        expected_names = set(self.input_names)
        for index, parameters in enumerate(parameter_sets):
            if parameters.keys() != expected_names:
                location = format_location(index)
                self.check_input_names(parameters, location)
                missing = ", ".join(name for name in self.input_names if name not in parameters)
                raise InputError(f"{location}The model {self.name} also needs {missing}.")
        rows = [[parameters[name] for name in self.input_names] for parameters in parameter_sets]
        return np.array(rows, dtype=np.float64).reshape(-1, len(expected_names))

    def check_input_names(self, names: Collection[str], location: str = "") -> None:
        """Raise InputError, prefixed with `location`, if any of `names` is not an input."""
        if unknown_names := [name for name in names if name not in self.input_names]:
            raise InputError(
                f"{location}The model {self.name} has no input {unknown_names[0][:80]!r}. "
                f"Its inputs are {', '.join(self.input_names)}."
            )
