-- What the user's own systems say happened. It may arrive before its session, and the latest word wins.
CREATE TABLE IF NOT EXISTS outcome_rows $on_cluster (
    session_id String,
    success Bool,
    test_case String,
    written DateTime64(9, 'UTC') DEFAULT now64(9),
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine(written) ORDER BY session_id
COMMENT 'otelmetrics';

-- A chart of the last hours should not read months of history.
ALTER TABLE scheduled_rows $on_cluster ADD INDEX IF NOT EXISTS by_time time TYPE minmax GRANULARITY 1;

CREATE OR REPLACE VIEW outcomes $on_cluster AS
SELECT stored AS received, session_id, success, test_case FROM outcome_rows FINAL;

CREATE OR REPLACE VIEW population $on_cluster AS
SELECT time, service, agent, metric, value, unit, status, reason, label, details
FROM scheduled_rows FINAL WHERE level = 'population' AND status != 'retracted';

CREATE OR REPLACE VIEW agents $on_cluster AS
SELECT time, service, service_version, session_id, agent, test_case, own_path AS path, turn_latencies_ms,
    if(mapContains(metrics, 'duration_ms'), metrics['duration_ms'], NULL) AS duration_ms,
    if(mapContains(metrics, 'llm_calls'), toUInt64(metrics['llm_calls']), NULL) AS llm_calls,
    if(mapContains(metrics, 'tool_calls'), toUInt64(metrics['tool_calls']), NULL) AS tool_calls,
    if(mapContains(metrics, 'tool_errors'), toUInt64(metrics['tool_errors']), NULL) AS tool_errors,
    if(mapContains(metrics, 'total_tokens'), toUInt64(metrics['total_tokens']), NULL) AS total_tokens,
    if(mapContains(metrics, 'cost_usd'), metrics['cost_usd'], NULL) AS cost_usd,
    metrics, final, revision
FROM session_rows FINAL
ARRAY JOIN agents.agent AS agent, agents.values AS metrics, agents.path AS own_path,
    agents.latencies AS turn_latencies_ms
WHERE live;
