"""Table `events`: the JSON messages of the latest weld events, for clients that missed some."""

from meltwatch.service.storage.connection import Connection

MAX_STORED_EVENTS = 100_000


def insert_event(connection: Connection, event_id: int, message_json: str) -> None:
    """Append an event, and delete all but the latest MAX_STORED_EVENTS."""
    query = "INSERT INTO events (id, message) VALUES (?, ?)"
    row_number = connection.execute(query, [event_id, message_json]).lastrowid or 0
    connection.execute("DELETE FROM events WHERE row <= ?", [row_number - MAX_STORED_EVENTS])


def read_last_event_id(connection: Connection) -> int:
    return connection.query_value("SELECT max(id) FROM events") or 0


def read_event_messages(connection: Connection, after_id: int, limit: int) -> list[str]:
    """Return the JSON of at most `limit` events whose id exceeds `after_id`, oldest first."""
    query = "SELECT message FROM events WHERE id > ? ORDER BY id LIMIT ?"
    return [message_json for (message_json,) in connection.execute(query, [after_id, limit])]


def is_weld_signalled(connection: Connection, weld_id: int) -> bool:
    """Return `signalled` of the weld's latest event, or False if it has no stored event."""
    query = (
        "SELECT json_extract(message, '$.signalled') FROM events "
        "WHERE json_extract(message, '$.weld_id') = ? ORDER BY row DESC LIMIT 1"
    )
    return bool(connection.query_value(query, [weld_id]))
