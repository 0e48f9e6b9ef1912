{{- with .Values.serviceMonitor }}
{{- if .tokenSecret }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "siding.name" $ }}
  labels: {{- merge (include "siding.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "siding.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      scheme: {{ include "siding.scheme" $ }}
      interval: 30s
      # The operator adds a label named endpoint, which would otherwise displace Siding's own.
      relabelings:
        - { action: labeldrop, regex: endpoint }
      authorization:
        credentials: { name: {{ quote .tokenSecret }}, key: {{ quote .tokenKey }} }
      {{- with .tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
