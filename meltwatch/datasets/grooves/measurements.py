"""Reads a table of measured grooves for fitting a depth model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from meltwatch.core.errors import InputError
from meltwatch.core.tables.formats import Row
from meltwatch.core.tables.reader import Table, build_table, normalize_name, read_sheet
from meltwatch.datasets.grooves.columns import GrooveColumn, select_columns
from meltwatch.datasets.grooves.headings import (
    QUANTITY_KEYWORDS,
    convert_units,
    merge_units_row,
    parse_heading,
)
from meltwatch.datasets.grooves.matrix_layout import find_matrix_axis_row
from meltwatch.models.depth.card import DepthInput, Direction, FloatArray

MIN_DISTINCT_SETTINGS = 4
MAX_ROWS = 10_000
MAX_ABSOLUTE_VALUE = 1e15
DEFAULT_TOLERANCE_UM = 2.0
SUMMARY_LABELS = {"mean", "average", "avg", "median", "sum", "total", "sd", "std", "min", "max"}
FALSE_VALUES = {"", "no", "false", "0"}


@dataclass(frozen=True)
class GrooveDataset:
    """Process settings and the measured depths, with one row per groove."""

    inputs: list[DepthInput]
    settings: FloatArray
    """Shape (grooves, inputs), in the inputs' units."""
    depths: FloatArray
    row_numbers: list[int]
    """Each groove's row number in the file."""
    target: str
    """The heading of the depth column."""
    unit: str
    """The unit of `depths`; empty if the heading states none."""
    simulated: bool
    notes: list[str]
    """Sentences that report how the table was read and which rows were skipped."""


def read_grooves(
    path: Path,
    target: str | None = None,
    directions: Sequence[tuple[str, Direction]] = (),
    *,
    sheet: str | None = None,
    material: str | None = None,
) -> GrooveDataset:
    """Read a CSV, TSV or xlsx file with one row per groove.

    Args:
        path: The file.
        target: The name of the depth column. By default, it is identified by its heading.
        directions: The name and monotonic direction of each input column. By default, the
            inputs are fluence, frequency and speed.
        sheet: The title of the sheet to read, in a workbook.
        material: The value of the `material` column whose rows are used.
    """
    table, depth_column, input_columns = _read_groove_table(path, target, directions, sheet)
    rows, values, skipped_rows = _filter_rows(table, input_columns, depth_column, material)
    skip_notes = _describe_skipped_rows(skipped_rows)
    settings = np.array(
        [
            convert_units(values[column.index], column.source_unit, column.unit)
            for column in input_columns
        ]
    ).T
    depths = np.array(values[depth_column.index])
    _check_sufficient_data(path, settings, depths, skip_notes)
    inputs = [column.create_input(settings[:, index]) for index, column in enumerate(input_columns)]
    simulated_index = table.find_column_index("simulated")
    return GrooveDataset(
        inputs=inputs,
        settings=settings,
        depths=depths,
        row_numbers=[row.number for row in rows],
        target=depth_column.name,
        unit=depth_column.unit,
        simulated=simulated_index is not None
        and any(normalize_name(row.cells[simulated_index]) not in FALSE_VALUES for row in rows),
        notes=[
            f"Read {len(rows)} of {len(table.rows)} rows.",
            *skip_notes,
            *_describe_columns(table, depth_column, input_columns, inputs),
            *table.get_encoding_warnings(),
        ],
    )


def get_default_tolerance(grooves: GrooveDataset) -> float:
    """Return 2 µm in the depth's unit, or 2 if that unit is not a length."""
    if parse_heading(grooves.unit).unit_quantity != "depth":
        return DEFAULT_TOLERANCE_UM
    return convert_units([DEFAULT_TOLERANCE_UM], "µm", grooves.unit)[0]


def _read_groove_table(
    path: Path, target: str | None, directions: Sequence[tuple[str, Direction]], title: str | None
) -> tuple[Table, GrooveColumn, list[GrooveColumn]]:
    """Return the table, its depth column and its input columns."""
    keywords = [*([name for name, _ in directions] or QUANTITY_KEYWORDS), target or "depth"]
    sheet = read_sheet(path, keywords, title)
    axis_row = find_matrix_axis_row(sheet.rows)
    try:
        table = merge_units_row(build_table(sheet, keywords))
        depth_column, input_columns = select_columns(table, target, directions)
    except InputError as error:
        if axis_row:
            raise _create_matrix_error(path, axis_row) from error
        raise
    # Below a merged "Depth" heading, only the matrix's first column would be read.
    if axis_row and any(row.number == axis_row.number for row in table.rows):
        raise _create_matrix_error(path, axis_row)
    if len(table.rows) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows. Average the replicates, or split it.")
    return table, depth_column, input_columns


