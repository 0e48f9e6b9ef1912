apiVersion: v1
kind: Service
metadata:
  name: {{ include "siding.name" . }}
  labels: {{- include "siding.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "siding.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http, appProtocol: {{ include "siding.scheme" . }} }
