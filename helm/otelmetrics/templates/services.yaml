{{- if ne .Values.mode "sidecar" }}
{{- $cluster := eq .Values.mode "cluster" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "otelmetrics.name" . }}
  labels:
    {{- include "otelmetrics.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "otelmetrics.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ $cluster | ternary "gateway" "single" }}
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc{{ if not .Values.tlsSecretName }}, appProtocol: grpc{{ end }}}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "otelmetrics.name" . }}-api
  labels:
    {{- include "otelmetrics.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "otelmetrics.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ $cluster | ternary "worker" "single" }}
  ports:
    - {name: api, port: 4319, targetPort: api}
---
# Every pod, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "otelmetrics.name" . }}-pods
  labels:
    {{- include "otelmetrics.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "otelmetrics.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 4319, targetPort: api}
{{- end }}
