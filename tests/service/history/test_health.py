import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from meltwatch.service.history.health import DISK_TIMEOUT_MESSAGE
from tests.service.history.scripted_history import (
    get_storage_fault_message,
    run_station_with_history,
    wait_until,
)


@pytest.fixture(autouse=True)
def shorten_timeouts(monkeypatch):
    monkeypatch.setattr("meltwatch.service.station.event_publisher.STORE_TIMEOUT_S", 0.05)
    monkeypatch.setattr("meltwatch.service.history.tasks.REPEAT_INTERVAL_S", 0.01)


@asynccontextmanager
async def block_writer_thread(database):
    resume_event = threading.Event()
    database.run_on_writer_thread(resume_event.wait)
    try:
        yield
    finally:
        resume_event.set()


async def start_weld(pipeline):
    handle = pipeline.station.start_weld()
    pipeline.feed_script("G")
    return await handle.start_event


def test_station_is_not_ready_when_unstored_event_is_published(tmp_path):
    async def run_station():
        async with run_station_with_history(tmp_path) as (pipeline, history):
            station, messages = pipeline.station, []
            station.on_event_published.append(
                lambda _: messages.append(get_storage_fault_message(station))
            )
            async with block_writer_thread(history.database):
                assert not (await start_weld(pipeline)).stored
            assert messages == [DISK_TIMEOUT_MESSAGE]

    asyncio.run(run_station())


def test_fault_is_cleared_when_disk_responds(tmp_path, monkeypatch):
    monkeypatch.setattr("meltwatch.service.history.health.DISK_TIMEOUT_S", 0.05)

    async def run_station():
        async with run_station_with_history(tmp_path) as (pipeline, history):
            async with block_writer_thread(history.database):
                await wait_until(lambda: get_storage_fault_message(pipeline.station))
            await wait_until(lambda: not get_storage_fault_message(pipeline.station))
            return history.alarms.get_open_alarms().alarms

    assert [alarm.kind for alarm in asyncio.run(run_station())] == ["storage"]
