"""The uvicorn server and its listening socket."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from meltwatch.core.errors import InputError
from meltwatch.service.config.settings import ServerSettings, Settings

MAX_HTTP_CONNECTIONS = 512
MAX_HEADER_BYTES = 32 * 2**10
MAX_UNSENT_BYTES = 16_384
"""A small kernel send queue, so that a slow client gets the newest status and no stale ones."""
SEND_TIMEOUT_MS = 30_000
"""A client that accepts no data for this long is disconnected."""
TCP_NOTSENT_LOWAT = 25
"""From linux/tcp.h. The `socket` module of conda-forge's CPython does not export it."""


class HeaderLimitProtocol(HttpToolsProtocol):
    """Limits a request's line and headers, which httptools would buffer without bound."""

    _header_bytes: int | None = 0
    """None while a body is being read."""

    def data_received(self, data: bytes | memoryview) -> None:
        if self._header_bytes is not None:
            self._header_bytes += len(data)
        super().data_received(data)
        if (self._header_bytes or 0) > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


class WebServer(uvicorn.Server):
    def __init__(self, application: FastAPI, settings: Settings) -> None:
        """Raise InputError if the TLS certificate or key cannot be loaded."""
        access = settings.access
        config = uvicorn.Config(
            application,
            http=HeaderLimitProtocol,
            limit_concurrency=settings.server.max_clients + MAX_HTTP_CONNECTIONS,
            ssl_certfile=access.certificate_file,
            ssl_keyfile=access.key_file,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws_max_size=4096,
            ws_per_message_deflate=False,  # It would compress each message once per client.
            timeout_graceful_shutdown=2,
        )
        try:
            config.load()
        except OSError as error:
            raise InputError(
                f"{access.certificate_file} and {access.key_file} cannot be used for TLS "
                f"({error}). Give a certificate and its key with no password, both as PEM."
            ) from error
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no handlers: on a signal, the station must first end and publish its weld."""
        yield

    def get_url(self, listener: socket.socket) -> str:
        host, port = listener.getsockname()[:2]
        scheme = "https" if self.config.is_ssl else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}/"


def create_listener(settings: ServerSettings) -> socket.socket:
    """Return a listening socket, or raise InputError."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {settings.host}, port {settings.port} ({error.strerror}). "
            "Choose another with --port, or stop the program that uses it."
        ) from error
    if sys.platform == "linux":
        listener.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SEND_TIMEOUT_MS)
    return listener
