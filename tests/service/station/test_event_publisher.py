import asyncio

import pytest

from meltwatch.inspection.program import Program
from meltwatch.service.station.event_publisher import EventPublisher
from meltwatch.service.station.events import LiveWeld

WELD = LiveWeld(1, "", "default", Program(), True, None, True, None)


async def publish_two_events(store, last_event_id=0):
    """Return the published events, and the order of all storing and publishing."""
    steps = []

    async def store_event(event):
        stored = await store()
        steps.append("store")
        return stored

    publisher = EventPublisher()
    publisher.attach_store(store_event, last_event_id)
    publisher.on_published += [lambda _: 1 / 0, lambda _: steps.append("publish")]
    task = asyncio.create_task(publisher.publish_forever())
    futures = [asyncio.Future(), asyncio.Future()]
    for future in futures:
        publisher.enqueue_event(WELD, published=future)
    events = await asyncio.gather(*futures)
    task.cancel()
    return events, steps


async def store_slowly():
    return await asyncio.sleep(0.01, True)


async def raise_disk_full():
    raise OSError("No space left on device")


def test_each_event_is_stored_before_it_is_published():
    events, steps = asyncio.run(publish_two_events(store_slowly))
    assert steps == ["store", "publish"] * 2
    assert [event.stored for event in events] == [True, True]


def test_event_ids_increase_even_if_the_clock_was_set_back():
    events, _ = asyncio.run(publish_two_events(store_slowly, last_event_id=2**60))
    assert [event.id for event in events] == [2**60 + 1, 2**60 + 2]


@pytest.mark.parametrize("store", [raise_disk_full, lambda: asyncio.sleep(60)])
def test_event_is_published_as_not_stored_if_the_disk_fails_or_hangs(store, monkeypatch):
    monkeypatch.setattr("meltwatch.service.station.event_publisher.STORE_TIMEOUT_S", 0.05)
    events, steps = asyncio.run(publish_two_events(store))
    assert steps == ["publish"] * 2
    assert [event.stored for event in events] == [False, False]
