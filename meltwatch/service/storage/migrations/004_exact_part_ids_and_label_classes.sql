-- For `exact_part_id`, whose query must repeat this expression. It trims tab, LF, CR and space.
CREATE INDEX IF NOT EXISTS welds_by_part_id ON welds (trim(part_id, char(9, 10, 13, 32)));

-- Whether each class that a user added passes. The active model decides for its own classes.
CREATE TABLE IF NOT EXISTS label_classes (
    name TEXT PRIMARY KEY,
    passes INTEGER NOT NULL
);
