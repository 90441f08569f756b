"""Keeps a child process running, and restarts it with exponential back-off."""

import asyncio
import logging
from abc import ABC, abstractmethod
from time import monotonic

from meltwatch.core.faults import Fault, FaultCode, create_fault
from meltwatch.service.ipc.child_process import ChildExitError, ChildProcess

MIN_RESTART_DELAY_S, MAX_RESTART_DELAY_S = 0.1, 1.6
BACKOFF_RESET_S = 10.0
"""After a process has run this long, its restart delay returns to the minimum."""

logger = logging.getLogger(__name__)


class ProcessSupervisor(ABC):
    """The restart loop of one child process.

    Args:
        starting_code: The fault until the process first runs.
        exit_code: The fault after the process has ended by itself.
    """

    def __init__(self, starting_code: FaultCode, exit_code: FaultCode) -> None:
        self.fault: Fault | None = create_fault(starting_code)
        """Why the process is not running; None while it is."""
        self.last_exit: ChildExitError | None = None
        self.restart_count = 0
        self.first_attempt_finished = asyncio.Event()
        self._exit_code = exit_code
        self._restart_fault: Fault | None = None
        self._child: ChildProcess | None = None

    @abstractmethod
    async def _spawn_child(self) -> ChildProcess: ...

    @abstractmethod
    async def _serve_child(self, child: ChildProcess) -> None:
        """Clear `fault` once `child` is running, and handle its messages until it ends."""

    async def run_forever(self) -> None:
        delay_s = MIN_RESTART_DELAY_S
        while True:
            start_s = monotonic()
            try:
                self._child = await self._spawn_child()
                await self._serve_child(self._child)
            except ChildExitError as error:
                self._record_exit(error)
            finally:
                child, self._child = self._child, None
                if child:
                    await child.stop_process()
            if monotonic() - start_s > BACKOFF_RESET_S:
                delay_s = MIN_RESTART_DELAY_S
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, MAX_RESTART_DELAY_S)
            self.restart_count += 1

    def restart_child(self, fault: Fault) -> None:
        """Kill the running process, and report `fault` until its replacement runs."""
        if self._child and self.fault is None:
            self._restart_fault = fault
            self._child.kill_process(fault.message)

    def _record_exit(self, error: ChildExitError) -> None:
        fault = self._restart_fault or create_fault(self._exit_code, detail=error)
        # A failure of the first attempt is not logged, as the command exits with its message.
        if fault != self.fault and self.first_attempt_finished.is_set():
            logger.warning("%s", fault.message)
        self.fault, self.last_exit, self._restart_fault = fault, error, None
        self.first_attempt_finished.set()
