"""A damaged records.sqlite is reported as damaged, by the station and by every command."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from typer.testing import CliRunner

from meltwatch.camera.simulated.weld import generate_weld
from meltwatch.cli.app import app
from meltwatch.core.errors import InputError
from meltwatch.service.history import weld_history
from meltwatch.service.storage.snapshot import open_stored_database
from tests.service.history.scripted_history import open_and_close_history
from tests.support.record_factory import (
    insert_recording,
    insert_trace,
    insert_weld,
    insert_welds,
    open_transaction,
)

PAGE_BYTES = 4096
DAMAGED_PATTERN = r"records\.sqlite is damaged.*meltwatch restore"


@pytest.fixture
def database_path(tmp_path, monkeypatch):
    """A database with interior, leaf and overflow pages, and with no free page."""
    monkeypatch.setattr("tests.support.record_factory.TRACE_CHUNK_FRAMES", 1000)
    with open_transaction(tmp_path / "data") as connection:
        insert_welds(connection, 60, last_started_at=1e9)
        insert_weld(connection, 61, reason="Bad. " * 1000)
        insert_trace(connection, 1, ["penetrated"] * 1000)
        insert_recording(connection, tmp_path / "data", 1, generate_weld(0, 0, size=(64, 64)), 3)
        connection.execute("INSERT INTO labels VALUES (1, 1, 0, 1, 'idle')")
        assert connection.execute("PRAGMA freelist_count").fetchone()[0] == 0
    return tmp_path / "data/records.sqlite"


def zero_page(path, page_index):
    with path.open("r+b") as file:
        file.seek(page_index * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def zero_root_page(path, name):
    with closing(sqlite3.connect(path)) as connection:
        (page,) = connection.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [name]
        ).fetchone()
    zero_page(path, page - 1)


DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, path.stat().st_size - 1000),
    "page zeroed": lambda path: zero_root_page(path, "audit"),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_station_refuses_damaged_database_on_every_start(database_path, damage):
    DAMAGE[damage](database_path)
    for _ in range(2):
        with pytest.raises(InputError, match=DAMAGED_PATTERN):
            open_and_close_history(database_path.parent)


def test_emptied_database_is_refused_without_recordings(tmp_path):
    open_and_close_history(tmp_path)
    os.truncate(tmp_path / "records.sqlite", 0)
    with pytest.raises(InputError, match=DAMAGED_PATTERN):
        open_and_close_history(tmp_path)


def test_every_zeroed_page_is_detected(database_path):
    original = database_path.read_bytes()
    for page_index in range(len(original) // PAGE_BYTES):
        database_path.write_bytes(original)
        zero_page(database_path, page_index)
        with (
            pytest.raises(InputError, match=DAMAGED_PATTERN),
            open_stored_database(database_path.parent),
        ):
            pytest.fail(f"page_index={page_index} was not detected")


@pytest.mark.parametrize("command", ["backup", "export", "restore"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_commands_refuse_damaged_database(database_path, tmp_path, command, damage):
    DAMAGE[damage](database_path)
    paths = [str(tmp_path / "output"), str(database_path.parent)]
    argument, data_directory = paths[::-1] if command == "restore" else paths
    with pytest.raises(InputError, match=DAMAGED_PATTERN):
        CliRunner().invoke(
            app, [command, argument, "--data-dir", data_directory], catch_exceptions=False
        )


@pytest.mark.parametrize("damage", DAMAGE)
def test_doctor_reports_damaged_database(database_path, damage):
    DAMAGE[damage](database_path)
    result = CliRunner().invoke(app, ["doctor", "--data-dir", str(database_path.parent)])
    assert result.exit_code == 1
    assert "records.sqlite is damaged" in result.output


@pytest.mark.parametrize("stage", ["lock created", "file created", "WAL enabled"])
def test_station_killed_during_first_start_starts(tmp_path, stage):
    (tmp_path / "station.lock").touch()
    if stage != "lock created":
        with closing(sqlite3.connect(tmp_path / "records.sqlite")) as connection:
            connection.execute(
                "PRAGMA journal_mode = WAL" if stage == "WAL enabled" else "SELECT 1"
            )
    assert open_and_close_history(tmp_path) is None


def test_emptied_database_keeps_its_write_ahead_log(tmp_path):
    with open_transaction(tmp_path / "running") as connection:
        insert_weld(connection, 1)
        connection.commit()
        shutil.copytree(tmp_path / "running", tmp_path / "killed")
    os.truncate(tmp_path / "killed/records.sqlite", 0)
    with pytest.raises(InputError, match=DAMAGED_PATTERN):
        open_and_close_history(tmp_path / "killed")
    assert (tmp_path / "killed/records.sqlite-wal").stat().st_size > 0


def test_background_check_makes_station_not_ready(database_path, monkeypatch):
    monkeypatch.setattr(weld_history, "MAX_BLOCKING_CHECK_BYTES", 0)
    zero_root_page(database_path, "welds_by_program")
    assert "is damaged" in open_and_close_history(database_path.parent, wait_for_fault=True)


def test_damage_read_during_start_of_large_database_is_reported(database_path, monkeypatch):
    monkeypatch.setattr(weld_history, "MAX_BLOCKING_CHECK_BYTES", 0)
    zero_root_page(database_path, "alarms")
    with pytest.raises(InputError, match=DAMAGED_PATTERN):
        open_and_close_history(database_path.parent)
