"""Splits delimited text and xlsx workbooks into rows of text cells."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from meltwatch.core.errors import InputError

MAX_FILE_BYTES = 20_000_000
MAX_UNCOMPRESSED_BYTES = 5 * MAX_FILE_BYTES
MAX_CELLS = 5_000_000
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True, slots=True)
class Row:
    """A row with at least one non-empty cell. Cells have no surrounding whitespace."""

    number: int
    """The row number that a spreadsheet displays, from 1."""
    cells: list[str]


def is_workbook(path: Path) -> bool:
    """Test the file signature, because exported files often have the wrong extension."""
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == _OLE_SIGNATURE:
        raise InputError(
            f"{path} is an xls or a password-protected Excel file. Save it as xlsx or CSV."
        )
    return signature == _ZIP_SIGNATURE


def iter_delimited_rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield the non-empty rows of `text`. With `strict`, an unclosed quote raises csv.Error."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    reject_multiline_cells = strict and text.count('"') % 2 == 1
    for row_number, cells in enumerate(reader, start=1):
        if reject_multiline_cells and cells and "\n" in cells[-1]:
            raise csv.Error(f"row {row_number} has an unclosed quote")
        if len(cells) == 1 and delimiter in cells[0] and delimiter != " ":
            # A spreadsheet that expected another delimiter saves a whole row as one quoted cell.
            cells = next(csv.reader([cells[0].replace("\n", " ")], delimiter=delimiter))
        if any(stripped_cells := [cell.strip() for cell in cells]):
            yield Row(row_number, stripped_cells)


def read_workbook(path: Path) -> dict[str, list[Row]]:
    """Return the rows of each visible sheet, by title. Formulas yield their cached values."""
    import openpyxl  # Imported lazily: it takes 0.3 s, and CSV files do not need it.

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            members = zipfile.ZipFile(file).infolist()
            if sum(member.file_size for member in members) > MAX_UNCOMPRESSED_BYTES:
                raise InputError(
                    f"{path} decompresses to over {MAX_UNCOMPRESSED_BYTES:,} bytes. Split it."
                )
            rows_by_title = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs store incorrect dimensions.
                    rows_by_title[sheet.title] = list(_iter_sheet_rows(path, sheet.values))
            return rows_by_title
    except InputError:
        raise
    except Exception as error:  # A corrupt workbook can fail anywhere in zipfile, XML or openpyxl.
        raise InputError(f"{path} is not a valid xlsx file ({error}). Save it again.") from error


def _iter_sheet_rows(path: Path, value_rows: Iterator[tuple[object, ...]]) -> Iterator[Row]:
    cell_count = 0
    for row_number, values in enumerate(value_rows, start=1):
        cell_count += len(values) + 1
        if cell_count > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells in a sheet. Split it.")
        if any(cells := ["" if value is None else str(value).strip() for value in values]):
            yield Row(row_number, cells)
