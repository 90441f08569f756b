"""Pages of past weld events, for a client that missed some of the live stream."""

from collections.abc import Iterable

from pydantic import BaseModel, TypeAdapter

from meltwatch.service.station.events import WeldMessage
from meltwatch.service.storage.connection import Connection
from meltwatch.service.storage.events import read_event_messages

_MESSAGE_ADAPTER: TypeAdapter[WeldMessage] = TypeAdapter(WeldMessage)


class EventPage(BaseModel):
    events: list[WeldMessage]
    """Oldest first, in the format of /api/live."""
    more: bool
    """Whether more events follow the last of this page."""


def read_event_page(
    connection: Connection, after_id: int, limit: int, unstored: Iterable[WeldMessage] = ()
) -> EventPage:
    """Return the first `limit` events whose id exceeds `after_id`.

    Args:
        unstored: Events that were published while they could not be stored. The stored copy of
            an event, if there is one by now, takes precedence.
    """
    stored = map(
        _MESSAGE_ADAPTER.validate_json, read_event_messages(connection, after_id, limit + 1)
    )
    messages_by_id = {
        message.event_id: message for message in (*unstored, *stored) if message.event_id > after_id
    }
    return EventPage(
        events=[messages_by_id[event_id] for event_id in sorted(messages_by_id)[:limit]],
        more=len(messages_by_id) > limit,
    )
