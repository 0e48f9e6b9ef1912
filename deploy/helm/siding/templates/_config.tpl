{{/* What the chart reads from queues.toml, and what it lays over it. */}}

{{/* The config as JSON. It fails for one that could not start in a pod. */}}
{{- define "siding.config" -}}
{{- $config := required "config is empty: add --set-file config=queues.toml" .Values.config | fromToml }}
{{- with $config.Error }}{{ fail (printf "config is not TOML (%s); `siding check` shows the line" .) }}{{ end }}
{{- if not $config.auth }}
  {{- fail "config has no [auth], which a pod needs in order to listen: add [auth.tokens.NAME] with a token and a role" }}
{{- end }}
{{- if dig "service" "node" "" $config | and (gt (int .Values.replicas) 1) }}
  {{- fail "config sets service.node, which must differ between replicas: remove it, and each takes its pod's name" }}
{{- end }}
{{- toJson $config }}
{{- end }}

{{/* What a pod keeps for as long as it runs. The chart's own listen and database are in the pod's template anyway. */}}
{{- define "siding.fixed" -}}
{{- if .Values.watch }}
  {{- $service := get (include "siding.config" . | fromJson) "service" | default dict }}
  {{- pick $service "name" "node" "lease" "max_buffered" "log_format" "otlp_url" "otlp_headers" "otlp_tls" | toJson }}
{{- else }}
  {{- list .Values.config .Values.files (include "siding.overrides" .) | toJson }}
{{- end }}
{{- end }}

{{- define "siding.scheme" -}}
{{- if include "siding.config" . | fromJson | dig "service" "tls" "" }}https{{ else }}http{{ end -}}
{{- end }}

{{- define "siding.overrides" -}}
{{- $postgres := .Values.database.postgres.secret }}
{{- $sqlite := .Values.database.sqlite.enabled }}
{{- if and $postgres $sqlite }}
  {{- fail "both database.postgres.secret and database.sqlite.enabled are set: choose one" }}
{{- else if not (or $postgres $sqlite) }}
  {{- fail "parked messages need a database that outlives the pod: set database.postgres.secret, or database.sqlite.enabled for one replica with a volume" }}
{{- else if and $sqlite (gt (int .Values.replicas) 1) }}
  {{- fail "SQLite serves one replica: set replicas to 1, or use database.postgres.secret" }}
{{- end -}}
[service]
listen = "0.0.0.0:8480"
database = {{ if $sqlite }}"sqlite:///var/lib/siding/siding.db"{{ else }}"${SIDING_DATABASE_URL}"{{ end }}
{{- /* The rest of the grace period is for the sleep before a stop, and for closing the API and the database. */}}
shutdown_timeout = "{{ sub .Values.terminationGracePeriodSeconds 15 }}s"
{{ end }}
