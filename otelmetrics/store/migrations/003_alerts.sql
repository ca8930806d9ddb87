-- An alert is the row whose `outbox` is empty. The same insert adds a copy for each outbox that owes it to a sink, at
-- revision 0. A receipt at revision 1 replaces that copy for good, however often the alert is raised again.
CREATE TABLE IF NOT EXISTS alert_rows $on_cluster (
    outbox LowCardinality(String),
    id String,
    time DateTime64(6, 'UTC'),
    rule LowCardinality(String),
    severity LowCardinality(String),
    message String,
    level LowCardinality(String),
    metric LowCardinality(String),
    value Float64,
    threshold Float64,
    service LowCardinality(String),
    session_id String,
    trace_id String,
    span_id String,
    agent LowCardinality(String),
    details String,
    revision UInt64,
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine(revision) ORDER BY (outbox, id)
SETTINGS index_granularity = 1024, fsync_after_insert = 1, fsync_part_directory = 1
COMMENT 'otelmetrics';

CREATE OR REPLACE VIEW alerts $on_cluster AS
SELECT id, time, rule, severity, message, level, metric, value, threshold, service, session_id, trace_id, span_id,
    agent, details
FROM alert_rows FINAL WHERE outbox = '';
