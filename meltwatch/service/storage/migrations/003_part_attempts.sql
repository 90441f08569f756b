-- An attempt at a part is a row of `welds` and a row of this table, written in one transaction.
CREATE TABLE IF NOT EXISTS part_attempts (
    weld_id INTEGER PRIMARY KEY,
    started_at REAL NOT NULL,
    part_id TEXT NOT NULL,
    part_type TEXT NOT NULL,
    is_rework INTEGER NOT NULL,
    verdict TEXT,  -- NULL while the attempt runs
    failed_seams TEXT NOT NULL,  -- JSON: seam indices, from 1
    result TEXT NOT NULL,  -- JSON: PartResult
    plan TEXT NOT NULL  -- JSON: PartPlan
);
CREATE INDEX IF NOT EXISTS part_attempts_by_part_id ON part_attempts (part_id);
CREATE INDEX IF NOT EXISTS part_attempts_by_part_type ON part_attempts (part_type);
-- It covers the yield queries, which thus read none of the large JSON values.
CREATE INDEX IF NOT EXISTS part_attempts_by_time
ON part_attempts (started_at, part_id, part_type, is_rework, verdict, failed_seams);
