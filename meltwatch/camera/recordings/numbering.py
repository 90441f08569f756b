"""Derives the order of frames, and the gaps between them, from image file names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted, ns

from meltwatch.core.errors import InputError

MIN_CONSECUTIVE_FRACTION = 0.9
"""With a lower fraction of increments of 1, the numbers are not treated as a frame counter."""
MAX_SPAN_RATIO = 100
"""Maximum ratio of a counter's range to the image count. A clock's digits exceed it."""
_FRACTION = re.compile(r"(?<=\d\.)\d+")
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")
_INTEGER_FIELD = re.compile(r"([-+_ ]*)(\d+)")
_DECIMAL_FIELD = re.compile(r"([-+_ ]*)(\d+(?:\.\d+)?)")
_NEGATIVE_DECIMAL = re.compile(r"-\d+\.\d")
_SEPARATED_NEGATIVE_DECIMAL = re.compile(r"(?:^|[-+_ ])-\d+\.\d")
_DIGIT_BEFORE_SIGN = re.compile(r"(.*\d)-\d")
_FIELD_BOUNDARY = "/"
"""Marks where adjacent numeric fields meet. It cannot occur in a file name."""


class _HyphenRole(Enum):
    """How the hyphens before one numeric field are interpreted."""

    IRRELEVANT = auto()
    ASSUMED_SEPARATOR = auto()
    SIGN = auto()


class _Field(NamedTuple):
    """One number in a file name, and the run of signs and separators before it."""

    prefix: str
    digits: str


class _Series(NamedTuple):
    """File names that differ only in their numeric fields, in acquisition order."""

    names: list[str]
    hyphen_role: _HyphenRole
    signed_counters: list[int] | None
    """The values of the only varying field, if they are signed integers."""


def assign_frame_numbers(directory: Path, names: Sequence[str]) -> tuple[dict[int, str], list[str]]:
    """Map frame numbers, from 0, to `names`, which are in natural order.

    Also return a note for each series whose order depends on the interpretation of a hyphen.
    """
    stems = {
        name: name.rpartition(".")[0].casefold().replace("\N{MINUS SIGN}", "-") for name in names
    }
    _check_duplicates(directory, stems)
    has_decimals = _has_decimal_fractions(stems)
    ordered_names = _sort_by_decimals(stems) if has_decimals else list(stems)
    stems = {name: stems[name] for name in ordered_names}
    all_series = _find_series(directory, stems, has_decimals)
    if any(series.hyphen_role is _HyphenRole.SIGN for series in all_series):
        ordered_names = [name for series in all_series for name in series.names]
        counters = all_series[0].signed_counters if len(all_series) == 1 else None
    else:
        counters = _parse_unsigned_counters(list(stems.values()))
    file_names = dict(zip(_number_frames(counters, len(names)), ordered_names, strict=True))
    return file_names, _describe_hyphen_roles(directory, all_series, file_names)


def _check_duplicates(directory: Path, stems: dict[str, str]) -> None:
    """Reject frames that exist in two formats, which would double the weld's length."""
    stem_counts = Counter(stems.values())
    duplicates = [name for name, stem in stems.items() if stem_counts[stem] > 1]
    if 2 * len(duplicates) > len(stems):
        raise InputError(
            f"{directory} contains its frames twice, such as {duplicates[0]} and {duplicates[1]}. "
            "Keep one format in the directory."
        )


def _has_decimal_fractions(stems: dict[str, str]) -> bool:
    """Distinguish times (0.25 < 0.3) from counters after a period (1.3 < 1.25).

    Times are indicated by a fraction with a leading zero, or by a hyphen that must be a sign: it is
    in only some of the names, or it follows a separator.
    """
    fractions = [digits for stem in stems.values() for digits in _FRACTION.findall(stem)]
    is_negative = {
        bool(_NEGATIVE_DECIMAL.search(stem)) for stem in stems.values() if _FRACTION.search(stem)
    }
    has_sign = len(is_negative) > 1 or any(map(_SEPARATED_NEGATIVE_DECIMAL.search, stems.values()))
    return has_sign or any(len(digits) > 1 and digits[0] == "0" for digits in fractions)


def _sort_by_decimals(stems: dict[str, str]) -> list[str]:
    width = max(len(digits) for stem in stems.values() for digits in _FRACTION.findall(stem))

    def pad_fractions(name: str) -> str:
        return _FRACTION.sub(lambda match: match[0].ljust(width, "0"), stems[name])

    return natsorted(stems, key=pad_fractions, alg=ns.IGNORECASE)


def _find_series(directory: Path, stems: dict[str, str], has_decimals: bool) -> list[_Series]:
    """Group the names by their non-numeric text, and order each group."""
    if not any("-" in stem for stem in stems.values()):
        return []
    pattern = _DECIMAL_FIELD if has_decimals else _INTEGER_FIELD
    groups: dict[tuple[str, ...], dict[str, list[_Field]]] = defaultdict(dict)
    for name, stem in _mark_field_boundaries(stems).items():
        parts = pattern.split(stem)
        groups[tuple(parts[::3])][name] = list(map(_Field, parts[1::3], parts[2::3], strict=True))
    return [_order_series(directory, group, texts) for texts, group in groups.items()]


def _mark_field_boundaries(stems: dict[str, str]) -> dict[str, str]:
    """Split `shot120005` after `shot12` if another name, `shot12-0005`, has a sign there."""
    bases = {match[1] for stem in stems.values() if (match := _DIGIT_BEFORE_SIGN.match(stem))}
    # A second base comes from the non-negative names, if they contain a date such as 2026-03-01.
    if not 1 <= len(bases) <= 2:
        return stems
    base = max(sorted(bases), key=len)
    return {
        name: base + _FIELD_BOUNDARY + stem.removeprefix(base) if stem.startswith(base) else stem
        for name, stem in stems.items()
    }


