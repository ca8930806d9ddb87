-- One row for each attempt under the daily budget: its worst case at first, and what it came to once that is known.
CREATE TABLE IF NOT EXISTS judge_attempts $on_cluster (
    day Date,
    attempt String,
    calls UInt8,
    tokens UInt64,
    usd Float64,
    settled UInt8,
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine(settled) ORDER BY (day, attempt)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'otelmetrics';

-- The last revision of each session that the judge has dealt with, and a hash of what it was shown.
CREATE TABLE IF NOT EXISTS judged_sessions $on_cluster (
    session_id String,
    revision UInt64,
    content String,
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine(revision) ORDER BY session_id
COMMENT 'otelmetrics';

-- A session that is judged again looks up its earlier scores.
ALTER TABLE scheduled_rows $on_cluster ADD INDEX IF NOT EXISTS by_session session_id TYPE bloom_filter GRANULARITY 1;

CREATE OR REPLACE VIEW judge_spend $on_cluster AS
SELECT day, sum(calls) AS calls, sum(tokens) AS tokens, sum(usd) AS cost_usd FROM judge_attempts FINAL GROUP BY day;
