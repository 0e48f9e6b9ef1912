{{- if .Values.strimzi.user.create }}
{{- $kafka := include "siding.kafka" . | fromJson }}
{{- /* Read and Write each imply Describe, and Write is enough for an idempotent producer. */}}
{{- $topics := dict }}
{{- range $kafka.queues }}
  {{- $operations := ternary (list "Read") (list "Read" "DescribeConfigs") .knowsRetention }}
  {{- $_ := set $topics .topic (concat (get $topics .topic | default list) $operations) }}
{{- end }}
{{- range $kafka.written }}
  {{- $_ := set $topics . (append (get $topics . | default list) "Write") }}
{{- end }}
apiVersion: {{ .Values.strimzi.apiVersion }}
kind: KafkaUser
metadata:
  name: {{ include "siding.name" . }}
  labels:
    {{- include "siding.labels" . | nindent 4 }}
    strimzi.io/cluster: {{ quote .Values.strimzi.cluster }}
spec:
  authentication:
    type: {{ .Values.strimzi.user.authentication }}
  authorization:
    type: simple
    acls:
      {{- range $topic, $operations := $topics }}
      - resource: { type: topic, name: {{ quote $topic }}, patternType: literal }
        operations: {{ uniq $operations | toJson }}
      {{- end }}
      {{- range $kafka.queues }}
      - resource: { type: group, name: {{ quote .group }}, patternType: literal }
        operations: ["Read"]
      {{- end }}
{{- end }}
