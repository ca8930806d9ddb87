image: registry.example.com/agent:1.0.0

otelmetrics:
  # `single` also installs the one node that runs the schedule. Further apps on this ClickHouse set `sidecar`.
  mode: single
  image:
    repository: registry.example.com/otelmetrics
  config:
    clickhouse:
      url: http://clickhouse:8123
      username: otelmetrics
