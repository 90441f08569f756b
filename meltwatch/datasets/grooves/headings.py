"""Parses the headings of a groove table into a quantity and a unit, and converts units."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from meltwatch.core.errors import InputError
from meltwatch.core.tables.cells import parse_number_with_any_mark
from meltwatch.core.tables.reader import Table, normalize_name

if TYPE_CHECKING:
    from pint import UnitRegistry

QUANTITY_KEYWORDS = {
    "fluence": {"fluence"},
    "frequency": {"frequency", "freq", "repetition", "rep", "prf", "prr"},
    "speed": {"speed", "velocity", "scanspeed", "v"},
    "depth": {"depth", "penetrationdepth"},
}
_NEUTRAL_WORD = re.compile(
    r"[a-z]|in|laser|pulse|peak|rate|scan|scanning|marking|travel|welding|groove|ablation|ablated"
    r"|weld|penetration|measured|mean|average|avg"
)
"""Words that qualify a quantity without changing it, as in "Mean groove depth"."""
_DERIVED_WORD = re.compile(r"sd|std|stdev|deviation|cv|error|predicted|prediction|threshold")
"""Words that denote a derived quantity, as in "Depth SD"."""
# Headings are case-insensitive, so each prefix has its usual meaning: mhz is mega, mj is milli.
_UNIT_PATTERNS = {
    "fluence": r"(?P<numerator>[umk]?j)_(?:per_)?(?P<denominator>[umc]?m)_?2",
    "frequency": r"(?P<numerator>[kmg]?hz)",
    "speed": r"(?P<numerator>[umc]?m|inch)_(?:per_)?(?P<denominator>s|ms|min)(?:ec)?(?:_1)?",
    "depth": r"(?P<numerator>[numc]?m|micron)s?",
}
_DETACHED_PREFIX = re.compile(r"(?<![^_])([kmg](?=_hz$)|[umk](?=_j_)|u(?=_m$))_")
"""Tools that convert headings to snake case write kHz as k_hz, which must not be read as Hz."""
_UNIT_SYMBOLS = {"hz": "Hz", "khz": "kHz", "mhz": "MHz", "ghz": "GHz", "micron": "µm", "um": "µm"}
_UNIT_SYMBOLS |= {"j": "J", "uj": "µJ", "mj": "mJ", "kj": "kJ"}
_UNCONVERTIBLE_UNIT = re.compile(r"[(\[]([^()\[\]]+)[)\]]$|_(k?W|[fpn]s|deg)$")


@dataclass(frozen=True)
class Heading:
    """A parsed heading: "Scan speed (m/s)" has the words "scan" and "speed", and the unit m/s."""

    words: tuple[str, ...]
    unit: str
    unit_quantity: str | None
    """The key of `QUANTITY_KEYWORDS` that `unit` measures, or None if it is not convertible."""

    def mentions_quantity(self, quantity: str) -> bool:
        """Return whether the heading has a keyword of `quantity` and is not a derived value."""
        keywords = QUANTITY_KEYWORDS[quantity] & set(self.words)
        # Without a matching unit, "v" may be a voltage and "rep" a replicate number.
        is_ambiguous = (
            keywords in ({"v"}, {"rep"}, {"repetition"})
            and self.unit_quantity != quantity
            and "rate" not in self.words
        )
        is_derived = any(map(_DERIVED_WORD.fullmatch, self.words))
        return bool(keywords) and not is_ambiguous and not is_derived

    def denotes_quantity(self, quantity: str) -> bool:
        """Return whether it has no other meaning: true of "Groove depth", not "Depth of focus"."""
        qualifiers = set(self.words) - QUANTITY_KEYWORDS[quantity]
        return self.mentions_quantity(quantity) and all(map(_NEUTRAL_WORD.fullmatch, qualifiers))


def parse_heading(text: str) -> Heading:
    name = _DETACHED_PREFIX.sub(r"\1", normalize_name(text))
    for quantity, pattern in _UNIT_PATTERNS.items():
        if match := re.search(rf"(?:^|_){pattern}$", name):
            unit = "/".join(_UNIT_SYMBOLS.get(symbol, symbol) for symbol in match.groups())
            words = tuple(filter(None, name[: match.start()].split("_")))
            return Heading(words, f"{unit}²" if quantity == "fluence" else unit, quantity)
    match = _UNCONVERTIBLE_UNIT.search(text)
    words = tuple(normalize_name(text[: match.start()] if match else text).split("_"))
    return Heading(words, (match[1] or match[2]) if match else "", None)


def merge_units_row(table: Table) -> Table:
    """If the first row below the header contains units, append them to the headings."""
    cells = table.rows[0].cells if table.rows else []
    has_number = any(parse_number_with_any_mark(cell) is not None for cell in cells)
    has_unit = any(
        parsed.unit_quantity and not parsed.words for parsed in map(parse_heading, cells)
    )
    if has_number or not has_unit:
        return table
    columns = [
        f"{name} ({cell.strip('()[]')})" if cell.strip("-") else name
        for name, cell in zip(table.columns, cells, strict=True)
    ]
    return replace(table, columns=columns, rows=table.rows[1:])


def get_quantity_column_index(table: Table, quantity: str, remedy: str) -> int:
    """Return the index of the only column that denotes `quantity`.

    If there is none, or the choice is ambiguous, raise InputError with the sentence `remedy`.
    """
    headings = [parse_heading(column) for column in table.columns]
    indices = [
        index for index, heading in enumerate(headings) if heading.mentions_quantity(quantity)
    ]
    if len(indices) == 1 and headings[indices[0]].denotes_quantity(quantity):
        return indices[0]
    if not indices:
        raise InputError(
            f"{table.path} has no {quantity} column. {remedy} {table.describe_columns()}"
        )
    names = " or ".join(repr(table.columns[index]) for index in indices)
    raise InputError(
        f"{table.path}: the {quantity} column is ambiguous; it may be {names}. {remedy}"
    )


def convert_units(values: list[float], source_unit: str, target_unit: str) -> list[float]:
    """Convert and round to 12 digits, so that 25 kHz equals a range limit of 0.025 MHz."""
    if source_unit == target_unit:
        return values
    factor = _get_unit_registry().Quantity(1.0, source_unit).m_as(target_unit)
    return [float(f"{value * factor:.12g}") for value in values]


@cache
def _get_unit_registry() -> UnitRegistry[Any]:
    import pint  # Imported lazily: it takes 0.5 s, and most tables need no conversion.

    return pint.UnitRegistry()
