"""A running station's database: one writer thread, and a pool of read connections."""

import asyncio
import logging
import shutil
import sqlite3
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from meltwatch.service.storage.connection import (
    Connection,
    DamagedDatabaseError,
    DatabaseUnavailableError,
    connect_database,
    is_corruption_error,
)
from meltwatch.service.storage.data_directory import DATABASE_FILE
from meltwatch.service.storage.migrations import open_write_connection

MAX_BACKLOG = 20_000
"""The number of failed writes that are retried. Beyond it, the oldest are dropped."""
MAX_DROPPABLE_BACKLOG = 2_000
"""A droppable write is discarded once the backlog has this length."""
MIN_FREE_BYTES = 2**19
"""With less free space the disk counts as full, even if the write-ahead log can still be reused."""

logger = logging.getLogger(__name__)

type Transaction = Callable[[Connection], object]
"""Executes statements on the writer thread, between BEGIN and COMMIT. It may be retried."""


class Database:
    """Executes writes in submission order, and never on the event loop."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / DATABASE_FILE
        self.corruption_message: str | None = None
        """Describes the first corruption that was detected. It is never cleared."""
        self._write_error_message: str | None = None
        self._write_connection = open_write_connection(self.path)
        self._writer_thread = ThreadPoolExecutor(1, "database-writer")
        self._idle_read_connections: list[Connection] = []
        self._backlog: deque[Transaction] = deque(maxlen=MAX_BACKLOG)

    @property
    def error_message(self) -> str | None:
        """Why records cannot be stored, or None if they can."""
        return self.corruption_message or self._write_error_message

    @contextmanager
    def read_snapshot(self) -> Generator[Connection]:
        """Yield a connection in a read transaction. Its queries block the calling thread."""
        try:
            with self._detect_corruption(), self._borrow_read_connection() as connection:
                connection.execute("BEGIN")
                yield connection
        except sqlite3.Error as error:
            raise DatabaseUnavailableError(
                f"{self.path} cannot be read: {error}. Check its disk."
            ) from error

    async def execute_query[Result](self, query: Callable[[Connection], Result]) -> Result:
        """Call `query` with a snapshot, on a worker thread."""

        def run_query() -> Result:
            with self.read_snapshot() as connection:
                return query(connection)

        return await asyncio.to_thread(run_query)

    def enqueue_write(
        self, transaction: Transaction, *, fsync: bool = False, droppable: bool = False
    ) -> asyncio.Future[bool]:
        """Submit `transaction`. If the disk fails, it stays in the backlog and is retried.

        Args:
            fsync: Sync the commit to the disk, so that it survives a power failure.
            droppable: Discard the write if the backlog has MAX_DROPPABLE_BACKLOG entries.

        Returns:
            A future of whether the first attempt committed.
        """
        return self.run_on_writer_thread(lambda: self._write(transaction, fsync, droppable))

    async def execute_transaction[Result](
        self, transaction: Callable[[Connection], Result]
    ) -> Result:
        """Commit and sync `transaction`, or raise DatabaseUnavailableError. It is not retried."""
        try:
            return await self.run_on_writer_thread(lambda: self._commit(transaction, fsync=True))
        except sqlite3.OperationalError as error:
            raise DatabaseUnavailableError(_format_write_error(error)) from error
        except DamagedDatabaseError as error:
            raise DatabaseUnavailableError(str(error)) from error

    def check_writable(self) -> asyncio.Future[None]:
        """Retry the backlog, check the free disk space, and update `error_message`."""
        return self.run_on_writer_thread(self._update_write_error)

    def run_on_writer_thread[Result](self, job: Callable[[], Result]) -> asyncio.Future[Result]:
        """Run `job` after the submitted writes. Cancelling the future does not cancel the job."""
        return asyncio.shield(asyncio.wrap_future(self._writer_thread.submit(job)))

    def close(self) -> None:
        """Wait for the submitted writes, retry the backlog once, and close the connections."""
        self._writer_thread.submit(self._flush_backlog, fsync=True)
        self._writer_thread.shutdown()
        for connection in (*self._idle_read_connections, self._write_connection):
            connection.close()

    @contextmanager
    def _borrow_read_connection(self) -> Generator[Connection]:
        try:
            connection = self._idle_read_connections.pop()
        except IndexError:
            connection = connect_database(self.path)
        try:
            yield connection
        finally:
            connection.rollback()
            self._idle_read_connections.append(connection)

    def _write(self, transaction: Transaction, fsync: bool, droppable: bool) -> bool:
        if droppable and len(self._backlog) >= MAX_DROPPABLE_BACKLOG:
            return False
        self._backlog.append(transaction)
        return self._flush_backlog(fsync)

    def _update_write_error(self) -> None:
        if not self._flush_backlog(fsync=False):
            return
        try:
            is_full = shutil.disk_usage(self.directory).free < MIN_FREE_BYTES
            self._write_error_message = _format_write_error("the disk is full") if is_full else None
        except OSError as error:
            self._write_error_message = _format_write_error(error.strerror)

    def _flush_backlog(self, fsync: bool) -> bool:
        """Commit the backlog in order, and return whether its last transaction committed."""
        is_committed = True
        while self._backlog:
            try:
                self._commit(self._backlog[0], fsync and len(self._backlog) == 1)
                is_committed = True
            except sqlite3.IntegrityError, sqlite3.ProgrammingError, ValueError, TypeError:
                # A retry would fail again, and block every later write.
                logger.exception("An invalid transaction was discarded.")
                is_committed = False
            except (sqlite3.DatabaseError, DamagedDatabaseError) as error:
                self._write_error_message = _format_write_error(error)
                return False
            self._backlog.popleft()
        return is_committed

    def _commit[Result](self, transaction: Callable[[Connection], Result], fsync: bool) -> Result:
        connection = self._write_connection
        connection.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'NORMAL'}")
        with self._detect_corruption(), connection:
            connection.execute("BEGIN IMMEDIATE")
            return transaction(connection)

    @contextmanager
    def _detect_corruption(self) -> Generator[None]:
        """Raise SQLite's corruption errors as DamagedDatabaseError; set `corruption_message`."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not is_corruption_error(error):
                raise
            damaged_error = DamagedDatabaseError(self.path, error)
            self.corruption_message = self.corruption_message or str(damaged_error)
            raise damaged_error from error


def _format_write_error(cause: object) -> str:
    return (
        f"Records cannot be stored: {cause}. Free space on the data directory's disk, or check it."
    )
