{{/* Works out from the config what Siding reads and writes on Strimzi's cluster. */}}

{{/* A value that decides a topic or an ACL, given as (list KEY VALUE). */}}
{{- define "siding.literal" -}}
{{- $value := required (printf "config has no %s" (first .)) (last .) | toString | trim }}
{{- if contains "${" $value }}
  {{- fail (printf "config has a ${…} in %s, whose value the Strimzi resources need: write it out" (first .)) }}
{{- end }}
{{- $value }}
{{- end }}

{{/*
JSON with `queues`, a list of { topic, group, sequential, knowsRetention }, and `written`, a list of topics.
As in Siding, a reference or a choice may be in any letter case.
*/}}
{{- define "siding.kafka" -}}
{{- $_ := required "strimzi.cluster is empty: give the name of the Kafka resource" .Values.strimzi.cluster }}
{{- $config := include "siding.config" . | fromJson }}
{{- $ours := lower .Values.strimzi.provider }}
{{- if not ($config.providers | default dict | keys | join " " | lower | splitList " " | has $ours) }}
  {{- fail (printf "config has no provider %q: set strimzi.provider" .Values.strimzi.provider) }}
{{- end }}
{{- /* Each of these is { key, table, provider }, where the table has a topic. */}}
{{- $read := list }}
{{- $written := list }}
{{- $queues := dict }}
{{- range $name, $queue := $config.queues }}
  {{- $use := dict "key" (print "queues." $name) "name" $name "table" $queue "provider" $queue.provider }}
  {{- $read = append $read $use }}
  {{- $_ := set $queues (lower $name) $use }}
{{- end }}
{{- range $name, $endpoint := $config.endpoints }}
  {{- if $endpoint.topic }}
    {{- $written = append $written (dict "key" (print "endpoints." $name) "table" $endpoint "provider" $endpoint.provider) }}
  {{- end }}
{{- end }}
{{- $fed := .Values.strimzi.user.sendTo }}
{{- range $name, $source := $config.sources }}
  {{- $key := print "sources." $name }}
  {{- if $source.topic }}
    {{- $written = append $written (dict "key" $key "table" $source "provider" $source.kafka_provider) }}
  {{- else }}
    {{- range $source.routes | default (list $source) }}
      {{- $fed = append $fed (include "siding.literal" (list (print $key ".queue") .queue)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $fed }}
  {{- $unknown := printf "config has no queue %q, which a source or strimzi.user.sendTo names" . }}
  {{- $written = append $written (get $queues (lower .) | required $unknown) }}
{{- end }}

{{- $found := dict "queues" list "written" list }}
{{- range $read }}
  {{- if eq $ours (include "siding.literal" (list (print .key ".provider") (.provider | default $ours)) | lower) }}
    {{- $group := .table.group_id }}
    {{- if not $group }}
      {{- $group = print (include "siding.literal" (list "service.name" (dig "service" "name" "siding" $config))) "." .name }}
    {{- end }}
    {{- $queue := dict "knowsRetention" (hasKey .table "retention") }}
    {{- $_ := set $queue "topic" (include "siding.literal" (list (print .key ".topic") .table.topic)) }}
    {{- $_ := set $queue "group" (include "siding.literal" (list (print .key ".group_id") $group)) }}
    {{- $_ := set $queue "sequential" (include "siding.literal" (list (print .key ".mode") .table.mode) | lower | eq "sequential") }}
    {{- $_ := set $found "queues" (append $found.queues $queue) }}
  {{- end }}
{{- end }}
{{- range $written }}
  {{- if eq $ours (include "siding.literal" (list (print .key ".provider") (.provider | default $ours)) | lower) }}
    {{- $_ := set $found "written" (append $found.written (include "siding.literal" (list (print .key ".topic") .table.topic))) }}
  {{- end }}
{{- end }}
{{- toJson $found }}
{{- end }}
