import asyncio
from contextlib import closing

import pytest

from meltwatch.service.config.settings import BYTES_PER_GB, RecordingSettings, Settings
from meltwatch.service.recording.retention import RecordingRetention
from meltwatch.service.storage.data_directory import RECORDINGS_DIRECTORY, get_recording_directory
from meltwatch.service.storage.database import Database
from meltwatch.service.storage.labels import LabelledRange, insert_labels
from meltwatch.service.storage.recordings import store_recording_metadata
from meltwatch.service.storage.weld_search import WeldPageQuery, search_welds
from meltwatch.service.storage.welds import RecordingInfo
from tests.support.fake_pipeline import CAMERA, FakePipeline
from tests.support.record_factory import insert_weld, open_transaction

VERDICTS = {1: "ok", 2: "not_ok", 3: "not_decidable", 4: "ok", 5: "not_ok", 6: "ok", 7: None}
LABELLED_WELD_ID, RUNNING_WELD_ID = 1, 7


@pytest.fixture
def seeded_database(tmp_path):
    """A 100-byte recording for each of VERDICTS."""
    directory = tmp_path / "data"
    with open_transaction(directory) as connection:
        for weld_id, verdict in VERDICTS.items():
            insert_weld(connection, weld_id, verdict=verdict)
            state = "kept" if verdict else "writing"
            store_recording_metadata(
                connection, weld_id, RecordingInfo(state=state, size_bytes=100)
            )
            get_recording_directory(directory, weld_id).mkdir(parents=True)
        insert_labels(connection, LABELLED_WELD_ID, [LabelledRange(0, 0, "idle")])
    with closing(Database(directory)) as database:
        yield database


def create_retention(database, model, **recording_settings):
    settings = Settings(model=str(model.directory), recording=recording_settings)
    return RecordingRetention(database, FakePipeline(settings, CAMERA).station)


def enforce_limits(retention, database):
    """Return the ids of the deleted recordings, after checking the records against the disk."""
    asyncio.run(retention.enforce_limits())
    with database.read_snapshot() as connection:
        welds = search_welds(connection, WeldPageQuery()).welds
    assert len(welds) == len(VERDICTS)
    deleted_ids = {weld.id for weld in welds if weld.recording.state == "deleted"}
    assert set((database.directory / RECORDINGS_DIRECTORY).iterdir()) == {
        get_recording_directory(database.directory, weld_id)
        for weld_id in VERDICTS.keys() - deleted_ids
    }
    return deleted_ids


@pytest.mark.parametrize(
    ("max_bytes", "expected_ids"),
    [(600, set()), (599, {4, 6}), (400, {4, 6, 3}), (300, {4, 6, 3, 2}), (1, {4, 6, 3, 2, 5})],
)
def test_ok_recordings_are_deleted_first(seeded_database, model, max_bytes, expected_ids):
    max_gb = max_bytes / BYTES_PER_GB
    retention = create_retention(seeded_database, model, max_gb=max_gb, min_free_gb=0)
    assert enforce_limits(retention, seeded_database) == expected_ids


def test_low_disk_space_deletes_all_but_labelled_and_running_recordings(seeded_database, model):
    retention = create_retention(seeded_database, model, min_free_gb=10**6)
    expected_ids = VERDICTS.keys() - {LABELLED_WELD_ID, RUNNING_WELD_ID}
    assert enforce_limits(retention, seeded_database) == expected_ids


def test_protected_recording_is_deleted_only_after_its_release(seeded_database, model):
    retention = create_retention(seeded_database, model, min_free_gb=10**6)
    with retention.protect_recordings([4]):
        assert enforce_limits(retention, seeded_database) == {2, 3, 5, 6}
    assert 4 in enforce_limits(retention, seeded_database)


def test_default_limit_without_a_camera_is_2_gb():
    assert RecordingSettings().get_max_bytes(has_camera=False, has_model=True) == 2 * BYTES_PER_GB


@pytest.mark.parametrize(("disk_gb", "expected_gb"), [(10, 1), (1000, 5)])
def test_default_free_space_depends_on_the_disk_size(disk_gb, expected_gb):
    min_free_bytes = RecordingSettings().get_min_free_bytes(disk_gb * BYTES_PER_GB)
    assert min_free_bytes == expected_gb * BYTES_PER_GB
