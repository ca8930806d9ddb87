{{/* For an app's chart that depends on this one. Pass each of these `.Subcharts.otelmetrics`. */}}

{{/* An entry of `initContainers`. */}}
{{- define "otelmetrics.sidecar" -}}
{{- $config := include "otelmetrics.sidecarConfig" . | fromYaml }}
{{- if and (eq .Values.sidecar.role "all") (not (dig "clickhouse" "url" "" $config)) }}
{{- fail "a sidecar needs config.clickhouse.url, since its own disk goes with the pod" }}
{{- end }}
{{- if and (eq .Values.sidecar.role "gateway") (not (dig "kafka" "brokers" "" $config)) }}
{{- fail "sidecar.role gateway needs config.kafka.brokers" }}
{{- end }}
{{- if and (eq .Values.sidecar.role "gateway") (eq .Values.mode "single") }}
{{- fail "sidecar.role gateway needs workers: set mode to cluster, or to sidecar if another release has them" }}
{{- end -}}
- {{ include "otelmetrics.container" (dict "root" . "role" .Values.sidecar.role "resources" .Values.sidecar.resources "sidecar" true) | indent 2 | trim }}
  restartPolicy: Always
  ports:
    - {name: otelmetrics, containerPort: 4319}
{{- end }}

{{/* Entries of `volumes`. The data has no sizeLimit, since passing one evicts the app. The settings bound it. */}}
{{- define "otelmetrics.sidecarVolumes" -}}
{{ include "otelmetrics.volumes" . }}
- {name: otelmetrics-data, emptyDir: {}}
{{- end }}

{{/* The sidecar's settings. Put their checksum in an annotation, and a change restarts the pods. */}}
{{- define "otelmetrics.sidecarConfig" -}}
{{ mergeOverwrite (deepCopy .Values.config) (deepCopy .Values.sidecar.config) | toYaml }}
{{- end }}
