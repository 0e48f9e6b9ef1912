{{/* The name and labels that a release's resources share. */}}

{{/* It always has "siding" in it, by which the alert rules find the scrape job. */}}
{{- define "siding.name" -}}
{{- if contains "siding" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-siding{{ end -}}
{{- end }}

{{- define "siding.selector" -}}
app.kubernetes.io/name: siding
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "siding.labels" -}}
{{ include "siding.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
