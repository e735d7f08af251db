-- A state file of schema version 1, which every later release must open.
PRAGMA application_id = 1280339811;
PRAGMA user_version = 1;
CREATE TABLE circuits (
    source_port INTEGER PRIMARY KEY, target_port INTEGER NOT NULL UNIQUE, updated TEXT NOT NULL
);
CREATE TABLE ports (
    name TEXT PRIMARY KEY, alias TEXT NOT NULL, description TEXT NOT NULL, launch_dbm REAL
);
CREATE TABLE switch (id INTEGER PRIMARY KEY CHECK (id = 1), last_change TEXT NOT NULL);
INSERT INTO circuits VALUES (2, 7, '2026-01-01T00:00:00.000+00:00');
INSERT INTO ports VALUES ('in2', 'leaf 1', 'rack 4', -1.5);
INSERT INTO switch VALUES (1, '2026-01-01T00:00:00.000+00:00');
