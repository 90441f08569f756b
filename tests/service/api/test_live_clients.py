"""The send queues of the live stream's clients."""

import asyncio
import json

from pydantic import BaseModel

from meltwatch.service.station.broadcaster import (
    MAX_QUEUED_BYTES,
    StreamClient,
    WebSocketBroadcaster,
)
from meltwatch.service.station.status import FrameBatchMessage, LiveStatus


class EventMessage(BaseModel):
    type: str = "weld"
    frame: int


def create_broadcaster(*clients):
    broadcaster = WebSocketBroadcaster()
    broadcaster.clients += clients
    return broadcaster


async def drain_queue(client):
    messages = []

    async def send_text(text):
        messages.append(json.loads(text))

    task = asyncio.create_task(client.send_forever(send_text))
    await asyncio.sleep(0)
    task.cancel()
    return messages


def test_slow_client_gets_every_event_and_the_newest_status():
    client = StreamClient(include_frames=False)
    broadcaster = create_broadcaster(client)
    for frame in range(3):
        broadcaster.broadcast_message(LiveStatus.model_construct(frame=frame))
        broadcaster.broadcast_message(EventMessage(frame=frame))
        broadcaster.broadcast_message(FrameBatchMessage.model_construct(frame=(frame,)))
    messages = asyncio.run(drain_queue(client))
    received = [(message["type"], message["frame"]) for message in messages]
    assert received == [("status", 2), ("weld", 0), ("weld", 1), ("weld", 2)]


def test_queue_overflow_is_flagged_and_bounded():
    frame_client, status_client = StreamClient(True), StreamClient(False)
    broadcaster = create_broadcaster(frame_client, status_client)
    for _ in range(5000):
        broadcaster.broadcast_message(FrameBatchMessage.model_construct(state=("x" * 1000,)))
    assert frame_client.overflowed.is_set()
    assert not status_client.overflowed.is_set()
    assert len(asyncio.run(drain_queue(frame_client))) <= MAX_QUEUED_BYTES / 1000
