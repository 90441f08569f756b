"""Reads a table of process settings, and writes it as CSV with the predicted depths appended."""

import csv
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from meltwatch.core.errors import InputError
from meltwatch.core.tables.cells import escape_non_numeric_cell
from meltwatch.core.tables.reader import Table, normalize_name, read_table
from meltwatch.datasets.grooves.columns import find_columns_by_words
from meltwatch.datasets.grooves.headings import (
    QUANTITY_KEYWORDS,
    convert_units,
    get_quantity_column_index,
    merge_units_row,
    parse_heading,
)
from meltwatch.models.depth.card import DepthInput, FloatArray
from meltwatch.models.depth.model import DepthModel


def write_predictions(
    model: DepthModel, path: Path, output: TextIO, *, extrapolate: bool, sheet: str | None = None
) -> list[str]:
    """Write each row of the table at `path` with its depth and interval, and return warnings.

    Args:
        model: The depth model.
        path: A CSV, TSV or xlsx file with a column for each of the model's inputs.
        output: The stream that receives the CSV text.
        extrapolate: Whether rows outside the measured range are flagged instead of rejected.
        sheet: The title of the sheet to read, in a workbook.
    """
    keywords = [word for name in model.input_names for word in parse_heading(name).words]
    table = merge_units_row(read_table(path, keywords, sheet))
    indices = [_get_input_column_index(table, model_input) for model_input in model.card.inputs]
    input_values = {index: _parse_required_numbers(table, index) for index in indices}
    if len(input_values) < len(indices):
        raise InputError(f"{path} needs a column for each of {', '.join(model.input_names)}.")
    converted_columns = [
        convert_units(
            input_values[index], _get_source_unit(table, index, model_input), model_input.unit
        )
        for index, model_input in zip(indices, model.card.inputs, strict=True)
    ]
    settings = np.array(converted_columns).T.copy()
    is_extrapolated = model.check_range(
        settings,
        extrapolate=extrapolate,
        format_location=lambda row_index: f"{path}, row {table.rows[row_index].number}: ",
        remedy="Correct it, or pass --extrapolate.",
    )
    result_columns = _predict_columns(model, settings, is_extrapolated if extrapolate else None)
    _write_csv(output, table, input_values, result_columns)
    warnings = [*model.card.get_critical_warnings(), *table.get_encoding_warnings()]
    if is_extrapolated.any():
        warnings.append(f"Rows extrapolated: {is_extrapolated.sum()}. Their intervals are invalid.")
    return warnings


def write_settings(model: DepthModel, settings: FloatArray, output: TextIO) -> None:
    """Write `settings` (rows, inputs) as CSV, with the same columns as `write_predictions` adds."""
    result_columns = _predict_columns(model, settings, None)
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*map(escape_non_numeric_cell, model.input_names), *result_columns])
    for row, *results in zip(settings, *result_columns.values(), strict=True):
        writer.writerow([*(f"{value:.15g}" for value in row), *results])


def _predict_columns(
    model: DepthModel, settings: FloatArray, is_extrapolated: NDArray[np.bool_] | None
) -> dict[str, list[object]]:
    depth, low, high = (values.tolist() for values in model.predict_intervals(settings))
    columns = {"depth": depth, "depth_low": low, "depth_high": high}
    if is_extrapolated is not None:
        columns["extrapolated"] = np.where(is_extrapolated, "true", "false").tolist()
    if model.card.simulated:
        columns["simulated"] = ["true"] * len(depth)
    return columns


def _get_input_column_index(table: Table, model_input: DepthInput) -> int:
    """Match the input's full heading, else its words with another unit, else its quantity."""
    if (index := table.find_column_index(model_input.name)) is not None:
        return index
    expected = parse_heading(model_input.name)
    indices = find_columns_by_words(table, expected.words)
    if len(indices) == 1:
        return indices[0]
    if quantity := next(filter(expected.denotes_quantity, QUANTITY_KEYWORDS), None):
        return get_quantity_column_index(table, quantity, f"Name its column {model_input.name!r}.")
    return table.get_column_index(model_input.name)


def _get_source_unit(table: Table, column_index: int, model_input: DepthInput) -> str:
    """Return the column's unit, or raise InputError if it is not convertible to the input's."""
    name = table.columns[column_index]
    if normalize_name(name) == normalize_name(model_input.name):
        return model_input.unit
    heading = parse_heading(name)
    if heading.unit == model_input.unit or (
        heading.unit_quantity
        and heading.unit_quantity == parse_heading(model_input.unit).unit_quantity
    ):
        return heading.unit
    raise InputError(
        f"{table.path}: {name!r} has {heading.unit or 'no unit'}, but the model's input has "
        f"{model_input.unit or 'no unit'}. Use the fitted table's unit and the heading "
        f"{model_input.name!r}."
    )


def _parse_required_numbers(table: Table, column_index: int) -> list[float]:
    values = table.parse_numbers(column_index)
    if None in values:
        row = table.rows[values.index(None)]
        raise InputError(
            f"{table.path}, row {row.number}: {table.columns[column_index]!r} is "
            f"{row.cells[column_index][:40]!r}, not a number. Correct the row, or remove it."
        )
    return [value for value in values if value is not None]


def _write_csv(
    output: TextIO,
    table: Table,
    input_values: dict[int, list[float]],
    result_columns: dict[str, list[object]],
) -> None:
    """Write `table`, with normalized numbers in its input columns, and then `result_columns`."""
    header = [
        f"{name}_given" if normalize_name(name) in result_columns else name
        for name in table.columns
    ]
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*map(escape_non_numeric_cell, header), *result_columns])
    for row_index, row in enumerate(table.rows):
        cells = [
            f"{input_values[index][row_index]:.15g}"
            if index in input_values
            else escape_non_numeric_cell(cell)
            for index, cell in enumerate(row.cells)
        ]
        writer.writerow([*cells, *(values[row_index] for values in result_columns.values())])
