"""What a restore or a model import leaves when SIGKILL ends it."""

import asyncio
import signal
import subprocess
import sys

import pytest

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.core.errors import InputError
from meltwatch.service.history.backup import BackupSummary, restore_backup
from meltwatch.service.history.directories import (
    create_output_directory,
    create_temporary_directory,
)
from tests.service.history.scripted_history import open_and_close_history
from tests.support.record_factory import insert_recording, insert_weld, open_transaction

KILL_ON_EVENT = """
import os, sys
def kill_on_event(event, arguments):
    if event == sys.argv[1] and str(arguments[0]).endswith(sys.argv[2]):
        os.kill(os.getpid(), 9)
sys.addaudithook(kill_on_event)
"""
RESTORE = """
from pathlib import Path
from meltwatch.service.history.backup import restore_backup
restore_backup(Path(sys.argv[3]), Path(sys.argv[4]))
"""
IMPORT_MODEL = """
import asyncio
from pathlib import Path
from meltwatch.models.penetration.bundle import load_model
from meltwatch.service.history.directories import create_temporary_directory
from meltwatch.service.history.backup import copy_model
async def import_model():
    async with create_temporary_directory():
        copy_model(Path(sys.argv[3]), load_model("demo"))
asyncio.run(import_model())
"""


def run_until_killed(script, event, path_suffix, *arguments):
    """Run `script`, and kill it at the audit `event` on a path that ends in `path_suffix`."""
    command = [sys.executable, "-c", KILL_ON_EVENT + script, event, path_suffix, *arguments]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def temporary_root(tmp_path, monkeypatch):
    (root := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(root))
    monkeypatch.setattr("tempfile.tempdir", str(root))
    return root


@pytest.mark.parametrize(
    "kill_point", [("shutil.copyfile", ".png"), ("os.rename", "records.sqlite")], ids=str
)
def test_killed_restore_is_refused_by_station_until_repeated(tmp_path, kill_point):
    backup, data_directory = tmp_path / "backup", tmp_path / "data"
    with open_transaction(backup) as connection:
        insert_weld(connection, 1)
        insert_recording(connection, backup, 1, generate_weld(0, 0, size=(64, 64)), 3)
    run_until_killed(RESTORE, *kill_point, backup, data_directory)

    with pytest.raises(InputError, match=r"incomplete.*meltwatch restore"):
        open_and_close_history(data_directory)
    assert restore_backup(backup, data_directory) == BackupSummary(1, 1, 0)
    assert list_names(data_directory) == ["recordings", "records.sqlite"]
    assert open_and_close_history(data_directory) is None


def test_directory_of_running_command_is_not_reused(tmp_path):
    with create_output_directory(tmp_path) as staging_directory:
        (staging_directory / "file").touch()
        with pytest.raises(InputError, match="not empty"), create_output_directory(tmp_path):
            pass
    assert list_names(tmp_path) == ["file"]


def test_retry_never_deletes_other_files(tmp_path):
    (tmp_path / ".unfinished-abc").mkdir()
    (tmp_path / "recordings").mkdir()
    with pytest.raises(InputError, match="not empty"), create_output_directory(tmp_path):
        pass
    assert len(list_names(tmp_path)) == 2


def test_start_removes_directories_of_killed_model_import(tmp_path, temporary_root, start_station):
    open_and_close_history(tmp_path / "data")
    run_until_killed(IMPORT_MODEL, "shutil.copyfile", ".onnx", tmp_path / "data")
    assert list_names(tmp_path / "data/models") != []
    assert list_names(temporary_root) != []
    start_station("--source", "none")
    assert list_names(tmp_path / "data/models") == []
    assert list_names(temporary_root) == []


def test_start_keeps_temporary_directory_in_use(tmp_path, temporary_root):
    async def open_history_concurrently():
        async with create_temporary_directory() as directory:
            await asyncio.to_thread(open_and_close_history, tmp_path / "data")
            return directory.exists()

    assert asyncio.run(open_history_concurrently())
