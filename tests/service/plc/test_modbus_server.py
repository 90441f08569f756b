"""The Modbus transport: its register map, its allowlist and its settings. All on loopback."""

import asyncio
import re
import socket
from dataclasses import fields

import pytest
from pydantic.alias_generators import to_pascal
from pymodbus.constants import ExcCodes
from pymodbus.exceptions import ModbusException

from meltwatch.core.errors import InputError
from meltwatch.service.config.loader import load_settings
from meltwatch.service.plc.modbus_registers import INPUT_FIELDS, OUTPUT_FIELDS
from meltwatch.service.plc.modbus_server import ModbusServer
from meltwatch.service.plc.signals import PlcInputs, PlcOutputs
from tests.manual.manual_pages import PAGES
from tests.service.plc.client import ModbusPlcClient
from tests.support.fake_pipeline import run_scripted_station

MODBUS_SETTINGS = {"enabled": True, "protocol": "modbus", "allowed_clients": ["127.0.0.1"]}


@pytest.fixture
def run_scenario(model, tmp_path):
    """Return a function that runs the coroutine function `scenario(server, modbus_client)`."""

    async def serve_scenario(scenario, port):
        plc = MODBUS_SETTINGS | {"port": port}
        settings = {"model": str(model.directory), "data_dir": tmp_path, "plc": plc}
        async with run_scripted_station(**settings) as pipeline:
            server = ModbusServer(pipeline.station)
            async with server.serve_clients(), ModbusPlcClient(server.url) as client:
                return await scenario(server, client.modbus)

    return lambda scenario, port=0: asyncio.run(serve_scenario(scenario, port))


def test_register_map_has_every_signal():
    assert INPUT_FIELDS.keys() == {field.name for field in fields(PlcInputs)}
    assert OUTPUT_FIELDS.keys() == {field.name for field in fields(PlcOutputs)}


def test_manual_has_the_register_map():
    rows = re.findall(r"(?m)^\| (\d+) \| (\d+) \| `(\w+)`", PAGES["plc.md"].read_text())
    assert rows == [
        (str(field.address), str(field.register_count), to_pascal(name))
        for name, field in (INPUT_FIELDS | OUTPUT_FIELDS).items()
    ]


def test_one_write_sets_every_input(run_scenario):
    registers = [0] * 99
    registers[:5] = [1, 0x0001, 0x0002, 0x4142, 0x4300]
    registers[43], registers[63], registers[83:85] = 0x7000, 0x7400, [0b101, 0b1]

    async def write_block(server, modbus):
        await modbus.write_registers(0, registers, device_id=255)
        return server.inputs

    assert run_scenario(write_block) == PlcInputs(True, "ABC", "p", 65538, "t", (1, 3, 17))


def test_read_write_request_returns_the_outputs_after_the_write(run_scenario):
    async def start_and_read(_, modbus):
        response = await modbus.readwrite_registers(
            read_address=104, read_count=3, write_address=0, values=[1]
        )
        return response.registers

    assert run_scenario(start_and_read) == [1, 0, 1]


def test_input_registers_mirror_holding_registers(run_scenario):
    async def read_ready(_, modbus):
        return (await modbus.read_input_registers(100)).registers

    assert run_scenario(read_ready) == [1]


@pytest.mark.parametrize(
    ("method", "arguments", "expected_code"),
    [
        ("write_register", (111, 1), ExcCodes.ILLEGAL_ADDRESS),
        ("write_registers", (0, [1, 0, 0, 0x4142]), ExcCodes.ILLEGAL_ADDRESS),
        ("write_register", (2, 1), ExcCodes.ILLEGAL_ADDRESS),
        ("read_holding_registers", (600,), ExcCodes.ILLEGAL_ADDRESS),
        ("write_register", (0, 256), ExcCodes.ILLEGAL_VALUE),
        ("write_registers", (3, [0xFFFF] * 40), ExcCodes.ILLEGAL_VALUE),
        ("write_coil", (0, True), ExcCodes.ILLEGAL_FUNCTION),
    ],
)
def test_invalid_request_changes_nothing(run_scenario, method, arguments, expected_code):
    async def send_request(server, modbus):
        response = await getattr(modbus, method)(*arguments)
        stored = await modbus.read_holding_registers(0, count=99)
        return response.exception_code, server.inputs, any(stored.registers)

    assert run_scenario(send_request) == (expected_code, PlcInputs(), False)


def test_unlisted_client_gets_no_answer(run_scenario, caplog):
    async def write_from_other_address(server, modbus):
        async with ModbusPlcClient(
            server.url, source_address=("127.0.0.2", 0), timeout=0.2
        ) as other:
            with pytest.raises(ModbusException):
                await other.modbus.write_register(0, 1)
        return (await modbus.read_holding_registers(0)).registers, server.inputs

    assert run_scenario(write_from_other_address) == ([0], PlcInputs())
    assert "Refused Modbus client 127.0.0.2" in caplog.text


def test_occupied_port_is_named(run_scenario):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(InputError, match=f"Modbus server cannot listen .* port {port}"):
            run_scenario(None, port)


def test_default_port_depends_on_the_protocol():
    assert load_settings(None, {"plc": MODBUS_SETTINGS}).plc.port == 5020


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"allowed_clients": []}, "list the PLC's IP address in allowed_clients"),
        ({"allowed_clients": ["plc.local"]}, "plc.allowed_clients.0"),
        ({"protocol": "opcua"}, "OPC UA uses the tokens"),
        ({"certificate_file": "a.pem", "key_file": "a.key"}, "not encrypted"),
    ],
)
def test_invalid_settings_are_rejected(changes, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, {"plc": MODBUS_SETTINGS | changes})
