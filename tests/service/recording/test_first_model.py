"""Retention on a station that has no model for its frame size."""

import asyncio
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import pytest

from meltwatch.models.penetration.bundle import load_model
from meltwatch.service.ipc.ring_buffer import FrameRingBuffer
from meltwatch.service.recording.manager import RecordingManager
from meltwatch.service.recording.retention import RecordingRetention
from meltwatch.service.storage.database import Database
from meltwatch.service.storage.labels import LabelledRange, insert_labels
from meltwatch.service.storage.recordings import (
    read_unfinished_recordings,
    store_recording_metadata,
)
from meltwatch.service.storage.welds import RecordingInfo
from tests.support.fake_pipeline import CAMERA, run_scripted_station
from tests.support.record_factory import insert_weld, open_transaction

DEMO_MODEL = load_model("demo")
"""Its frame size differs from that of the scripted station."""
WELD_IDS = range(101, 113)
RECORDING_BYTES = 4 * 66 * 10**6
"""Four seconds at 66 MB/s."""
TOTAL_BYTES = len(WELD_IDS) * RECORDING_BYTES

with_unusable_models = pytest.mark.parametrize(
    "active_model", [None, DEMO_MODEL], ids=["no model", "other frame size"]
)


@asynccontextmanager
async def open_station(data_directory, active_model=None, weld_model=None, **recording_settings):
    """Yield the recording services of a station with twelve recordings, after one retention pass.

    The recorded welds have the model `weld_model`, which defaults to `active_model`.
    """
    identity = weld_model or (active_model and active_model.identity)
    size = {"width": CAMERA.info.width, "height": CAMERA.info.height}
    with open_transaction(data_directory) as connection:
        for weld_id in WELD_IDS:
            insert_weld(connection, weld_id, verdict="not_decidable", model=identity)
            recording = RecordingInfo(state="kept", size_bytes=RECORDING_BYTES, **size)
            store_recording_metadata(connection, weld_id, recording)
    with (
        closing(Database(data_directory)) as database,
        closing(FrameRingBuffer.create_anonymous()) as ring,
    ):
        async with run_scripted_station(
            source="simulated", recording=recording_settings
        ) as pipeline:
            station, alarms = pipeline.station, []
            station.restore_model(active_model)
            retention = RecordingRetention(database, station)
            manager = RecordingManager(
                database, retention, station.settings, ring.fd, lambda *alarm: alarms.append(alarm)
            )
            station.on_event_created.append(manager.handle_weld_event)
            await retention.enforce_limits()
            yield SimpleNamespace(
                pipeline=pipeline,
                database=database,
                retention=retention,
                manager=manager,
                alarms=alarms,
            )


async def is_next_weld_recorded(services):
    await services.manager.start_recorder()
    try:
        start_weld(services)
        await services.database.check_writable()
        return bool(await services.database.execute_query(read_unfinished_recordings))
    finally:
        await services.manager.close()


def start_weld(services):
    services.pipeline.station.start_weld()
    services.pipeline.feed_script("G")


@with_unusable_models
def test_default_limit_keeps_twelve_recordings_and_records_more(tmp_path, active_model):
    async def run_scenario():
        async with open_station(tmp_path, active_model) as services:
            assert services.manager.get_storage_status().recordings_bytes == TOTAL_BYTES
            assert await is_next_weld_recorded(services)

    asyncio.run(run_scenario())


@with_unusable_models
@pytest.mark.parametrize(("key", "value"), [("max_gb", 2), ("min_free_gb", 10**6)])
def test_limit_stops_recording_and_deletes_nothing(tmp_path, active_model, key, value):
    async def run_scenario():
        async with open_station(tmp_path, active_model, **{key: value}) as services:
            status = services.manager.get_storage_status()
            assert status.recordings_bytes == TOTAL_BYTES
            assert key in status.problem
            assert not await is_next_weld_recorded(services)

    asyncio.run(run_scenario())


def test_stopped_recording_raises_one_alarm_and_another_for_each_weld(tmp_path):
    async def run_scenario():
        async with open_station(tmp_path, max_gb=2) as services:
            expected_alarm = "recording", services.manager.get_storage_status().problem
            for _ in range(2):
                await services.manager.report_stopped_recording()
            assert services.alarms == [expected_alarm]
            start_weld(services)
            await services.manager.report_stopped_recording()
            assert services.alarms == [expected_alarm] * 2

    asyncio.run(run_scenario())


def test_labels_resume_recording(tmp_path):
    def label_all_welds(connection):
        for weld_id in WELD_IDS:
            insert_labels(connection, weld_id, [LabelledRange(0, 0, "idle")])

    async def run_scenario():
        async with open_station(tmp_path, max_gb=2) as services:
            await services.database.execute_transaction(label_all_welds)
            await services.retention.enforce_limits()
            assert services.manager.get_storage_status().problem is None

    asyncio.run(run_scenario())


def test_nothing_is_deleted_before_the_source_has_opened(tmp_path):
    async def run_scenario():
        async with open_station(tmp_path, DEMO_MODEL, max_gb=2) as services:
            services.pipeline.source = None
            await services.retention.enforce_limits()
            assert services.manager.get_storage_status().recordings_bytes == TOTAL_BYTES

    asyncio.run(run_scenario())


@with_unusable_models
def test_recordings_of_an_earlier_model_are_deleted(tmp_path, active_model):
    async def run_scenario():
        async with open_station(tmp_path, active_model, "earlier", max_gb=2) as services:
            assert services.manager.get_storage_status().recordings_bytes <= 2 * 10**9

    asyncio.run(run_scenario())


def test_retention_applies_once_a_usable_model_is_active(tmp_path, model):
    async def run_scenario():
        async with open_station(tmp_path / "data") as services:
            await services.pipeline.station.activate_model(model)
            await services.retention.enforce_limits()
            assert services.manager.get_storage_status().recordings_bytes <= 2 * 10**9

    asyncio.run(run_scenario())
