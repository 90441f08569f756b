"""Enforces the OPC UA connection limit, and reclaims connections whose client is unreachable.

A PLC that loses power sends no FIN, and asyncua keeps the socket of a timed-out session.
"""

from asyncio import Transport
from time import monotonic
from typing import NamedTuple

from asyncua.server.server import Server
from asyncua.server.uaprocessor import UaProcessor

MAX_CONNECTIONS = 16
MAX_SESSION_TIMEOUT_S = 60
STALE_AFTER_S = 3.0
"""A connection with no request for this long may be evicted to admit a new client."""
LIMIT_REACHED_MESSAGE = (
    f"All {MAX_CONNECTIONS} OPC UA connections are in use, so a PLC cannot connect. "
    "Disconnect the clients that are not needed."
)


class Connection(NamedTuple):
    transport: Transport
    processor: UaProcessor


class ConnectionLimiter:
    """Call `reclaim_connections` periodically on a started server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._first_seen_s: dict[Connection, float] = {}
        server.iserver.max_connections = MAX_CONNECTIONS
        server.iserver.max_session_timeout_ms = MAX_SESSION_TIMEOUT_S * 1000

    @property
    def is_full(self) -> bool:
        """Whether a new client would be refused."""
        return len(self._get_connections()) >= self._server.iserver.max_connections

    async def reclaim_connections(self) -> None:
        """Close timed-out connections, and the stale ones in excess of MAX_CONNECTIONS."""
        idle_s = self._measure_idle_times()
        for connection, duration_s in idle_s.items():
            session = connection.processor.session
            if duration_s > ((session and session.session_timeout) or MAX_SESSION_TIMEOUT_S):
                await _close_connection(connection)
        connections = [connection for connection in idle_s if not connection.transport.is_closing()]
        stale = [connection for connection in connections if idle_s[connection] > STALE_AFTER_S]
        # A new client counts only once it has authenticated, so no other can evict a PLC.
        counted = {*stale, *filter(_is_authenticated, connections)}
        stale.sort(key=lambda connection: (_is_authenticated(connection), -idle_s[connection]))
        evicted = stale[: max(0, len(counted) - MAX_CONNECTIONS)]
        for connection in evicted:
            await _close_connection(connection)
        self._server.iserver.max_connections = MAX_CONNECTIONS + len(stale) - len(evicted)

    def _get_connections(self) -> list[Connection]:
        return [
            Connection(client.transport, client.processor)
            for client in (self._server.bserver.clients if self._server.bserver else [])
            if client.transport and client.processor and not client.transport.is_closing()
        ]

    def _measure_idle_times(self) -> dict[Connection, float]:
        """Return each connection's seconds since its last request, or since it was opened."""
        now_s = monotonic()
        self._first_seen_s = {
            connection: self._first_seen_s.get(connection, now_s)
            for connection in self._get_connections()
        }
        return {
            connection: now_s - (connection.processor.session_last_activity or first_seen_s)
            for connection, first_seen_s in self._first_seen_s.items()
        }


def _is_authenticated(connection: Connection) -> bool:
    session = connection.processor.session
    return bool(session and session.is_activated())


async def _close_connection(connection: Connection) -> None:
    """Also close its session, whose subscriptions would otherwise count towards their limit."""
    connection.transport.abort()  # close() would wait until the peer has read the send buffer.
    session = connection.processor.session
    if session and session.channel_owner is connection.processor:
        await session.close_session()
