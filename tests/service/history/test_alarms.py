import asyncio

import pytest

from meltwatch.core.errors import NotFoundError
from meltwatch.service.history.alarms import AlarmManager
from meltwatch.service.storage.audit import read_audit_page

CLIENT = "10.0.0.7"
KINDS = ("drift", "storage", "model")


def get_alarm_ids(open_alarms):
    return [alarm.id for alarm in open_alarms.alarms]


def run_alarms(database, kinds, acknowledged_ranges=()):
    """Raise and acknowledge alarms. Return the open alarms, and the broadcast messages."""

    async def run_manager():
        messages = []
        manager = AlarmManager(database, messages.append)
        for kind in kinds:
            manager.raise_alarm(kind, f"About {kind}.")
        for first_id, last_id in acknowledged_ranges:
            open_alarms = await manager.acknowledge_alarms(first_id, last_id, CLIENT)
            assert open_alarms == manager.get_open_alarms()
        await database.check_writable()
        return manager.get_open_alarms(), messages

    return asyncio.run(run_manager())


def test_only_one_alarm_of_each_kind_is_open(database):
    open_alarms, _ = run_alarms(database, ["drift", "storage", "drift"])
    assert [alarm.kind for alarm in open_alarms.alarms] == ["storage", "drift"]


def test_acknowledgement_is_idempotent(database):
    open_alarms, _ = run_alarms(database, KINDS, [(2, 2), (2, 2)])
    assert get_alarm_ids(open_alarms) == [3, 1]


def test_each_change_is_broadcast(database):
    _, messages = run_alarms(database, KINDS, [(2, 2)])
    assert [message.count for message in messages] == [1, 2, 3, 2]


def test_unknown_alarm_cannot_be_acknowledged(database):
    with pytest.raises(NotFoundError, match="no alarm 4"):
        run_alarms(database, KINDS, [(0, 4)])


def test_open_alarms_persist_across_restart(database):
    expected, _ = run_alarms(database, KINDS, [(2, 2)])
    assert run_alarms(database, [])[0] == expected


@pytest.mark.parametrize(
    ("id_range", "expected_detail"),
    [((2, 2), "Alarm 2: About storage."), ((0, 3), "3 alarms, 1 to 3")],
)
def test_acknowledgement_is_audited_once(database, id_range, expected_detail):
    run_alarms(database, KINDS, [id_range, id_range])
    with database.read_snapshot() as connection:
        (entry,) = read_audit_page(connection, 10, 10).entries
    assert (entry.detail, entry.client) == (expected_detail, CLIENT)


@pytest.mark.parametrize(
    ("acknowledged_ranges", "expected_ids", "expected_count"),
    [([], [10, 9, 8], 10), ([(9, 9)], [10, 8, 7], 9), ([(9, 9), (0, 9)], [10], 1)],
)
def test_cache_is_refilled_with_older_alarms(
    database, monkeypatch, acknowledged_ranges, expected_ids, expected_count
):
    monkeypatch.setattr("meltwatch.service.history.alarms.MAX_CACHED_ALARMS", 3)
    open_alarms, _ = run_alarms(database, map(str, range(10)), acknowledged_ranges)
    assert get_alarm_ids(open_alarms) == expected_ids
    assert open_alarms.count == expected_count
