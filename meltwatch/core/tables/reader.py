"""Locates the header of a table, and gives access to its columns by name."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from meltwatch.core.errors import InputError
from meltwatch.core.tables.cells import (
    find_ambiguous_mark,
    find_decimal_marks,
    parse_number,
    parse_number_with_any_mark,
)
from meltwatch.core.tables.formats import (
    MAX_CELLS,
    MAX_FILE_BYTES,
    Row,
    is_workbook,
    iter_delimited_rows,
    read_workbook,
)
from meltwatch.core.text import decode_text

DELIMITERS = "\t;|, "
"""In order of increasing likelihood of occurring inside a cell. The first wins a tie."""
DELIMITER_SAMPLE_CHARACTERS = 50_000
HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 500


def normalize_name(name: str) -> str:
    """Remove case and punctuation from a heading or a cell: "Depth (µm)" gives "depth_um"."""
    text = unicodedata.normalize("NFKC", name).casefold().replace("μ", "u").replace("^", "")
    return "_".join(re.findall(r"[^\W_]+", text))


@dataclass(frozen=True)
class Sheet:
    """All non-empty rows of a text file or of one worksheet, including any title rows."""

    path: Path
    rows: list[Row]
    delimiter: str | None = None
    """None for a workbook."""
    is_unicode: bool = True


@dataclass(frozen=True)
class Table:
    """A header and the rows below it. Each row has one text cell per column."""

    path: Path
    columns: list[str]
    rows: list[Row]
    delimiter: str | None
    """None for a workbook."""
    is_unicode: bool
    """False if the file uses a legacy code page, which cannot be identified with certainty."""

    def find_column_index(self, name: str) -> int | None:
        """Return the index of the column `name`, ignoring case and punctuation, or None."""
        indices = [index for index, column in enumerate(self.columns) if column == name] or [
            index
            for index, column in enumerate(self.columns)
            if column and normalize_name(column) == normalize_name(name)
        ]
        if len(indices) > 1:
            raise InputError(f"{self.path} has {len(indices)} columns named {name!r}. Rename one.")
        return indices[0] if indices else None

    def get_column_index(self, name: str) -> int:
        """Like `find_column_index`, but raise InputError if the column is missing."""
        index = self.find_column_index(name)
        if index is None:
            raise InputError(f"{self.path} has no column {name!r}. {self.describe_columns()}")
        return index

    def describe_columns(self) -> str:
        """Return the list of column names, as a sentence for error messages."""
        names = ", ".join(repr(name[:60]) for name in self.columns if name)
        return " ".join([f"Its columns are: {names}.", *self.get_encoding_warnings()])

    def get_encoding_warnings(self) -> list[str]:
        """Return a warning if the file's non-ASCII text may have been decoded incorrectly."""
        if self.is_unicode:
            return []
        return [
            f"{self.path} is not Unicode, and was decoded as Windows-1252. "
            "If its text is garbled, save it as CSV UTF-8 or xlsx."
        ]

    def parse_numbers(self, column_index: int) -> list[float | None]:
        """Return a column's finite numbers, with None for each blank or non-numeric cell.

        A cell such as 1,200 takes the decimal mark of its column, else that of the table. If
        neither determines it, InputError is raised.
        """
        column_marks = find_decimal_marks(row.cells[column_index] for row in self.rows)
        return [self._parse_cell(row, column_index, column_marks) for row in self.rows]

    def _parse_cell(self, row: Row, column_index: int, column_marks: set[str]) -> float | None:
        cell = row.cells[column_index]
        mark = find_ambiguous_mark(cell)
        if mark is None:
            return parse_number_with_any_mark(cell)
        if mark == "." and self.delimiter is None:  # Numeric workbook cells always use a point.
            return parse_number(cell, mark)
        decimal_marks = column_marks or self._table_decimal_marks
        if mark in decimal_marks:
            return parse_number(cell, mark)
        if not column_marks:
            return parse_number(cell, *decimal_marks)
        raise InputError(
            f"{self.path}, row {row.number}: {cell} in {self.columns[column_index]!r} may mean "
            f"{cell.replace(mark, '')} or a number with decimals. "
            "Save the table with one decimal mark and no thousands separators."
        )

    @cached_property
    def _table_decimal_marks(self) -> set[str]:
        marks = find_decimal_marks(cell for row in self.rows for cell in row.cells)
        return marks or ({".", ","} if self.delimiter == ";" else {"."})


def read_table(path: Path, header_keywords: Sequence[str] = (), sheet: str | None = None) -> Table:
    """Read a CSV, TSV or xlsx file.

    Args:
        path: The file. Its content determines the format, not its extension.
        header_keywords: Words expected in the header. They distinguish it from title rows, and
            select the delimiter and the sheet.
        sheet: The title of the sheet to read, in a workbook.
    """
    return build_table(read_sheet(path, header_keywords, sheet), header_keywords)


