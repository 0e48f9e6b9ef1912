{{- with .Values.secrets.env }}
apiVersion: v1
kind: Secret
metadata:
  # The release's plain name is that of the Secret that Strimzi makes for the user.
  name: {{ include "siding.name" $ }}-env
  labels: {{- include "siding.labels" $ | nindent 4 }}
data:
  {{- range $name, $value := . }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
