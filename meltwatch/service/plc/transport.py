"""What the transports of the PLC handshake share: their lifetime, and the periodic update."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager

from meltwatch.core.errors import InputError
from meltwatch.service.plc.handshake import PlcHandshake
from meltwatch.service.plc.signals import PlcInputs, PlcOutputs
from meltwatch.service.station.station import Station

UPDATE_INTERVAL_S = 0.01


class HandshakeTransport(ABC):
    """Implements `PlcTransport`. A subclass passes each write of the PLC to the handshake."""

    def __init__(self, station: Station) -> None:
        self.url = ""
        self.outputs = PlcOutputs()
        self._station = station
        self._handshake = PlcHandshake(station)

    @property
    def inputs(self) -> PlcInputs:
        return self._handshake.inputs

    @asynccontextmanager
    async def serve_clients(self) -> AsyncIterator[None]:
        """Accept connections and update the outputs until the block exits."""
        async with self._listen():
            update_task = asyncio.create_task(self._update_forever())
            try:
                yield
            finally:
                update_task.cancel()

    @abstractmethod
    def _listen(self) -> AbstractAsyncContextManager[None]:
        """Set `url`, and accept connections until the block exits."""

    @abstractmethod
    async def _refresh_outputs(self) -> None:
        """Publish the handshake's outputs, and store them in `outputs`."""

    async def _update_forever(self) -> None:
        while True:
            self._handshake.check_readiness()
            await self._refresh_outputs()
            await asyncio.sleep(UPDATE_INTERVAL_S)

    def _format_url(self, scheme: str, port: int) -> str:
        host = self._station.settings.plc.host
        return f"{scheme}://[{host}]:{port}/" if ":" in host else f"{scheme}://{host}:{port}/"

    @contextmanager
    def _translate_bind_error(self, protocol_name: str) -> Iterator[None]:
        plc = self._station.settings.plc
        try:
            yield
        except OSError as error:
            raise InputError(
                f"The {protocol_name} server cannot listen on {plc.host}, port {plc.port} "
                f"({error.strerror}). Change [plc], or stop the program that uses the port."
            ) from error
