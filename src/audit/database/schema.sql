-- The tables as 0.1.0 made them. `ADDED_COLUMNS` in schema.rs has the columns that follow these.

CREATE TABLE sessions (
    number        INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    mode          TEXT NOT NULL,    -- share or wrap
    name          TEXT NOT NULL,
    command       TEXT NOT NULL,
    settings      TEXT NOT NULL,    -- JSON
    version       TEXT NOT NULL,
    pid           INTEGER NOT NULL,
    started_at    INTEGER NOT NULL, -- microseconds since 1970, as is every time here
    last_at       INTEGER NOT NULL,
    ending        TEXT,             -- null while it runs, or if it was killed
    ending_detail TEXT,
    guests        INTEGER NOT NULL,
    messages      INTEGER NOT NULL,
    calls         INTEGER NOT NULL,
    errors        INTEGER NOT NULL,
    blocked       INTEGER NOT NULL,
    redactions    INTEGER NOT NULL,
    lost          INTEGER NOT NULL
);

CREATE INDEX sessions_by_start ON sessions (started_at);

-- Everything that happened, in order. The payload comes after what every reader needs, so few load it.
CREATE TABLE entries (
    id             INTEGER PRIMARY KEY,
    session        INTEGER NOT NULL, -- sessions.number
    at             INTEGER NOT NULL,
    kind           TEXT NOT NULL,
    guest          INTEGER,
    fingerprint    TEXT,
    direction      TEXT,             -- null unless it is a message
    message_id     TEXT,             -- JSON
    method         TEXT,
    tool_name      TEXT,
    verdict        TEXT,
    rule           TEXT,
    outcome        TEXT,
    error_code     INTEGER,
    latency_us     INTEGER,
    size           INTEGER,
    listed         INTEGER,
    redactions     INTEGER NOT NULL,
    redacted_kinds TEXT,
    masked         INTEGER NOT NULL,
    truncated      INTEGER NOT NULL,
    detail         TEXT,
    preview        TEXT,
    payload        TEXT
);

CREATE INDEX entries_by_session ON entries (session);
