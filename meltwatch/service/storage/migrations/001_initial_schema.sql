-- Times are seconds since 1970 (UTC). Frames count from their weld's first frame.
CREATE TABLE welds (
    id INTEGER PRIMARY KEY,
    started_at REAL NOT NULL,
    ended_at REAL,
    part_id TEXT NOT NULL,
    program TEXT NOT NULL,
    limits TEXT NOT NULL,  -- JSON
    model TEXT,
    simulated INTEGER NOT NULL,
    verdict TEXT,  -- NULL while the weld runs
    reason TEXT NOT NULL DEFAULT '',
    failed INTEGER NOT NULL DEFAULT 0,  -- Already not_ok, whatever follows
    duration_ms REAL NOT NULL DEFAULT 0,
    frames INTEGER NOT NULL DEFAULT 0,
    frames_lost INTEGER NOT NULL DEFAULT 0,
    defects TEXT NOT NULL DEFAULT '[]'  -- JSON
);
CREATE INDEX welds_by_time ON welds (started_at);
CREATE INDEX welds_by_verdict ON welds (verdict);
CREATE INDEX welds_by_verdict_and_time ON welds (verdict, started_at);
CREATE INDEX welds_by_program ON welds (program);

-- Part ids. The index knows only runs of three characters, so `spaced` has a spacer around each
-- character, which makes three of one or two.
CREATE VIRTUAL TABLE parts USING fts5 (whole, spaced, content = '', tokenize = trigram);
CREATE TRIGGER index_part AFTER INSERT ON welds BEGIN
    INSERT INTO parts (rowid, whole, spaced) VALUES (new.id, new.part_id, (
        WITH RECURSIVE spacing (place, text) AS (
            SELECT 1, char(31)
            UNION ALL
            SELECT place + 1, text || substr(new.part_id, place, 1) || char(31) FROM spacing
            WHERE place <= length(new.part_id)
        )
        SELECT text FROM spacing WHERE place > length(new.part_id)
    ));
END;

CREATE TABLE traces (
    weld_id INTEGER NOT NULL,
    first_frame INTEGER NOT NULL,
    last_frame INTEGER NOT NULL,
    states TEXT NOT NULL,  -- JSON: the [state, quality] pairs that the rows point to
    rows BLOB NOT NULL,
    PRIMARY KEY (weld_id, first_frame)
);

CREATE TABLE events (row INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE, message TEXT NOT NULL);

CREATE TABLE recordings (
    weld_id INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    frames INTEGER NOT NULL,
    frames_skipped INTEGER NOT NULL,
    thinned INTEGER NOT NULL,
    first_frame INTEGER NOT NULL,
    last_frame INTEGER NOT NULL,
    size_bytes INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    simulated INTEGER NOT NULL
);
CREATE INDEX recordings_by_state ON recordings (state);

CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    weld_id INTEGER NOT NULL,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    label TEXT NOT NULL
);
CREATE INDEX labels_by_weld ON labels (weld_id, start);

CREATE TABLE models (
    identity TEXT PRIMARY KEY,
    origin TEXT NOT NULL,
    added_at REAL NOT NULL,
    simulated INTEGER NOT NULL,
    classes TEXT NOT NULL,  -- JSON
    comparison TEXT  -- JSON
);
-- A stack: the last row is the active model, and rolling back removes it.
CREATE TABLE activations (id INTEGER PRIMARY KEY, identity TEXT NOT NULL);
-- The model that the settings named at the last start, or '' for none.
CREATE TABLE configured_model (identity TEXT NOT NULL);
INSERT INTO configured_model VALUES ('');

CREATE TABLE alarms (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    weld_id INTEGER,
    message TEXT NOT NULL,
    raised_at REAL NOT NULL,
    acknowledged_at REAL
);
CREATE INDEX open_alarms ON alarms (id) WHERE acknowledged_at IS NULL;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL,
    client TEXT NOT NULL
);
