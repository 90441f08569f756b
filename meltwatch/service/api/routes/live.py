"""The WebSocket stream of statuses, weld events, frames and alarms."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from meltwatch.service.api.access_control import find_session
from meltwatch.service.api.dependencies import Services
from meltwatch.service.station.broadcaster import StreamClient

router = APIRouter()


@router.websocket("/api/live")
async def stream_messages(socket: WebSocket, services: Services, frames: bool = False) -> None:
    """Send until the client disconnects, overflows its queue or is signed out."""
    station, clients = services.station, services.broadcaster.clients
    session = find_session(socket)
    revoked = session.revoked if session else asyncio.Event()
    await socket.accept()
    if len(clients) >= station.settings.server.max_clients:
        await socket.close(status.WS_1013_TRY_AGAIN_LATER, "There are too many clients.")
        return
    client = StreamClient(include_frames=frames)
    client.replace_status(station.get_live_status().model_dump_json())
    clients.append(client)
    coroutines = (
        _send_messages(client, socket),
        _wait_for_disconnect(socket),
        client.overflowed.wait(),
        revoked.wait(),
    )
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        clients.remove(client)
        for task in tasks:
            task.cancel()
    if revoked.is_set():
        with suppress(WebSocketDisconnect, RuntimeError):  # The browser may have closed it first.
            await socket.close(status.WS_1008_POLICY_VIOLATION, "The session was signed out.")


async def _send_messages(client: StreamClient, socket: WebSocket) -> None:
    # Once the server has closed a connection, as after a missed ping, sending is a RuntimeError.
    with suppress(WebSocketDisconnect, RuntimeError):
        await client.send_forever(socket.send_text)


async def _wait_for_disconnect(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass
