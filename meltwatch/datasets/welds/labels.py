"""Reads and writes labels.csv, which assigns a label to frame intervals of each weld."""

import csv
import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from meltwatch.core.errors import InputError
from meltwatch.core.states import OFFLINE, UNKNOWN
from meltwatch.core.tables.reader import read_table

LABEL_COLUMNS = ("weld", "start", "end", "label")
_FORMULA_PREFIX = re.compile(r"'*[=+@-]")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LabelInterval:
    """The frames from `start` to `end`, both inclusive, and their label."""

    start: int
    end: int
    label: str


@dataclass(frozen=True, slots=True)
class LabelRow:
    """A row of labels.csv, not yet checked against its recording."""

    row_number: int
    weld_name: str
    start: int
    end: int | None
    """None means the weld's last frame."""
    label: str


def normalize_label(text: str) -> str:
    """Return the canonical spelling: "Not penetrated" and "not-penetrated" give not_penetrated."""
    folded = unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")
    return re.sub(r"(?<=[^\s_-])[\s_-]+(?=[^\s_-])", "_", folded)


def parse_class_name(text: str, location: str) -> str:
    """Normalize a label. An empty or reserved one raises InputError, prefixed with `location`."""
    label = normalize_label(text)
    if label in (UNKNOWN, OFFLINE, ""):
        raise InputError(
            f"{location}: {text!r} cannot be a label, because it is empty or a reserved state. "
            "Leave those frames unlabelled, or choose another class name."
        )
    return label


def read_labels(path: Path) -> list[LabelRow]:
    """Read a labels file, and validate each row independently of the others."""
    table = read_table(path, LABEL_COLUMNS)
    weld_column, start_column, end_column, label_column = map(table.get_column_index, LABEL_COLUMNS)
    starts, ends = table.parse_numbers(start_column), table.parse_numbers(end_column)
    label_rows = []
    for row, start, end in zip(table.rows, starts, ends, strict=True):
        location = f"{path}, row {row.number}"
        if not row.cells[weld_column]:
            raise InputError(f"{location} names no weld. Give the recording's name in every row.")
        if not row.cells[label_column]:
            raise InputError(f"{location} has no label. Add one, or remove the row.")
        label_rows.append(
            LabelRow(
                row_number=row.number,
                weld_name=_unescape_name(row.cells[weld_column]),
                start=_validate_frame_number(row.cells[start_column], start, location) or 0,
                end=_validate_frame_number(row.cells[end_column], end, location),
                label=parse_class_name(_unescape_name(row.cells[label_column]), location),
            )
        )
    if not label_rows:
        raise InputError(f"{path} has no labels. Add rows of {','.join(LABEL_COLUMNS)}.")
    if not all(row.weld_name.isascii() and row.label.isascii() for row in label_rows):
        for warning in table.get_encoding_warnings():
            logger.warning("Warning: %s", warning)
    return label_rows


def merge_label_rows(rows: Iterable[LabelRow], frame_count: int, path: Path) -> list[LabelInterval]:
    """Convert one weld's rows to sorted, disjoint intervals.

    Overlapping rows are merged if their labels are equal, and raise InputError otherwise.
    `path` names the labels file in error messages.
    """
    intervals: list[LabelInterval] = []
    last_row_number = 0  # The row that set the end of intervals[-1].
    for row in sorted(rows, key=lambda row: row.start):
        end = _resolve_end_frame(row, frame_count, path)
        if not intervals or row.start > intervals[-1].end:
            intervals.append(LabelInterval(row.start, end, row.label))
            last_row_number = row.row_number
        elif row.label != intervals[-1].label:
            raise InputError(
                f"{path}: frame {row.start} of {row.weld_name} is {intervals[-1].label} in row "
                f"{last_row_number} and {row.label} in row {row.row_number}. Correct one of them; "
                "a row includes its end frame."
            )
        elif end > intervals[-1].end:
            intervals[-1] = LabelInterval(intervals[-1].start, end, row.label)
            last_row_number = row.row_number
    return intervals


def group_frame_labels(frame_labels: Sequence[str]) -> list[LabelInterval]:
    """Run-length encode a sequence with one label per frame."""
    runs = (list(run) for _, run in groupby(range(len(frame_labels)), frame_labels.__getitem__))
    return [LabelInterval(run[0], run[-1], frame_labels[run[0]]) for run in runs]


def write_labels(path: Path, intervals_by_weld: Mapping[str, Sequence[LabelInterval]]) -> None:
    """Write a labels file. The keys of `intervals_by_weld` are the recordings' names."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(LABEL_COLUMNS)
        writer.writerows(
            (_escape_name(weld_name), interval.start, interval.end, _escape_name(interval.label))
            for weld_name, intervals in intervals_by_weld.items()
            for interval in intervals
        )


def _validate_frame_number(cell: str, value: float | None, location: str) -> int | None:
    """Return `value`, the number parsed from `cell`, as an integer; None if `cell` is blank."""
    if not cell:
        return None
    if value is None or value < 0 or not value.is_integer():
        raise InputError(
            f"{location}: {cell[:60]!r} is not a frame number. "
            "Give a non-negative integer, or leave it blank for the whole weld."
        )
    return int(value)


def _resolve_end_frame(row: LabelRow, frame_count: int, path: Path) -> int:
    """Return the row's last frame, after checking that its interval is within the recording."""
    end = frame_count - 1 if row.end is None else row.end
    location = f"{path}, row {row.row_number}"
    if max(row.start, end) >= frame_count:
        raise InputError(
            f"{location}: {row.weld_name} has no frame {max(row.start, end)}. "
            f"Its frames are 0 to {frame_count - 1}."
        )
    if end < row.start:
        raise InputError(f"{location} ends at {end}, before its start {row.start}.")
    return end


def _escape_name(name: str) -> str:
    """Prefix an apostrophe, reversibly, so that a spreadsheet does not run `name` as a formula."""
    return f"'{name}" if _FORMULA_PREFIX.match(name) else name


def _unescape_name(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA_PREFIX.match(cell) else cell
