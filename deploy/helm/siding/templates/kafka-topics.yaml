{{- with .Values.strimzi.topics }}
{{- if .create }}
{{- $settings := . }}
{{- /* One for each topic, however many queues read it. */}}
{{- $sequential := dict }}
{{- range (include "siding.kafka" $ | fromJson).queues }}
  {{- $_ := set $sequential .topic (or .sequential (get $sequential .topic)) }}
{{- end }}
{{- range $topic, $_ := .overrides }}
  {{- if not (hasKey $sequential $topic) }}{{ fail (printf "strimzi.topics.overrides names %q, which no queue reads" $topic) }}{{ end }}
{{- end }}
{{- range $topic, $isSequential := $sequential }}
{{- $own := get $settings.overrides $topic | default dict }}
{{- /* Kubernetes allows fewer names than Kafka. The digest keeps a_b apart from a-b. */}}
{{- $name := regexReplaceAll "[^a-z0-9]+" (lower $topic) "-" | trunc 200 | trimAll "-" }}
{{- if ne $name $topic }}{{ $name = print $name "-" (sha256sum $topic | trunc 8) | trimPrefix "-" }}{{ end }}
---
apiVersion: {{ $.Values.strimzi.apiVersion }}
kind: KafkaTopic
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "siding.labels" $ | nindent 4 }}
    strimzi.io/cluster: {{ quote $.Values.strimzi.cluster }}
  annotations:
    # Strimzi deletes the topic and its records along with this resource.
    helm.sh/resource-policy: keep
spec:
  topicName: {{ quote $topic }}
  partitions: {{ if $own.partitions }}{{ $own.partitions }}{{ else if $isSequential }}1{{ else }}{{ $settings.partitions }}{{ end }}
  {{- with $own.replicas | default $settings.replicas }}
  replicas: {{ . }}
  {{- end }}
  config: {{- mergeOverwrite dict $settings.config ($own.config | default dict) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
