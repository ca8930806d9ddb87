{{- if eq .Values.mode "single" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "otelmetrics.name" . }}
  labels:
    {{- include "otelmetrics.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ include "otelmetrics.name" . }}-pods
  # Otherwise a pod that a bad setting keeps from starting is not replaced by the upgrade that mends it.
  podManagementPolicy: Parallel
  {{- include "otelmetrics.pods" (dict "root" . "component" "single") | nindent 2 }}
  volumeClaimTemplates:
    - metadata:
        name: otelmetrics-data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.single.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.single.storage | quote }}
{{- end }}
