"""The comparison accepts additions, and reports removals and changed types."""

import pytest

from tests.contract.signatures import describe_values, find_removals

RELEASED = describe_values({"welds": [{"id": 1, "model": None}]})


def test_addition_is_accepted():
    actual = describe_values({"welds": [{"id": 1, "model": "a", "seam": 2}], "count": 1})
    assert find_removals(RELEASED, actual) == []


@pytest.mark.parametrize(
    "weld", [{"id": 1}, {"model": None}, {"id": "1", "model": None}, {"id": None, "model": None}]
)
def test_removal_or_changed_type_is_reported(weld):
    assert len(find_removals(RELEASED, describe_values({"welds": [weld]}))) == 1
