import pytest

from meltwatch.camera.frame import get_source_kind


@pytest.mark.parametrize("keyword", ["genicam", "simulated", "none"])
def test_source_keyword_is_its_own_kind(keyword):
    assert get_source_kind(keyword) == keyword


@pytest.mark.parametrize("path", ["weld.avi", "recording", "/data/simulated"])
def test_any_other_source_is_recording(path):
    assert get_source_kind(path) == "recording"
