"""Parses numbers in table cells, and escapes cells that a spreadsheet would run as formulas.

The supported number formats are 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5.
"""

import math
import re
from collections.abc import Iterable

_ASCII_TRANSLATION = str.maketrans(
    {"−": "-", "．": ".", "\u00a0": " ", "\u202f": " ", "’": " ", "'": " "}
)
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=['\"\s]*[=+@＝＋＠－-])")
"""Also matches after characters that spreadsheets in other locales treat as cell delimiters."""
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([ {thousands_mark}]\d{{3}})+|(?=[{decimal_mark}]\d))"
        rf"([{decimal_mark}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal_mark, thousands_mark in (".,", ",.")
}


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the finite number in `cell`, or None. `decimal_mark` is "." or ","."""
    text = cell.translate(_ASCII_TRANSLATION)
    if not _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return None
    thousands_mark = "," if decimal_mark == "." else "."
    value = float(text.replace(" ", "").replace(thousands_mark, "").replace(",", "."))
    return value if math.isfinite(value) else None


def parse_number_with_any_mark(cell: str) -> float | None:
    """Return the number in `cell` with a decimal point, else with a decimal comma, else None."""
    value = parse_number(cell, ".")
    return parse_number(cell, ",") if value is None else value


def find_ambiguous_mark(cell: str) -> str | None:
    """Return the mark in a cell such as 1,200, which is a decimal or a thousands separator."""
    match = _AMBIGUOUS_NUMBER.fullmatch(cell.translate(_ASCII_TRANSLATION))
    return match[1] if match else None


def find_decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the marks that at least one of `cells` uses unambiguously as a decimal mark."""
    return {
        mark
        for cell in set(cells)
        for mark in ".,"
        if mark in cell.translate(_ASCII_TRANSLATION)
        and not find_ambiguous_mark(cell)
        and parse_number(cell, mark) is not None
    }


def escape_formula(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet would start a formula (CSV injection)."""
    return _FORMULA_START.sub(r"\1'", text)


def escape_non_numeric_cell(cell: str) -> str:
    """Apply `escape_formula`, unless `cell` is a number such as -1.5."""
    return escape_formula(cell) if parse_number_with_any_mark(cell) is None else cell
