"""A child process's connection to the service: one JSON message on each line."""

import ctypes
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter
from pydantic_core import to_json

from meltwatch.core.errors import MeltwatchError

MAX_BACKLOG_BYTES = 4 * 2**20
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class ChildFailure:
    """The last message of a child process that ends with an expected exception."""

    child_error: str
    exception_name: str


class ParentConnection:
    """Sending never blocks. Messages are dropped while the backlog exceeds MAX_BACKLOG_BYTES."""

    def __init__(self, fd: int) -> None:
        self.socket = socket.socket(fileno=fd)
        self.socket.set_inheritable(False)
        self._reader = self.socket.makefile("rb")
        self._backlog = bytearray()

    def receive_message[Message](self, adapter: TypeAdapter[Message]) -> Message:
        """Block until the next message. Exit the process if the service closed the connection."""
        return adapter.validate_json(self._reader.readline() or sys.exit())

    def send_message(self, message: object) -> None:
        """Send a dataclass, named tuple or pydantic model."""
        if len(self._backlog) < MAX_BACKLOG_BYTES:
            self._backlog += to_json(message) + b"\n"
        self.flush_backlog()

    def flush_backlog(self) -> None:
        if self._backlog:
            with suppress(BlockingIOError):
                del self._backlog[: self.socket.send(self._backlog, socket.MSG_DONTWAIT)]


def run_child_process[Job](
    job_type: type[Job], run_job: Callable[[ParentConnection, Job], None]
) -> None:
    """Receive a job from the service and run it. The process never outlives the service."""
    connection_fd, parent_pid = map(int, sys.argv[1:])
    if sys.platform == "linux":  # SIGKILL also ends a process that is blocked in a driver.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    connection = ParentConnection(connection_fd)
    with suppress(ConnectionError):
        try:
            run_job(connection, connection.receive_message(TypeAdapter(job_type)))
        except (MeltwatchError, OSError) as error:
            connection.send_message(ChildFailure(str(error), type(error).__name__))
