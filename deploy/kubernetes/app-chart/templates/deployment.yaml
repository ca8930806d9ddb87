apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-agent
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-agent}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-agent}
      annotations:
        checksum/otelmetrics: {{ include "otelmetrics.sidecarConfig" .Subcharts.otelmetrics | sha256sum | quote }}
    spec:
      # The app stops first. The sidecar then needs up to 15 s of what is left.
      terminationGracePeriodSeconds: 45
      securityContext:
        fsGroup: 10001
      containers:
        - name: agent
          image: {{ .Values.image | quote }}
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://127.0.0.1:4318"}
            - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf}
      initContainers:
        {{- include "otelmetrics.sidecar" .Subcharts.otelmetrics | nindent 8 }}
      volumes:
        {{- include "otelmetrics.sidecarVolumes" .Subcharts.otelmetrics | nindent 8 }}
