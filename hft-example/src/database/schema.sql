CREATE TABLE runs (
    id          INTEGER PRIMARY KEY,
    state       TEXT NOT NULL,      -- unfinished, finished, interrupted or failed
    error       TEXT,
    started     TEXT NOT NULL,      -- RFC 3339
    ended       TEXT,
    input       TEXT NOT NULL,
    trades      TEXT,
    variant     TEXT NOT NULL,
    workers     INTEGER,
    window      INTEGER NOT NULL,
    slide       INTEGER NOT NULL,
    model       TEXT NOT NULL,
    horizon_ns  INTEGER,
    vwap_window INTEGER NOT NULL,
    summary     TEXT
);

CREATE TABLE counts (
    run   INTEGER NOT NULL REFERENCES runs,
    name  TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, name)
);

CREATE TABLE latencies (
    run        INTEGER NOT NULL REFERENCES runs,
    percentile REAL NOT NULL,
    latency_ns INTEGER NOT NULL,
    PRIMARY KEY (run, percentile)
);

CREATE TABLE results (
    run       INTEGER NOT NULL REFERENCES runs,
    symbol    TEXT NOT NULL,
    window    INTEGER NOT NULL,
    time_ns   INTEGER NOT NULL,     -- since 1970, UTC
    bid       REAL,
    ask       REAL,
    status    TEXT NOT NULL,
    vwap      REAL,
    signal    REAL,
    target_ns INTEGER NOT NULL,     -- the time that is forecast
    open      REAL NOT NULL,        -- mid prices over the window's last slide
    high      REAL NOT NULL,
    low       REAL NOT NULL,
    close     REAL NOT NULL,
    last_bid  REAL,                 -- as quoted
    last_ask  REAL
);

-- Rows are added at this index's end, whereas one by symbol would dirty a page for each symbol at every commit.
CREATE INDEX results_by_run ON results (run);