def _create_matrix_error(path: Path, axis_row: Row) -> InputError:
    return InputError(
        f"{path} is a matrix, with one input down its rows and another across row "
        f"{axis_row.number}. One row for each groove is needed, with a column for each input and "
        "one for the depth. `meltwatch depth example` prints such a table."
    )


def _filter_rows(
    table: Table,
    input_columns: list[GrooveColumn],
    depth_column: GrooveColumn,
    material: str | None,
) -> tuple[list[Row], dict[int, list[float]], dict[str, list[int]]]:
    """Return the usable rows, their values by column index, and skipped row numbers by reason."""
    parsed_columns = {
        column.index: table.parse_numbers(column.index) for column in [*input_columns, depth_column]
    }
    other_material_rows = _find_other_material_rows(table, material)
    rows = []
    values: dict[int, list[float]] = {index: [] for index in parsed_columns}
    skipped_rows = defaultdict(list)
    for row_index, row in enumerate(table.rows):
        row_values = {index: column[row_index] for index, column in parsed_columns.items()}
        if row.number in other_material_rows:
            skipped_rows[f"the material is not {material}"].append(row.number)
        elif reason := _find_skip_reason(table, row, row_values, depth_column.index):
            skipped_rows[reason].append(row.number)
        else:
            rows.append(row)
            for index, value in row_values.items():
                values[index].append(value or 0.0)
    return rows, values, skipped_rows


def _find_skip_reason(
    table: Table, row: Row, row_values: Mapping[int, float | None], depth_index: int
) -> str | None:
    if normalize_name(next((cell for cell in row.cells if cell), "")) in SUMMARY_LABELS:
        return "the values are summary statistics"
    for index, value in row_values.items():
        name = table.columns[index]
        if value is None:
            return f"{name!r} is {'not a number' if row.cells[index] else 'blank'}"
        if abs(value) > MAX_ABSOLUTE_VALUE:
            return f"{name!r} exceeds {MAX_ABSOLUTE_VALUE:g} in magnitude"
        if index == depth_index and value < 0:
            return f"{name!r} is negative (depth is positive downwards)"
    return None


def _find_other_material_rows(table: Table, material: str | None) -> set[int]:
    """Return the numbers of the rows that are not of `material`. A model covers one material."""
    get_index = table.find_column_index if material is None else table.get_column_index
    index = get_index("material")
    if index is None:
        return set()
    names = {normalize_name(name): name for row in table.rows if (name := row.cells[index])}
    if material is None and len(names) < 2:
        return set()
    if material is None or normalize_name(material) not in names:
        message = (
            f"{table.path} contains the materials {', '.join(list(names.values())[:20])}, and a "
            "model covers one. Select one of them with --material."
        )
        raise InputError(" ".join([message, *table.get_encoding_warnings()]))
    selected_name = normalize_name(material)
    return {row.number for row in table.rows if normalize_name(row.cells[index]) != selected_name}


def _describe_skipped_rows(row_numbers_by_reason: Mapping[str, list[int]]) -> list[str]:
    sentences = []
    for reason, row_numbers in row_numbers_by_reason.items():
        runs = np.split(np.array(row_numbers), np.flatnonzero(np.diff(row_numbers) > 1) + 1)
        ranges = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
        noun = "rows" if len(row_numbers) > 1 else "row"
        sentences.append(f"Left out {len(row_numbers)} {noun} where {reason}: {noun} {ranges}.")
    return sentences


def _check_sufficient_data(
    path: Path, settings: FloatArray, depths: FloatArray, skip_notes: list[str]
) -> None:
    distinct_count = len(np.unique(settings, axis=0))
    if distinct_count < MIN_DISTINCT_SETTINGS:
        raise InputError(
            f"{path} has depths for {distinct_count} different settings; a fit needs "
            f"{MIN_DISTINCT_SETTINGS}. {' '.join(skip_notes) or 'Measure more grooves.'}"
        )
    if np.ptp(depths) == 0:
        raise InputError(f"Every depth in {path} is {depths[0]:g}. Check the column (--target).")


def _describe_columns(
    table: Table,
    depth_column: GrooveColumn,
    input_columns: list[GrooveColumn],
    inputs: list[DepthInput],
) -> list[str]:
    notes = [f"The depth is {depth_column.name!r}{'' if depth_column.unit else ', with no unit'}."]
    for column, model_input in zip(input_columns, inputs, strict=True):
        heading = table.columns[column.index]
        source = "" if heading == column.name else f", from {heading!r}"
        value_range = f"{model_input.low:g} to {model_input.high:g} {column.unit}".strip()
        notes.append(f"Input {column.name!r}{source}: {value_range}, {column.direction}.")
    used_indices = {column.index for column in [depth_column, *input_columns]}
    unused_names = [
        name for index, name in enumerate(table.columns) if name and index not in used_indices
    ]
    if unused_names:
        notes.append(f"Columns not used: {', '.join(unused_names)}.")
    return notes
