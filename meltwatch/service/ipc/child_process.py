"""The service's handle on a child process."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from pydantic import TypeAdapter
from pydantic_core import to_json

from meltwatch.service.ipc.parent_connection import ChildFailure
from meltwatch.service.ipc.scheduling import SINGLE_THREAD_ENVIRONMENT

MAX_MESSAGE_BYTES = 2**22
EXIT_TIMEOUT_S = 1.0
_FAILURE_PREFIX = b'{"child_error":'
_FAILURE_ADAPTER = TypeAdapter(ChildFailure)


class ChildExitError(Exception):
    """A child process has ended. `exception_name` is set if it reported an exception."""

    def __init__(self, message: str, exception_name: str | None = None) -> None:
        super().__init__(message)
        self.exception_name = exception_name


class ChildProcess:
    """A module that runs as its own process, and calls `run_child_process` there."""

    def __init__(
        self,
        name: str,
        process: subprocess.Popen[bytes],
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
    ) -> None:
        self._name, self._process = name, process
        self._reader, self._writer = streams
        self._kill_reason: str | None = None

    @classmethod
    async def spawn_module(
        cls, name: str, module: str, job: object, inherited_fds: Sequence[int] = ()
    ) -> Self:
        """Run `python -m module`, and send it `job`. Error messages call the process `name`."""
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            streams = await asyncio.open_unix_connection(
                sock=parent_socket, limit=MAX_MESSAGE_BYTES
            )
            child_fd = child_socket.fileno()
            try:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", module, str(child_fd), str(os.getpid())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[child_fd, *inherited_fds],
                    env=os.environ | SINGLE_THREAD_ENVIRONMENT,
                    process_group=0,  # Ctrl-C reaches only the service, which stops its children.
                )
            except OSError as error:
                streams[1].close()
                raise ChildExitError(f"The {name} process cannot start: {error}.") from error
        child = cls(name, process, streams)
        child.send_message(job)
        return child

    def send_message(self, message: object) -> None:
        """Send a dataclass, named tuple or pydantic model."""
        if not self._writer.is_closing():
            self._writer.write(to_json(message) + b"\n")

    async def receive_message[Message](
        self, adapter: TypeAdapter[Message], timeout_s: float | None = None
    ) -> Message:
        """Return the next message. Raise ChildExitError if the process ends or times out."""
        try:
            async with asyncio.timeout(timeout_s):
                line = await self._reader.readuntil()
        except TimeoutError:
            self.kill_process(f"The {self._name} process did not answer within {timeout_s:.0f} s.")
            line = b""
        except asyncio.IncompleteReadError, ConnectionError:
            line = b""
        if self._kill_reason or not line:
            raise ChildExitError(self._kill_reason or f"The {self._name} process ended.")
        if line.startswith(_FAILURE_PREFIX):
            failure = _FAILURE_ADAPTER.validate_json(line)
            raise ChildExitError(failure.child_error, failure.exception_name)
        return adapter.validate_json(line)

    def kill_process(self, reason: str) -> None:
        """Send SIGKILL. `receive_message` then raises ChildExitError with `reason`."""
        self._kill_reason = reason
        self._process.kill()
        self._writer.transport.abort()

    async def stop_process(self) -> None:
        """Send SIGTERM, so that the process can release its camera; SIGKILL after a timeout."""
        self._process.send_signal(signal.SIGTERM)
        try:
            await self._wait_for_exit()
        finally:
            self.kill_process(f"The {self._name} process was stopped.")
            await self._wait_for_exit()

    async def _wait_for_exit(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_TIMEOUT_S):
                while self._process.poll() is None:
                    await asyncio.sleep(0.01)
