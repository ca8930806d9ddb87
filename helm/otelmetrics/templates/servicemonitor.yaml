{{- if and .Values.serviceMonitor.enabled (ne .Values.mode "sidecar") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "otelmetrics.name" . }}
  labels:
    {{- merge (include "otelmetrics.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "otelmetrics.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  podTargetLabels: [app.kubernetes.io/component]
  endpoints:
    - port: api
      path: /metrics
      authorization:
        credentials: {name: {{ .Values.secretName | quote }}, key: api-token}
      {{- if .Values.tlsSecretName }}
      scheme: https
      tlsConfig: {{ toJson .Values.serviceMonitor.tlsConfig }}
      {{- end }}
{{- end }}
