-- The first four tables are written on every tick. They merge more parts at a time than is usual, and have no
-- LowCardinality columns, as each of the two saves about 3% of a server's CPU.

-- What each request held of each trace, as JSON. `part` is the hash of `data`, so a replay changes nothing.
CREATE TABLE IF NOT EXISTS trace_parts $on_cluster (
    trace_id String,
    part UInt64,
    in_session Bool,
    data String,
    stored DateTime('UTC') DEFAULT now(),
    INDEX by_arrival stored TYPE minmax GRANULARITY 256
) ENGINE = $engine PARTITION BY toDate(stored) ORDER BY (trace_id, part)
SETTINGS index_granularity = 64, merge_selector_base = 12, ttl_only_drop_parts = 1,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
COMMENT 'otelmetrics';

-- Finds the other description of a model call, in whichever trace it is.
CREATE TABLE IF NOT EXISTS call_links $on_cluster (
    key UInt64,
    trace_id String,
    span_id String,
    scope String,
    start Int64,
    end Int64,
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine PARTITION BY toDate(stored) ORDER BY (key, trace_id, span_id, scope, start, end)
SETTINGS index_granularity = 1024, merge_selector_base = 12, ttl_only_drop_parts = 1
COMMENT 'otelmetrics';

-- The tables of rows have no partitions: a revision can change every time that a row has.
CREATE TABLE IF NOT EXISTS span_rows $on_cluster (
    trace_id String,
    span_id String,
    parent_id String,
    session_id String,
    service String,
    agent String,
    kind String,
    name String,
    start Int64,
    duration_ms Nullable(Float64),
    failed Bool,
    error String,
    input_tokens Nullable(Int64),
    output_tokens Nullable(Int64),
    cost_usd Nullable(Float64),
    results String,
    live Bool,
    final Bool,
    revision UInt64,
    stored DateTime('UTC') DEFAULT now(),
    time DateTime64(6, 'UTC') ALIAS fromUnixTimestamp64Micro(intDiv(start, 1000), 'UTC'),
    INDEX by_session session_id TYPE bloom_filter GRANULARITY 1
) ENGINE = $engine(revision) ORDER BY (trace_id, span_id)
SETTINGS index_granularity = 2048, merge_selector_base = 12
COMMENT 'otelmetrics';

-- A session and its agents share one row, so that a revision replaces them together.
CREATE TABLE IF NOT EXISTS session_rows $on_cluster (
    session_id String,
    traces Array(Tuple(trace_id String, fingerprint UInt64, parts UInt32)),
    joined String,
    service String,
    service_version String,
    test_case String,
    start Int64,
    end Int64,
    input String,
    output String,
    input_hash String,
    evaluations Array(Tuple(name String, score Nullable(Float64), label String)),
    results String,
    values Map(String, Float64),
    path Array(String),
    moves Array(String),
    latencies Array(Float64),
    agents Array(Tuple(
        agent String,
        results String,
        values Map(String, Float64),
        path Array(String),
        moves Array(String),
        latencies Array(Float64),
        shared UInt16
    )),
    -- The few values that population metrics read every minute. Reading them among all the rest takes twice as long.
    core Map(String, Float64) MATERIALIZED mapFilter((name, _) -> name IN (
        'tool_calls', 'tool_errors', 'cost_usd', 'total_tokens', 'retry_explosion', 'token_budget_pressure'), values),
    agent_cores Array(Map(String, Float64)) MATERIALIZED arrayMap(own -> mapFilter((name, _) -> name IN (
        'tool_calls', 'tool_errors', 'cost_usd', 'total_tokens', 'retry_explosion', 'token_budget_pressure'), own),
        agents.values),
    partial String,
    closed_by String,
    live Bool,
    final Bool,
    revision UInt64,
    stored DateTime('UTC') DEFAULT now(),
    time DateTime64(6, 'UTC') ALIAS fromUnixTimestamp64Micro(intDiv(end, 1000), 'UTC')
) ENGINE = $engine(revision) ORDER BY session_id
SETTINGS index_granularity = 1024, merge_selector_base = 12
COMMENT 'otelmetrics';

-- Rows that the schedule computes: population metrics and judges' scores. `subject` spells out a row's identity.
CREATE TABLE IF NOT EXISTS scheduled_rows $on_cluster (
    level LowCardinality(String),
    subject String,
    metric LowCardinality(String),
    value Nullable(Float64),
    unit LowCardinality(String),
    status LowCardinality(String),
    reason String,
    label LowCardinality(String),
    details String,
    service LowCardinality(String),
    session_id String,
    trace_id String,
    span_id String,
    agent LowCardinality(String),
    time DateTime64(6, 'UTC'),
    final Bool,
    revision UInt64,
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine(revision) ORDER BY (level, subject)
COMMENT 'otelmetrics';

-- Ids of deleted sessions and of their traces. They never expire, so that a replay cannot bring one back.
CREATE TABLE IF NOT EXISTS deletions $on_cluster (id String) ENGINE = $engine ORDER BY id COMMENT 'otelmetrics';

CREATE OR REPLACE VIEW spans $on_cluster AS
SELECT time, service, session_id, trace_id, span_id, parent_id, agent, kind, name, duration_ms, failed, error,
    input_tokens, output_tokens, cost_usd, final, revision
FROM span_rows FINAL WHERE live;

CREATE OR REPLACE VIEW sessions $on_cluster AS
SELECT time, fromUnixTimestamp64Micro(intDiv(start, 1000), 'UTC') AS started, service, service_version, session_id,
    test_case, input, output, agents.agent AS agent_names, path, latencies AS turn_latencies_ms,
    traces.trace_id AS trace_ids,
    if(mapContains(values, 'duration_ms'), values['duration_ms'], NULL) AS duration_ms,
    toUInt64(values['span_count']) AS span_count,
    if(mapContains(values, 'llm_calls'), toUInt64(values['llm_calls']), NULL) AS llm_calls,
    if(mapContains(values, 'tool_calls'), toUInt64(values['tool_calls']), NULL) AS tool_calls,
    if(mapContains(values, 'tool_errors'), toUInt64(values['tool_errors']), NULL) AS tool_errors,
    if(mapContains(values, 'total_tokens'), toUInt64(values['total_tokens']), NULL) AS total_tokens,
    if(mapContains(values, 'cost_usd'), values['cost_usd'], NULL) AS cost_usd,
    values AS metrics, partial, closed_by, final, revision
FROM session_rows FINAL WHERE live;

CREATE OR REPLACE VIEW metrics $on_cluster AS
WITH 'Array(Tuple(String, String, Nullable(Float64), String, String, String, String))' AS layout
SELECT 'span' AS level, result.1 AS metric, result.3 AS value, result.2 AS unit,
    if(result.4 = '', 'ok', result.4) AS status, result.5 AS reason, result.6 AS label,
    if(startsWith(result.7, '{'), result.7, '{}') AS details,
    service, session_id, trace_id, span_id, agent,
    time, final, revision
FROM span_rows FINAL ARRAY JOIN JSONExtract(results, layout) AS result WHERE live
UNION ALL
SELECT 'session', result.1, result.3, result.2, if(result.4 = '', 'ok', result.4), result.5, result.6,
    if(startsWith(result.7, '{'), result.7, '{}'), service, session_id, '', '', '', time, final, revision
FROM session_rows FINAL ARRAY JOIN JSONExtract(results, layout) AS result WHERE live
UNION ALL
SELECT 'agent', result.1, result.3, result.2, if(result.4 = '', 'ok', result.4), result.5, result.6,
    if(startsWith(result.7, '{'), result.7, '{}'), service, session_id, '', '', share.agent, time, final, revision
FROM session_rows FINAL ARRAY JOIN agents AS share
ARRAY JOIN arrayConcat(arraySlice(JSONExtract(results, layout), 1, share.shared), JSONExtract(share.results, layout))
    AS result
WHERE live
UNION ALL
SELECT level, metric, value, unit, status, reason, label, details, service, session_id, trace_id, span_id, agent,
    time, final, revision
FROM scheduled_rows FINAL WHERE status != 'retracted';
