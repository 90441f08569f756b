from contextlib import asynccontextmanager

import pytest

from meltwatch.service.plc.opcua_server import OpcUaServer
from tests.support.fake_pipeline import run_scripted_station


@pytest.fixture
def start_server(model, tmp_path):
    """`async with start_server(programs)` yields a fake pipeline and its OPC UA server's URL.

    Each call uses the same data directory, so a second call is a restart.
    """

    @asynccontextmanager
    async def run_server(programs=None):
        settings = {"model": str(model.directory), "plc": {"enabled": True, "port": 0}}
        async with run_scripted_station(programs, data_dir=tmp_path, **settings) as pipeline:
            server = OpcUaServer(pipeline.station)
            async with server.serve_clients():
                yield pipeline, server.url

    return run_server
