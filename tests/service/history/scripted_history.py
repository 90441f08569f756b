"""A scripted station with a real data directory."""

import asyncio
from contextlib import asynccontextmanager

from meltwatch.core.faults import FaultCode
from meltwatch.service.history.weld_history import open_history
from tests.support.fake_pipeline import run_scripted_station


@asynccontextmanager
async def run_station_with_history(data_directory, **settings):
    """Yield the station's `FakePipeline` and its `WeldHistory`."""
    async with (
        run_scripted_station(data_dir=data_directory, **settings) as pipeline,
        open_history(pipeline.station, pipeline.broadcaster.broadcast_message) as history,
    ):
        yield pipeline, history


def get_storage_fault_message(station):
    messages = {fault.code: fault.message for fault in station.get_not_ready_faults()}
    return messages.get(FaultCode.STORAGE_FAILED)


async def wait_until(predicate):
    async with asyncio.timeout(30):
        while not predicate():
            await asyncio.sleep(0.01)


def open_and_close_history(data_directory, wait_for_fault=False):
    """Open the data directory as `serve` does, and return the storage fault's message, if any."""

    async def run_station():
        async with run_station_with_history(data_directory) as (pipeline, _):
            if wait_for_fault:
                await wait_until(lambda: get_storage_fault_message(pipeline.station))
            return get_storage_fault_message(pipeline.station)

    return asyncio.run(run_station())
