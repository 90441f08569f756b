"""Keeps the station not ready while its records cannot be stored."""

import asyncio
import logging
from threading import Event

from meltwatch.core.errors import InputError
from meltwatch.core.faults import FaultCode, create_fault
from meltwatch.service.history.alarms import AlarmManager
from meltwatch.service.station.event_publisher import EventStore
from meltwatch.service.station.events import WeldEvent
from meltwatch.service.station.station import Station
from meltwatch.service.storage.connection import DamagedDatabaseError
from meltwatch.service.storage.database import Database
from meltwatch.service.storage.integrity import check_integrity

DISK_TIMEOUT_S = 5.0
DISK_TIMEOUT_MESSAGE = "Records cannot be stored: the disk does not answer."

logger = logging.getLogger(__name__)


class StorageHealthMonitor:
    """Sets and clears the station's STORAGE_FAILED fault, and raises the `storage` alarm."""

    def __init__(self, database: Database, station: Station, alarms: AlarmManager) -> None:
        self._database, self._station, self._alarms = database, station, alarms
        self._is_fault_set = False

    async def monitor_write(self, store_event: EventStore, event: WeldEvent) -> bool:
        """Await `store_event(event)`, and set the fault at once if the disk fails or times out.

        The event is published next, and the PLC must not receive OK for an unstored weld.
        """
        try:
            is_stored = await store_event(event)
        except asyncio.CancelledError:
            self._set_fault(self._database.error_message or DISK_TIMEOUT_MESSAGE)
            raise
        if not is_stored and (message := self._database.error_message):
            self._set_fault(message)
        return is_stored

    async def check_disk(self) -> None:
        """Set or clear the fault. It returns only when the writer thread has responded."""
        check = self._database.check_writable()
        await asyncio.wait([check], timeout=DISK_TIMEOUT_S)
        if not check.done():
            self._set_fault(DISK_TIMEOUT_MESSAGE)
        await check
        if message := self._database.error_message:
            self._set_fault(message)
        else:
            self._is_fault_set = False
            self._station.clear_external_fault(FaultCode.STORAGE_FAILED)

    async def check_database_integrity(self) -> None:
        """Run the full integrity check on a thread. `check_disk` reports any corruption."""
        cancel_event = Event()
        check = asyncio.create_task(asyncio.to_thread(self._run_integrity_check, cancel_event))
        try:
            await asyncio.shield(check)
        finally:  # The thread must close its connection before the database is closed.
            cancel_event.set()
            await check

    def _run_integrity_check(self, cancel_event: Event) -> None:
        try:
            check_integrity(self._database.path, cancel_event)
        except DamagedDatabaseError as error:
            self._database.corruption_message = str(error)
        except InputError as error:
            if not cancel_event.is_set():
                logger.error("The integrity check did not complete. %s", error)

    def _set_fault(self, message: str) -> None:
        if not self._is_fault_set:
            logger.error("%s", message)
            self._alarms.raise_alarm("storage", message)
        self._is_fault_set = True
        self._station.set_external_fault(create_fault(FaultCode.STORAGE_FAILED, detail=message))
