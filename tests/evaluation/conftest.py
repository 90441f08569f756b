import pytest

from tests.evaluation.scripted_dataset import MIXED_WELDS, write_scripted_dataset


@pytest.fixture(scope="session")
def mixed_dataset(tmp_path_factory):
    """A good weld, a bad weld, and a bad weld that the brightness model passes."""
    return write_scripted_dataset(tmp_path_factory.mktemp("dataset"), MIXED_WELDS)
