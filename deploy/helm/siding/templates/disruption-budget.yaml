{{- /* For one replica, a budget would either allow everything or block every drain. */}}
{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "siding.name" . }}
  labels: {{- include "siding.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  # No pod is ready while the database is away, which should not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "siding.selector" . | nindent 6 }}
{{- end }}
