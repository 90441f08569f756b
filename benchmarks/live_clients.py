"""Many WebSocket clients on one thread, with low enough overhead to share the station's cores."""

import json
import selectors
import socket
import time
from array import array

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri


class LiveClient:
    """A sans-I/O client of `/api/live` that records latencies."""

    def __init__(self, url: str) -> None:
        uri = parse_uri(url)
        self.socket = socket.create_connection((uri.host, uri.port))
        self._protocol = ClientProtocol(uri, max_size=None)
        self._protocol.send_request(self._protocol.connect())
        self._send_pending_data()
        self._previous_state = None
        self.frame_latencies_ms = array("f")
        """From each frame's receipt to its prediction. Empty unless `url` has `frames=true`."""
        self.state_latencies_ms: list[float] = []
        """From the receipt of a frame that changed the state to the status message's arrival."""

    def parse_data(self, data: bytes, arrival_s: float) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Frame) and event.opcode is Opcode.TEXT:
                self._record_latencies(json.loads(event.data), arrival_s)
        self._send_pending_data()

    def _record_latencies(self, message: dict, arrival_s: float) -> None:
        if message["type"] == "frames":
            self.frame_latencies_ms.extend(message["latency_ms"])
        elif message["type"] == "status":
            if self._previous_state not in (None, message["state"]) and message["received_s"]:
                self.state_latencies_ms.append((arrival_s - message["received_s"]) * 1000)
            self._previous_state = message["state"]

    def _send_pending_data(self) -> None:
        for data in self._protocol.data_to_send():
            self.socket.sendall(data)


class LiveClientPool:
    """`client_count` reading clients, of which the first subscribes to per-frame results.

    `add_stalled_client` adds another subscriber to per-frame results, which never reads.
    """

    def __init__(self, station_url: str, client_count: int, add_stalled_client: bool) -> None:
        url = f"{station_url.replace('http', 'ws')}/api/live"
        frames_url = f"{url}?frames=true"
        self.clients = [LiveClient(url if index else frames_url) for index in range(client_count)]
        self._stalled_clients = [LiveClient(frames_url)] if add_stalled_client else []
        self._selector = selectors.DefaultSelector()
        for client in self.clients:
            self._selector.register(client.socket, selectors.EVENT_READ, client)

    def receive_messages(self, duration_s: float) -> None:
        """Read for `duration_s`. Sockets are polled between parses, for exact arrival times."""
        deadline_s = time.monotonic() + duration_s
        while (remaining_s := deadline_s - time.monotonic()) > 0:
            chunks = self._read_chunks(remaining_s)
            while chunks:
                client, data, arrival_s = chunks.pop(0)
                client.parse_data(data, arrival_s)
                chunks += self._read_chunks(0)

    def _read_chunks(self, timeout_s: float) -> list[tuple[LiveClient, bytes, float]]:
        chunks = []
        for key, _ in self._selector.select(timeout_s):
            if not (data := key.data.socket.recv(2**16)):
                raise ConnectionError("The station disconnected a client that was reading.")
            chunks.append((key.data, data, time.monotonic()))
        return chunks

    def close(self) -> None:
        self._selector.close()
        for client in self.clients + self._stalled_clients:
            client.socket.close()