def _order_series(
    directory: Path, fields: dict[str, list[_Field]], texts: Sequence[str]
) -> _Series:
    """Sort the names in `fields` by signed value. `texts` is the text before each field."""
    names = list(fields)
    columns = [
        _parse_column(
            directory, dict(zip(names, column, strict=True)), is_at_start=not index and not texts[0]
        )
        for index, column in enumerate(zip(*fields.values(), strict=True))
        if len(set(column)) > 1
    ]
    roles = [role for role, _ in columns]
    if _HyphenRole.SIGN not in roles:
        # With several varying fields, as in 12-30-59, the hyphens are certainly separators.
        return _Series(names, roles[0] if len(roles) == 1 else _HyphenRole.IRRELEVANT, None)
    rows = sorted(zip(zip(*(values for _, values in columns), strict=True), names, strict=True))
    is_counter = len(columns) == 1 and all(value % 1 == 0 for value in columns[0][1])
    counters = [int(values[0]) for values, _ in rows] if is_counter else None
    return _Series([name for _, name in rows], _HyphenRole.SIGN, counters)


def _parse_column(
    directory: Path, fields: dict[str, _Field], is_at_start: bool
) -> tuple[_HyphenRole, list[Decimal]]:
    """Return the hyphen role and the values of one field across all names of a series."""
    magnitudes = [Decimal(field.digits) for field in fields.values()]
    prefixes = [field.prefix for field in fields.values()]
    if len(set(prefixes)) == 1:
        if not prefixes[0].endswith("-") or 0 in magnitudes:
            return _HyphenRole.IRRELEVANT, magnitudes
        if prefixes[0] == "-" and not is_at_start:
            return _HyphenRole.ASSUMED_SEPARATOR, magnitudes
        return _HyphenRole.SIGN, [-magnitude for magnitude in magnitudes]
    separator = os.path.commonprefix(prefixes)  # noqa: RUF071 - compares characters, not paths.
    signs = [prefix.removeprefix(separator).strip() for prefix in prefixes]
    if not any(sign.endswith("-") for sign in signs):
        return _HyphenRole.IRRELEVANT, magnitudes
    negative = [
        field.digits for field, sign in zip(fields.values(), signs, strict=True) if sign == "-"
    ]
    non_negative = [
        field.digits for field, sign in zip(fields.values(), signs, strict=True) if sign != "-"
    ]
    if not set(signs) <= {"", "+", "-"} or _contradicts_sign(negative, non_negative):
        examples = dict(zip(signs, fields, strict=True)).values()
        raise InputError(
            f"{directory} mixes names such as {' and '.join(examples)}, so the frame order is "
            "ambiguous: the hyphen may be a minus sign or a separator. "
            "Rename the images with one counter that increases from 0."
        )
    values = [
        -value if sign == "-" else value for value, sign in zip(magnitudes, signs, strict=True)
    ]
    return _HyphenRole.SIGN, values


def _contradicts_sign(negative: list[str], non_negative: list[str]) -> bool:
    """Return whether the digits with and without a hyphen are implausible as one signed counter."""
    if not non_negative or not all(digits.isdecimal() for digits in negative + non_negative):
        return False
    below, above = sorted(map(int, negative)), sorted(map(int, non_negative))
    is_consecutive_unsigned = len(below) > 1 and below[-1] + 1 == above[0]
    is_consecutive_unsigned |= len(above) > 1 and above[-1] + 1 == below[0]
    padded_width = max((len(digits) for digits in negative if digits[0] == "0"), default=0)
    return below[0] == 0 or is_consecutive_unsigned or min(map(len, non_negative)) < padded_width


def _parse_unsigned_counters(stems: list[str]) -> list[int] | None:
    """Return the last number of each stem, if the stems are otherwise equal."""
    matches = [match for stem in stems if (match := _LAST_NUMBER.fullmatch(stem))]
    if len(matches) == len(stems) and len({(match[1], match[3]) for match in matches}) == 1:
        return [int(match[2]) for match in matches]
    return None


def _number_frames(counters: list[int] | None, image_count: int) -> Sequence[int]:
    """Return frame numbers from 0. They keep the gaps of `counters` if it is a frame counter."""
    if counters:
        numbers = [counter - counters[0] for counter in counters]
        increments = [after - before for before, after in pairwise(numbers)]
        if (
            min(increments, default=0) > 0
            and increments.count(1) >= MIN_CONSECUTIVE_FRACTION * len(increments)
            and numbers[-1] < MAX_SPAN_RATIO * image_count
        ):
            return numbers
    return range(image_count)


def _describe_hyphen_roles(
    directory: Path, all_series: list[_Series], file_names: dict[int, str]
) -> list[str]:
    """Return one note for each interpretation that affects the order, with its first series."""
    numbers = {name: number for number, name in file_names.items()}
    notes: dict[_HyphenRole, str] = {}
    for series in reversed(all_series):
        first, last = series.names[0], series.names[-1]
        order = f"frame {numbers[first]} is {first}, and frame {numbers[last]} is {last}"
        subject = f"The hyphen in the file names of {directory} is read as a"
        if series.hyphen_role is _HyphenRole.SIGN:
            notes[series.hyphen_role] = (
                f"{subject} minus sign: {order}. If it is a separator, remove it from the names."
            )
        elif series.hyphen_role is _HyphenRole.ASSUMED_SEPARATOR:
            notes[series.hyphen_role] = (
                f"{subject} separator: {order}. If it is a minus sign, the order is reversed: "
                "insert an underscore before it in each name."
            )
    return list(notes.values())