def read_sheet(path: Path, header_keywords: Sequence[str], title: str | None) -> Sheet:
    """Read the rows of a file, without locating the header. See `read_table`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Split it.")
    keywords = [normalize_name(keyword) for keyword in header_keywords]
    if is_workbook(path):
        return Sheet(path, _select_worksheet(path, keywords, title))
    decoded = decode_text(path.read_bytes())
    if decoded is None:
        raise InputError(
            f"{path} is not text in Unicode or Windows-1252. Save it as CSV UTF-8 or xlsx."
        )
    sample = decoded.text[:DELIMITER_SAMPLE_CHARACTERS]
    try:
        delimiter = max(DELIMITERS, key=lambda option: _score_delimiter(sample, option, keywords))
        rows = list(iter_delimited_rows(decoded.text, delimiter, strict=True))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. Save it again as CSV.") from error
    return Sheet(path, rows, delimiter, decoded.is_unicode)


def _count_keyword_matches(row: Row, keywords: list[str]) -> int:
    """Return the number of keywords in `row`, counting at most one for each cell."""
    cells = [normalize_name(cell[:200]) for cell in row.cells[:MAX_COLUMNS]]
    return min(
        sum(any(keyword in cell for cell in cells) for keyword in keywords),
        sum(any(keyword in cell for keyword in keywords) for cell in cells),
    )


def _find_header(rows: list[Row], keywords: list[str]) -> Row:
    """Return the first row with the most keywords and, among those, the most text cells."""

    def score_row(row: Row) -> tuple[int, int]:
        text_cell_count = sum(
            parse_number_with_any_mark(cell) is None for cell in row.cells[:MAX_COLUMNS] if cell
        )
        return _count_keyword_matches(row, keywords) * (text_cell_count > 1), text_cell_count

    return max(rows[:HEADER_SEARCH_ROWS], key=score_row, default=Row(0, []))


def _score_delimiter(text: str, delimiter: str, keywords: list[str]) -> tuple[bool, int, bool]:
    """Return a sort key for `delimiter`.

    Its elements are: whether the header and most rows are split; the number of keywords in the
    header; and whether most rows have over two cells, which a decimal comma cannot explain.
    """
    rows = list(islice(iter_delimited_rows(text, delimiter), 2 * HEADER_SEARCH_ROWS))
    header = _find_header(rows, keywords)
    widths = [len(row.cells) for row in rows if row.number >= header.number]
    if delimiter == " ":  # Any text contains spaces, so require the same width in every row.
        return len(set(widths)) == 1 and min(len(widths), widths[0]) > 1, -1, False
    splits_rows = len(header.cells) > 1 and 2 * sum(width > 1 for width in widths) >= len(widths)
    has_wide_rows = 2 * sum(width > 2 for width in widths) > len(widths)
    return splits_rows, _count_keyword_matches(header, keywords), has_wide_rows


def _select_worksheet(path: Path, keywords: list[str], title: str | None) -> list[Row]:
    """Return the sheet named `title`, or else the only one with the most keyword matches."""
    sheets = read_workbook(path)
    if title is not None:
        if title not in sheets:
            raise InputError(f"{path} has no sheet {title!r}. Its sheets are {list(sheets)}.")
        return sheets[title]
    scores = {
        name: _count_keyword_matches(_find_header(rows, keywords), keywords)
        for name, rows in sheets.items()
        if rows
    }
    best_titles = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best_titles) > 1:
        raise InputError(f"{path} has tables on the sheets {best_titles}. Name or keep only one.")
    return sheets[best_titles[0]] if best_titles else []


def build_table(sheet: Sheet, header_keywords: Sequence[str]) -> Table:
    """Drop the rows above the header, and pad or trim the others to the header's width."""
    path, rows, delimiter = sheet.path, sheet.rows, sheet.delimiter
    if not rows:
        raise InputError(f"{path} is empty. It needs a header and rows below it.")
    header = _find_header(rows, [normalize_name(keyword) for keyword in header_keywords])
    column_count = len(header.cells)
    if column_count > MAX_COLUMNS or column_count * len(rows) > MAX_CELLS:
        raise InputError(f"{path} has over {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. Split it.")
    data_rows = [row for row in rows if row.number > header.number]
    for row in data_rows:
        if delimiter and any(row.cells[column_count:]):  # An unquoted delimiter shifts the cells.
            raise InputError(
                f"{path}, row {row.number} has more cells than the header in row {header.number}. "
                f"Name every column, and quote any cell that contains {delimiter!r}."
            )
    padding = [""] * column_count
    padded_rows = [Row(row.number, (row.cells + padding)[:column_count]) for row in data_rows]
    return Table(path, header.cells, padded_rows, delimiter, sheet.is_unicode)
