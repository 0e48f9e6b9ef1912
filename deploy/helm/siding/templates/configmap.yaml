apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "siding.name" . }}
  labels: {{- include "siding.labels" . | nindent 4 }}
data:
  {{- $files := dict "queues.toml" .Values.config "chart.toml" (include "siding.overrides" .) }}
  {{- merge $files .Values.files | toYaml | nindent 2 }}
