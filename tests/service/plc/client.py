"""An OPC UA client and a Modbus client with one interface, for tests and benchmarks."""

import asyncio
from urllib.parse import urlsplit

from asyncua import Client, ua
from pydantic.alias_generators import to_snake
from pymodbus.client import AsyncModbusTcpClient

from meltwatch.service.plc.modbus_registers import INPUT_FIELDS, OUTPUT_FIELDS
from meltwatch.service.plc.opcua_server import create_variant

MAX_READ_COUNT = 125


class PollingClient:
    async def wait_for_value(self, name, value=True, interval_s=0.005):
        async with asyncio.timeout(30):
            while await self.read_nodes(name) != [value]:
                await asyncio.sleep(interval_s)


class PlcClient(PollingClient, Client):
    """A real OPC UA client, with the station's nodes by name."""

    def __init__(self, url):
        super().__init__(url, timeout=30)

    def _get_nodes(self, names):
        return [self.get_node(ua.NodeId(name, 2)) for name in names]

    async def read_nodes(self, *names):
        return await self.read_values(self._get_nodes(names))

    async def write_nodes(self, **values):
        data_values = [ua.DataValue(create_variant(value)) for value in values.values()]
        await self.write_data_values(self._get_nodes(values), data_values)


class ModbusPlcClient(PollingClient):
    """A real Modbus client, with the station's registers by their OPC UA node names."""

    def __init__(self, url, **options):
        address = urlsplit(url)
        options = {"timeout": 30, "retries": 0, "reconnect_delay": 0} | options
        self.modbus = AsyncModbusTcpClient(address.hostname, port=address.port, **options)

    async def __aenter__(self):
        await self.modbus.connect()
        return self

    async def __aexit__(self, *_):
        self.modbus.close()

    async def read_nodes(self, *names):
        fields = [OUTPUT_FIELDS[to_snake(name)] for name in names]
        start = min(field.address for field in fields)
        end = max(field.end_address for field in fields)
        registers = [0] * start
        while (address := len(registers)) < end:
            count = min(MAX_READ_COUNT, end - address)
            registers += (await self.modbus.read_holding_registers(address, count=count)).registers
        return [
            field.decode_value(registers[field.address : field.end_address]) for field in fields
        ]

    async def write_nodes(self, **values):
        """Write each value in its own request, in order."""
        for name, value in values.items():
            field = INPUT_FIELDS[to_snake(name)]
            response = await self.modbus.write_registers(field.address, field.encode_value(value))
            assert not response.isError(), response


CLIENT_TYPES = {"opcua": PlcClient, "modbus": ModbusPlcClient}
