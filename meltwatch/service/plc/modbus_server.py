"""The Modbus TCP transport of the PLC handshake. Modbus has no authentication or encryption."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from time import monotonic
from typing import cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from meltwatch.service.config.settings import PlcSettings
from meltwatch.service.plc.modbus_registers import OUTPUT_FIELDS, REGISTER_COUNT, decode_write
from meltwatch.service.plc.transport import HandshakeTransport

MAX_CONNECTIONS = 64
IDLE_TIMEOUT_S = 60
"""A PLC that loses power sends no FIN, so a connection with no request for this long is closed."""
REFUSAL_LOG_INTERVAL_S = 60
REGISTER_FUNCTION_CODES = (3, 4, 6, 16, 22, 23)
ANY_UNIT_ID = 0

logger = logging.getLogger(__name__)


class _AllowlistListener(ModbusTcpServer):
    def __init__(self, device: SimDevice, plc: PlcSettings) -> None:
        super().__init__(
            device,
            address=(plc.host, plc.port),
            max_connections=MAX_CONNECTIONS,
            max_silence=IDLE_TIMEOUT_S,
        )
        self._allowed_clients = plc.allowed_clients
        self._refusal_logged_s = -math.inf

    async def bind_port(self) -> int:
        """Listen, and return the port. Unlike `listen`, this raises the OSError of a failure."""
        self.is_listener = True
        self.transport = server = await self.call_create()
        return int(server.sockets[0].getsockname()[1])

    def callback_new_connection(self) -> ServerRequestHandler:
        return _AllowlistConnection(self, None, None, None)

    def admit_client(self, address: str) -> bool:
        is_allowed = ip_address(address) in self._allowed_clients
        if not is_allowed and monotonic() - self._refusal_logged_s > REFUSAL_LOG_INTERVAL_S:
            self._refusal_logged_s = monotonic()
            logger.warning("Refused Modbus client %s: it is not in plc.allowed_clients.", address)
        return is_allowed


class _AllowlistConnection(ServerRequestHandler):
    server: _AllowlistListener

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Close an unlisted client's connection before it is read or counts towards the limit."""
        peer = transport.get_extra_info("peername")
        if peer and self.server.admit_client(peer[0]):
            super().connection_made(transport)
        else:
            self.is_closing = True
            cast(asyncio.Transport, transport).abort()

    def pause_writing(self) -> None:
        """Disconnect a client that does not read its responses, to bound the send buffer."""
        cast(asyncio.Transport, self.transport).abort()


class ModbusServer(HandshakeTransport):
    """Computes the outputs for each read request, so one response is always consistent."""

    @asynccontextmanager
    async def _listen(self) -> AsyncIterator[None]:
        registers = SimData(0, count=REGISTER_COUNT, datatype=DataType.REGISTERS)
        device = SimDevice(ANY_UNIT_ID, registers, action=self._handle_request)
        listener = _AllowlistListener(device, self._station.settings.plc)
        with self._translate_bind_error("Modbus"):
            self.url = self._format_url("modbus+tcp", await listener.bind_port())
        try:
            yield
        finally:
            await listener.shutdown()

    async def _refresh_outputs(self) -> None:
        self.outputs = self._handshake.get_outputs()

    async def _handle_request(
        self,
        function_code: int,
        _start_address: int,
        address: int,
        _count: int,
        registers: list[int],
        written_values: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        """Called before pymodbus reads or writes `registers`. A returned code rejects that."""
        if function_code not in REGISTER_FUNCTION_CODES:
            return ExcCodes.ILLEGAL_FUNCTION
        if written_values is None:
            await self._refresh_outputs()
            for name, field in OUTPUT_FIELDS.items():
                value = getattr(self.outputs, name)
                registers[field.address : field.end_address] = field.encode_value(value)
            return None
        try:
            values = decode_write(address, written_values)
        except LookupError:
            return ExcCodes.ILLEGAL_ADDRESS
        except ValueError:
            return ExcCodes.ILLEGAL_VALUE
        self._handshake.apply_write(values)
        return None
