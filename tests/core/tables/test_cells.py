import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meltwatch.core.tables.cells import escape_non_numeric_cell, parse_number


@pytest.mark.parametrize("cell", ["", "nan", "inf", "1e999", "1_000", "1.2.3", "12,34.5", "-", "."])
def test_invalid_number_is_none(cell):
    assert parse_number(cell, ".") is None


@pytest.mark.parametrize("decimal_mark", ".,")
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(value=st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False))
def test_float_round_trips(decimal_mark, value):
    assert parse_number(repr(value).replace(".", decimal_mark), decimal_mark) == value


@pytest.mark.parametrize(
    ("cell", "expected"), [("=A1", "'=A1"), ("a;@b", "a;'@b"), ("-1.5", "-1.5"), ("ok", "ok")]
)
def test_formula_prefix_is_escaped_at_start_and_after_a_delimiter(cell, expected):
    assert escape_non_numeric_cell(cell) == expected
