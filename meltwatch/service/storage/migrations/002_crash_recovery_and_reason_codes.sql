-- What crash recovery needs besides the trace. A row is deleted when its weld's verdict is stored.
CREATE TABLE IF NOT EXISTS running_welds (
    weld_id INTEGER PRIMARY KEY,
    fps REAL,
    source_first_frame INTEGER NOT NULL  -- The source's number for the weld's frame 0
);

-- A JSON array of FaultCode values, for the messages in `reason`.
ALTER TABLE welds ADD COLUMN reason_codes TEXT NOT NULL DEFAULT '[]';

UPDATE events SET message = json_insert(message, '$.reason_codes', json('[]'))
WHERE json_valid(message) AND json_extract(message, '$.event') = 'end';

-- In version 1, an `end` event from crash recovery lacks four fields. Two of them are in the
-- weld's last event before the crash, which is the previous row if it is stored.
UPDATE events SET message = (
    WITH previous (message) AS (
        SELECT earlier.message FROM events AS earlier
        WHERE earlier.row = events.row - 1 AND json_valid(earlier.message)
            AND json_extract(earlier.message, '$.weld_id')
                = json_extract(events.message, '$.weld_id')
    )
    SELECT json_insert(
        events.message,
        '$.signalled',
        json(iif((SELECT json_extract(message, '$.signalled') FROM previous), 'true', 'false')),
        '$.expected_ms', (SELECT json_extract(message, '$.expected_ms') FROM previous),
        '$.first_frame', NULL,
        '$.last_frame', NULL
    )
)
WHERE json_valid(message) AND json_type(message, '$.signalled') IS NULL;
