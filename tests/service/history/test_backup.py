import os
import shutil
from contextlib import closing

import pytest

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.core.errors import InputError
from meltwatch.service.history.backup import BackupSummary, create_backup, restore_backup
from meltwatch.service.storage.audit import read_audit_page
from meltwatch.service.storage.data_directory import (
    DATABASE_FILE,
    DirectoryLock,
    get_recording_directory,
)
from meltwatch.service.storage.snapshot import open_stored_database
from meltwatch.service.storage.weld_search import read_weld
from tests.support.record_factory import insert_recording, insert_weld, open_transaction

WELD_IDS = (1, 2, 3)
LABELLED_WELD_ID = 2
BACKUP_DAMAGE = {
    "database truncated": lambda directory: os.truncate(directory / DATABASE_FILE, 20_000),
    "database missing": lambda directory: (directory / DATABASE_FILE).unlink(),
    "labelled recording missing": lambda directory: shutil.rmtree(
        get_recording_directory(directory, LABELLED_WELD_ID)
    ),
}
RECORDING_DAMAGE = {
    "image missing": lambda directory: (directory / "frame-000001.png").unlink(),
    "image empty": lambda directory: os.truncate(directory / "frame-000001.png", 0),
    "image truncated": lambda directory: os.truncate(directory / "frame-000002.png", 1000),
    "frames.csv empty": lambda directory: os.truncate(directory / "frames.csv", 0),
    "header missing": lambda directory: (directory / "recording.json").unlink(),
}


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("template")
    with open_transaction(directory) as connection:
        for weld_id in WELD_IDS:
            insert_weld(connection, weld_id)
            insert_recording(connection, directory, weld_id, generate_weld(0, 0, size=(64, 64)), 3)
        connection.execute("INSERT INTO labels VALUES (1, ?, 0, 1, 'idle')", [LABELLED_WELD_ID])
    return directory


@pytest.fixture
def data_directory(template_directory, tmp_path):
    return template_directory.copy(tmp_path / "data")


@pytest.fixture
def backup_directory(data_directory, tmp_path):
    create_backup(data_directory, tmp_path / "backup", all_recordings=False)
    return tmp_path / "backup"


@pytest.mark.parametrize(("all_recordings", "expected_ids"), [(False, [2]), (True, [1, 2])])
def test_restored_records_match_copied_recordings(
    data_directory, tmp_path, all_recordings, expected_ids
):
    shutil.rmtree(get_recording_directory(data_directory, 3))  # As retention can, during a backup.
    summary = create_backup(data_directory, tmp_path / "backup", all_recordings)
    restore_backup(tmp_path / "backup", restored := tmp_path / "restored")

    assert summary == BackupSummary(3, len(expected_ids), 0)
    with open_stored_database(restored) as connection:
        states = {weld_id: read_weld(connection, weld_id).recording.state for weld_id in WELD_IDS}
    for weld_id in WELD_IDS:
        assert states[weld_id] == ("kept" if weld_id in expected_ids else "deleted")
        assert get_recording_directory(restored, weld_id).exists() == (weld_id in expected_ids)


def test_backup_does_not_wait_for_open_write_transaction(data_directory, tmp_path):
    with open_transaction(data_directory) as connection:
        insert_weld(connection, 4)
        assert create_backup(data_directory, tmp_path / "backup", False).weld_count == 3


def test_restore_is_audited(backup_directory, tmp_path):
    restore_backup(backup_directory, tmp_path / "restored")
    with open_stored_database(tmp_path / "restored") as connection:
        assert [entry.action for entry in read_audit_page(connection, 9, 9).entries] == ["restore"]


def test_backup_refuses_non_empty_directory(data_directory, backup_directory):
    with pytest.raises(InputError, match="not empty"):
        create_backup(data_directory, backup_directory, False)


def test_restore_refuses_non_empty_directory(data_directory, backup_directory):
    with pytest.raises(InputError, match="not empty"):
        restore_backup(backup_directory, data_directory)


def test_restore_refuses_locked_directory(data_directory, backup_directory):
    with closing(DirectoryLock(data_directory)), pytest.raises(InputError, match="Another station"):
        restore_backup(backup_directory, data_directory)


@pytest.mark.parametrize("damage", BACKUP_DAMAGE)
def test_restore_of_damaged_backup_leaves_no_output(backup_directory, tmp_path, damage):
    BACKUP_DAMAGE[damage](backup_directory)
    with pytest.raises(InputError, match="backup"):
        restore_backup(backup_directory, tmp_path / "restored")
    assert not list((tmp_path / "restored").glob("*"))


@pytest.mark.parametrize("damage", RECORDING_DAMAGE)
def test_backup_refuses_damaged_labelled_recording(data_directory, tmp_path, damage):
    RECORDING_DAMAGE[damage](get_recording_directory(data_directory, LABELLED_WELD_ID))
    with pytest.raises(InputError, match="weld-000002"):
        create_backup(data_directory, tmp_path / "backup", False)


@pytest.mark.parametrize("damage", RECORDING_DAMAGE)
def test_restore_refuses_damaged_labelled_recording(backup_directory, tmp_path, damage):
    RECORDING_DAMAGE[damage](get_recording_directory(backup_directory, LABELLED_WELD_ID))
    with pytest.raises(InputError, match="weld-000002"):
        restore_backup(backup_directory, tmp_path / "restored")
