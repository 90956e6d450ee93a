-- A results database as version 1 of the schema has it. Never edit this.
PRAGMA application_id = 1380995649;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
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
INSERT INTO runs VALUES(1,'finished',NULL,'2026-12-25T14:20:29.777617202Z','2026-12-25T14:20:29.803919828Z','in.csv',NULL,'hash',NULL,2,1,'parabola',NULL,100,replace('read       4 quotes and 1 trades\nquoted     from 1970-01-01T00:00:01Z to 1970-01-01T00:00:04Z\ndropped    0 quotes with no usable price\n           bids: 1 missing, 0 zero, 0 non-finite, 0 absurd\n           asks: 0 missing, 0 zero, 0 non-finite, 0 absurd\n           trades: 0 with no usable price, 0 with no volume\nforecasts  3, from 1 symbols; 3 have a VWAP\nrate       297 quotes/s over 0.013 s\n','\n',char(10)));
CREATE TABLE counts (
    run   INTEGER NOT NULL REFERENCES runs,
    name  TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (run, name)
);
INSERT INTO counts VALUES(1,'quotes',4);
INSERT INTO counts VALUES(1,'trades',1);
INSERT INTO counts VALUES(1,'symbols',1);
INSERT INTO counts VALUES(1,'forecasts',3);
INSERT INTO counts VALUES(1,'forecasts_with_vwap',3);
INSERT INTO counts VALUES(1,'bad_rows',0);
INSERT INTO counts VALUES(1,'quotes_dropped',0);
INSERT INTO counts VALUES(1,'trades_without_price',0);
INSERT INTO counts VALUES(1,'trades_without_volume',0);
INSERT INTO counts VALUES(1,'trades_ignored',0);
INSERT INTO counts VALUES(1,'crossed',0);
INSERT INTO counts VALUES(1,'backwards',0);
INSERT INTO counts VALUES(1,'bids_missing',1);
INSERT INTO counts VALUES(1,'bids_zero',0);
INSERT INTO counts VALUES(1,'bids_non_finite',0);
INSERT INTO counts VALUES(1,'bids_absurd',0);
INSERT INTO counts VALUES(1,'asks_missing',0);
INSERT INTO counts VALUES(1,'asks_zero',0);
INSERT INTO counts VALUES(1,'asks_non_finite',0);
INSERT INTO counts VALUES(1,'asks_absurd',0);
CREATE TABLE latencies (
    run        INTEGER NOT NULL REFERENCES runs,
    percentile REAL NOT NULL,
    latency_ns INTEGER NOT NULL,
    PRIMARY KEY (run, percentile)
);
INSERT INTO latencies VALUES(1,50.0,861183);
INSERT INTO latencies VALUES(1,90.0,879103);
INSERT INTO latencies VALUES(1,99.0,879103);
INSERT INTO latencies VALUES(1,99.900000000000005687,879103);
INSERT INTO latencies VALUES(1,100.0,879103);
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
INSERT INTO results VALUES(1,'A',0,2000000000,9.75,11.0,'linear/flat',10.0,0.0,2500000000,10.249999999999999999,10.249999999999999999,10.249999999999999999,10.249999999999999999,9.5,11.0);
INSERT INTO results VALUES(1,'A',1,3000000000,9.5,10.249999999999999999,'flat/linear',10.0,0.0,3500000000,10.499999999999999999,10.499999999999999999,10.499999999999999999,10.499999999999999999,9.5,10.499999999999999999);
INSERT INTO results VALUES(1,'A',2,4000000000,9.0,9.75,'flat/linear',10.0,0.25,4500000000,9.5,9.5,9.5,9.5,9.0,10.0);
CREATE INDEX results_by_run ON results (run);
COMMIT;
