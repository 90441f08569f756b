from contextlib import closing

import pytest

from meltwatch.service.storage.database import Database


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database
