{{- if eq .Values.mode "cluster" }}
{{- if not (and (dig "kafka" "brokers" "" .Values.config) (dig "clickhouse" "url" "" .Values.config)) }}
{{- fail "mode cluster needs config.kafka.brokers and config.clickhouse.url" }}
{{- end }}
{{- range $component := list "gateway" "worker" }}
{{- $name := printf "%s-%s" (include "otelmetrics.name" $) $component }}
{{- $own := get $.Values $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    {{- include "otelmetrics.labels" $ | nindent 4 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  {{- include "otelmetrics.pods" (dict "root" $ "component" $component) | nindent 2 }}
{{- if $.Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels:
    {{- include "otelmetrics.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ $.Values.disruptionBudget.maxUnavailable }}
  # While Kafka is down no pod is ready, and that should not block the drain of a host.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "otelmetrics.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
{{- if $own.autoscaling.enabled }}
{{- if gt (int $own.replicas) (int $own.autoscaling.maxReplicas) }}
{{- fail (printf "%s.replicas is the least number of pods, and exceeds autoscaling.maxReplicas" $component) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels:
    {{- include "otelmetrics.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}
{{- end }}
