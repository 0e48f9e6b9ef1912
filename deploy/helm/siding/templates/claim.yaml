{{- with .Values.database.sqlite }}
{{- if and .enabled (not .existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "siding.name" $ }}
  labels: {{- include "siding.labels" $ | nindent 4 }}
  annotations:
    # It may hold the only copy of parked messages.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote .size }} }
{{- end }}
{{- end }}
