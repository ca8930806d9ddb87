apiVersion: 1
providers:
  - name: otelmetrics
    folder: otelmetrics
    type: file
    options:
      path: /etc/grafana/otelmetrics
