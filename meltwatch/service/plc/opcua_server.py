"""The OPC UA transport of the PLC handshake. Each input and output is a node, in PascalCase."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import fields
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from asyncua import ua
from asyncua.common.callback import CallbackType, ServerItemCallback
from asyncua.server.server import Server
from asyncua.ua.attribute_ids import AttributeIds
from pydantic.alias_generators import to_pascal

from meltwatch.core.faults import FaultCode, create_fault
from meltwatch.inspection.part_type import MAX_SEAM_COUNT
from meltwatch.service.plc.opcua_connections import LIMIT_REACHED_MESSAGE, ConnectionLimiter
from meltwatch.service.plc.opcua_security import configure_security
from meltwatch.service.plc.signals import PlcInputs
from meltwatch.service.plc.transport import HandshakeTransport
from meltwatch.service.station.station import Station

NAMESPACE, NAMESPACE_INDEX = "urn:meltwatch", 2
VARIANT_TYPES = {
    bool: ua.VariantType.Boolean,
    int: ua.VariantType.Int32,
    str: ua.VariantType.String,
}
CONNECTION_LIMIT_FAULT = create_fault(FaultCode.PLC_CONNECTION_LIMIT, detail=LIMIT_REACHED_MESSAGE)


def _get_node_id(field_name: str) -> ua.NodeId:
    return ua.NodeId(to_pascal(field_name), NAMESPACE_INDEX)


INPUT_FIELDS_BY_NODE = {_get_node_id(field.name): field.name for field in fields(PlcInputs)}
TEXT_INPUTS = [field.name for field in fields(PlcInputs) if field.type is str]


class OpcUaServer(HandshakeTransport):
    """Writes each output to its node when it changes."""

    def __init__(self, station: Station) -> None:
        super().__init__(station)
        self._server = Server()
        self._limiter = ConnectionLimiter(self._server)
        self._publish_lock = asyncio.Lock()

    @asynccontextmanager
    async def _listen(self) -> AsyncIterator[None]:
        await self._start_server()
        try:
            yield
        finally:
            await self._server.stop()

    async def _start_server(self) -> None:
        server, settings, plc = self._server, self._station.settings, self._station.settings.plc
        server.set_server_name(f"Meltwatch {version('meltwatch')}")
        server.set_endpoint(self._format_url("opc.tcp", plc.port))
        await server.init()
        await server.set_application_uri(f"{NAMESPACE}:{socket.gethostname()}")
        await configure_security(server, plc, settings.access)
        await self._add_nodes()
        server.subscribe_server_callback(CallbackType.PostWrite, self._handle_write)
        with self._translate_bind_error("OPC UA"):
            await server.start()
        self.url = self._format_url("opc.tcp", (server.bserver and server.bserver.port) or plc.port)

    async def _refresh_outputs(self) -> None:
        await self._limiter.reclaim_connections()
        if self._limiter.is_full:
            self._station.set_external_fault(CONNECTION_LIMIT_FAULT)
        else:
            self._station.clear_external_fault(CONNECTION_LIMIT_FAULT.code)
        await self._publish_outputs()

    async def _add_nodes(self) -> None:
        namespace_index = await self._server.register_namespace(NAMESPACE)
        root = await self._server.nodes.objects.add_object_with_id(
            _get_node_id("meltwatch"), ua.QualifiedName("Meltwatch", namespace_index)
        )
        for name, value in (vars(self.inputs) | vars(self.outputs)).items():
            browse_name = ua.QualifiedName(to_pascal(name), namespace_index)
            node = await root.add_variable_with_id(
                _get_node_id(name), browse_name, create_variant(value)
            )
            await node.set_writable(node.nodeid in INPUT_FIELDS_BY_NODE)
            if isinstance(value, tuple):
                await node.write_value_rank(ua.ValueRank.OneDimension)
                dimensions = ua.Variant([MAX_SEAM_COUNT], ua.VariantType.UInt32)
                await node.write_attribute(AttributeIds.ArrayDimensions, ua.DataValue(dimensions))
            await self._write_node(name, value, datetime.now(UTC))

    async def _handle_write(self, event: ServerItemCallback, _: object) -> None:
        """Apply all values of a write request atomically, before its response is sent."""
        # The nodes are read, because a request may write only an index range of an array.
        values = {
            INPUT_FIELDS_BY_NODE[write.NodeId]: self._read_node(write.NodeId)
            for write, status in zip(
                event.request_params.NodesToWrite, event.response_params, strict=True
            )
            if write.NodeId in INPUT_FIELDS_BY_NODE and status.is_good()
        }
        if not values:
            return
        # Some clients send an empty string as null. Other nulls and wrong types are ignored.
        values |= {name: "" for name in TEXT_INPUTS if values.get(name, "") is None}
        if "rework_seams" in values:
            values["rework_seams"] = _parse_seam_numbers(values["rework_seams"])
        current = vars(self.inputs)
        self._handshake.apply_write(
            {name: value for name, value in values.items() if type(value) is type(current[name])}
        )
        await self._publish_outputs()

    async def _publish_outputs(self) -> None:
        """Clear ResultValid before any other output changes, and set it after all have."""
        async with self._publish_lock:
            previous, outputs = vars(self.outputs), self._handshake.get_outputs()
            changes = [
                (name, value) for name, value in vars(outputs).items() if value != previous[name]
            ]
            timestamp = datetime.now(UTC)
            for name, value in changes if outputs.result_valid else reversed(changes):
                await self._write_node(name, value, timestamp)
            self.outputs = outputs

    def _read_node(self, node_id: ua.NodeId) -> Any:
        variant = self._server.read_attribute_value(node_id).Value
        return None if variant is None else variant.Value

    async def _write_node(self, field_name: str, value: Any, timestamp: datetime) -> None:
        data_value = ua.DataValue(
            create_variant(value), SourceTimestamp=timestamp, ServerTimestamp=timestamp
        )
        await self._server.write_attribute_value(_get_node_id(field_name), data_value)


def create_variant(value: Any) -> ua.Variant:
    """Return a field's value. A tuple is padded with zeros, as PLC arrays have a fixed length."""
    if isinstance(value, tuple):
        return ua.Variant([*value, *[0] * (MAX_SEAM_COUNT - len(value))], ua.VariantType.Int32)
    return ua.Variant(value, VARIANT_TYPES[type(value)])


def _parse_seam_numbers(value: Any) -> tuple[int, ...] | None:
    """Return the distinct non-zero numbers of an array or scalar, or None for any other type."""
    numbers = value if isinstance(value, list) else [value or 0]
    if any(type(number) is not int for number in numbers):
        return None
    return tuple(sorted(set(numbers) - {0}))
