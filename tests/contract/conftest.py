import tarfile

import pytest

from tests.contract.fixture_files import FIXTURE_DIRECTORY
from tests.support.server import StationProcess


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    """A private copy of the files that commit cbbbb65 wrote."""
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURE_DIRECTORY / "released.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def start_server():
    """Return a function that starts `meltwatch serve`, as a context manager with a `url`."""
    return lambda *options, env=None: StationProcess("serve", *options, env=env)
