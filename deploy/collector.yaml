# An OpenTelemetry Collector that sends everything to your present backend, and traces and logs to otelmetrics too.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-127.0.0.1:4318}

exporters:
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
  otlp_http/otelmetrics:
    endpoint: ${env:INGEST_ENDPOINT}
    headers:
      authorization: Bearer ${env:INGEST_TOKEN:-}
    retry_on_failure:
      max_elapsed_time: 0s # never give up; the queue's size bounds what waits
    sending_queue:
      sizer: bytes
      queue_size: 268435456
      batch: {flush_timeout: 200ms, min_size: 1048576, max_size: 8388608}

service:
  pipelines:
    # Sample and filter in the backend's pipelines only: otelmetrics cannot count a span that it never gets.
    traces/backend: {receivers: [otlp], exporters: [otlp_http/backend]}
    logs/backend: {receivers: [otlp], exporters: [otlp_http/backend]}
    metrics/backend: {receivers: [otlp], exporters: [otlp_http/backend]}
    traces/otelmetrics: {receivers: [otlp], exporters: [otlp_http/otelmetrics]}
    # Some instrumentation sends messages and evaluation results as log records.
    logs/otelmetrics: {receivers: [otlp], exporters: [otlp_http/otelmetrics]}
