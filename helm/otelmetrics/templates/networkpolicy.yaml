{{- if and .Values.networkPolicy.enabled (ne .Values.mode "sidecar") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "otelmetrics.name" . }}
  labels:
    {{- include "otelmetrics.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "otelmetrics.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everyone, so an empty list makes no rule. */}}
  {{- if or .Values.networkPolicy.otlpFrom .Values.networkPolicy.apiFrom }}
  ingress:
    {{- with .Values.networkPolicy.otlpFrom }}
    - from: {{ toJson . }}
      ports: [{port: 4317}, {port: 4318}]
    {{- end }}
    {{- with .Values.networkPolicy.apiFrom }}
    - from: {{ toJson . }}
      ports: [{port: 4319}]
    {{- end }}
  {{- end }}
{{- end }}
