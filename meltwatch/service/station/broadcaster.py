"""Fans messages out to the live stream's clients. A slow client delays no other."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from pydantic import BaseModel

from meltwatch.service.station.status import FrameBatchMessage, LiveStatus

MAX_QUEUED_BYTES = 2**20


class StreamClient:
    """The send queue of one client: every event, but only the newest status."""

    def __init__(self, include_frames: bool) -> None:
        self.include_frames = include_frames
        self.overflowed = asyncio.Event()
        """Set when the queue exceeds MAX_QUEUED_BYTES. The client must then be disconnected."""
        self._status: str | None = None
        self._queue: deque[str] = deque()
        self._queued_bytes = 0
        self._has_messages = asyncio.Event()

    def replace_status(self, text: str) -> None:
        self._status = text
        self._has_messages.set()

    def enqueue_message(self, text: str) -> None:
        if self._queued_bytes > MAX_QUEUED_BYTES:
            self.overflowed.set()
        else:
            self._queue.append(text)
            self._queued_bytes += len(text)
            self._has_messages.set()

    async def send_forever(self, send_text: Callable[[str], Awaitable[None]]) -> None:
        while True:
            if self._status:
                text, self._status = self._status, None
            elif self._queue:
                text = self._queue.popleft()
                self._queued_bytes -= len(text)
            else:
                self._has_messages.clear()
                await self._has_messages.wait()
                continue
            await send_text(text)


class WebSocketBroadcaster:
    """Serialises each message once, however many clients there are."""

    def __init__(self) -> None:
        self.clients: list[StreamClient] = []

    @property
    def has_frame_clients(self) -> bool:
        return any(client.include_frames for client in self.clients)

    def broadcast_message(self, message: BaseModel) -> None:
        text = message.model_dump_json()
        is_status, is_frames = type(message) is LiveStatus, type(message) is FrameBatchMessage
        for client in self.clients:
            if is_status:
                client.replace_status(text)
            elif client.include_frames or not is_frames:
                client.enqueue_message(text)
