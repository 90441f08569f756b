"""Creates and upgrades the schema. `NNN_*.sql` converts schema version NNN - 1 to NNN.

A released migration is never edited: a schema change is a new file with the next number.
"""

import sqlite3
from contextlib import ExitStack
from pathlib import Path

from meltwatch.core.errors import InputError
from meltwatch.service.storage.connection import Connection, connect_database, convert_open_error

MIGRATION_PATHS = sorted(Path(__file__).parent.glob("[0-9][0-9][0-9]_*.sql"))
SCHEMA_VERSION = len(MIGRATION_PATHS)
APPLICATION_ID = int.from_bytes(b"MELT")
MAX_WAL_BYTES = 8 * 2**20
"""The size to which the write-ahead log is truncated after a long read has made it grow."""


def open_write_connection(path: Path) -> Connection:
    """Open the database at `path` in WAL mode, creating or migrating it to SCHEMA_VERSION.

    Raises:
        InputError: The file is damaged, unwritable, another program's, or of a newer version.
            Its contents are unchanged.
    """
    with ExitStack() as on_error:
        try:
            connection = connect_database(path)
            on_error.callback(connection.close)
            version = read_schema_version(connection, path) if has_tables(connection) else 0
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")
            if version < SCHEMA_VERSION:
                _apply_migrations(connection, version)
        except sqlite3.Error as error:
            raise convert_open_error(error, path) from None
        on_error.pop_all()
    return connection


def has_tables(connection: Connection) -> bool:
    return connection.query_value("SELECT 1 FROM sqlite_master") is not None


def read_schema_version(connection: Connection, path: Path) -> int:
    """Return the version of the database at `path`, or raise InputError if it is unsupported."""
    if connection.query_value("PRAGMA application_id") != APPLICATION_ID:
        raise InputError(f"{path} does not hold Meltwatch's records. Name another data directory.")
    version: int = connection.query_value("PRAGMA user_version")
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema version {version}, but this Meltwatch reads versions up to "
            f"{SCHEMA_VERSION}. Upgrade Meltwatch, or restore a backup that this version wrote."
        )
    return version


def _apply_migrations(connection: Connection, current_version: int) -> None:
    """Apply every pending migration and set the new version, all in one transaction."""
    scripts = "\n".join(path.read_text("utf-8") for path in MIGRATION_PATHS[current_version:])
    connection.executescript(
        f"""
        BEGIN IMMEDIATE;
        {scripts}
        PRAGMA application_id = {APPLICATION_ID};
        PRAGMA user_version = {SCHEMA_VERSION};
        COMMIT;
        """
    )
