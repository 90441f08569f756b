"""Detects a damaged or missing records.sqlite."""

import os
import sqlite3
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

from meltwatch.core.errors import InputError
from meltwatch.service.storage.connection import (
    Connection,
    DamagedDatabaseError,
    connect_database,
    convert_open_error,
)
from meltwatch.service.storage.data_directory import (
    DATABASE_FILE,
    LOCK_FILE,
    MODELS_DIRECTORY,
    RECORDING_PREFIX,
    RECORDINGS_DIRECTORY,
    STAGING_PREFIX,
)
from meltwatch.service.storage.migrations import has_tables, read_schema_version

PAGE_BYTES = 4096
"""SQLite's default page size, which the database uses."""
ZERO_TAIL_BYTES = 256
"""No stored value ends in this many zero bytes, and a last overflow page holds more than this."""
CANCEL_INTERVAL_STEPS = 10_000
_VARIABLE_LENGTH_COLUMNS = """
    SELECT tables.name, columns.name
    FROM pragma_table_list AS tables, pragma_table_info(tables.name) AS columns
    WHERE tables.type = 'table' AND columns.type IN ('TEXT', 'BLOB')
"""


def check_data_directory(directory: Path) -> bool:
    """Run the checks that take constant time. Call it before creating the lock file.

    Returns:
        True if `directory` has a database, False if no station has completed a start in it.

    Raises:
        InputError: The database is missing, empty or truncated, or a restore is incomplete.
    """
    path, lock_path = directory / DATABASE_FILE, directory / LOCK_FILE
    # The first start writes to the lock file only after it has created the tables.
    lock_contents = lock_path.read_bytes() if lock_path.is_file() else None
    data_patterns = f"{RECORDINGS_DIRECTORY}/{RECORDING_PREFIX}*", f"{MODELS_DIRECTORY}/*"
    has_data = any(any(directory.glob(pattern)) for pattern in data_patterns)
    if not os.path.lexists(path):
        if any(directory.glob(f"{STAGING_PREFIX}*")):
            raise InputError(
                f"{directory} holds an incomplete restore or backup. "
                "Run meltwatch restore or meltwatch backup again, with the same arguments."
            )
        if has_data or (lock_contents and lock_contents.strip(b"0")):
            raise DamagedDatabaseError(path, "the file is missing from a used data directory")
        return False
    size_bytes = path.stat().st_size
    if size_bytes % PAGE_BYTES:
        raise DamagedDatabaseError(path, f"its {size_bytes} bytes end in a partial page")
    # An empty file is not opened, because SQLite would delete its write-ahead log.
    if size_bytes and _file_has_tables(path):
        return True
    if has_data or lock_contents != b"":
        raise DamagedDatabaseError(path, "the file is empty")
    return False


def check_integrity(path: Path, cancel_event: Event | None = None) -> None:
    """Read every page in use of the database at `path`, without blocking its writer.

    Raises:
        InputError: The database is damaged, unreadable or too new, or `cancel_event` was set.
    """
    with _open_database(path) as connection:
        read_schema_version(connection, path)
        if cancel_event:
            connection.set_progress_handler(cancel_event.is_set, CANCEL_INTERVAL_STEPS)
        if (result := connection.query_value("PRAGMA quick_check(1)")) != "ok":
            raise DamagedDatabaseError(path, result.splitlines()[-1])
        # The last page of an overflow chain has no structure, so quick_check accepts it zeroed.
        for table, column in connection.execute(_VARIABLE_LENGTH_COLUMNS).fetchall():
            tail = f'substr(CAST("{column}" AS BLOB), -{ZERO_TAIL_BYTES})'
            query = f'SELECT 1 FROM "{table}" WHERE {tail} = zeroblob({ZERO_TAIL_BYTES})'
            if connection.query_value(query):
                raise DamagedDatabaseError(path, f"a value of {table}.{column} is zeroed")


def _file_has_tables(path: Path) -> bool:
    with _open_database(path) as connection:
        return has_tables(connection)


@contextmanager
def _open_database(path: Path) -> Generator[Connection]:
    try:
        with closing(connect_database(path)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise convert_open_error(error, path) from error
