apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "otelmetrics.name" . }}
  labels:
    {{- include "otelmetrics.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
  sidecar.yaml: |
    {{- include "otelmetrics.sidecarConfig" . | nindent 4 }}
