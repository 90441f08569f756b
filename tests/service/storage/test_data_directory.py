from contextlib import closing

import pytest

from meltwatch.core.errors import InputError
from meltwatch.service.storage.data_directory import DirectoryLock


def test_lock_is_exclusive(tmp_path):
    with closing(DirectoryLock(tmp_path)), pytest.raises(InputError, match="Another station"):
        DirectoryLock(tmp_path)


def test_last_weld_id_persists_after_lock_is_released(tmp_path):
    with closing(DirectoryLock(tmp_path)) as lock:
        lock.write_last_weld_id(41)
    with closing(DirectoryLock(tmp_path)) as lock:
        assert lock.read_last_weld_id() == 41
