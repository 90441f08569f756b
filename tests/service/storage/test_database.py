"""The writer's backlog and exceptions. `max_page_count` makes SQLite report a full disk."""

import asyncio
from functools import partial

import pytest

from meltwatch.core.errors import StorageUnavailableError
from meltwatch.service.storage.audit import insert_audit_entry, read_audit_page
from meltwatch.service.storage.connection import MAX_ID, DatabaseError

MULTI_PAGE_TEXT = "x" * 20_000


def create_transaction(action):
    return partial(insert_audit_entry, action=action, detail=MULTI_PAGE_TEXT, client="")


def read_actions(database):
    with database.read_snapshot() as connection:
        return [entry.action for entry in read_audit_page(connection, MAX_ID, 10).entries][::-1]


async def set_max_page_count(database, page_count):
    await database.execute_transaction(
        lambda connection: connection.query_value(f"PRAGMA max_page_count = {page_count}")
    )


def test_failed_writes_are_retried_in_order(database):
    async def write_during_outage():
        await set_max_page_count(database, 1)
        for action in ("first", "second"):
            assert not await database.enqueue_write(create_transaction(action))
        assert "cannot be stored" in database.error_message
        await set_max_page_count(database, 10_000)
        await database.check_writable()

    asyncio.run(write_during_outage())
    assert read_actions(database) == ["first", "second"]
    assert database.error_message is None


def test_failed_transaction_raises_and_is_not_retried(database):
    async def write_during_outage():
        await set_max_page_count(database, 1)
        with pytest.raises(StorageUnavailableError, match="cannot be stored"):
            await database.execute_transaction(create_transaction("label"))
        await set_max_page_count(database, 10_000)
        await database.check_writable()

    asyncio.run(write_during_outage())
    assert read_actions(database) == []


def test_invalid_transaction_does_not_block_later_writes(database):
    async def write_both():
        return [await database.enqueue_write(create_transaction(name)) for name in (None, "valid")]

    assert asyncio.run(write_both()) == [False, True]


def test_failed_query_raises_database_error(database):
    with pytest.raises(DatabaseError, match="cannot be read"), database.read_snapshot() as reader:
        reader.execute("SELECT * FROM missing_table")
