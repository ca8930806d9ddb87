apiVersion: 1
datasources:
  - name: otelmetrics
    uid: otelmetrics
    type: grafana-clickhouse-datasource
    jsonData:
      host: $CLICKHOUSE_HOST
      port: 9000
      protocol: native
      username: grafana
      defaultDatabase: otelmetrics
    secureJsonData:
      password: $GRAFANA_CLICKHOUSE_PASSWORD
