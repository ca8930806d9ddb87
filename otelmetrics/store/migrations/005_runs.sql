-- Evaluation runs, as JSON. Position 0 is the run itself and the rest are its cases, each of which goes with its session.
CREATE TABLE IF NOT EXISTS run_parts $on_cluster (
    run_id String,
    position UInt32,
    session_id String,
    data String,
    revision UInt64,
    stored DateTime('UTC') DEFAULT now()
) ENGINE = $engine(revision) ORDER BY (position > 0, run_id, position)
SETTINGS index_granularity = 1024
COMMENT 'otelmetrics';
