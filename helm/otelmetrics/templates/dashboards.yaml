{{- if .Values.dashboards.enabled }}
{{- if not (dig "clickhouse" "url" "" .Values.config) }}
{{- fail "dashboards need config.clickhouse.url, since Grafana cannot reach the embedded ClickHouse" }}
{{- end }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otelmetrics.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  labels:
    {{- merge (include "otelmetrics.labels" $ | fromYaml) $.Values.dashboards.labels | toYaml | nindent 4 }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  otelmetrics-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
