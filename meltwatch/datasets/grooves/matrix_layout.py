"""Detects a matrix layout: one input down the rows, another across the columns, depths inside."""

import re

from meltwatch.core.tables.cells import parse_number_with_any_mark
from meltwatch.core.tables.formats import Row
from meltwatch.core.tables.reader import HEADER_SEARCH_ROWS, MAX_COLUMNS

MIN_AXIS_VALUES = 2
_AXIS_VALUE = re.compile(r"(?P<prefix>|\D*[=:@] ?|\D* )\d[\d.,]*(?: ?[^\W\d]\S*| ?[%°])?")
"""A value on an axis: "10", "10 mm/s", "v=10" or "Speed 10 mm/s"."""
_REPLICATE_HEADING = re.compile(r"\D+ 1")
"""The first of "Depth 1", "Depth 2", ..., which number replicates and are not an axis."""


def find_matrix_axis_row(rows: list[Row]) -> Row | None:
    """Return the row that lists an input's values across the columns, or None if there is none."""
    for row_index, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        axis_columns = _find_axis_columns(row)
        if not axis_columns:
            continue
        # In a table with one row per groove, the first row of values has a heading above each.
        if any(all(_get_cells(above, axis_columns[:2])) for above in rows[:row_index]):
            continue
        body = rows[row_index + 1 : row_index + 1 + MIN_AXIS_VALUES]
        if len(body) == MIN_AXIS_VALUES and all(_is_body_row(row, axis_columns) for row in body):
            return row
    return None


def _get_cells(row: Row, column_indices: list[int]) -> list[str]:
    return [row.cells[index] if index < len(row.cells) else "" for index in column_indices]


def _find_axis_columns(row: Row) -> list[int]:
    """Return the indices of the distinct axis values that follow a blank or text corner cell."""
    matches = [_AXIS_VALUE.fullmatch(cell[:100]) for cell in row.cells[:MAX_COLUMNS]]
    values = {index: match for index, match in enumerate(matches) if match}
    indices = list(values)
    is_axis = (
        len({match[0] for match in values.values()}) == len(indices) >= MIN_AXIS_VALUES
        and indices[0] > 0
        and len({match["prefix"] for match in values.values()}) == 1
        and not _REPLICATE_HEADING.fullmatch(row.cells[indices[0]])
    )
    return indices if is_axis else []


def _is_body_row(row: Row, axis_columns: list[int]) -> bool:
    """Return whether `row` has a value of the other input, followed by at least one number."""
    row_label, *depths = _get_cells(row, [axis_columns[0] - 1, *axis_columns])
    return bool(_AXIS_VALUE.fullmatch(row_label[:100])) and any(
        parse_number_with_any_mark(cell) is not None for cell in depths
    )
